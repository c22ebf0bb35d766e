"""The span of a replay as far as it is known beforehand. The times in a user's file are compared with it."""

from sim_engine.workloads.workload import Workload


def span_of(workload: Workload) -> tuple[float, float]:
    """The first submit, and the earliest time at which all jobs can have ended."""
    return float(workload.submit[0]), float((workload.submit + workload.replayed_runtime).max())
