"""Finding the cause for which each cohort waits. docs/models/causes.md gives the rules."""

from sim_engine.causes.calendar import largest_period, open_until
from sim_engine.causes.cohorts import change_cause
from sim_engine.causes.idleness import GATED, HELD_UP, IN_PIECES, KEPT, LIMITED, OVERLOOKED, RESERVED, TOO_FEW
from sim_engine.causes.layout import (
    DEPENDENCY,
    FIRST_GATE,
    IN_QUEUE,
    PRIORITY,
    SCHEDULER,
    STANCES,
    THROTTLE,
    UNSUBMITTED,
    Observation,
)
from sim_engine.causes.occupancy import find_short, fits_without_periods, may_fit
from sim_engine.causes.picture import END, NODES, NODES_IN_SERVICE, NOTHING, ROOMS, TASKS
from sim_engine.causes.probes import full_counter, full_submit_counter, ledger_has_room, refusing_gate
from sim_engine.core.state import State
from sim_engine.native import compiled, inlined

# How near a job is to a start on one route
AT_LIMIT_WITHOUT_ROOM = 0
AT_LIMIT = 1
SHUT_OUT = 2  # periods leave it too few nodes, even on an idle machine
NO_ROOM = 3
TAKEN = 4  # it would have room but for periods
REFUSED = 5  # by a gate
HAS_ROOM = 6

MOST_CROWD = 2 + 1e-9  # the nodes that periods take must have room for half of the jobs that would fit there


@inlined
def _note(seen: Observation, cohort: int, route: int, rank: int, cause: int, detail: int) -> int:
    cohorts = seen.cohorts
    if rank > cohorts.rank[cohort]:
        cohorts.route[cohort], cohorts.rank[cohort] = route, rank
        cohorts.found[cohort], cohorts.detail[cohort] = cause, detail
    return rank


@inlined
def _short_of(seen: Observation, shape: int) -> int:
    shapes = seen.shapes
    if shapes.looked[shape] != seen.looks:
        shapes.looked[shape], shapes.short[shape] = seen.looks, find_short(seen.occupancy, shapes, shape)
    return shapes.short[shape]


@inlined
def _end_of(seen: Observation, state: State, cohort: int, mask: int) -> float:
    return state.now + seen.cohorts.estimate[cohort] / seen.calendar.slowest[mask]


@inlined
def _has_pools(seen: Observation, shape: int) -> bool:
    return not len(seen.occupancy.pool_free) or _short_of(seen, shape) < seen.shapes.resources


@inlined
def _has_room(seen: Observation, state: State, cohort: int, route: int) -> bool:
    """The ledger is asked only where the observer's own sums leave a doubt."""
    shapes, shape = seen.shapes, seen.jobs.shape[route]
    if not seen.occupancy.counts_nodes:
        return seen.cohorts.size[cohort] <= state.free and _has_pools(seen, shape)
    mask, has_reservation = shapes.mask[shape], shapes.reservation[shape] >= 0
    if not (may_fit(shapes, shape, NODES if has_reservation else NODES_IN_SERVICE) and _has_pools(seen, shape)):
        return False
    if (
        shapes.is_simple[shape]
        and not has_reservation
        and _end_of(seen, state, cohort, mask) <= seen.calendar.next_begin[mask]
    ):
        return True
    return ledger_has_room(seen, state, seen.cohorts.member[cohort], route)


@inlined
def _note_period(seen: Observation, cohort: int, route: int, rank: int, period: int) -> int:
    return _note(seen, cohort, route, rank, seen.numbering.of_period[period], period)


