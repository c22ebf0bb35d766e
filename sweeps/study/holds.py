"""Keeping a study's bounds on waiting in force on a log with held jobs."""

from collections.abc import Sequence

from sim_engine import Workload
from sweeps.study.schema import Study


def with_bounds_since_release(study: Study, workloads: Sequence[Workload]) -> Study:
    """Each upper bound on a wait that is relative to a baseline, also for that wait without holds.

    One job that was held for a month has the longest wait under every policy, and would excuse any starvation.
    """
    if all(workload.held is None for workload in workloads):
        return study
    twins = [
        bound.model_copy(update={"metric": name, "min": None})
        for bound in study.constraints
        if bound.relative_to and bound.max is not None and bound.metric.endswith("_wait")
        if (name := bound.metric.replace("_wait", "_eligible_wait")) in study.kind.metrics
    ]
    new = [bound for bound in twins if bound not in study.constraints]
    return study.model_copy(update={"constraints": (*study.constraints, *new)})
