"""Figures by class of job, whose names depend on the log."""

import numpy as np

from sim_engine.metrics.measure import bounded_slowdown
from sim_engine.metrics.schedule import Schedule
from sim_engine.native import Floats, Ints
from sim_engine.workloads.workload import Workload

UNCLASSED = "other"


def by_group(
    names: list[str], group: Ints, wait: Floats, slowdown: Floats, interruptions: Ints
) -> dict[str, dict[str, float]]:
    """The figures of each group that has jobs, in the order of the groups' names."""
    groups = {name: group == at for at, name in enumerate(names)}
    return {
        name: {
            "jobs": int(members.sum()),
            "mean_wait": float(wait[members].mean()),
            "p99_wait": float(np.quantile(wait[members], 0.99)),
            "max_wait": float(wait[members].max()),
            "mean_bounded_slowdown": float(slowdown[members].mean()),
            "interruptions": int(interruptions[members].sum()),
        }
        for name, members in sorted(groups.items())
        if members.any()
    }


def by_class(workload: Workload, schedule: Schedule) -> dict[str, dict[str, float]]:
    if "job_class" not in workload.jobs.column_names:
        return {}
    names, codes = workload.texts("job_class")
    distinct, merged = np.unique([name or UNCLASSED for name in names], return_inverse=True)
    measured, wait = workload.measured, schedule.wait
    slowdown = bounded_slowdown(schedule.end - workload.logged_submit, wait)
    group, interruptions = merged[codes], np.bincount(schedule.interrupted.job, minlength=len(workload))
    return by_group(distinct.tolist(), group[measured], wait[measured], slowdown[measured], interruptions[measured])
