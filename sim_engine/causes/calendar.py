"""Following the nodes that reservations, maintenance, drains and failures take, now and in the near future."""

import math

from sim_engine.causes.layout import Observation
from sim_engine.causes.occupancy import set_place
from sim_engine.causes.picture import Calendar
from sim_engine.core.state import State
from sim_engine.core.timelines import least
from sim_engine.effects.resilience.outages import DOWN
from sim_engine.ledgers.layout import OPEN, Planner
from sim_engine.ledgers.node_map.availability import follow_failures
from sim_engine.ledgers.node_map.layout import NodeMap
from sim_engine.ledgers.node_map.sets import BITS
from sim_engine.native import Ints, call_python, cast, compiled, inlined
from sim_engine.native.bits import lowest_bit


@inlined
def _sum_over(values: Ints, types: int) -> int:
    total = 0
    while types:
        total, types = total + values[lowest_bit(types)], types & types - 1
    return total


@compiled
def _take(calendar: Calendar, taken: Ints, occurrence: int, sign: int) -> None:
    period = calendar.period[occurrence]
    for share in range(calendar.first_share[period], calendar.first_share[period + 1]):
        taken[calendar.share_place[share]] += sign * calendar.share_nodes[share]


@compiled
def _drop_ended(calendar: Calendar, taken: Ints, live: Ints, count: int, time: float) -> int:
    """Keep the first `count` of `live` that last beyond a time, and return their number."""
    kept = 0
    for at in range(count):
        if calendar.end[live[at]] > time:
            live[kept], kept = live[at], kept + 1
        else:
            _take(calendar, taken, live[at], -1)
    return kept


