"""The queue as Slurm walks it: a job that lists several partitions stands in it once for each, with its priority there.

A route is a job in one of its partitions, and a place is a position in this order. If no job lists several
partitions, a place is a slot of the queue and a route is a job.
"""

import numpy as np

from sim_engine.core.batches import add_job, sort
from sim_engine.core.ledger import score_route, use_route
from sim_engine.core.plan import BackfillPlan, fits_plan, next_candidate
from sim_engine.core.queue import GAP
from sim_engine.core.state import QUEUED, Batch, View
from sim_engine.native import Block, Ints, compiled, inlined
from sim_engine.workloads.workload import Workload


class Tries(Block):
    first: int  # the places of this pass
    stop: int

    has_routes: bool
    job: Ints  # per route
    listed: Ints  # the routes by job, and each job's as it lists them
    first_listed: Ints  # per job, and one more
    ranked: Batch  # per place: where its route stands in `listed`
    single: Batch  # scratch


def new_tries() -> Tries:
    return Tries.zeros(0, ranked=Batch.zeros(0), single=Batch.zeros(0))


def tries_of(workload: Workload) -> Tries:
    if not (workload.machine and (routes := workload.requests.routes)):
        return new_tries()
    listed = np.argsort(routes.row)
    return Tries(
        has_routes=True,
        job=routes.job,
        listed=listed,
        first_listed=np.searchsorted(routes.job[listed], np.arange(len(workload) + 1)),
        ranked=Batch.zeros(len(listed)),
        single=Batch.zeros(1, stop=1),
    )


@compiled
def _rank_routes(tries: Tries, view: View) -> None:
    queue, ranked, single = view.queue, tries.ranked, tries.single
    ranked.stop = 0
    for slot in range(queue.first, queue.stop):
        job = queue.job[slot]
        for at in range(tries.first_listed[job], tries.first_listed[job + 1] if queue.size[slot] != GAP else 0):
            single.job[0], single.key[0] = job, queue.key[slot]
            if tries.listed[at] != job and view.order.function:
                score_route(view, tries.listed[at], single)
            add_job(ranked, at, single.key[0])
    sort(ranked)


@inlined
def lay_out(tries: Tries, view: View) -> None:
    """Begin a pass, on a queue that is in order."""
    tries.first, tries.stop = view.queue.first, view.queue.stop
    if tries.has_routes:
        _rank_routes(tries, view)
        tries.first, tries.stop = 0, tries.ranked.stop


@inlined
def job_of(tries: Tries, route: int) -> int:
    return tries.job[route] if tries.has_routes and route >= 0 else route


@inlined
def route_at(tries: Tries, view: View, place: int) -> int:
    """The route at a place, or -1 if no job waits there. The job is tried on this route from now on."""
    if not tries.has_routes:
        return view.queue.job[place] if view.queue.size[place] != GAP else -1
    route = tries.listed[tries.ranked.job[place]]
    if view.status[tries.job[route]] != QUEUED:
        return -1
    use_route(view, route)
    return route


@compiled
def _next_candidate_route(tries: Tries, plan: BackfillPlan, view: View, place: int) -> int:
    for at in range(place, tries.stop):
        route = route_at(tries, view, at)
        if route >= 0 and fits_plan(plan, view, tries.job[route]):
            return at
    return -1


@inlined
def next_candidate_try(tries: Tries, plan: BackfillPlan, view: View, place: int) -> int:
    """The first place from `place` on whose job can start now and delay no reservation, or -1."""
    return _next_candidate_route(tries, plan, view, place) if tries.has_routes else next_candidate(plan, view, place)
