"""The work that still waits as a period ends, which shows whether a policy keeps up."""

from sim_engine.metrics.definitions import Metric
from sim_engine.metrics.schedule import Schedule
from sim_engine.native import Ints
from sim_engine.workloads.workload import Workload

BACKLOG = (
    Metric(
        "backlog",
        "s",
        "sum of size * run time / machine size over the jobs that wait once the last measured job has arrived, "
        "including those of a warm-up",
        "max",
    ),
    Metric("backlog_jobs", "jobs", "number of those jobs", "max"),
    Metric("backlog_midway", "s", "the backlog halfway between the first and the last measured arrival", "max"),
)


def backlog_metrics(workload: Workload, schedule: Schedule) -> dict[str, float]:
    arrivals = workload.submit[workload.measured]
    first, last = arrivals.item(0), arrivals.item(-1)
    at_end, midway = _waiting(workload, schedule, last), _waiting(workload, schedule, (first + last) / 2)
    return {"backlog": _work(workload, at_end), "backlog_jobs": len(at_end), "backlog_midway": _work(workload, midway)}


def _waiting(workload: Workload, schedule: Schedule, time: float) -> Ints:
    """The jobs that are held or queued after all that happens at this time."""
    waits = schedule.start[: workload.submit.searchsorted(time, "right")] > time
    job, start, end, _ = schedule.interrupted
    if len(job):
        waits[job[(start <= time) & (time < end)]] = False
    if schedule.tests:
        waits[schedule.tests.lost_at(time)] = True
    return waits.nonzero()[0]


def _work(workload: Workload, jobs: Ints) -> float:
    return float((workload.size[jobs] * workload.replayed_runtime[jobs]).sum()) / workload.machine_size
