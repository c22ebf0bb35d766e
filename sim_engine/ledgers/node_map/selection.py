"""Choosing among the nodes that have room, as Slurm does without a topology.

Slurm looks at runs of consecutive nodes that have room. Among the runs of the lowest weight it takes the smallest one
that is enough, or else the largest, and goes on until the job has all that it needs.
"""

from sim_engine.core.state import View
from sim_engine.ledgers.node_map.layout import Choice, NodeMap, Request
from sim_engine.ledgers.node_map.room import count_tasks, look_ahead_to, rank_by_room
from sim_engine.ledgers.node_map.sets import BITS, clear, copy_nodes, count_nodes, put
from sim_engine.native import call_stage, compiled, inlined
from sim_engine.native.bits import lowest_bit

_TASKS = 1 << 31  # above the tasks that any nodes can take
_USED = 1 << 62  # as the key of a run


@inlined
def _begin_choice(choice: Choice, request: Request) -> None:
    clear(choice.chosen)
    choice.nodes_left, choice.tasks_left = request.nodes, request.tasks


@inlined
def _take(choice: Choice, node: int, room: int) -> None:
    """Fill a node, but leave a task for each node that is still needed. The last node must take all that is left."""
    if choice.nodes_left != 1 or room >= choice.tasks_left:
        choice.tasks[node] = min(room, choice.tasks_left - max(choice.nodes_left - 1, 0))
        put(choice.chosen, node, True)
        choice.nodes_left -= 1
        choice.tasks_left -= choice.tasks[node]


@compiled
def _take_in_rank(choice: Choice, request: Request) -> None:
    _begin_choice(choice, request)
    for at in range(choice.ranked.stop):
        if choice.tasks_left:
            _take(choice, choice.ranked.job[at], choice.room_for[choice.ranked.job[at]])


@inlined
def _find_runs(ledger: NodeMap) -> int:
    """Note the first node of each run and the one after its last, and return the number of runs."""
    choice, room, starts_weight = ledger.choice, ledger.room, ledger.facts.starts_weight
    begun = ended = previous = 0
    for word in range(ledger.words):  # the last word ends with a node that does not exist
        after_member = (room[word] & (1 << BITS - 1) - 1) << 1 | previous
        previous = room[word] >> BITS - 1
        goes_on = room[word] & after_member & ~starts_weight[word]
        firsts, stops = room[word] & ~goes_on, after_member & ~goes_on
        while firsts:
            choice.run_first[begun] = word * BITS + lowest_bit(firsts)
            begun, firsts = begun + 1, firsts & firsts - 1
        while stops:
            choice.run_stop[ended] = word * BITS + lowest_bit(stops)
            ended, stops = ended + 1, stops & stops - 1
    return begun


@inlined
def _best_run(choice: Choice, runs: int) -> int:
    best, lowest, tasks_left, nodes_left = 0, _USED, choice.tasks_left, choice.nodes_left
    run_tasks, run_first, run_stop, run_key = choice.run_tasks, choice.run_first, choice.run_stop, choice.run_key
    for run in range(runs):
        tasks = run_tasks[run]
        is_enough = (tasks >= tasks_left) & (run_stop[run] - run_first[run] >= nodes_left)
        key = run_key[run] + (tasks if is_enough else 2 * _TASKS - 1 - tasks)
        best, lowest = run if key < lowest else best, min(key, lowest)
    return best


@inlined
def _take_from_run(choice: Choice, first: int, stop: int) -> None:
    """If one node will do, take the fullest of those that have enough room. Otherwise take the nodes in order."""
    room_for, tightest = choice.room_for, -1
    for node in range(first, stop if choice.nodes_left <= 1 else first):
        if room_for[node] >= choice.tasks_left and (tightest < 0 or room_for[node] < room_for[tightest]):
            tightest = node
    if tightest >= 0:
        _take(choice, tightest, room_for[tightest])
    while choice.tasks_left and first < stop:
        _take(choice, first, room_for[first])
        first += 1


@inlined
def _take_range(choice: Choice, first: int, stop: int) -> None:
    """Take one task's room on each node, for as long as nodes are needed."""
    stop = min(stop, first + choice.nodes_left)
    choice.tasks_left = choice.nodes_left = choice.nodes_left - (stop - first)
    while first < stop:
        word, bit = first // BITS, first % BITS
        count = min(stop - first, BITS - bit)
        choice.chosen[word] |= ((1 << BITS - 1) - 1 << 1 | 1) >> BITS - count << bit
        first += count


@compiled
def _take_runs(ledger: NodeMap, is_one_each: bool) -> None:
    choice, runs = ledger.choice, _find_runs(ledger)
    _begin_choice(choice, ledger.request)
    for run in range(runs):
        first, stop = choice.run_first[run], choice.run_stop[run]
        tasks = stop - first
        for node in range(first, first if is_one_each else stop):
            tasks += choice.room_for[node] - 1
        choice.run_tasks[run], choice.run_key[run] = tasks, ledger.facts.weight[first] * 2 * _TASKS
    for _ in range(runs):
        run = _best_run(choice, runs)
        if is_one_each:
            _take_range(choice, choice.run_first[run], choice.run_stop[run])
        else:
            _take_from_run(choice, choice.run_first[run], choice.run_stop[run])
        choice.run_key[run] = _USED
        if choice.tasks_left == 0:
            return


@compiled
def _rank_by_placer(ledger: NodeMap, view: View, job: int, time: float) -> None:
    """The key is what a node would have left beside one task, as in `nodes.choose`."""
    ranked, part = ledger.choice.ranked, ledger.request.part
    ranked.stop = 0
    for node in range(len(ledger.facts.kind)):
        if ledger.room[node // BITS] >> node % BITS & 1:
            look_ahead_to(ledger, node, time)
            left = 0.0
            for resource in range(len(part)):
                left += (ledger.future[resource] - part[resource]) * ledger.hardware.weight[resource]
            ranked.job[ranked.stop], ranked.key[ranked.stop] = node, left
            ranked.stop += 1
    ledger.placer.begin = ledger.placer.end = time
    call_stage(ledger.placer, view, job, ranked)


@compiled
def choose(ledger: NodeMap, view: View, job: int, time: float) -> None:
    """Choose among nodes that are enough. If the usual choice leaves tasks over, take the nodes with most room."""
    choice, request = ledger.choice, ledger.request
    if request.is_rigid and count_nodes(ledger.room) == request.nodes:
        copy_nodes(choice.chosen, ledger.room)
        return
    is_ranked = ledger.placer.function != 0 or ledger.shapes.least_loaded[request.group] == 1
    is_one_each = request.is_rigid and request.nodes > 1 and not is_ranked
    if not is_one_each:
        count_tasks(ledger, time)
    if ledger.placer.function:
        _rank_by_placer(ledger, view, job, time)
    elif is_ranked:
        rank_by_room(ledger, 1.0 * _TASKS)
    if is_ranked:
        _take_in_rank(choice, request)
    else:
        _take_runs(ledger, is_one_each)
    if choice.tasks_left:
        rank_by_room(ledger, 0.0)
        _take_in_rank(choice, request)