@compiled
def _follow_failures(seen: Observation, state: State) -> None:
    calendar, occupancy = seen.calendar, seen.occupancy
    has_changed, calendar.outages_seen = calendar.outages_seen != calendar.outages.count, calendar.outages.count
    if occupancy.is_mapped:  # which decides for itself which of the whole nodes count as the failed ones
        ledger = cast(state.ledger, NodeMap)
        if ledger.has_lost_capacity:
            follow_failures(ledger, state.now)
        for word in range(ledger.words):
            has_changed |= calendar.failed_seen[word] != ledger.failed[word]
            calendar.failed_seen[word] = ledger.failed[word]
    if not has_changed:
        return
    failed, types = calendar.failed, len(calendar.closed)
    for place in range(len(failed)):
        failed[place] = calendar.failed_seen[place // BITS] >> place % BITS & 1 if occupancy.is_mapped else 0
    for node in range(0 if occupancy.is_mapped else len(calendar.condition)):
        failed[calendar.place_of_node[node]] += calendar.condition[node] == DOWN
    for kind in range(types):
        calendar.takes[len(calendar.last_end) * types + kind] = 0
    for place in range(len(failed)):
        calendar.takes[len(calendar.last_end) * types + occupancy.kind[place]] += failed[place]
    calendar.is_stale = True


@compiled
def _follow_periods(calendar: Calendar, now: float) -> None:
    while calendar.begun < len(calendar.begin) and calendar.begin[calendar.begun] <= now:
        calendar.live[calendar.live_count] = calendar.begun
        _take(calendar, calendar.taken, calendar.begun, 1)
        calendar.begun, calendar.live_count = calendar.begun + 1, calendar.live_count + 1
    calendar.live_count = _drop_ended(calendar, calendar.taken, calendar.live, calendar.live_count, now)
    announced, types, takes = calendar.announced, len(calendar.closed), calendar.takes
    while calendar.announced_begun < len(announced) and announced[calendar.announced_begun] < calendar.begun:
        calendar.announced_begun += 1
    calendar.next_edge = calendar.begin[calendar.begun] if calendar.begun < len(calendar.begin) else math.inf
    for at in range(calendar.live_count):
        calendar.next_edge = min(calendar.next_edge, calendar.end[calendar.live[at]])
    for kind in range(types):
        most, calendar.largest[kind] = 0, -1
        for at in range(calendar.live_count + 1):
            period = calendar.period[calendar.live[at]] if at < calendar.live_count else len(calendar.last_end)
            if takes[period * types + kind] > most:
                most, calendar.largest[kind] = takes[period * types + kind], period


@compiled
def _close_places(seen: Observation) -> None:
    calendar, occupancy = seen.calendar, seen.occupancy
    for kind in range(len(calendar.closed)):
        calendar.closed[kind] = 0
    for place in range(len(calendar.taken)):
        calendar.taken_later[place] = calendar.taken[place] + calendar.failed[place]
        nodes = calendar.most_taken[place] = min(calendar.taken_later[place], occupancy.count[place])
        calendar.closed[occupancy.kind[place]] += nodes
        if not occupancy.is_counted[occupancy.kind[place]]:
            set_place(occupancy, seen.shapes, place, 1, nodes)
    for mask in range(len(calendar.nodes)):
        calendar.open_now[mask] = calendar.nodes[mask] - _sum_over(calendar.closed, seen.shapes.types[mask])
        calendar.next_begin[mask] = math.inf


@compiled
def _look_ahead(seen: Observation) -> None:
    calendar, occupancy, upcoming, masks = seen.calendar, seen.occupancy, seen.calendar.upcoming, len(seen.shapes.types)
    live, count, taken = calendar.live_later, calendar.live_count, calendar.taken_later
    for at in range(count):
        live[at] = calendar.live[at]
    upcoming.count = 0
    for at in range(calendar.announced_begun, len(calendar.announced)):
        occurrence = calendar.announced[at]
        period, begin, gained = calendar.period[occurrence], calendar.begin[occurrence], 0
        if begin >= calendar.next_edge + calendar.longest:
            return
        count = _drop_ended(calendar, taken, live, count, begin) + 1
        live[count - 1] = occurrence
        _take(calendar, taken, occurrence, 1)
        for kind in range(len(calendar.closed)):
            calendar.closed[kind] = 0
        for share in range(calendar.first_share[period], calendar.first_share[period + 1]):
            place = calendar.share_place[share]
            gain = max(min(taken[place], occupancy.count[place]) - calendar.most_taken[place], 0)
            calendar.most_taken[place] += gain
            calendar.closed[occupancy.kind[place]] += gain
            gained += gain
        if gained:
            if upcoming.count == len(upcoming.period):
                call_python(upcoming, "grow")
            upcoming.period[upcoming.count], upcoming.begin[upcoming.count] = period, begin
            for mask in range(masks):
                gain = upcoming.gain[upcoming.count * masks + mask] = _sum_over(
                    calendar.closed, seen.shapes.types[mask]
                )
                calendar.next_begin[mask] = min(calendar.next_begin[mask], begin if gain else math.inf)
            upcoming.count += 1


@compiled
def follow_calendar(seen: Observation, state: State) -> None:
    """Note which nodes are out of service. A `Planner`'s bookings must be hidden."""
    calendar, occupancy, now = seen.calendar, seen.occupancy, state.now
    if len(calendar.condition):
        _follow_failures(seen, state)
    if calendar.is_stale or now >= calendar.next_edge:
        _follow_periods(calendar, now)
        _close_places(seen)
        _look_ahead(seen)
        calendar.is_stale = False
    planner = cast(state.ledger, Planner)
    for kind in range(len(calendar.closed)):
        if occupancy.is_counted[kind]:  # only the planner knows which of the running jobs are inside a reservation
            place, left = occupancy.first[kind], least(planner.lines, planner.hardware.counter[kind], now, now)
            left = max(left, 0) * (least(planner.lines, OPEN, now, now) >= 0)
            set_place(occupancy, seen.shapes, place, occupancy.idle[place], max(occupancy.idle[place] - left, 0))


@inlined
def open_until(calendar: Calendar, mask: int, end: float) -> int:
    """How many nodes of a mask nothing takes out of service from now until a time."""
    upcoming, nodes = calendar.upcoming, calendar.open_now[mask]
    for at in range(upcoming.count if calendar.next_begin[mask] < end else 0):
        if upcoming.begin[at] >= end:
            break
        nodes -= upcoming.gain[at * len(calendar.nodes) + mask]
    return nodes


@compiled
def largest_period(calendar: Calendar, mask: int, types: int, end: float, is_upcoming: bool) -> int:
    """The period that takes most nodes of one of the types, or -1 if none takes any before `end`.

    With `is_upcoming`, one that has not begun is preferred, and otherwise one that has.
    """
    upcoming, most, live, coming = calendar.upcoming, 0, -1, -1
    while types:
        kind, types = lowest_bit(types), types & types - 1
        period = calendar.largest[kind]
        if period >= 0 and calendar.takes[period * len(calendar.closed) + kind] > most:
            most, live = calendar.takes[period * len(calendar.closed) + kind], period
    most = 0
    for at in range(upcoming.count):
        if upcoming.begin[at] < end and upcoming.gain[at * len(calendar.nodes) + mask] > most:
            most, coming = upcoming.gain[at * len(calendar.nodes) + mask], upcoming.period[at]
    return coming if live < 0 or (is_upcoming and coming >= 0) else live
