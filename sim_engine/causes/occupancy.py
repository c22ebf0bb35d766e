"""Following what is free on each place, and how much room that leaves for the shape of each waiting job.

The sums per shape change only with the places that change, so no look has to go through all the nodes.
"""

from sim_engine.causes.layout import Observation
from sim_engine.causes.picture import (
    END,
    NODES,
    NODES_IN_SERVICE,
    NOTHING,
    ROOMS,
    TASKS,
    TASKS_IN_SERVICE,
    Claims,
    Occupancy,
    Shapes,
)
from sim_engine.core.state import State
from sim_engine.ledgers.layout import Planner
from sim_engine.ledgers.node_map.layout import NodeMap
from sim_engine.native import call_python, cast, compiled, inlined
from sim_engine.native.bits import lowest_bit


@inlined
def _tasks_on(occupancy: Occupancy, shapes: Shapes, shape: int, place: int) -> int:
    """How many tasks one node of a place has room for, whatever its type."""
    resources, free, part = shapes.resources, occupancy.free, shapes.part
    at, own = place * resources, shape * resources
    for resource in range(resources):
        if free[at + resource] < part[own + resource]:
            return 0
    kind, is_rigid = occupancy.kind[place], shapes.nodes[shape] == shapes.tasks[shape]
    if shapes.needs_idle[shape] and free[at] < occupancy.capacity[kind * resources]:
        return 0
    if is_rigid and (shapes.needs_idle[shape] or not occupancy.is_shared[kind]):
        return 1
    tasks = free[at] / part[own]
    for resource in range(1, resources if is_rigid else shapes.scaled):
        if part[own + resource]:
            tasks = min(tasks, free[at + resource] / part[own + resource])
    return int(tasks)


@inlined
def _add_room(occupancy: Occupancy, shapes: Shapes, shape: int, place: int, times: int) -> None:
    tasks = _tasks_on(occupancy, shapes, shape, place)
    if tasks:
        nodes, room = times * occupancy.idle[place], shapes.room
        in_service = nodes - times * occupancy.out[place]
        room[shape * ROOMS + NODES] += nodes
        room[shape * ROOMS + TASKS] += nodes * tasks
        room[shape * ROOMS + NODES_IN_SERVICE] += in_service
        room[shape * ROOMS + TASKS_IN_SERVICE] += in_service * tasks


@compiled
def count_place(occupancy: Occupancy, shapes: Shapes, place: int, times: int) -> None:
    """Add a place to all sums, for this many alike ones. A change takes it out of them first, and adds it again."""
    resources, kind, free = shapes.resources, occupancy.kind[place], occupancy.free
    nodes, out, at = times * occupancy.idle[place], times * occupancy.out[place], place * resources
    is_stranded = free[at] == 0 or free[at + occupancy.memory] == 0
    for resource in range(resources):
        occupancy.total[kind * resources + resource] += nodes * free[at + resource]
        occupancy.total_out[kind * resources + resource] += out * free[at + resource]
        occupancy.total_stranded[kind * resources + resource] += is_stranded * (nodes - out) * free[at + resource]
    for number in range(shapes.active_count if nodes and free[at] else 0):
        shape = shapes.active[number]
        if shapes.types[shapes.mask[shape]] >> kind & 1:
            _add_room(occupancy, shapes, shape, place, times)


@compiled
def set_place(occupancy: Occupancy, shapes: Shapes, place: int, idle: int, out: int) -> None:
    if idle != occupancy.idle[place] or out != occupancy.out[place]:
        count_place(occupancy, shapes, place, -1)
        occupancy.idle[place], occupancy.out[place] = idle, out
        count_place(occupancy, shapes, place, 1)


