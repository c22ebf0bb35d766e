"""The time of a replay that is known before it runs, which the times in a user's file are held against."""

from sim_engine.workloads.workload import Workload


def span_of(workload: Workload) -> tuple[float, float]:
    """The first submit, and the earliest time at which all jobs can have ended."""
    return float(workload.submit[0]), float((workload.submit + workload.replayed_runtime).max())
