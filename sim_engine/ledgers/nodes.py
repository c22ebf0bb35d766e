"""Finding nodes for a job among some types, which are all whole or all shared, or in its advance reservation."""

import math

from sim_engine.core.state import View
from sim_engine.core.timelines import first_room, has_room, least
from sim_engine.ledgers.layout import Planner
from sim_engine.native import Floats, call_stage, cast, compiled, inlined


@inlined
def part_of(planner: Planner, job: int, resource: int) -> int:
    return planner.demands.part[job * planner.hardware.resources + resource]


@inlined
def idle_nodes(view: View, kind: int) -> int:
    """How many whole nodes of a type are free now, on a machine that has several types."""
    planner = cast(view.ledger, Planner)
    return max(0, least(planner.lines, planner.hardware.counter[kind], view.now, view.now))


@inlined
def _has_type(types: int, kind: int) -> bool:
    return types >> kind & 1 == 1


@inlined
def type_of_counter(planner: Planner, counter: int) -> int:
    """The type of node to which the counter of a type of whole nodes, or the first one of a shared node, belongs."""
    first, kind = planner.hardware.counter, -1
    for other in range(len(first)):
        if first[other] <= counter and (kind < 0 or first[other] > first[kind]):
            kind = other
    return kind


@inlined
def _node_has_room(planner: Planner, job: int, counter: int, begin: float, end: float) -> bool:
    for resource in range(planner.hardware.resources):
        amount = part_of(planner, job, resource)
        if amount and not has_room(planner.lines, counter + resource, begin, end, amount):
            return False
    return True


@compiled
def _left_over(planner: Planner, job: int, kind: int, counter: int, begin: float, end: float) -> float:
    """What a node would have left beside the job, with each resource as a share of the most that any node has."""
    hardware, total = planner.hardware, 0.0
    for resource in range(hardware.resources):
        free = hardware.capacity[kind * hardware.resources + resource]
        if counter >= hardware.first_shared:
            free = least(planner.lines, counter + resource, begin, end)
        total += (free - part_of(planner, job, resource)) * hardware.weight[resource]
    return total


@compiled
def choose(planner: Planner, view: View, job: int, types: int, begin: float, end: float) -> bool:
    """Write the job's claims for a span of time, if enough nodes have room. Nothing is taken yet.

    A placer sorts a `Batch`, so the candidates' counters stand in its field `job`.
    """
    hardware, candidates, claims, lines = planner.hardware, planner.candidates, planner.claims, planner.lines
    wanted, ranks = planner.demands.nodes[job], planner.placer.function != 0
    found = candidates.stop = 0
    for kind in range(len(hardware.count)):
        if not _has_type(types, kind):
            continue
        shared = hardware.counter[kind] >= hardware.first_shared
        for node in range(hardware.count[kind] if shared else 1):
            if found >= wanted and not ranks:
                break
            counter = hardware.counter[kind] + node * hardware.resources
            room = _node_has_room(planner, job, counter, begin, end) if shared else least(lines, counter, begin, end)
            if room > 0:
                candidates.job[candidates.stop] = counter
                if ranks:
                    candidates.key[candidates.stop] = _left_over(planner, job, kind, counter, begin, end)
                candidates.stop += 1
                found += room
    if found < wanted:
        return False
    if ranks:
        planner.placer.begin, planner.placer.end = begin, end
        call_stage(planner.placer, view, job, candidates)

    claims.stop[job] = claims.first[job]
    for at in range(candidates.stop):
        counter = candidates.job[at]
        nodes = 1 if counter >= hardware.first_shared else wanted
        if nodes > 1 and at + 1 < candidates.stop:
            nodes = min(nodes, least(lines, counter, begin, end))
        claims.counter[claims.stop[job]], claims.nodes[claims.stop[job]] = counter, nodes
        claims.charged[claims.stop[job]] = counter
        claims.stop[job] += 1
        wanted -= nodes
        if wanted == 0:
            break
    return True


@compiled
def earliest_on_whole(planner: Planner, job: int, types: int, begin: float, length: float) -> float:
    """The earliest time from `begin` on at which enough whole nodes are free for `length` seconds."""
    hardware, lines, wanted = planner.hardware, planner.lines, planner.demands.nodes[job]
    while begin < math.inf:
        found, next_try = 0, math.inf
        for kind in range(len(hardware.count)):
            if types == 1 << kind:
                return first_room(lines, hardware.counter[kind], begin, length, wanted, math.inf)
            if _has_type(types, kind):
                found += max(0, least(lines, hardware.counter[kind], begin, begin + length))
                next_try = min(next_try, lines.next_rise)
        if found >= wanted:
            break
        begin = next_try
    return begin


