"""Which of the usable nodes have room for the request, now or when running jobs have kept to their planned ends."""

import math

from sim_engine.core.batches import sort
from sim_engine.ledgers.node_map.layout import END, NodeMap, Request
from sim_engine.ledgers.node_map.sets import BITS, copy_nodes, count_nodes
from sim_engine.native import Floats, Ints, compiled, inlined, move
from sim_engine.native.bits import bits_at_most, bits_below, count_bits, lowest_bit


@inlined
def _holds_a_task(request: Request, free: Ints, base: int) -> bool:
    enough = True
    for resource in range(len(request.part)):
        enough &= free[base + resource] >= request.part[resource]
    return enough


@inlined
def _tasks_in(ledger: NodeMap, free: Ints, base: int) -> int:
    part = ledger.request.part
    tasks = int(free[base] / part[0])  # exact for counts of cores, and quicker than whole division
    if ledger.scaled > 1 and free[base + 1] < 1.0 * tasks * part[1]:
        return free[base + 1] // part[1]
    return tasks


@inlined
def _look_ahead(ledger: NodeMap, node: int) -> None:
    for resource in range(len(ledger.future)):
        ledger.future[resource] = ledger.tenancies.free[node * len(ledger.future) + resource]


@inlined
def _pass_end(ledger: NodeMap, claim: int) -> None:
    for resource in range(len(ledger.future)):
        ledger.future[resource] += ledger.tenancies.amount[claim * len(ledger.future) + resource]


@inlined
def look_ahead_to(ledger: NodeMap, node: int, time: float) -> None:
    """Set `future` to what the node has free at a time."""
    tenancies = ledger.tenancies
    claim = tenancies.head[node]
    _look_ahead(ledger, node)
    while claim != END and tenancies.end[claim] <= time:
        _pass_end(ledger, claim)
        claim = tenancies.following[claim]


@inlined
def _ready_time(ledger: NodeMap, node: int) -> float:
    """When a node that is in use has room for one task. It must be of a type that can hold one."""
    tenancies = ledger.tenancies
    claim, time = tenancies.head[node], -math.inf
    _look_ahead(ledger, node)
    while not _holds_a_task(ledger.request, ledger.future, 0):
        _pass_end(ledger, claim)
        claim, time = tenancies.following[claim], tenancies.end[claim]
    return time


@compiled
def find_ready_times(ledger: NodeMap) -> None:
    """Note when each node has room for one task of the request. For most nodes, that is when they are idle."""
    tenancies, request, times = ledger.tenancies, ledger.request, ledger.tenancies.times
    ledger.ready_group, ledger.ready_first = request.group, 0
    if request.needs_idle:
        return
    ledger.ready_first = first = len(times) // 2
    move(times, first, 0, first)
    for word in range(ledger.words):
        bits = tenancies.is_crowded[word] | ~bits_below(tenancies.free_cores, word * BITS, request.part[0])
        bits &= ledger.shapes.sets[request.allowed + word] & ~tenancies.is_idle[word]
        while bits:
            node = word * BITS + lowest_bit(bits)
            bits &= bits - 1
            times[first + node] = _ready_time(ledger, node)


@inlined
def find_room_at(ledger: NodeMap, time: float) -> None:
    """Set `room` from `usable` and the ready times."""
    usable, room, times, first = ledger.usable, ledger.room, ledger.tenancies.times, ledger.ready_first
    if time == math.inf:
        copy_nodes(room, usable)
        return
    for word in range(len(usable)):
        room[word] = usable[word] and usable[word] & bits_at_most(times, first + word * BITS, time)


@inlined
def count_ready_before(ledger: NodeMap, time: float) -> int:
    """How many of the nodes in `room` have room before a time."""
    count = 0
    for word in range(ledger.words):
        bits = ledger.room[word]
        count += bits and count_bits(bits & bits_below(ledger.tenancies.times, ledger.ready_first + word * BITS, time))
    return count


