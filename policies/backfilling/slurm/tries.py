"""The queue as Slurm walks it: a job that lists several partitions stands in it once for each, with its priority there.

A route is a job in one of its partitions, and a place is a position in this order. If no job lists several
partitions, a route is a job. A place is then a slot of the queue, unless jobs may join the queue during a pass.
"""

import numpy as np

from sim_engine.core.batches import add_job, precedes, sort
from sim_engine.core.ledger import score_route, use_route
from sim_engine.core.plan import BackfillPlan, fits_plan, next_candidate
from sim_engine.core.queue import GAP
from sim_engine.core.state import QUEUED, Batch, View
from sim_engine.native import ROOM, Block, Ints, compiled, inlined
from sim_engine.workloads.workload import Workload


class Tries(Block):
    first: int  # the places of this pass
    stop: int

    has_routes: bool
    is_listed: bool  # each pass works on `ranked`, and not on the queue itself
    job: Ints  # per route
    listed: Ints  # the routes by job, and each job's as it lists them
    first_listed: Ints  # per job, and one more
    ranked: Batch  # per place: where its route stands in `listed`
    further: Batch  # scratch: the same for the routes that are not their jobs' own
    single: Batch  # scratch


def new_tries() -> Tries:
    return Tries.zeros(0, ranked=Batch.zeros(0), further=Batch.zeros(0), single=Batch.zeros(0))


def tries_of(workload: Workload, is_listed: bool) -> Tries:
    routes = workload.requests.routes if workload.machine else None
    if not (routes or is_listed):
        return new_tries()
    job = routes.job if routes else np.arange(len(workload))
    listed = np.argsort(routes.row, kind="stable") if routes else job
    return Tries(
        has_routes=bool(routes),
        is_listed=True,
        job=job,
        listed=listed,
        first_listed=np.append(0, np.bincount(job).cumsum()),
        ranked=Batch.zeros(len(listed)),
        further=Batch.zeros(ROOM),
        single=Batch.zeros(1, stop=1),
    )


@compiled
def _rank_routes(tries: Tries, view: View) -> None:
    """The jobs' own routes are in order already, so the others are sorted apart and then merged in."""
    queue, ranked, further, single = view.queue, tries.ranked, tries.further, tries.single
    own = further.stop = 0
    for slot in range(queue.first, queue.stop):
        job = queue.job[slot]
        for at in range(tries.first_listed[job], tries.first_listed[job + 1] if queue.size[slot] != GAP else 0):
            if tries.listed[at] == job:
                ranked.job[own], ranked.key[own] = at, queue.key[slot]
                own += 1
            else:
                single.job[0], single.key[0] = job, queue.key[slot]
                if view.order.function:
                    score_route(view, tries.listed[at], single)
                add_job(further, at, single.key[0])
    sort(further)
    ranked.stop = own + further.stop
    for at in range(further.stop - 1, -1, -1):
        while own and precedes(further.key[at], further.job[at], ranked.key[own - 1], ranked.job[own - 1]):
            own -= 1
            ranked.job[own + at + 1], ranked.key[own + at + 1] = ranked.job[own], ranked.key[own]
        ranked.job[own + at], ranked.key[own + at] = further.job[at], further.key[at]


@inlined
def lay_out(tries: Tries, view: View) -> None:
    """Begin a pass, on a queue that is in order."""
    tries.first, tries.stop = view.queue.first, view.queue.stop
    if tries.is_listed:
        _rank_routes(tries, view)
        tries.first, tries.stop = 0, tries.ranked.stop


@inlined
def job_of(tries: Tries, route: int) -> int:
    return tries.job[route] if tries.has_routes and route >= 0 else route


@inlined
def key_at(tries: Tries, view: View, place: int) -> float:
    return tries.ranked.key[place] if tries.is_listed else view.queue.key[place]


@inlined
def route_at(tries: Tries, view: View, place: int) -> int:
    """The route at a place, or -1 if no job waits there. The job is tried on this route from now on."""
    if not tries.is_listed:
        return view.queue.job[place] if view.queue.size[place] != GAP else -1
    route = tries.listed[tries.ranked.job[place]]
    job = tries.job[route]
    if view.status[job] != QUEUED:
        return -1
    if tries.first_listed[job + 1] - tries.first_listed[job] > 1:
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
    return _next_candidate_route(tries, plan, view, place) if tries.is_listed else next_candidate(plan, view, place)
