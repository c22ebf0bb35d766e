"""Questions to the run's limits, ledger and effects. Each leaves them as it found them."""

from sim_engine.causes.layout import Observation
from sim_engine.causes.picture import END
from sim_engine.core.hooks import PERMIT
from sim_engine.core.ledger import FITS, ROUTE, ask
from sim_engine.core.state import State
from sim_engine.ledgers.layout import Planner
from sim_engine.native import call_stage, cast, compiled, inlined
from sim_engine.workloads.on_machine.limits import (
    AMOUNTS,
    GROUP,
    HOLDING_MINUTES,
    MOST_SECONDS,
    OTHER_MINUTES,
    SECTIONS,
    SIZE,
    THROTTLE,
)


@inlined
def full_counter(seen: Observation, state: State, job: int, route: int) -> int:
    """The first counter that holds a waiting job on a route, or 0. That of a throttle is negated."""
    limits, row = state.ledger.limits, seen.jobs.limit_row[route]
    rows, first, at = limits.rows, limits.first, limits.rows[row + GROUP] * SECTIONS
    if limits.left[rows[row + THROTTLE]] <= 0:
        return -rows[row + THROTTLE]
    for entry in range(first[at], first[at + OTHER_MINUTES]):
        counter, field = limits.counter[entry], limits.field[entry]
        takes = state.size[job] if field == SIZE else rows[row + field]
        if entry >= first[at + HOLDING_MINUTES]:
            takes = int(min(takes * state.limit[job], 4 * MOST_SECONDS))
        if takes > max(limits.left[counter], 0) and counter < seen.numbering.first_license:
            return counter
    return 0


@compiled
def full_submit_counter(state: State, job: int) -> int:
    """The first limit on submitted jobs that has no place for a job, or 0."""
    places = state.dependencies.submitted
    at = places.group[job] * SECTIONS
    for entry in range(places.first[at], places.first[at + AMOUNTS]):
        if places.left[places.counter[entry]] <= 0:
            return places.counter[entry]
    return 0


@inlined
def _fits_keeping_claims(seen: Observation, state: State, job: int) -> bool:
    """A `Planner` answers by writing claims, in the place of those of the job's hidden booking."""
    planner, kept = cast(state.ledger, Planner), seen.kept_claims
    claims, placer = planner.claims, planner.placer.function
    first, stop = claims.first[job], claims.stop[job]
    begin, end, speed = claims.begin[job], claims.end[job], claims.speed[job]
    for at in range(stop - first):
        kept[3 * at], kept[3 * at + 1] = claims.counter[first + at], claims.charged[first + at]
        kept[3 * at + 2] = claims.nodes[first + at]
    planner.placer.function = 0
    fits = ask(state, FITS, job)
    planner.placer.function = placer
    for at in range(stop - first):
        claims.counter[first + at], claims.charged[first + at] = kept[3 * at], kept[3 * at + 1]
        claims.nodes[first + at] = kept[3 * at + 2]
    claims.stop[job], claims.begin[job], claims.end[job], claims.speed[job] = stop, begin, end, speed
    return fits == 1


@compiled
def ledger_has_room(seen: Observation, state: State, job: int, route: int) -> bool:
    planner, before = cast(state.ledger, Planner), route
    if seen.jobs.next_route[job] != END:
        before = planner.routes.in_row[job]
    if before != route:
        ask(state, ROUTE, route)
    planner.fitted = -1
    fits = ask(state, FITS, job) == 1 if seen.occupancy.is_mapped else _fits_keeping_claims(seen, state, job)
    planner.fitted = -1
    if before != route:
        ask(state, ROUTE, before)
    return fits


@compiled
def refusing_gate(seen: Observation, state: State, job: int) -> int:
    """The place in `gates` of the first effect that would not let a job start now, or -1.

    Effects forget their reservations when the count of instants changes, so they are asked under another count.
    """
    proposed, found = state.proposed_start, -1
    state.instants = -1 - state.instants
    for at in range(len(seen.gates) - 1, -1, -1):
        state.proposed_start = state.now
        call_stage(state.effects[seen.gates[at]], state, PERMIT, job)
        found = at if state.proposed_start != state.now else found
    state.instants, state.proposed_start = -1 - state.instants, proposed
    return found
