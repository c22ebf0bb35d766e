"""What running jobs hold on each node."""

import math

from sim_engine.ledgers.node_map.layout import END, NodeMap
from sim_engine.ledgers.node_map.sets import BITS, count_nodes, put
from sim_engine.native import compiled, inlined
from sim_engine.native.bits import lowest_bit


@inlined
def _add_to_node(ledger: NodeMap, claim: int, node: int, sign: int) -> None:
    """Update a node's facts for a claim that has left its list or, with the sign -1, has joined it."""
    tenancies, resources, head = ledger.tenancies, len(ledger.future), ledger.tenancies.head[node]
    for resource in range(resources):
        tenancies.free[node * resources + resource] += sign * tenancies.amount[claim * resources + resource]
    tenancies.free_cores[node] = tenancies.free[node * resources]
    put(tenancies.has_free_core, node, tenancies.free[node * resources] > 0)
    put(tenancies.is_idle, node, head == END)
    put(tenancies.is_crowded, node, head != END and tenancies.following[head] != END)


@compiled
def occupy(ledger: NodeMap, job: int, end: float) -> None:
    """Enter a job's claims on their nodes."""
    tenancies = ledger.tenancies
    for claim in range(ledger.claims.first[job], ledger.claims.stop[job]):
        node = tenancies.node[claim]
        before, after = END, tenancies.head[node]
        while after != END and tenancies.end[after] < end:
            before, after = after, tenancies.following[after]
        tenancies.end[claim], tenancies.following[claim] = end, after
        tenancies.times[node] = max(tenancies.times[node], end)
        if before == END:
            tenancies.head[node] = claim
        else:
            tenancies.following[before] = claim
        _add_to_node(ledger, claim, node, -1)


@compiled
def vacate(ledger: NodeMap, job: int) -> None:
    """Take a job's claims off their nodes. The job keeps them, so `occupy` can enter them again."""
    tenancies = ledger.tenancies
    for claim in range(ledger.claims.first[job], ledger.claims.stop[job]):
        node = tenancies.node[claim]
        before, last_end = tenancies.head[node], -math.inf
        if before == claim:
            tenancies.head[node] = tenancies.following[claim]
        else:
            while tenancies.following[before] != claim:
                before = tenancies.following[before]
            tenancies.following[before], last_end = tenancies.following[claim], tenancies.end[before]
        if tenancies.following[claim] == END:
            tenancies.times[node] = last_end
        _add_to_node(ledger, claim, node, 1)


@inlined
def _power_for(count: int) -> int:
    power = 0
    while 1 << power < count:
        power += 1
    return power


@inlined
def _write_claim(ledger: NodeMap, claim: int, node: int) -> None:
    tenancies, request, resources = ledger.tenancies, ledger.request, len(ledger.future)
    tenancies.node[claim], ledger.speed = node, min(ledger.speed, ledger.facts.speed[node])
    ledger.claims.counter[claim], ledger.claims.nodes[claim] = ledger.facts.counter[node], 1
    tasks = 1 if request.is_rigid else ledger.choice.tasks[node]
    takes_all = ledger.shapes.exclusive[request.group] or ledger.facts.is_whole[node]
    for resource in range(resources):
        amount = request.part[resource] * (tasks if resource < ledger.scaled else 1)
        free = tenancies.free[node * resources + resource]
        tenancies.amount[claim * resources + resource] = free if takes_all else amount


@compiled
def write_claims(ledger: NodeMap, job: int) -> None:
    """Give a job a claim on each of the chosen nodes, and set `speed` to that of the slowest."""
    ledger.speed = ledger.top_speed
    tenancies, count = ledger.tenancies, count_nodes(ledger.choice.chosen)
    power = _power_for(count)
    claim = tenancies.vacant[power]
    if claim == END:
        claim = tenancies.used
        tenancies.used += 1 << power
    else:
        tenancies.vacant[power] = tenancies.following[claim]
    ledger.claims.first[job], ledger.claims.stop[job] = claim, claim + count
    for word in range(ledger.words):
        bits = ledger.choice.chosen[word]
        while bits:
            _write_claim(ledger, claim, word * BITS + lowest_bit(bits))
            claim, bits = claim + 1, bits & bits - 1


@inlined
def give_up_claims(ledger: NodeMap, job: int) -> None:
    """Let the next job reuse the room of claims that have been vacated."""
    first = ledger.claims.first[job]
    power = _power_for(ledger.claims.stop[job] - first)
    ledger.tenancies.following[first], ledger.tenancies.vacant[power] = ledger.tenancies.vacant[power], first