@compiled
def use_shape(occupancy: Occupancy, shapes: Shapes, shape: int, sign: int) -> None:
    """One more cohort has this shape or, with the sign -1, one fewer."""
    shapes.cohorts[shape] += sign
    if shapes.cohorts[shape] == 0:
        shapes.active_count -= 1
        last = shapes.active[shapes.active_count]
        shapes.active[shapes.place[shape]], shapes.place[last] = last, shapes.place[shape]
    elif shapes.cohorts[shape] == sign:
        shapes.active[shapes.active_count], shapes.place[shape] = shape, shapes.active_count
        shapes.active_count += 1
        for entry in range(ROOMS):
            shapes.room[shape * ROOMS + entry] = 0
        types = shapes.types[shapes.mask[shape]]
        while types:
            kind, types = lowest_bit(types), types & types - 1
            for place in range(occupancy.first[kind], occupancy.first[kind + 1]):
                _add_room(occupancy, shapes, shape, place, 1)


@inlined
def may_fit(shapes: Shapes, shape: int, nodes: int) -> bool:
    """Whether enough nodes have room for enough tasks. `nodes` is NODES or NODES_IN_SERVICE."""
    at = shape * ROOMS + nodes
    return shapes.room[at] >= shapes.fewest[shape] and shapes.room[at + 1] >= shapes.tasks[shape]


@compiled
def fits_without_periods(occupancy: Occupancy, shapes: Shapes, shape: int) -> bool:
    """The exact answer for a shape that `may_fit` on all nodes."""
    if shapes.is_simple[shape]:
        return True
    by_room, most, on_shared, on_whole = occupancy.by_room, 0, 0, 0
    types = shapes.types[shapes.mask[shape]]
    while types:
        kind, types = lowest_bit(types), types & types - 1
        for place in range(occupancy.first[kind], occupancy.first[kind + 1]):
            tasks = min(_tasks_on(occupancy, shapes, shape, place), len(by_room) - 1)
            nodes = occupancy.idle[place] * (tasks > 0)
            by_room[tasks] += nodes
            most = max(most, tasks)
            on_shared += nodes * occupancy.is_shared[kind]
            on_whole += nodes * (1 - occupancy.is_shared[kind])
    left, total = shapes.nodes[shape], 0
    for tasks in range(most, 0, -1):  # the nodes with most room come first
        nodes, by_room[tasks] = min(left, by_room[tasks]), 0
        left, total = left - nodes, total + nodes * tasks
    if occupancy.is_mapped:
        return total >= shapes.tasks[shape]
    return max(on_shared, on_whole) >= shapes.nodes[shape]  # a `Planner` gives a job nodes of one sort


@inlined
def free_for(occupancy: Occupancy, shapes: Shapes, shape: int, resource: int) -> int:
    """What the nodes that a shape may use have free in total. Reserved nodes count only if it has a reservation."""
    types, total = shapes.types[shapes.mask[shape]], 0
    while types:
        at, types = lowest_bit(types) * shapes.resources + resource, types & types - 1
        total += occupancy.total[at] - occupancy.total_out[at] * (shapes.reservation[shape] < 0)
    return total


@compiled
def find_short(occupancy: Occupancy, shapes: Shapes, shape: int) -> int:
    """The first pool that has too little or, failing that, the first such resource in the order of precedence."""
    pools = len(occupancy.pool_free)
    for pool in range(pools):
        if shapes.pool[shape * pools + pool] > occupancy.pool_free[pool]:
            return shapes.resources + pool
    for at in range(shapes.resources if occupancy.counts_nodes else 0):
        need = shapes.need[shape * shapes.resources + shapes.precedence[at]]
        if need and need > free_for(occupancy, shapes, shape, shapes.precedence[at]):
            return shapes.precedence[at]
    return NOTHING


@inlined
def _is_alike(occupancy: Occupancy, resources: int, claim: int, other: int) -> bool:
    claims = occupancy.claims
    place, second = claims.place[claim], claims.place[other]
    is_alike = occupancy.kind[place] == occupancy.kind[second] and occupancy.out[place] == occupancy.out[second]
    for resource in range(resources):
        is_alike &= occupancy.free[place * resources + resource] == occupancy.free[second * resources + resource]
        is_alike &= claims.amount[claim * resources + resource] == claims.amount[other * resources + resource]
    return is_alike


