"""The ledger for nodes, maintenance periods, advance reservations and any number of bookings.

A job has options for where to run: first the advance reservation that it may use, then each tier of nodes, fastest
first. The option sets the job's speed, and so how long it needs its resources.
"""

import math

from sim_engine.core import ledger
from sim_engine.core.events import LEDGER_TIMER, set_timer
from sim_engine.core.hooks import permitted
from sim_engine.core.state import RUNNING, State, View
from sim_engine.core.timelines import add, first_room, has_room
from sim_engine.ledgers import nodes
from sim_engine.ledgers.layout import FIRST_POOL, OPEN, Planner
from sim_engine.ledgers.routes import choose_route
from sim_engine.native import call_python, cast, compiled, inlined

IN_RESERVATION = -1  # as an option; the others are tiers


@inlined
def _speed_of(planner: Planner, job: int, option: int, usable: int) -> float:
    """The job's speed under an option, or 0 if it cannot use that option."""
    hardware, types = planner.hardware, planner.demands.types[job]
    if option != IN_RESERVATION:
        return hardware.tier_speed[option] if types & usable & hardware.tier_slowest[option] else 0.0
    if planner.demands.reservation[job] >= 0:
        for tier in range(len(hardware.tier_speed)):
            if types & hardware.tier_slowest[tier] & planner.slots.types[planner.demands.reservation[job]]:
                return hardware.tier_speed[tier]
    return 0.0


@compiled
def _try_option(planner: Planner, view: View, job: int, option: int, usable: int, begin: float) -> bool:
    """Write the job's claims for an option and a start, if there is room."""
    hardware, claims, lines = planner.hardware, planner.claims, planner.lines
    speed = _speed_of(planner, job, option, usable)
    end = begin + view.estimate[job] / speed
    if speed == 0 or (hardware.has_full_downtime and not has_room(lines, OPEN, begin, end, 0)):
        return False
    for pool in range(hardware.pools):
        amount = planner.demands.pool[job * hardware.pools + pool]
        if amount and not has_room(lines, FIRST_POOL + pool, begin, end, amount):
            return False
    if option == IN_RESERVATION:
        if not nodes.choose_reserved(planner, job, begin, end):
            return False
    else:
        types = planner.demands.types[job] & usable & hardware.tier_types[option]
        if not nodes.choose(planner, view, job, types, begin, end):
            return False
    claims.begin[job], claims.end[job], claims.speed[job] = begin, end, speed
    return True


@compiled
def _offer_slower(planner: Planner, view: View, job: int, option: int, usable: int) -> None:
    """Let the placer choose again, for a job that has claims, in the widest later tier that has room."""
    hardware, claims = planner.hardware, planner.claims
    for tier in range(len(hardware.tier_speed) - 1, option if option != IN_RESERVATION else len(hardware.count), -1):
        is_alike = hardware.tier_shared[tier] == hardware.tier_shared[option]
        if is_alike and _try_option(planner, view, job, tier, usable, claims.begin[job]):
            types = 0
            for at in range(claims.first[job], claims.stop[job]):
                types |= 1 << nodes.type_of_counter(planner, claims.counter[at])
            for other in range(tier + 1):
                if hardware.tier_slowest[other] & types:
                    claims.speed[job] = hardware.tier_speed[other]
            claims.end[job] = claims.begin[job] + view.estimate[job] / claims.speed[job]
            return


@inlined
def _claim(planner: Planner, view: View, job: int, option: int, usable: int, begin: float) -> bool:
    is_claimed = _try_option(planner, view, job, option, usable, begin)
    if is_claimed and planner.placer.may_choose_slower:
        _offer_slower(planner, view, job, option, usable)
    return is_claimed


