"""The part of a run's state that holds jobs outside the queue, or takes them out of it."""

from typing import Any

import numpy as np

from sim_engine.core.holding import serve_dependencies
from sim_engine.core.places import NOBODY, Places
from sim_engine.core.reruns import rerun_if_failed
from sim_engine.core.state import Dependencies, Progress
from sim_engine.native import address_of, floats, ints
from sim_engine.workloads.holds import cancellation_times
from sim_engine.workloads.on_machine.dependencies import NO_EDGES
from sim_engine.workloads.on_machine.limits import CounterLists, JobCounters
from sim_engine.workloads.workload import Workload


def dependency_parts(workload: Workload) -> dict[str, Any]:
    """The fields of `State` for dependencies, cancellations, Slurm's preemption and the limits on waiting jobs."""
    jobs, machine, counters = len(workload), workload.requests.machine, workload.requests.counters
    cancelled_at = cancellation_times(workload)
    has_places = counters.submitted or counters.accruing
    if not (machine.dependencies or machine.preemption.by or has_places or cancelled_at is not None):
        return {"has_dependencies": False}
    edges = workload.requests.edges if machine.dependencies else NO_EDGES
    before, after = np.concatenate([[edges.before, edges.after], edges.through_arrays], axis=1)
    nodes, order = max(jobs, after.max(initial=0) + 1), np.lexsort((after, before))
    predecessors, is_job = np.bincount(after, minlength=nodes), np.arange(nodes) < jobs
    graph = Dependencies(
        function=address_of(serve_dependencies),
        first=np.concatenate([[0], np.bincount(before, minlength=nodes).cumsum()]),
        successor=after[order],
        unfinished=predecessors + (is_job if counters.submitted else 0),
        unsubmitted=predecessors + is_job if counters.submitted else ints(0),
        think_time=workload.amounts("think_time"),
        cancelled_at=floats(0) if cancelled_at is None else cancelled_at,
        submitted=_places(counters.submitted, counters, jobs),
        accruing=_places(counters.accruing, counters, jobs),
        hidden=workload.is_task,
        failures=workload.amounts("failures") * workload.is_task,
        whole_work=floats(0),
        joined=ints(0),
    )
    return {
        "has_dependencies": True,
        "dependencies": graph,
        "eligible": floats(jobs),
        "accrues_from": floats(jobs),
        "progress": Progress.zeros(0, unfinished=floats(jobs)),
        "rerun_if_failed": address_of(rerun_if_failed) if graph.failures.any() else 0,
    }


def _places(lists: CounterLists | None, counters: JobCounters, jobs: int) -> Places:
    if lists is None:
        return Places.zeros(0)
    heaps = {"one": jobs, "other": jobs, "blocked": len(lists.capacity)}
    heaps |= dict.fromkeys(("leader", "behind"), len(counters.factor))
    return Places.zeros(
        jobs,
        group=counters.group[:jobs],
        first=lists.first,
        counter=lists.counter,
        left=lists.capacity.copy(),
        woken=NOBODY,
        **{name: np.full(length, NOBODY) for name, length in heaps.items()},
    )
