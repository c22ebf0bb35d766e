"""The feasible subsets of a window that no other beats in every objective."""

from policies.common.demands import amount_of
from policies.windows.window import Window, bit_of
from sim_engine.native import Block, Ints, compiled, inlined, ints, move


class Front(Block):
    """The members, oldest first. The objectives are the use of processors, pools and SSD, and minus the wasted SSD."""

    subset: Ints
    value: Ints  # per member and objective
    count: int
    objectives: int
    total: Ints  # scratch per column


def new_front(members: int, objectives: int, columns: int) -> Front:
    return Front(subset=ints(members), value=ints(members * objectives), objectives=objectives, total=ints(columns))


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
def consider(front: Front, window: Window, subset: int) -> bool:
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
def keep_youngest(front: Front, count: int) -> None:
    dropped = max(0, front.count - count)
    front.count -= dropped
    move(front.subset, 0, dropped, front.count)
    move(front.value, 0, dropped * front.objectives, front.count * front.objectives)
