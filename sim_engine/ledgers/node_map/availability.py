"""Which nodes a job may use for a span of time, beside drains, periods and the bookings of other jobs."""

import math

import numpy as np

from sim_engine.core.releases import count_below
from sim_engine.core.timelines import least
from sim_engine.ledgers.node_map.layout import END, BookingTable, NodeMap, Periods
from sim_engine.ledgers.node_map.sets import clear, put, remove
from sim_engine.native import call_python, compiled, inlined, move
from sim_engine.native.bits import count_bits, lowest_bit


@inlined
def _keep_to_reservation(ledger: NodeMap, begin: float, end: float) -> float:
    """Return the time at which the reservation may next take the job. A job that names it may outlast it."""
    periods, group = ledger.announced, ledger.request.group
    own, is_inside, later = ledger.shapes.reservation[group], False, math.inf
    for at in range(periods.first, len(periods.period)):
        if periods.period[at] == own:
            if periods.begin[at] > begin:
                later = periods.begin[at]
                break
            is_inside |= begin < periods.end[at] and (end <= periods.end[at] or ledger.shapes.confined[group] == 1)
    for word in range(ledger.words):
        ledger.usable[word] &= periods.nodes[own * ledger.words + word] * is_inside
    return later


@compiled
def find_in_service(ledger: NodeMap, begin: float, end: float, inside: bool) -> float:
    """Set `usable` to the nodes that periods leave to the request, `inside` its reservation or outside all.

    Return a later time, before which a span of the same length gains no node.
    """
    shapes, periods, usable, group = ledger.shapes, ledger.announced, ledger.usable, ledger.request.group
    for word in range(ledger.words):
        usable[word] = shapes.sets[shapes.allowed[group] + word] & ~(ledger.drained[word] | ledger.failed[word])
    later, own = math.inf, shapes.reservation[group]
    if inside:
        later = _keep_to_reservation(ledger, begin, end)
    elif shapes.confined[group] and begin < periods.last_end[own]:
        later = periods.last_end[own]
        clear(usable)
    for at in range(periods.first, len(periods.period)):
        if periods.begin[at] >= end:
            break
        if periods.end[at] > begin and not (inside and periods.period[at] == own):
            for word in range(ledger.words):
                taken = periods.nodes[periods.period[at] * ledger.words + word]
                usable[word] &= ~taken
                if taken & shapes.sets[shapes.allowed[group] + word]:
                    later = min(later, periods.end[at])
    return later


@inlined
def keep_to_types(ledger: NodeMap, types: int) -> None:
    others = ledger.shapes.types[ledger.request.group] & ~types
    while others:
        remove(ledger.usable, ledger.facts.of_type, lowest_bit(others) * ledger.words)
        others &= others - 1


@inlined
def _step_at(table: BookingTable, time: float) -> int:
    later = count_below(table.time, table.steps, time)
    return later - (table.time[later] != time)


@compiled
def remove_booked(ledger: NodeMap, begin: float, end: float) -> float:
    """Remove from `usable` the nodes that are booked at any time from `begin` up to and including `end`.

    Return a later time, before which a span of the same length gains no node, or has too few. The steps are visited
    backwards, so that what is left after each one is a bound for all spans that begin before that step ends.
    """
    table, usable, words = ledger.table, ledger.usable, len(ledger.usable)
    booked, bound, bounds, later = table.booked, table.bound, 0, math.inf
    for step in range(_step_at(table, end), _step_at(table, begin) - 1, -1):
        common = 0
        for word in range(words):
            common |= usable[word] & booked[step * words + word]
        if common:
            left = 0
            for word in range(words):
                usable[word] = bound[bounds * words + word] = usable[word] & ~booked[step * words + word]
                left += count_bits(usable[word])
            later = table.bound_until[bounds] = table.time[step + 1]
            bounds += 1
            if left < ledger.request.fewest:
                break
    table.bounds = bounds
    return later


@inlined
def _split_at(ledger: NodeMap, time: float) -> int:
    """The step that begins at this time, which is made if need be."""
    table, words, step = ledger.table, ledger.words, _step_at(ledger.table, time)
    if table.time[step] == time:
        return step
    if table.steps + 2 > len(table.time):
        call_python(table, "grow")
    move(table.time, step + 2, step + 1, table.steps - step)
    move(table.booked, (step + 1) * words, step * words, (table.steps - step) * words)
    table.time[step + 1] = time
    table.steps += 1
    return step + 1


@compiled
def book_chosen(ledger: NodeMap, begin: float, end: float) -> None:
    """Book the chosen nodes whole, with both times rounded down to the resolution, for at least one step of it."""
    table, chosen = ledger.table, ledger.choice.chosen
    begin, end = np.floor(begin / ledger.resolution), np.floor(end / ledger.resolution)
    first = _split_at(ledger, begin * ledger.resolution)
    stop = _split_at(ledger, max(end, begin + 1) * ledger.resolution)
    for step in range(first, stop):
        for word in range(len(chosen)):
            table.booked[step * len(chosen) + word] |= chosen[word]


@inlined
def clear_bookings(ledger: NodeMap) -> None:
    """The first step lies before every booking, and so is always empty."""
    ledger.table.steps, ledger.table.time[1] = 1, math.inf


@compiled
def _advance(periods: Periods, now: float) -> None:
    while periods.begun < len(periods.begin) and periods.begin[periods.begun] <= now:
        periods.begun += 1
    kept = periods.begun
    for at in range(periods.begun - 1, periods.first - 1, -1):
        if periods.end[at] > now:
            kept -= 1
            periods.period[kept], periods.end[kept] = periods.period[at], periods.end[at]
            periods.begin[kept] = periods.begin[at]
    periods.first = kept


@compiled
def follow_periods(ledger: NodeMap, now: float) -> None:
    """Forget the occurrences that are over, and note which nodes are drained."""
    drains = ledger.unannounced
    _advance(ledger.announced, now)
    _advance(drains, now)
    clear(ledger.drained)
    for at in range(drains.first, drains.begun):
        for word in range(ledger.words):
            ledger.drained[word] |= drains.nodes[drains.period[at] * ledger.words + word]


@compiled
def follow_failures(ledger: NodeMap, now: float) -> None:
    """Note the nodes that effects have taken from the planner's counters. Of a whole type, any idle nodes will do."""
    facts, missing = ledger.facts, 0
    clear(ledger.failed)
    for node in range(len(facts.kind)):
        left = least(ledger.lines, facts.counter[node], now, now)
        if not facts.is_whole[node]:
            missing = int(left < facts.cores[node])
        elif node == 0 or facts.kind[node] != facts.kind[node - 1]:
            missing = ledger.hardware.count[facts.kind[node]] - left
        if missing > 0 and not (facts.is_whole[node] and ledger.tenancies.head[node] != END):
            put(ledger.failed, node, True)
            missing -= 1
    ledger.has_lost_capacity = False
