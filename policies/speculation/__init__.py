"""Asking for less time than the limit, and for more if that was not enough."""

from policies.speculation import estimates, resubmission
