"""Giving a job less time than its limit, and more if that was not enough."""

from policies.speculation import estimates, resubmission, short_runs
