"""After BBSched: find the window's Pareto front over several resources, and choose one point of it by a rule."""

from typing import Annotated

from policies.common.demands import amount_of
from policies.registry import Role, register_stage
from policies.windows.selector import Factor, Generations, Patience, Population, SubsetWindowLength, Windowed, windowed
from policies.windows.window import MARGIN, Window, WindowSearch, bit_of, draw, draw_below, pick_subset, ssd_differs
from sim_engine.base.documents import Share
from sim_engine.combinations.features import DESCRIBED_NODES, SHARED_NODES
from sim_engine.combinations.rules import Conflicts, Unused
from sim_engine.core.state import View
from sim_engine.native import Block, Ints, address_of, compiled, inlined, ints, move

MAX_ENUMERATED = 1 << 15  # subsets; the front may hold them all, and each is compared with it

# By the rule in BBSched's released code, a point must raise the pools' use by 30% and lose under 10% of the processors.
RELEASE_RISE, RELEASE_LOSS = 0.3, 0.1

_TIE = MARGIN - 1  # utilisations that differ by less are tied


class Front(Block):
    """The feasible subsets that no other beats in every objective, oldest first.

    The objectives are the use of processors, pools and SSD, and minus the wasted SSD.
    """

    subset: Ints
    value: Ints  # per member and objective
    count: int
    objectives: int
    total: Ints  # scratch per column


class BBSched(WindowSearch):
    generations: int
    mutation: float
    parent: Ints  # the subsets of the population
    child: Ints
    front: Front
    budget: int  # subsets that enumeration may try before it gives way to the search
    ssd: bool
    factor: float
    ssd_factor: float
    release_rule: bool

    def prepare(self, window: Window) -> None:
        objectives = window.pooled + 2 * bool(self.ssd and len(window.node_type))
        members, columns = max(self.budget, 2 * len(self.parent)) + 2, len(window.room)
        self.front = Front.zeros(members, objectives=objectives, value=ints(members * objectives), total=ints(columns))


@inlined
def _ssd_given(window: Window, total: Ints) -> int:
    """The SSD of the nodes that a subset takes, if each job gets the smallest that are free and large enough."""
    first = window.pooled + 1
    nodes = total[first]
    given = nodes * window.node_ssd[0]
    for rank in range(1, len(window.node_ssd)):
        nodes = max(total[first + rank], nodes - (window.room[first + rank - 1] - window.room[first + rank]))
        given += nodes * (window.node_ssd[rank] - window.node_ssd[rank - 1])
    return given


@compiled
def _consider(front: Front, window: Window, subset: int) -> bool:
    """Return whether a subset is feasible, and add it unless a member beats it. In a tie, earlier jobs win."""
    total, value, width = front.total, front.value, front.objectives
    for column in range(len(total)):
        amount = 0
        for at in range(window.candidates):
            amount += amount_of(window.demands, window.candidate[at], column) * (subset & bit_of(window, at) != 0)
            if amount > window.room[column]:
                return False
        total[column] = amount
    if width > window.pooled:
        total[width - 1] = total[window.pooled] - _ssd_given(window, total)

    kept = 0
    for member in range(front.count):
        better = worse = False
        for objective in range(width):
            better |= total[objective] > value[member * width + objective]
            worse |= total[objective] < value[member * width + objective]
        if not better and (worse or subset <= front.subset[member]):
            return True  # none has been dropped, since this member would have beaten it too
        if worse:
            if kept < member:
                front.subset[kept] = front.subset[member]
                move(value, kept * width, member * width, width)
            kept += 1
    front.subset[kept], front.count = subset, kept + (subset != 0)
    for objective in range(width):
        value[kept * width + objective] = total[objective]
    return True


@inlined
def _keep_youngest(front: Front, count: int) -> None:
    dropped = max(0, front.count - count)
    front.count -= dropped
    move(front.subset, 0, dropped, front.count)
    move(front.value, 0, dropped * front.objectives, front.count * front.objectives)


