"""Schedulers that search among the first jobs of the queue. docs/models/windows.md gives their rules."""

from policies.windows import bbsched, binpack, genetic, knapsack