@compiled
def _judge_periods(seen: Observation, state: State, cohort: int, route: int) -> int:
    """For a job without room, on a machine that has periods or failures."""
    shapes, calendar, shape = seen.shapes, seen.calendar, seen.jobs.shape[route]
    mask, own = shapes.mask[shape], shapes.reservation[shape]
    end, types, fewest = _end_of(seen, state, cohort, mask), shapes.types[mask], shapes.fewest[shape]
    might_fit = may_fit(shapes, shape, NODES) and _has_pools(seen, shape)
    if shapes.confined[shape] and own >= 0 and state.now < calendar.last_end[own]:
        is_live = False
        for at in range(calendar.live_count):
            is_live |= calendar.period[calendar.live[at]] == own
        if not is_live or (might_fit and fits_without_periods(seen.occupancy, shapes, shape)):
            return _note_period(seen, cohort, route, SHUT_OUT, own)
    elif own < 0 and open_until(calendar, mask, end) < fewest:
        period = largest_period(calendar, mask, types, end, calendar.open_now[mask] >= fewest)
        return _note_period(seen, cohort, route, SHUT_OUT, period)
    elif might_fit:
        period = largest_period(calendar, mask, types, end, may_fit(shapes, shape, NODES_IN_SERVICE))
        if period >= 0 and fits_without_periods(seen.occupancy, shapes, shape):
            return _note_period(seen, cohort, route, TAKEN, period)
    return _note(seen, cohort, route, NO_ROOM, 0, -1)


@inlined
def _judge_failures(seen: Observation, state: State, cohort: int, route: int) -> int:
    """For a job without room, on a machine whose processors are only counted."""
    size, failures = seen.cohorts.size[cohort], len(seen.calendar.last_end)
    if size > state.machine_size - state.down:
        return _note_period(seen, cohort, route, SHUT_OUT, failures)
    if size <= state.free + state.down and _has_pools(seen, seen.jobs.shape[route]):
        return _note_period(seen, cohort, route, TAKEN, failures)
    return _note(seen, cohort, route, NO_ROOM, 0, -1)


@inlined
def _judge_route(seen: Observation, state: State, cohort: int, route: int) -> int:
    job, has_room = seen.cohorts.member[cohort], _has_room(seen, state, cohort, route)
    counter = full_counter(seen, state, job, route) if state.has_limits else 0
    if counter:
        cause = (THROTTLE if counter < 0 else seen.numbering.first_limit + 2 * counter) + (not has_room)
        return _note(seen, cohort, route, AT_LIMIT if has_room else AT_LIMIT_WITHOUT_ROOM, cause, abs(counter))
    if has_room:
        gate = refusing_gate(seen, state, job) if len(seen.gates) else -1
        return _note(seen, cohort, route, REFUSED if gate >= 0 else HAS_ROOM, FIRST_GATE + gate, -1)
    if seen.calendar.is_used:
        return _judge_periods(seen, state, cohort, route)
    if state.down:
        return _judge_failures(seen, state, cohort, route)
    return _note(seen, cohort, route, NO_ROOM, 0, -1)


@inlined
def _share_of_room(seen: Observation, state: State, cohort: int, shape: int) -> float:
    """How many times the cohort would fill the room that there is for its shape, if no period took any node."""
    members = seen.cohorts.members[cohort]
    if not seen.occupancy.counts_nodes:
        return members * seen.cohorts.size[cohort] / (state.free + state.down)
    return members * seen.shapes.tasks[shape] / seen.shapes.room[shape * ROOMS + TASKS]


@compiled
def _is_crowded(seen: Observation, state: State, cohort: int, mask: int) -> bool:
    """Whether periods take under half of the mask's nodes, and most of the jobs would go on waiting without them."""
    calendar, types, crowd = seen.calendar, seen.shapes.types, 0.0
    for other in range(len(types)):
        crowd += seen.crowd[other] * (types[other] & types[mask] != 0)
    if not seen.occupancy.counts_nodes:
        return crowd > MOST_CROWD and 2 * state.down < state.machine_size
    return (
        crowd > MOST_CROWD and 2 * open_until(calendar, mask, _end_of(seen, state, cohort, mask)) > calendar.nodes[mask]
    )


