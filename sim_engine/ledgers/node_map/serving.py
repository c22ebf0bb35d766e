"""How a `NodeMap` answers the requests of `core.ledger`. Its bookings last only for one pass."""

import math

from sim_engine.core import ledger as requests
from sim_engine.core.hooks import permitted
from sim_engine.core.releases import count_below
from sim_engine.core.state import State, View
from sim_engine.core.timelines import add, first_room, has_room
from sim_engine.ledgers.layout import FIRST_POOL
from sim_engine.ledgers.node_map import availability
from sim_engine.ledgers.node_map.availability import find_in_service, remove_booked
from sim_engine.ledgers.node_map.layout import NodeMap
from sim_engine.ledgers.node_map.room import (
    count_ready_before,
    find_ready_times,
    find_room_at,
    find_room_now,
    first_with_enough_ready,
    is_enough,
    leap,
)
from sim_engine.ledgers.node_map.selection import choose
from sim_engine.ledgers.node_map.sets import copy_nodes, count_nodes
from sim_engine.ledgers.node_map.tenancies import give_up_claims, occupy, vacate, write_claims
from sim_engine.ledgers.planner import apply_downtime
from sim_engine.ledgers.routes import choose_route
from sim_engine.native import call_python, cast, compiled, inlined


@inlined
def _load_request(ledger: NodeMap, job: int) -> None:
    request, shapes, group = ledger.request, ledger.shapes, ledger.demands.group[job]
    if request.group != group:
        request.group, request.nodes, request.tasks = group, shapes.nodes[group], shapes.tasks[group]
        request.is_rigid, request.needs_idle = request.nodes == request.tasks, shapes.needs_idle[group] == 1
        request.allowed, request.fewest = shapes.allowed[group], shapes.fewest[group]
        for resource in range(len(request.part)):
            request.part[resource] = shapes.part[group * len(request.part) + resource]


@inlined
def _length(ledger: NodeMap, view: View, job: int) -> float:
    """Slurm does not choose nodes by their speed, so a job is planned for the slowest that it may get."""
    return view.estimate[job] / ledger.shapes.slowest[ledger.demands.group[job]]


@inlined
def _options(ledger: NodeMap) -> int:
    """Option 1 is inside the job's advance reservation, and is tried first. Option 0 is outside."""
    return 1 + (ledger.shapes.reservation[ledger.request.group] >= 0)


@compiled
def _add_to_pools(ledger: NodeMap, job: int, now: float, begin: float, end: float, sign: int) -> None:
    pools = ledger.hardware.pools
    for pool in range(pools):
        add(ledger.lines, FIRST_POOL + pool, now, begin, end, sign * ledger.demands.pool[job * pools + pool])


@inlined
def _pools_have_room(ledger: NodeMap, job: int, begin: float, end: float) -> bool:
    pools = ledger.hardware.pools
    for pool in range(pools):
        amount = ledger.demands.pool[job * pools + pool]
        if amount and not has_room(ledger.lines, FIRST_POOL + pool, begin, end, amount):
            return False
    return True


@compiled
def _find_nodes_now(ledger: NodeMap, view: View, job: int) -> bool:
    end, usable = view.now + _length(ledger, view, job), ledger.usable
    if not _pools_have_room(ledger, job, view.now, end):
        return False
    _load_request(ledger, job)
    if len(ledger.pin) and ledger.pin[job] >= 0 and view.now == cast(view, State).began:
        for word in range(ledger.words):
            usable[word] = ledger.pins[ledger.pin[job] + word] & ledger.shapes.sets[ledger.request.allowed + word]
        find_room_now(ledger)
        if is_enough(ledger, view.now):
            return True
    candidates = ledger.tenancies.is_idle if ledger.request.needs_idle else ledger.tenancies.has_free_core
    if count_nodes(candidates) < ledger.request.fewest:
        return False
    for option in range(_options(ledger) - 1, -1, -1):
        find_in_service(ledger, view.now, end, option == 1)
        availability.keep_to_types(ledger, ledger.usable_types)
        for word in range(ledger.words):
            usable[word] &= candidates[word]
        if count_nodes(usable) >= ledger.request.fewest:
            remove_booked(ledger, view.now, end)
            find_room_now(ledger)
            if is_enough(ledger, view.now):
                return True
    return False


