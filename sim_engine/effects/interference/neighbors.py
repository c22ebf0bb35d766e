"""What a scheduler may know of the network, and what it can work out from that."""

from sim_engine.core.state import Batch, View
from sim_engine.effects.interference.model import Loads, draft, enter, leave, round_time
from sim_engine.effects.interference.traits import PATTERNS
from sim_engine.effects.nodes import Nodes
from sim_engine.native import Block, Floats, Ints, compiled, inlined, shared

REFERENCES = ("contiguous", "random", "own")
CONTIGUOUS, OWN = REFERENCES.index("contiguous"), REFERENCES.index("own")
KINDS = 2 * len(PATTERNS)  # of traffic: each pattern, light and heavy


class Neighbors(Block):
    """The scheduler is assumed to know how each job that has arrived communicates, as it would from a profile."""

    loads: Loads
    nodes: Nodes
    router_of: Ints  # per node of the machine; both ascend with the node's number
    group_of: Ints
    reference: int
    reference_use: float
    draw: Floats  # per node: the random reference placement takes the nodes with the lowest draws
    sorted_draws: Floats
    known: Floats  # per number of ranks, pattern and class: a round under the reference; 0 until it is worked out
    marked: Ints  # scratch, per node: 1 for those of the job at hand

    # Per job
    heavy: Ints  # 1 or 0
    fraction: Floats
    slowdown: Floats  # now, against the log; 0 unless it runs
    logged: Floats  # a round under the reference

    # The answers of `foresee`
    own: float  # the job's slowdown
    lost: float  # node-seconds that running jobs would lose before the job or they end, by the estimates


@inlined
def slowdown_at(neighbors: Neighbors, job: int, time: float) -> float:
    """The job's slowdown if one of its rounds takes `time` cycles."""
    return 1 + neighbors.fraction[job] * (time / neighbors.logged[job] - 1)


@compiled
def _assign_ranks(neighbors: Neighbors) -> None:
    """Give the marked nodes their ranks, in the order of their numbers."""
    marked, ranks, count = neighbors.marked, neighbors.loads.traffic.ranks, 0
    for node in range(len(marked)):
        if marked[node]:
            ranks[count], marked[node] = node, 0
            count += 1


@compiled
def _time_reference(neighbors: Neighbors, job: int, count: int) -> None:
    ranks, taken, node = neighbors.loads.traffic.ranks, 0, 0
    kind = (count - 1) * KINDS + 2 * neighbors.loads.pattern[job] + neighbors.heavy[job]
    if not neighbors.known[kind]:
        while taken < count:
            ranks[taken] = node
            taken += neighbors.reference == CONTIGUOUS or neighbors.draw[node] <= neighbors.sorted_draws[count - 1]
            node += 1
        draft(neighbors.loads, job, count)
        neighbors.known[kind] = round_time(neighbors.loads, job, 0.0, neighbors.reference_use)
    neighbors.logged[job] = neighbors.known[kind]


@shared
def join(neighbors: Neighbors, job: int, count: int) -> bool:
    """Put a job's traffic on the network, from the `count` nodes that are marked. False if it has none."""
    loads, fraction = neighbors.loads, neighbors.fraction[job]
    communicates = count > 1 and fraction > 0
    if communicates and neighbors.reference != OWN:
        _time_reference(neighbors, job, count)
    _assign_ranks(neighbors)
    if communicates:
        draft(loads, job, count)
        if neighbors.reference == OWN:
            neighbors.logged[job] = round_time(loads, job, 0.0, neighbors.reference_use)
        enter(loads, job, neighbors.logged[job] * (1 - fraction) / fraction)
    else:
        loads.first[job] = loads.stop[job] = 0
    return communicates


@compiled
def foresee(neighbors: Neighbors, view: View, job: int, offered: Batch, count: int) -> None:
    """Set `own` and `lost` as if a waiting job ran on the first `count` nodes in `offered.job`, in any order."""
    loads = neighbors.loads
    neighbors.own, neighbors.lost = 1.0, 0.0
    if neighbors.slowdown[job]:
        raise ValueError("foresee needs a job that does not run")
    for at in range(count):
        neighbors.marked[offered.job[at]] = 1
    if not join(neighbors, job, count):
        return
    neighbors.own = slowdown_at(neighbors, job, round_time(loads, job, 1.0, 0.0))
    for place in range(loads.present_count - 1 if loads.stop[job] > loads.first[job] else 0):
        other = loads.present[place]
        slowdown = slowdown_at(neighbors, other, round_time(loads, other, 1.0, 0.0))
        rise = slowdown - neighbors.slowdown[other]
        overlap = min(view.estimate[job] * neighbors.own, view.planned_end[other] - view.now)
        neighbors.lost += loads.ranks[other] * overlap * rise / slowdown
    leave(loads, job)
