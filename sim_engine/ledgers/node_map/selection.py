"""Choosing among the usable nodes as Slurm does without a topology.

Slurm looks at runs of consecutive nodes that have room. Among the runs of the lowest weight it takes the smallest one
that is enough, or else the largest, and goes on until the job has all that it needs.
"""

from sim_engine.core.batches import sort
from sim_engine.ledgers.node_map.layout import BITS, NodeMap, Offers, Request
from sim_engine.ledgers.node_map.tenancies import room_at
from sim_engine.native import call_stage, compiled, inlined
from sim_engine.native.bits import lowest_bit

_WEIGHT = 2.0**20  # above any node's tasks, and small enough for exact keys


@compiled
def _rank_by_room(ledger: NodeMap, weight: float) -> None:
    offers, ranked = ledger.offers, ledger.offers.ranked
    for at in range(offers.count):
        ranked.job[at], ranked.key[at] = at, weight * ledger.facts.weight[offers.node[at]] - offers.tasks[at]
    ranked.stop = offers.count
    sort(ranked)


@compiled
def list_offers(ledger: NodeMap, time: float, end: float) -> bool:
    """List the `usable` nodes that have room at a time and no booking up to `end`. Return whether they are enough."""
    offers, request = ledger.offers, ledger.request
    count = total = 0
    for word in range(ledger.words):
        bits = ledger.usable[word]
        while bits:
            node = word * BITS + lowest_bit(bits)
            bits &= bits - 1
            if ledger.booked_from[node] > end:
                tasks = room_at(ledger, node, time)
                offers.node[count], offers.tasks[count] = node, tasks
                count, total = count + (tasks > 0), total + tasks
    offers.count = count
    if count < request.nodes or total < request.tasks:
        return False
    if request.nodes and not request.is_rigid:
        _rank_by_room(ledger, 0.0)
        total = 0
        for at in range(request.nodes):
            total += offers.tasks[offers.ranked.job[at]]
    return total >= request.tasks


@inlined
def _begin_choice(offers: Offers, request: Request) -> None:
    offers.chosen_count, offers.nodes_left, offers.tasks_left = 0, request.nodes, request.tasks


@inlined
def _take(offers: Offers, at: int) -> None:
    """Fill a node, but leave a task for each node that is still needed. The last node must take all that is left."""
    if offers.nodes_left != 1 or offers.tasks[at] >= offers.tasks_left:
        tasks = min(offers.tasks[at], offers.tasks_left - max(offers.nodes_left - 1, 0))
        offers.chosen[offers.chosen_count], offers.chosen_tasks[offers.chosen_count] = at, tasks
        offers.chosen_count += 1
        offers.nodes_left -= 1
        offers.tasks_left -= tasks


@compiled
def _take_in_rank(offers: Offers, request: Request) -> None:
    _begin_choice(offers, request)
    for at in range(offers.count):
        if offers.tasks_left:
            _take(offers, offers.ranked.job[at])


@inlined
def _find_runs(ledger: NodeMap) -> int:
    offers, weight, runs = ledger.offers, ledger.facts.weight, 0
    for at in range(offers.count):
        node = offers.node[at]
        if at == 0 or offers.node[at - 1] != node - 1 or weight[node] != weight[node - 1]:
            offers.run_first[runs], offers.run_tasks[runs] = at, 0
            runs += 1
        offers.run_tasks[runs - 1] += offers.tasks[at]
    offers.run_first[runs] = offers.count
    return runs


@inlined
def _best_run(ledger: NodeMap, runs: int) -> int:
    offers, best, lowest, best_is_enough = ledger.offers, -1, 0, False
    for run in range(runs):
        tasks = offers.run_tasks[run]
        if tasks == 0:
            continue
        weight = ledger.facts.weight[offers.node[offers.run_first[run]]]
        nodes = offers.run_first[run + 1] - offers.run_first[run]
        is_enough = tasks >= offers.tasks_left and nodes >= offers.nodes_left
        if best < 0 or weight != lowest:
            is_better = best < 0 or weight < lowest
        elif is_enough:
            is_better = not best_is_enough or tasks < offers.run_tasks[best]
        else:
            is_better = not best_is_enough and tasks > offers.run_tasks[best]
        if is_better:
            best, lowest, best_is_enough = run, weight, is_enough
    return best


@inlined
def _take_from_run(offers: Offers, first: int, stop: int) -> None:
    """If one node will do, take the fullest of those that have enough room. Otherwise take the nodes in order."""
    tightest = -1
    for at in range(first, stop if offers.nodes_left <= 1 else first):
        if offers.tasks[at] >= offers.tasks_left and (tightest < 0 or offers.tasks[at] < offers.tasks[tightest]):
            tightest = at
    if tightest >= 0:
        _take(offers, tightest)
    while offers.tasks_left and first < stop:
        _take(offers, first)
        first += 1


@compiled
def _rank_by_placer(ledger: NodeMap, time: float) -> None:
    """The key is what a node would have left beside one task, as in `nodes.choose`."""
    offers, ranked, tenancies, part = ledger.offers, ledger.offers.ranked, ledger.tenancies, ledger.request.part
    for at in range(offers.count):
        node, left = offers.node[at], 0.0
        for resource in range(len(part)):
            free, claim = tenancies.free[node * len(part) + resource], tenancies.head[node]
            while claim >= 0 and tenancies.end[claim] <= time:
                free, claim = free + tenancies.amount[claim * len(part) + resource], tenancies.following[claim]
            left += (free - part[resource]) * ledger.hardware.weight[resource]
        ranked.job[at], ranked.key[at] = at, left
    ranked.stop = offers.count
    call_stage(ledger.placer, ranked)


@compiled
def choose(ledger: NodeMap, time: float) -> None:
    """Choose among offers that are enough. If the usual choice leaves tasks over, take the nodes with most room."""
    offers, request = ledger.offers, ledger.request
    if ledger.placer.function:
        _rank_by_placer(ledger, time)
        _take_in_rank(offers, request)
    elif ledger.shapes.least_loaded[request.group]:
        _rank_by_room(ledger, _WEIGHT)
        _take_in_rank(offers, request)
    else:
        _begin_choice(offers, request)
        runs = _find_runs(ledger)
        for _ in range(runs):
            run = _best_run(ledger, runs)
            _take_from_run(offers, offers.run_first[run], offers.run_first[run + 1])
            offers.run_tasks[run] = 0
            if offers.tasks_left == 0:
                break
    if offers.tasks_left:
        _rank_by_room(ledger, 0.0)
        _take_in_rank(offers, request)