@inlined
def _fits(ledger: NodeMap, view: View, job: int) -> bool:
    memo, group, estimate = ledger.memo, ledger.demands.group[job], view.estimate[job]
    if ledger.fitted == job:
        return True
    if memo.failed_version[group] == memo.version and estimate >= memo.failed_estimate[group]:
        return False
    ledger.fitted = job if _find_nodes_now(ledger, view, job) else -1
    if ledger.fitted < 0 and len(ledger.pin) == 0:
        memo.failed_version[group], memo.failed_estimate[group] = memo.version, estimate
    return ledger.fitted == job


@inlined
def _suffices_at(ledger: NodeMap, time: float) -> bool:
    """If the usable nodes hold the request at a time, keep only those that have room then, which are also in `room`."""
    find_room_at(ledger, time)
    if not is_enough(ledger, time):
        return False
    copy_nodes(ledger.usable, ledger.room)
    return True


@compiled
def _when_usable_suffice(ledger: NodeMap, view: View, begin: float, latest: float) -> float:
    """The first time after `begin` at which the usable nodes hold the request. All of them have room at `latest`."""
    ends = view.releases
    low, high = count_below(ends.time, ends.count, begin), count_below(ends.time, ends.count, latest)
    if ledger.request.is_rigid:
        low = high = first_with_enough_ready(ledger, ends.time, low, high)
    while low < high:
        middle = (low + high) >> 1
        if _suffices_at(ledger, ends.time[middle]):
            high = middle
        else:
            low = middle + 1
    return min(ends.time[high], latest) if high < ends.count else latest


@compiled
def _try_nodes(ledger: NodeMap, view: View, begin: float, end: float, inside: bool) -> float:
    """`begin` if the request has its nodes for this span, which are then in `room`. Else the next start worth a try."""
    next_period = find_in_service(ledger, begin, end, inside)
    later = min(next_period, remove_booked(ledger, begin, end))
    if count_nodes(ledger.usable) >= ledger.request.fewest and _suffices_at(ledger, later):
        return begin if _suffices_at(ledger, begin) else _when_usable_suffice(ledger, view, begin, later)
    return later if later == next_period else min(next_period, leap(ledger))


@compiled
def _earliest_with(ledger: NodeMap, view: View, job: int, inside: bool, begin: float, latest: float) -> float:
    length, pools = _length(ledger, view, job), ledger.hardware.pools
    while begin <= latest and begin < math.inf:
        time = _try_nodes(ledger, view, begin, begin + length, inside)
        for pool in range(pools):
            amount = ledger.demands.pool[job * pools + pool]
            time = first_room(ledger.lines, FIRST_POOL + pool, time, length, amount, math.inf) if amount else time
        if view.is_gated and time < math.inf:
            time = permitted(view, job, time)
        if time == begin:
            return begin
        begin = time
    return math.inf


@compiled
def _find_earliest(ledger: NodeMap, view: View, job: int) -> None:
    """Set `time` to the job's earliest start, or to infinity if that lies beyond the window."""
    memo, group, begin = ledger.memo, ledger.demands.group[job], view.now
    is_known = memo.found_version[group] == memo.version and view.estimate[job] >= memo.found_estimate[group]
    if is_known and not view.is_gated:
        begin = memo.found_time[group]
    _load_request(ledger, job)
    ledger.time, ledger.planned, ledger.fitted = math.inf, job, -1
    if ledger.ready_group != group and begin < math.inf:
        find_ready_times(ledger)
    for option in range(_options(ledger) - 1, -1, -1):
        time = _earliest_with(ledger, view, job, option == 1, begin, min(ledger.time, view.now + ledger.window))
        if time < ledger.time:
            ledger.time, ledger.planned_inside = time, option == 1
    memo.found_version[group], memo.found_estimate[group] = memo.version, view.estimate[job]
    memo.found_time[group] = ledger.time


@inlined
def _when_first_ready(ledger: NodeMap, view: View, begin: float) -> float:
    """Narrow `room` to the time from which the usable nodes hold the request, which they do at `begin`."""
    needed = ledger.request.nodes
    if ledger.request.is_rigid and (count_nodes(ledger.room) == needed or count_ready_before(ledger, begin) < needed):
        return begin
    if _suffices_at(ledger, view.now):
        return view.now
    ready = _when_usable_suffice(ledger, view, view.now, begin)
    _suffices_at(ledger, ready)
    return ready