@compiled
def _earliest_with(planner: Planner, view: View, job: int, option: int, begin: float, before: float) -> float:
    """The earliest start with an option from `begin` on; or some time that is not earlier than `before`."""
    hardware, lines = planner.hardware, planner.lines
    length = view.estimate[job] / _speed_of(planner, job, option, ledger.EVERY_TYPE)
    types = planner.demands.types[job] & hardware.tier_types[max(option, 0)]
    settled = math.nan  # the last time at which the nodes had room
    while begin < before:
        tried = begin
        begin = first_room(lines, OPEN, begin, length, 0, math.inf) if hardware.has_full_downtime else begin
        for pool in range(hardware.pools):
            amount = planner.demands.pool[job * hardware.pools + pool]
            begin = first_room(lines, FIRST_POOL + pool, begin, length, amount, math.inf) if amount else begin
        if view.is_gated and begin < math.inf:
            begin = permitted(view, job, begin)
        if begin == settled or begin >= before:
            break
        if option == IN_RESERVATION:
            begin = settled = nodes.earliest_in_reservation(planner, job, begin, length)
        elif hardware.tier_shared[option]:
            begin = settled = nodes.earliest_on_shared(planner, job, types, begin, length)
        else:
            begin = settled = nodes.earliest_on_whole(planner, job, types, begin, length)
        if begin == tried:
            break
    return begin


@compiled
def _find_earliest(planner: Planner, view: View, job: int) -> int:
    """Set `planner.time` to the job's earliest start, and return the option that gives it."""
    memo, group, begin = planner.memo, planner.demands.group[job], view.now
    if (
        memo.found_version[group] == memo.version
        and view.estimate[job] >= memo.found_estimate[group]
        and not view.is_gated
    ):
        begin = memo.found_time[group]
    planner.time, best = math.inf, 0
    for option in range(IN_RESERVATION, len(planner.hardware.tier_speed)):
        if _speed_of(planner, job, option, ledger.EVERY_TYPE) > 0:
            time = _earliest_with(planner, view, job, option, begin, planner.time)
            if time < planner.time:
                planner.time, best = time, option
    memo.found_version[group], memo.found_estimate[group] = memo.version, view.estimate[job]
    memo.found_time[group] = planner.time
    return best


@compiled
def _fits(planner: Planner, view: View, job: int) -> bool:
    memo, group, estimate = planner.memo, planner.demands.group[job], view.estimate[job]
    if planner.claims.booking[job]:
        return planner.claims.begin[job] == view.now
    if planner.fitted == job:
        return True
    if memo.failed_version[group] == memo.version and estimate >= memo.failed_estimate[group]:
        return False
    for option in range(IN_RESERVATION, len(planner.hardware.tier_speed)):
        if _claim(planner, view, job, option, planner.usable_types, view.now):
            planner.fitted = job
            return True
    memo.failed_version[group], memo.failed_estimate[group] = memo.version, estimate
    return False


@compiled
def _apply(planner: Planner, job: int, now: float, sign: int) -> None:
    """Take the job's claims from the timelines if `sign` is -1, or give back what is left of them if it is 1."""
    hardware, claims, lines = planner.hardware, planner.claims, planner.lines
    begin, end = claims.begin[job], claims.end[job]
    for pool in range(hardware.pools):
        add(lines, FIRST_POOL + pool, now, begin, end, sign * planner.demands.pool[job * hardware.pools + pool])
    for at in range(claims.first[job], claims.stop[job]):
        counter = claims.charged[at]
        if counter < hardware.first_shared:
            add(lines, counter, now, begin, end, sign * claims.nodes[at])
        else:
            for resource in range(hardware.resources):
                add(lines, counter + resource, now, begin, end, sign * nodes.part_of(planner, job, resource))
    planner.fitted = -1
    planner.memo.version += sign > 0


@inlined
def change_capacity(planner: Planner, counter: int, now: float, until: float, amount: int) -> None:
    """Add to a counter from now until a later time, or take from it, as when a node fails."""
    add(planner.lines, counter, now, now, until, amount)
    planner.fitted, planner.has_lost_capacity = -1, True
    planner.memo.version += 1


@inlined
def _unlist_booking(planner: Planner, job: int) -> None:
    claims = planner.claims
    claims.booked_count -= 1
    last = claims.booked[claims.booked_count]
    claims.booked[claims.booking[job] - 1], claims.booking[last] = last, claims.booking[job]
    claims.booking[job] = 0


@compiled
def _unbook(planner: Planner, job: int, now: float) -> None:
    if planner.claims.booking[job]:
        _apply(planner, job, now, 1)
        _unlist_booking(planner, job)


@inlined
def _set_hidden(planner: Planner, view: View, hidden: bool) -> None:
    """Hidden bookings stay listed in `booked`, but hold nothing, and their jobs count as having none."""
    claims = planner.claims
    if not hidden and planner.hidden_at != view.disruptions:
        claims.booked_count = 0
    planner.hidden_at = view.disruptions
    for at in range(claims.booked_count):
        _apply(planner, claims.booked[at], view.now, 1 if hidden else -1)
        claims.booking[claims.booked[at]] = 0 if hidden else at + 1


