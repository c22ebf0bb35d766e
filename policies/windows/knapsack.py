"""The subset of the window with the highest weighted sum of utilisations, by branch and bound."""

import math
from typing import Annotated

from policies.common.demands import amount_of
from policies.registry import Role, register_stage
from policies.windows.selector import Factor, Patience, SubsetWindowLength, Windowed, windowed
from policies.windows.window import MARGIN, Window, WindowSearch, bit_of, pick_subset
from sim_engine.combinations.features import POOLS
from sim_engine.combinations.rules import Unused
from sim_engine.core.state import View
from sim_engine.native import Floats, Ints, address_of, compiled, ints

MAX_BRANCHES = 1 << 20  # as many as 20 candidates can have; a search that reaches it takes the best subset so far


class Knapsack(WindowSearch):
    pool_weight: float
    worth: Floats  # per processor, and per unit of each pool
    total: Ints  # per column: the demand of the current subset
    rest: Ints  # per candidate and column: the demand of that candidate and the later ones, cut at the room

    def prepare(self, window: Window) -> None:
        self.worth = self.pool_weight / window.demands.capacity[: window.pooled].clip(1)
        self.worth[0] = 1 / window.demands.capacity[0]
        self.total, self.rest = ints(len(window.room)), ints((len(window.job) + 1) * len(window.room))


@compiled
def _most_use(search: Knapsack, view: View, window: Window) -> int:
    """Depth first, taking a job before leaving it, so that of equal subsets the one with the earlier jobs wins."""
    demands, room, total, rest = window.demands, window.room, search.total, search.rest
    count, columns = window.candidates, len(window.room)
    for column in range(columns):
        total[column] = later = rest[count * columns + column] = 0
        for at in range(count - 1, -1, -1):
            later = min(later + amount_of(demands, window.candidate[at], column), room[column])
            rest[at * columns + column] = later

    best, best_subset, subset, at, branches = -1.0, 0, 0, 0, 0
    while branches < MAX_BRANCHES:
        bound = 0.0
        for column in range(window.pooled):
            bound += search.worth[column] * min(total[column] + rest[at * columns + column], room[column])
        if bound > best * MARGIN and at < count:
            sign = 1
            for column in range(columns):
                sign &= total[column] + amount_of(demands, window.candidate[at], column) <= room[column]
        else:
            if bound > best * MARGIN:
                best, best_subset = bound, subset
            if subset == 0:
                break
            sign, at, branches = -1, at - 1, branches + 1
            while not subset & bit_of(window, at):
                at -= 1
        subset += sign * bit_of(window, at)
        for column in range(columns):
            total[column] += sign * amount_of(demands, window.candidate[at], column)
        at += 1
    pick_subset(window, best_subset)
    return 0


@register_stage(
    Role.BACKFILL, "knapsack", rules=(Unused("the machine has no pools", unless=POOLS, keys="pool_weight"),)
)
def _build(
    window: SubsetWindowLength = 20,
    patience: Patience = math.inf,
    pool_weight: Annotated[Factor, "The weight of each pool's utilisation. That of the processors is 1."] = 1.0,
) -> Windowed:
    """Of the first `window` jobs, start the subset that uses most of the processors and pools; then EASY."""
    return windowed(Knapsack.zeros(0, function=address_of(_most_use), pool_weight=pool_weight), window, patience)
