"""How a `NodeMap` answers the requests of `core.ledger`. Its bookings last only for one pass."""

import math

from sim_engine.core import ledger as requests
from sim_engine.core.hooks import permitted
from sim_engine.core.releases import count_below
from sim_engine.core.state import View
from sim_engine.core.timelines import add, first_room, has_room
from sim_engine.ledgers.layout import FIRST_POOL
from sim_engine.ledgers.node_map import availability
from sim_engine.ledgers.node_map.availability import count_nodes, find_in_service
from sim_engine.ledgers.node_map.layout import BITS, NodeMap
from sim_engine.ledgers.node_map.selection import choose, list_offers
from sim_engine.ledgers.node_map.tenancies import give_up_claims, occupy, ready_time, vacate, write_claims
from sim_engine.ledgers.nodes import select
from sim_engine.ledgers.planner import apply_downtime
from sim_engine.ledgers.routes import choose_route
from sim_engine.native import call_python, compiled, inlined
from sim_engine.native.bits import lowest_bit


@inlined
def _load_request(ledger: NodeMap, job: int) -> None:
    request, shapes, group = ledger.request, ledger.shapes, ledger.demands.group[job]
    if request.group != group:
        request.group, request.nodes, request.tasks = group, shapes.nodes[group], shapes.tasks[group]
        request.is_rigid, request.exclusive = request.nodes == request.tasks, shapes.exclusive[group] == 1
        for resource in range(len(request.part)):
            request.part[resource] = shapes.part[group * len(request.part) + resource]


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
def _find_offers_now(ledger: NodeMap, view: View, job: int) -> bool:
    end, usable = view.now + view.estimate[job] / ledger.speed, ledger.usable
    if not _pools_have_room(ledger, job, view.now, end):
        return False
    _load_request(ledger, job)
    if len(ledger.pin) and ledger.pin[job] >= 0 and view.now == view.origin:
        allowed = ledger.shapes.allowed[ledger.request.group]
        for word in range(ledger.words):
            usable[word] = ledger.pins[ledger.pin[job] + word] & ledger.shapes.sets[allowed + word]
        if list_offers(ledger, view.now, end):
            return True
    for option in range(_options(ledger) - 1, -1, -1):
        find_in_service(ledger, view.now, end, option == 1)
        availability.keep_to_types(ledger, ledger.usable_types)
        for word in range(ledger.words):
            usable[word] &= ledger.tenancies.has_free_core[word]
        if count_nodes(usable) >= ledger.request.nodes and list_offers(ledger, view.now, end):
            return True
    return False


@inlined
def _fits(ledger: NodeMap, view: View, job: int) -> bool:
    memo, group, estimate = ledger.memo, ledger.demands.group[job], view.estimate[job]
    if ledger.fitted == job:
        return True
    if memo.failed_version[group] == memo.version and estimate >= memo.failed_estimate[group]:
        return False
    ledger.fitted = job if _find_offers_now(ledger, view, job) else -1
    if ledger.fitted < 0 and len(ledger.pin) == 0:
        memo.failed_version[group], memo.failed_estimate[group] = memo.version, estimate
    return ledger.fitted == job


@compiled
def _when_rigid_fits(ledger: NodeMap, begin: float) -> float:
    """A job of k nodes fits from the k-th smallest of the nodes' own times on."""
    count = ready = 0
    for word in range(ledger.words):
        bits = ledger.usable[word]
        while bits:
            time = ready_time(ledger, word * BITS + lowest_bit(bits))
            bits &= bits - 1
            ledger.ranked[count] = time
            count, ready = count + (time > begin), ready + (time <= begin)
        if ready >= ledger.request.nodes:
            return begin
    return select(ledger.ranked, count, ledger.request.nodes - ready - 1)


@compiled
def _when_tasks_fit(ledger: NodeMap, view: View, begin: float, before: float) -> float:
    """Search the planned ends by halving. A time that is not earlier than `before` stands for all of those."""
    if list_offers(ledger, begin, -math.inf):
        return begin
    ends = view.releases
    low, high = count_below(ends.time, ends.count, begin), count_below(ends.time, ends.count, before) - 1
    if high < low or not list_offers(ledger, ends.time[high], -math.inf):
        return math.inf
    while low < high:
        middle = (low + high) >> 1
        if list_offers(ledger, ends.time[middle], -math.inf):
            high = middle
        else:
            low = middle + 1
    return ends.time[high]


@compiled
def _find_usable(ledger: NodeMap, begin: float, end: float, inside: bool) -> float:
    later = find_in_service(ledger, begin, end, inside)
    return min(later, availability.remove_booked(ledger, begin, end))


@compiled
def _earliest_with(ledger: NodeMap, view: View, job: int, inside: bool, begin: float, latest: float) -> float:
    length, pools = view.estimate[job] / ledger.speed, ledger.hardware.pools
    while begin <= latest and begin < math.inf:
        later, time = _find_usable(ledger, begin, begin + length, inside), math.inf
        if count_nodes(ledger.usable) >= max(ledger.request.nodes, 1):
            is_rigid = ledger.request.is_rigid
            time = _when_rigid_fits(ledger, begin) if is_rigid else _when_tasks_fit(ledger, view, begin, later)
        time = min(time, later)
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
    for option in range(_options(ledger) - 1, -1, -1):
        time = _earliest_with(ledger, view, job, option == 1, begin, min(ledger.time, view.now + ledger.window))
        if time < ledger.time:
            ledger.time, ledger.planned_inside = time, option == 1
    memo.found_version[group], memo.found_estimate[group] = memo.version, view.estimate[job]
    memo.found_time[group] = ledger.time


@compiled
def _book(ledger: NodeMap, view: View, job: int) -> None:
    begin, end, bookings = ledger.time, ledger.time + view.estimate[job] / ledger.speed, ledger.pool_bookings
    _find_usable(ledger, begin, end, ledger.planned_inside)
    list_offers(ledger, begin, -math.inf)
    choose(ledger, begin)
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
    ledger.claims.end[job] = end
    occupy(ledger, job, end)
    _add_to_pools(ledger, job, now, now, end, -1)


@inlined
def _let_go(ledger: NodeMap, job: int, now: float) -> None:
    vacate(ledger, job)
    _add_to_pools(ledger, job, now, now, ledger.claims.end[job], 1)


@inlined
def _is_shut_out(ledger: NodeMap, view: View, job: int) -> bool:
    _load_request(ledger, job)
    for option in range(_options(ledger)):
        find_in_service(ledger, view.now, view.now + view.estimate[job] / ledger.speed, option == 1)
        if count_nodes(ledger.usable) >= max(ledger.request.nodes, 1):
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
            _find_offers_now(ledger, view, job)
        choose(ledger, view.now)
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
