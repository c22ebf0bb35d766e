"""Schedulers for the tasks of workflows."""

from policies.workflows import allocators, batch_list, catbatch, task_order, time_area