@compiled
def _apply_claims(occupancy: Occupancy, shapes: Shapes, claim: int, sign: int) -> None:
    """Take a list of claims if `sign` is -1, or give it back. A wide job's alike nodes are counted in one step."""
    claims, resources = occupancy.claims, shapes.resources
    while claim != END:
        place, stop, times = claims.place[claim], claims.following[claim], 1
        is_counted = occupancy.is_counted[occupancy.kind[place]]
        while stop != END and not is_counted and _is_alike(occupancy, resources, claim, stop):
            stop, times = claims.following[stop], times + 1
        count_place(occupancy, shapes, place, -times)
        while claim != stop:
            occupancy.idle[claims.place[claim]] += sign * is_counted * claims.nodes[claim]
            for resource in range(resources):
                amount = claims.amount[claim * resources + resource]
                occupancy.free[claims.place[claim] * resources + resource] += sign * amount
            claim = claims.following[claim]
        count_place(occupancy, shapes, place, times)


@inlined
def _new_claim(claims: Claims) -> int:
    if claims.vacant != END:
        claim, claims.vacant = claims.vacant, claims.following[claims.vacant]
        return claim
    if claims.used == len(claims.place):
        call_python(claims, "grow")
    claims.used += 1
    return claims.used - 1


@inlined
def _add_to_pools(occupancy: Occupancy, shapes: Shapes, shape: int, sign: int) -> None:
    for pool in range(len(occupancy.pool_free)):
        occupancy.pool_free[pool] += sign * shapes.pool[shape * len(occupancy.pool_free) + pool]


@compiled
def note_start(seen: Observation, state: State, job: int) -> None:
    """Copy what a job that has started holds, since the ledger forgets that as soon as the job stops."""
    occupancy, shapes, claims, first = seen.occupancy, seen.shapes, seen.occupancy.claims, END
    planner, resources = cast(state.ledger, Planner), seen.shapes.resources
    route = planner.routes.in_row[job] if seen.jobs.next_route[job] != END else job
    shape = seen.jobs.runs_as[job] = seen.jobs.shape[route]
    seen.running += 1
    _add_to_pools(occupancy, shapes, shape, -1)
    if not occupancy.counts_nodes:
        return
    for at in range(planner.claims.first[job], planner.claims.stop[job]):
        claim = _new_claim(claims)
        claims.following[claim], claims.nodes[claim], first = first, planner.claims.nodes[at], claim
        if occupancy.is_mapped:
            tenancies = cast(state.ledger, NodeMap).tenancies
            claims.place[claim] = tenancies.node[at]
            for resource in range(resources):
                claims.amount[claim * resources + resource] = tenancies.amount[at * resources + resource]
        else:
            place = claims.place[claim] = occupancy.of_counter[planner.claims.counter[at]]
            for resource in range(resources):
                amount = shapes.part[shape * resources + resource]
                claims.amount[claim * resources + resource] = amount * occupancy.is_shared[occupancy.kind[place]]
    seen.jobs.first_claim[job] = first
    _apply_claims(occupancy, shapes, first, -1)


@compiled
def note_stop(seen: Observation, job: int) -> None:
    """Give back what a job holds, if the observer has seen it start."""
    jobs, claims = seen.jobs, seen.occupancy.claims
    if jobs.runs_as[job] < 0:
        return
    _add_to_pools(seen.occupancy, seen.shapes, jobs.runs_as[job], 1)
    claim, jobs.first_claim[job], jobs.runs_as[job] = jobs.first_claim[job], END, -1
    seen.running -= 1
    _apply_claims(seen.occupancy, seen.shapes, claim, 1)
    while claim != END:
        following = claims.following[claim]
        claims.following[claim], claims.vacant = claims.vacant, claim
        claim = following


@compiled
def held_on(seen: Observation, job: int, types: int, resource: int) -> int:
    """What a running job holds of a resource on the nodes of some types."""
    occupancy, claims, resources, total = seen.occupancy, seen.occupancy.claims, seen.shapes.resources, 0
    claim = seen.jobs.first_claim[job]
    while claim != END:
        kind = occupancy.kind[claims.place[claim]]
        if types >> kind & 1:
            whole = occupancy.is_counted[kind] * claims.nodes[claim] * occupancy.capacity[kind * resources + resource]
            total += whole + claims.amount[claim * resources + resource]
        claim = claims.following[claim]
    return total