@compiled
def _evolve(search: BBSched, view: View, window: Window, front: Front) -> None:
    """Add what a genetic search finds to the front."""
    parent, child, count, size = search.parent, search.child, window.candidates, len(search.parent)
    for generation in range(search.generations + 1):
        for member in range(size):
            if generation:
                tail = (1 << (1 + draw_below(window, view, count - 1))) - 1
                subset = parent[draw_below(window, view, size)] & ~tail | parent[draw_below(window, view, size)] & tail
                for at in range(count):
                    subset ^= bit_of(window, at) * (draw(window, view) < search.mutation)
                _consider(front, window, subset)
            else:  # random bits would seldom be feasible on a busy machine, so add random jobs while they are
                subset = 0
                for _ in range(count):
                    larger = subset | bit_of(window, draw_below(window, view, count))
                    subset = larger if _consider(front, window, larger) else subset
                    _keep_youngest(front, size)
                parent[member] = subset
            child[member] = subset

        _keep_youngest(front, size)
        filled = front.count
        for member in range(filled):
            parent[member] = front.subset[member]
        for member in range(size):
            is_new = filled < size
            for other in range(front.count):
                is_new &= front.subset[other] != child[member]
            if is_new:
                parent[filled] = child[member]
                filled += 1


@inlined
def _decide(search: BBSched, window: Window) -> int:
    """The subset that uses most processors, unless another gains enough in the other objectives."""
    front, capacity = search.front, window.demands.capacity
    value, width, first = front.value, front.objectives, 0
    for member in range(front.count):
        lead = value[member * width] - value[first * width]
        if lead > 0 or (lead == 0 and front.subset[member] > front.subset[first]):
            first = member
    factor = search.ssd_factor if width > window.pooled else search.factor
    best, chosen = 0.0, front.subset[first]
    for member in range(front.count):
        loss = (value[first * width] - value[member * width]) / capacity[0]
        gain = level = 0.0
        for objective in range(1, window.pooled if search.release_rule else width):
            whole = max(1, capacity[min(objective, window.pooled)])
            gain += (value[member * width + objective] - value[first * width + objective]) / whole
            level += value[first * width + objective] / whole
        pays = gain > factor * loss + _TIE
        if search.release_rule:
            pays = gain > RELEASE_RISE * level + _TIE and loss < RELEASE_LOSS
        if pays and (gain > best + _TIE or (gain > best - _TIE and front.subset[member] > chosen)):
            best, chosen = gain, front.subset[member]
    return chosen


@compiled
def _bbsched(search: BBSched, view: View, window: Window) -> int:
    front, every = search.front, (1 << window.candidates) - 1
    front.count = 0
    if not (_consider(front, window, every) and (front.objectives == window.pooled or every == 1)):
        subset, tried = 1, 0
        while subset < every and tried < search.budget:  # past an infeasible subset, skip those that only add to it
            subset += 1 if _consider(front, window, subset) else subset & -subset
            tried += 1
        if subset < every:
            front.count = 0
            _evolve(search, view, window, front)
    if front.count:
        pick_subset(window, _decide(search, window))
    return 0


_RULES = (
    Conflicts(
        SHARED_NODES,
        "it counts wasted SSD by whole nodes where their types differ in it",
        "Set backfill.ssd=false to weigh processors and pools alone.",
        key="ssd",
        when=lambda own, run: own["ssd"] and ssd_differs(run.workload),
    ),
    Unused(
        "no SSD is weighed", keys="ssd_factor", when=lambda own, run: not (own["ssd"] and run.find(DESCRIBED_NODES))
    ),
)


@register_stage(Role.BACKFILL, "bbsched", rules=_RULES)
def _build(
    window: SubsetWindowLength = 20,
    patience: Patience = 50.0,
    population: Population = 20,
    generations: Generations = 500,
    mutation: Annotated[Share, "The chance that each bit of a child flips."] = 0.0005,
    exact: Annotated[bool, "Enumerate the subsets where that is no more work than the search."] = True,
    factor: Annotated[
        Factor, "By [the paper's rule](../models/windows.md#bbsched), a point must gain this many times what it loses."
    ] = 2.0,
    ssd: Annotated[bool, "Whether SSD counts where types of node differ in it."] = True,
    ssd_factor: Annotated[Factor, "This replaces `factor` where SSD counts."] = 4.0,
    release_rule: Annotated[bool, "Choose by the rule in BBSched's released code, and not by the paper's."] = False,
) -> Windowed:
    """Of the first `window` jobs, start a subset from the Pareto front of processors, pools and SSD; then EASY."""
    search = BBSched.zeros(
        population,
        function=address_of(_bbsched),
        generations=generations,
        mutation=mutation,
        front=Front.zeros(0),
        budget=min(population * (generations + 1), MAX_ENUMERATED) if exact else 0,
        factor=factor,
        ssd=ssd,
        ssd_factor=ssd_factor,
        release_rule=release_rule,
    )
    return windowed(search, window, patience)
