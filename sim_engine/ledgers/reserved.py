"""Finding nodes for a job in the advance reservation that it may use.

A slot has room only while the counter that backs it is not negative. That counter is negative where a job overruns
into the reservation, or where maintenance overlaps it.
"""

import math

from sim_engine.core.timelines import first_room, has_room, least
from sim_engine.ledgers.layout import Planner
from sim_engine.ledgers.nodes import earliest_on_node, node_has_room
from sim_engine.native import compiled, inlined


@inlined
def _suits(planner: Planner, job: int, slot: int) -> bool:
    return planner.demands.types[job] >> planner.slots.kind[slot] & 1 == 1


@compiled
def choose_reserved(planner: Planner, job: int, begin: float, end: float) -> bool:
    """Write the job's claims for a span of time, if its reservation has room. Nothing is taken yet."""
    slots, claims, lines, reservation = planner.slots, planner.claims, planner.lines, planner.demands.reservation[job]
    wanted, at = planner.demands.nodes[job], claims.first[job]
    for slot in range(slots.first[reservation], slots.first[reservation + 1]):
        counter = slots.counter[slot]
        if wanted == 0 or not (_suits(planner, job, slot) and has_room(lines, slots.backing[slot], begin, end, 0)):
            continue
        shared = counter >= planner.hardware.first_shared
        nodes = min(
            wanted, node_has_room(planner, job, counter, begin, end) if shared else least(lines, counter, begin, end)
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
                earliest_on_node(planner, job, counter, begin, length)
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
