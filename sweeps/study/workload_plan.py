"""The plan of a study that runs on workloads."""

from sweeps.study.plan import Plan

WorkloadPlan = Plan