@inlined
def _earliest_on_node(planner: Planner, job: int, counter: int, begin: float, length: float) -> float:
    """The earliest time from `begin` on at which one shared node has room in every resource."""
    resource = agreed = 0
    while agreed < planner.hardware.resources and begin < math.inf:
        amount = part_of(planner, job, resource)
        time = first_room(planner.lines, counter + resource, begin, length, amount, math.inf) if amount else begin
        agreed = agreed + 1 if time == begin else 1
        begin, resource = time, resource + 1 if resource + 1 < planner.hardware.resources else 0
    return begin


@compiled
def _select(values: Floats, count: int, rank: int) -> float:
    """The value that sorting would put at `rank`, by Hoare's method. The values are reordered."""
    low, high = 0, count - 1
    while low < high:
        pivot, left, right = values[(low + high) >> 1], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        if rank <= right:
            high = right
        elif rank >= left:
            low = left
        else:
            break
    return values[rank]


@compiled
def earliest_on_shared(planner: Planner, job: int, types: int, begin: float, length: float) -> float:
    """The earliest time from `begin` on at which enough shared nodes have room for `length` seconds.

    A job of k nodes cannot start before the k-th smallest of the nodes' own earliest times, so the search leaps there.
    """
    hardware, ready, wanted = planner.hardware, planner.ready, planner.demands.nodes[job]
    first_round = True
    while begin < math.inf:
        count = found = 0
        for kind in range(len(hardware.count)):
            for node in range(hardware.count[kind] if _has_type(types, kind) else 0):
                if first_round or ready[count] < begin:
                    counter = hardware.counter[kind] + node * hardware.resources
                    ready[count] = _earliest_on_node(planner, job, counter, begin, length)
                planner.ranked[count] = ready[count]
                found += ready[count] == begin
                count += 1
                if found == wanted:
                    return begin
        begin, first_round = _select(planner.ranked, count, wanted - 1) if count >= wanted else math.inf, False
    return begin


@inlined
def _suits(planner: Planner, job: int, slot: int) -> bool:
    return _has_type(planner.demands.types[job], planner.slots.kind[slot])


@compiled
def choose_reserved(planner: Planner, job: int, begin: float, end: float) -> bool:
    """Write the job's claims for a span of time, if its reservation has room. Nothing is taken yet.

    A slot has room only while the counter that backs it is not negative. That counter is negative where a job overruns
    into the reservation, or where maintenance overlaps it.
    """
    slots, claims, lines, reservation = planner.slots, planner.claims, planner.lines, planner.demands.reservation[job]
    wanted, at = planner.demands.nodes[job], claims.first[job]
    for slot in range(slots.first[reservation], slots.first[reservation + 1]):
        counter = slots.counter[slot]
        if wanted == 0 or not (_suits(planner, job, slot) and has_room(lines, slots.backing[slot], begin, end, 0)):
            continue
        shared = counter >= planner.hardware.first_shared
        nodes = min(
            wanted, _node_has_room(planner, job, counter, begin, end) if shared else least(lines, counter, begin, end)
        )
        if nodes > 0:
            claims.counter[at], claims.charged[at], claims.nodes[at] = slots.backing[slot], counter, nodes
            wanted, at = wanted - nodes, at + 1
    claims.stop[job] = at
    return wanted == 0


@compiled
def earliest_in_reservation(planner: Planner, job: int, begin: float, length: float) -> float:
    """The earliest time from `begin` on at which `choose_reserved` succeeds."""
    slots, lines, reservation = planner.slots, planner.lines, planner.demands.reservation[job]
    wanted, suitable = planner.demands.nodes[job], 0
    for slot in range(slots.first[reservation], slots.first[reservation + 1]):
        suitable += slots.nodes[slot] * _suits(planner, job, slot)
    if suitable < wanted or length > slots.duration[reservation] * (1 + 1e-9):  # so as not to try every repeat
        return math.inf
    while begin < math.inf:
        found, next_try = 0, math.inf
        for slot in range(slots.first[reservation], slots.first[reservation + 1]):
            if not _suits(planner, job, slot):
                continue
            counter = slots.counter[slot]
            shared = counter >= planner.hardware.first_shared
            ready = (
                _earliest_on_node(planner, job, counter, begin, length)
                if shared
                else first_room(lines, counter, begin, length, 1, math.inf)
            )
            ready = first_room(lines, slots.backing[slot], ready, length, 0, math.inf) if ready < math.inf else ready
            if ready > begin:
                next_try = min(next_try, ready)
            elif shared:
                found += 1
            else:
                found += least(lines, counter, begin, begin + length)
                next_try = min(next_try, lines.next_rise)
        if found >= wanted:
            break
        begin = next_try
    return begin