@inlined
def _lacking(seen: Observation, shape: int) -> int:
    """The resource or pool that a shape without room lacks, or NOTHING if what is free is only fragmented."""
    shapes, short = seen.shapes, _short_of(seen, shape)
    if short == NOTHING and shapes.takes_whole[shape]:
        return shapes.leading[shape]
    if short == NOTHING and shapes.is_simple[shape] and may_fit(shapes, shape, NODES_IN_SERVICE):
        return shapes.leading[shape]  # it has room only on nodes that a period is about to take
    return short


@inlined
def _conclude(seen: Observation, state: State, cohort: int, closed: int) -> None:
    cohorts, shapes, numbering = seen.cohorts, seen.shapes, seen.numbering
    rank, cause, shape, short = (
        cohorts.rank[cohort],
        cohorts.found[cohort],
        seen.jobs.shape[cohorts.route[cohort]],
        NOTHING,
    )
    mask = shapes.mask[shape]
    if rank == HAS_ROOM:
        cause, use = (PRIORITY, KEPT) if shapes.types[mask] & closed else (SCHEDULER, OVERLOOKED)
    elif rank == NO_ROOM or (rank == TAKEN and _is_crowded(seen, state, cohort, mask)):
        short = _lacking(seen, shape)
        use, cause = TOO_FEW, numbering.first_shortage + mask * (shapes.resources + 1) + short
        if short == NOTHING:
            use, cause = IN_PIECES, cause + shapes.resources + 1
        elif short >= shapes.resources:
            cause = numbering.first_pool + short - shapes.resources
    elif rank == AT_LIMIT_WITHOUT_ROOM:  # it could not use what is idle even without the limit
        short = _lacking(seen, shape)
        use = IN_PIECES if short == NOTHING else TOO_FEW
    else:
        use = LIMITED if rank == AT_LIMIT else GATED if rank == REFUSED else RESERVED
    if cause != cohorts.cause[cohort] or shape != cohorts.shape[cohort] or short != cohorts.short[cohort]:
        change_cause(seen, cohort, cause, shape, use, short)


@inlined
def _judge_unsubmitted(seen: Observation, state: State, cohort: int) -> None:
    cohorts = seen.cohorts
    counter = cohorts.detail[cohort] = full_submit_counter(state, cohorts.member[cohort])
    cause = seen.numbering.first_submit_limit + counter if counter else DEPENDENCY
    if cause != cohorts.cause[cohort]:
        change_cause(seen, cohort, cause, cohorts.shape[cohort], LIMITED if counter else HELD_UP, NOTHING)


@compiled
def judge(seen: Observation, state: State) -> None:
    """Give each cohort the cause that holds from now on. A `Planner`'s bookings must be hidden."""
    cohorts, jobs, closed = seen.cohorts, seen.jobs, 0  # the types on which a job that cannot start may be in the way
    for mask in range(len(seen.crowd)):
        seen.crowd[mask] = 0.0
    for at in range(cohorts.active_count):
        cohort = cohorts.active[at]
        stance, cohorts.rank[cohort] = cohorts.template[cohort] % STANCES, -1
        if stance == UNSUBMITTED:
            _judge_unsubmitted(seen, state, cohort)
        route = cohorts.member[cohort] if stance == IN_QUEUE else END
        while route != END:
            rank = _judge_route(seen, state, cohort, route)
            closed |= -1 if rank == REFUSED else jobs.closes[route] if AT_LIMIT < rank < HAS_ROOM else 0
            route = jobs.next_route[route]
        if cohorts.rank[cohort] == TAKEN:
            shape = jobs.shape[cohorts.route[cohort]]
            seen.crowd[seen.shapes.mask[shape]] += _share_of_room(seen, state, cohort, shape)
    for at in range(cohorts.active_count):
        if cohorts.rank[cohorts.active[at]] >= 0:
            _conclude(seen, state, cohorts.active[at], closed)