@compiled
def leap(ledger: NodeMap) -> float:
    """The latest of the table's bounds before which too few nodes are ready. The earliest must be such a bound."""
    table, times = ledger.table, ledger.tenancies.times
    low, high = 0, table.bounds - 1
    while low < high:
        middle, ready = (low + high) >> 1, 0
        until = table.bound_until[middle]
        for word in range(ledger.words):
            bits = table.bound[middle * ledger.words + word]
            if bits:
                ready += count_bits(bits & bits_below(times, ledger.ready_first + word * BITS, until))
        if ready < ledger.request.fewest:
            high = middle
        else:
            low = middle + 1
    return table.bound_until[high]


@inlined
def find_room_now(ledger: NodeMap) -> None:
    """Set `room` from `usable`. This needs no ready times."""
    tenancies, request = ledger.tenancies, ledger.request
    for word in range(ledger.words):
        room = ledger.usable[word] & tenancies.is_idle[word]
        bits = 0 if request.needs_idle else ledger.usable[word] & ~room
        bits = bits and bits & ~bits_below(tenancies.free_cores, word * BITS, request.part[0])
        while bits:
            bit = lowest_bit(bits)
            bits &= bits - 1
            room |= _holds_a_task(request, tenancies.free, (word * BITS + bit) * len(request.part)) << bit
        ledger.room[word] = room


@compiled
def count_tasks(ledger: NodeMap, time: float) -> int:
    """Note how many tasks each node with room can take, and return their sum."""
    tenancies, total = ledger.tenancies, 0
    for word in range(ledger.words):
        bits = ledger.room[word]
        while bits:
            node = word * BITS + lowest_bit(bits)
            bits &= bits - 1
            claim = tenancies.head[node]
            if claim == END or tenancies.end[claim] > time:
                tasks = _tasks_in(ledger, tenancies.free, node * len(ledger.future))
            else:
                look_ahead_to(ledger, node, time)
                tasks = _tasks_in(ledger, ledger.future, 0)
            ledger.choice.room_for[node] = tasks
            total += tasks
    return total


@compiled
def rank_by_room(ledger: NodeMap, weight: float) -> None:
    """List the nodes with room in `ranked`, those that can take most tasks first. `weight` multiplies their weights."""
    choice, ranked, count = ledger.choice, ledger.choice.ranked, 0
    for word in range(ledger.words):
        bits = ledger.room[word]
        while bits:
            node = word * BITS + lowest_bit(bits)
            bits &= bits - 1
            ranked.job[count], ranked.key[count] = node, weight * ledger.facts.weight[node] - choice.room_for[node]
            count += 1
    ranked.stop = count
    sort(ranked)


@compiled
def _takes_all_tasks(ledger: NodeMap, time: float) -> bool:
    request, total = ledger.request, count_tasks(ledger, time)
    if request.nodes and total >= request.tasks:
        rank_by_room(ledger, 0.0)
        total = 0
        for at in range(request.nodes):
            total += ledger.choice.room_for[ledger.choice.ranked.job[at]]
    return total >= request.tasks


@inlined
def is_enough(ledger: NodeMap, time: float) -> bool:
    """Whether the nodes in `room` hold the whole request at a time."""
    request = ledger.request
    return count_nodes(ledger.room) >= request.fewest and (request.is_rigid or _takes_all_tasks(ledger, time))


@inlined
def first_with_enough_ready(ledger: NodeMap, moments: Floats, low: int, high: int) -> int:
    """The first of the moments from `low` on at which a rigid request has its nodes, or `high`. It spoils `room`.

    This is a bisection that looks only at the usable nodes that become ready between its bounds.
    """
    times, first, needed = ledger.tenancies.times, ledger.ready_first, ledger.request.nodes
    undecided, earlier = ledger.room, ledger.choice.chosen
    copy_nodes(undecided, ledger.usable)
    while low < high:
        middle, count = (low + high) >> 1, 0
        for word in range(len(undecided)):
            bits = undecided[word]
            earlier[word] = bits and bits & bits_at_most(times, first + word * BITS, moments[middle])
            count += count_bits(earlier[word])
        is_late = count >= needed
        for word in range(len(undecided)):
            undecided[word] = earlier[word] if is_late else undecided[word] & ~earlier[word]
        low, high, needed = (low, middle, needed) if is_late else (middle + 1, high, needed - count)
    return high