@compiled
def _book(ledger: NodeMap, view: View, job: int) -> None:
    begin, end, bookings = ledger.time, ledger.time + _length(ledger, view, job), ledger.pool_bookings
    if _options(ledger) > 1:  # else the search has ended with these nodes
        _try_nodes(ledger, view, begin, end, ledger.planned_inside)
    choose(ledger, view, job, _when_first_ready(ledger, view, begin))
    availability.book_chosen(ledger, begin, end)
    if ledger.hardware.pools:
        if bookings.count == len(bookings.job):
            call_python(bookings, "grow")
        bookings.job[bookings.count], bookings.begin[bookings.count], bookings.end[bookings.count] = job, begin, end
        bookings.count += 1
        _add_to_pools(ledger, job, view.now, begin, end, -1)


@inlined
def _clear(ledger: NodeMap, now: float) -> None:
    availability.clear_bookings(ledger)
    bookings = ledger.pool_bookings
    for at in range(bookings.count):
        _add_to_pools(ledger, bookings.job[at], now, bookings.begin[at], bookings.end[at], 1)
    bookings.count = 0


@inlined
def _hold(ledger: NodeMap, job: int, now: float, end: float) -> None:
    ledger.claims.end[job], ledger.ready_group = end, -1
    occupy(ledger, job, end)
    _add_to_pools(ledger, job, now, now, end, -1)


@inlined
def _let_go(ledger: NodeMap, job: int, now: float) -> None:
    ledger.ready_group = -1
    vacate(ledger, job)
    _add_to_pools(ledger, job, now, now, ledger.claims.end[job], 1)


@inlined
def _is_shut_out(ledger: NodeMap, view: View, job: int) -> bool:
    _load_request(ledger, job)
    for option in range(_options(ledger)):
        find_in_service(ledger, view.now, view.now + _length(ledger, view, job), option == 1)
        if count_nodes(ledger.usable) >= ledger.request.fewest:
            return False
    return True


@compiled
def _change(ledger: NodeMap, view: View, request: int, job: int) -> None:
    """The requests that may give other jobs more room."""
    if request == requests.RELEASE:
        _let_go(ledger, job, view.now)
        if view.place[job] >= view.running_count or view.running[view.place[job]] != job:  # else RESTORE may follow
            give_up_claims(ledger, job)
    elif request == requests.CLEAR:
        _clear(ledger, view.now)
    elif request == requests.REPLAN:
        _let_go(ledger, job, view.now)
        _hold(ledger, job, view.now, view.planned_end[job])
    elif request == requests.RESTORE:
        _hold(ledger, job, view.now, ledger.claims.end[job])
    elif request == requests.TICK:
        apply_downtime(ledger, view)
        availability.follow_periods(ledger, view.now)
    ledger.fitted = -1
    ledger.memo.version += 1


@compiled
def serve_map(ledger: NodeMap, view: View, request: int, job: int) -> int:
    memo, planned = ledger.memo, ledger.planned
    if memo.now != view.now or memo.usable_types != ledger.usable_types:
        memo.now, memo.usable_types, ledger.fitted, planned = view.now, ledger.usable_types, -1, -1
        memo.version += 1
    if ledger.has_lost_capacity:
        availability.follow_failures(ledger, view.now)
    ledger.planned = -1

    if request == requests.FITS:
        return _fits(ledger, view, job)
    if request == requests.TAKE:
        if view.now >= ledger.downtime.horizon:  # it was not in the queue when the horizon passed
            call_python(ledger, "refuse_horizon", view, job)
        if ledger.fitted != job:
            _find_nodes_now(ledger, view, job)
        choose(ledger, view, job, view.now)
        write_claims(ledger, job)
        _hold(ledger, job, view.now, view.now + view.estimate[job] / ledger.speed)
        ledger.fitted = -1
    elif request == requests.EARLIEST or request == requests.BOOK:
        if planned != job:
            _find_earliest(ledger, view, job)
        if request == requests.BOOK and ledger.time < math.inf:
            _book(ledger, view, job)
            ledger.planned = -1
    elif request == requests.ROUTE:
        choose_route(ledger, job)
    elif request == requests.ROUTE_OF:
        return ledger.routes.in_row[job]
    elif request == requests.IS_SHUT_OUT:
        ledger.fitted = -1
        return _is_shut_out(ledger, view, job)
    else:
        _change(ledger, view, request, job)
    return 0
