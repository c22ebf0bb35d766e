"""What running jobs hold on each node, and the room that a node has for the request at a given time."""

import math

from sim_engine.ledgers.node_map.layout import BITS, END, NodeMap, Request
from sim_engine.native import Ints, compiled, inlined


@inlined
def _holds_a_task(request: Request, free: Ints, base: int, cores: int) -> bool:
    enough = free[base] == cores or not request.exclusive
    for resource in range(len(request.part)):
        enough &= free[base + resource] >= request.part[resource]
    return enough


@inlined
def _tasks_in(ledger: NodeMap, free: Ints, base: int, node: int) -> int:
    request = ledger.request
    if not _holds_a_task(request, free, base, ledger.facts.cores[node]):
        return 0
    if request.is_rigid and request.nodes > 1:
        return 1
    tasks = int(free[base] / request.part[0])  # exact for counts of cores, and quicker than whole division
    if ledger.scaled > 1 and free[base + 1] < 1.0 * tasks * request.part[1]:
        return free[base + 1] // request.part[1]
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
def room_at(ledger: NodeMap, node: int, time: float) -> int:
    """How many tasks a node has room for at a time, if its jobs keep to their planned ends."""
    tenancies = ledger.tenancies
    claim = tenancies.head[node]
    if claim == END or tenancies.end[claim] > time:
        return _tasks_in(ledger, tenancies.free, node * len(ledger.future), node)
    _look_ahead(ledger, node)
    while claim != END and tenancies.end[claim] <= time:
        _pass_end(ledger, claim)
        claim = tenancies.following[claim]
    return _tasks_in(ledger, ledger.future, 0, node)


@inlined
def ready_time(ledger: NodeMap, node: int) -> float:
    """When a node has room for one task. It must be of a type that can hold one."""
    tenancies, cores = ledger.tenancies, ledger.facts.cores[node]
    claim = tenancies.head[node]
    if claim == END or _holds_a_task(ledger.request, tenancies.free, node * len(ledger.future), cores):
        return -math.inf
    if tenancies.following[claim] != END:
        _look_ahead(ledger, node)
        _pass_end(ledger, claim)
        while tenancies.following[claim] != END and not _holds_a_task(ledger.request, ledger.future, 0, cores):
            claim = tenancies.following[claim]
            _pass_end(ledger, claim)
    return tenancies.end[claim]


@inlined
def _add_to_node(ledger: NodeMap, claim: int, node: int, sign: int) -> None:
    tenancies, resources = ledger.tenancies, len(ledger.future)
    for resource in range(resources):
        tenancies.free[node * resources + resource] += sign * tenancies.amount[claim * resources + resource]
    word, bit = node // BITS, 1 << node % BITS
    tenancies.has_free_core[word] = tenancies.has_free_core[word] & ~bit | bit * (tenancies.free[node * resources] > 0)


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
        before = tenancies.head[node]
        if before == claim:
            tenancies.head[node] = tenancies.following[claim]
        else:
            while tenancies.following[before] != claim:
                before = tenancies.following[before]
            tenancies.following[before] = tenancies.following[claim]
        _add_to_node(ledger, claim, node, 1)


@inlined
def _power_for(count: int) -> int:
    power = 0
    while 1 << power < count:
        power += 1
    return power


@compiled
def write_claims(ledger: NodeMap, job: int) -> None:
    """Give a job a claim on each of the chosen nodes."""
    tenancies, offers, claims, request = ledger.tenancies, ledger.offers, ledger.claims, ledger.request
    power, resources = _power_for(offers.chosen_count), len(request.part)
    first = tenancies.vacant[power]
    if first == END:
        first = tenancies.used
        tenancies.used += 1 << power
    else:
        tenancies.vacant[power] = tenancies.following[first]
    claims.first[job], claims.stop[job] = first, first + offers.chosen_count
    for at in range(offers.chosen_count):
        claim, node = first + at, offers.node[offers.chosen[at]]
        tenancies.node[claim], claims.counter[claim], claims.nodes[claim] = node, ledger.facts.counter[node], 1
        for resource in range(resources):
            amount = request.part[resource] * (offers.chosen_tasks[at] if resource < ledger.scaled else 1)
            if request.exclusive or ledger.facts.is_whole[node]:
                amount = tenancies.free[node * resources + resource]
            tenancies.amount[claim * resources + resource] = amount


@inlined
def give_up_claims(ledger: NodeMap, job: int) -> None:
    """Let the next job reuse the room of claims that have been vacated."""
    first = ledger.claims.first[job]
    power = _power_for(ledger.claims.stop[job] - first)
    ledger.tenancies.following[first], ledger.tenancies.vacant[power] = ledger.tenancies.vacant[power], first