@inlined
def _resize(planner: Planner, view: View, job: int) -> None:
    """Let the job need one node for each processor that it now has. If it runs, its claim changes from now on."""
    if planner.counts_nodes:
        raise ValueError("a job can change its size only where each processor is a node, with no downtime planned")
    claims, at = planner.claims, planner.claims.first[job]
    planner.demands.nodes[job], planner.fitted = view.size[job], -1
    planner.memo.version += 1  # the job is unlike the others of its group
    if view.status[job] == RUNNING:
        _apply(planner, job, view.now, 1)
        claims.counter[at] = claims.charged[at] = planner.hardware.counter[0]
        claims.nodes[at], claims.stop[job] = view.size[job], at + 1
        _apply(planner, job, view.now, -1)


@compiled
def _replan(planner: Planner, view: View, job: int) -> None:
    claims = planner.claims
    _apply(planner, job, view.now, 1)
    for at in range(claims.first[job], claims.stop[job]):
        claims.charged[at] = claims.counter[at]  # a job in a reservation may outlast the reservation
    claims.end[job] = view.planned_end[job]
    _apply(planner, job, view.now, -1)


@compiled
def apply_downtime(planner: Planner, view: View) -> None:
    downtime = planner.downtime
    if view.now >= downtime.horizon and view.queue.count:
        call_python(planner, "refuse_horizon", view, view.queue.job[view.queue.first])
    while downtime.applied < len(downtime.known_at) and downtime.known_at[downtime.applied] <= view.now:
        at = downtime.applied
        add(planner.lines, downtime.counter[at], view.now, downtime.begin[at], downtime.end[at], downtime.amount[at])
        view.disruptions += downtime.known_at[at] == view.now
        downtime.applied += 1
    while downtime.passed < len(downtime.edges) and downtime.edges[downtime.passed] <= view.now:
        downtime.passed += 1
    if downtime.passed < len(downtime.edges):
        set_timer(cast(view, State), downtime.edges[downtime.passed], LEDGER_TIMER, 0)


@compiled
def serve_plan(planner: Planner, view: View, request: int, job: int) -> int:
    claims, memo = planner.claims, planner.memo
    if memo.now != view.now or memo.usable_types != planner.usable_types:
        memo.now, memo.usable_types, planner.fitted = view.now, planner.usable_types, -1
        memo.version += 1

    if request == ledger.FITS:
        return _fits(planner, view, job)
    if request == ledger.EARLIEST:
        _find_earliest(planner, view, job)
    elif request == ledger.BOOK:
        _unbook(planner, job, view.now)
        option = _find_earliest(planner, view, job)
        if planner.time < math.inf and _claim(planner, view, job, option, ledger.EVERY_TYPE, planner.time):
            _apply(planner, job, view.now, -1)
            claims.booked[claims.booked_count] = job
            claims.booked_count += 1
            claims.booking[job] = claims.booked_count
    elif request == ledger.TAKE:
        if view.now >= planner.downtime.horizon:  # it was not in the queue when the horizon passed
            call_python(planner, "refuse_horizon", view, job)
        planner.speed = claims.speed[job]
        if claims.booking[job]:
            _unlist_booking(planner, job)
        else:
            _apply(planner, job, view.now, -1)
    elif request == ledger.RELEASE or request == ledger.RESTORE:
        _apply(planner, job, view.now, 1 if request == ledger.RELEASE else -1)
    elif request == ledger.UNBOOK:
        _unbook(planner, job, view.now)
    elif request == ledger.CLEAR:
        while claims.booked_count:
            _unbook(planner, claims.booked[claims.booked_count - 1], view.now)
    elif request == ledger.HIDE or request == ledger.SHOW:
        _set_hidden(planner, view, request == ledger.HIDE)
    elif request == ledger.RESIZE:
        _resize(planner, view, job)
    elif request == ledger.REPLAN:
        _replan(planner, view, job)
    elif request == ledger.ROUTE:
        choose_route(planner, job)
    elif request == ledger.ROUTE_OF:
        return planner.routes.in_row[job]
    elif request == ledger.TICK:
        apply_downtime(planner, view)
    return 0
