"""The 0-1 knapsack with whole weights, by dynamic programming."""

import math

from sim_engine.native import ROOM, Block, Floats, Ints, call_python, compiled


class ValueTable(Block):
    best: Floats  # per item and capacity


class Items(Block):
    """The first `count` are on offer."""

    name: Ints
    weight: Ints
    value: Floats
    chosen: Ints
    count: int
    table: ValueTable  # scratch


def new_items() -> Items:
    return Items.zeros(ROOM, table=ValueTable.zeros(ROOM))


@compiled
def offer(items: Items, name: int, weight: int, value: float) -> None:
    if items.count == len(items.name):
        call_python(items, "grow")
    items.name[items.count], items.weight[items.count], items.value[items.count] = name, weight, value
    items.count += 1


@compiled
def choose(items: Items, capacity: int) -> None:
    """Mark the subset of most value within the capacity. Of equal ones, that with the earlier items wins."""
    total = unit = 0
    for at in range(items.count):
        total, unit = total + items.weight[at], math.gcd(unit, items.weight[at])
    unit = max(unit, 1)
    columns = min(capacity, total) // unit + 1
    while len(items.table.best) < (items.count + 1) * columns:
        call_python(items.table, "grow")
    best = items.table.best  # row `at` is for the items from `at` on
    for room in range(columns):
        best[items.count * columns + room] = 0.0
    for at in range(items.count - 1, -1, -1):
        weight, row, later = items.weight[at] // unit, at * columns, (at + 1) * columns
        for room in range(columns):
            taken = best[later + room - weight] + items.value[at] if room >= weight else -math.inf
            best[row + room] = max(best[later + room], taken)
    room = columns - 1
    for at in range(items.count):
        weight, later = items.weight[at] // unit, (at + 1) * columns
        items.chosen[at] = room >= weight and best[later + room - weight] + items.value[at] >= best[later + room]
        room -= weight * items.chosen[at]
