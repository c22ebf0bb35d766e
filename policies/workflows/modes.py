"""The ways in which tasks can run, when they are moldable in processors and in pools."""

from typing import NamedTuple

import numpy as np

from sim_engine.native import Floats, Ints
from sim_engine.workflows.speedup import Curves, PoolLaw, pool_laws
from sim_engine.workloads.arrays import groups
from sim_engine.workloads.workload import Workload

EVERY_LEVEL = 128  # up to this many processors or steps, every number is tried
GROWTH = 1.02  # from each number that is tried above that to the next

Choice = tuple[Ints, dict[str, Floats]]  # per job: its size, and its amount of each pool that some task is moldable in


def capacities(workload: Workload) -> dict[str, float]:
    assert workload.machine
    return {name: capacity for name, capacity in workload.machine.pools.items() if capacity}


class _Resource(NamedTuple):
    """What one task can have of it."""

    amount: Floats | Ints
    time: Floats  # the terms that each amount adds to the task's time
    capacity: float


class Modes:
    """A job's modes are the rows `cheapest` to `fastest`, along which time falls and area grows.

    Area is time * mean share of the resources. Jobs that differ only in length share their rows.
    """

    def __init__(self, workload: Workload, curves: Curves, convex: bool = False) -> None:
        """With `convex`, keep only the modes that no mix of two others dominates."""
        pools, laws = capacities(workload), pool_laws(workload)
        fixed = sum((workload.amounts(name) / pools[name] for name in pools if name not in laws), 0 * workload.limit)
        shape = groups(*curves, fixed, *(column for law in laws.values() for column in law))
        tables = []
        for job in np.unique(shape, return_index=True)[1]:
            sizes = _levels(curves.least[job], curves.most[job])
            resources = [_Resource(sizes, Curves(*(part[job] for part in curves)).time(sizes), workload.machine_size)]
            for name, law in laws.items():
                own = PoolLaw(*(part[job] for part in law))
                amounts = own.step * _levels(1, law.steps[job])
                resources.append(_Resource(amounts, own.delay(amounts), pools[name]))
            table = _front(resources, fixed[job], 1 + len(pools))
            tables.append(table[_hull(table[:, 0], table[:, 1])] if convex else table)
        counts = np.array([len(table) for table in tables])
        self._time, self._area, *self._amounts = np.concatenate(tables).T
        self._names, self._scale = list(laws), workload.limit / curves.time(workload.size)
        self.cheapest, self.fastest = (counts.cumsum() - counts)[shape], (counts.cumsum() - 1)[shape]

    def time(self, mode: Ints, jobs: Ints | slice = slice(None)) -> Floats:
        return self._scale[jobs] * self._time[mode]

    def area(self, mode: Ints, jobs: Ints | slice = slice(None)) -> Floats:
        return self._scale[jobs] * self._area[mode]

    def choice(self, mode: Ints) -> Choice:
        sizes, *amounts = (column[mode] for column in self._amounts)
        return sizes.astype(np.int64), dict(zip(self._names, amounts, strict=True))


def _levels(least: int, most: int) -> Ints:
    count = int(np.log(max(most / EVERY_LEVEL, 1)) / np.log(GROWTH)) + 1
    levels = np.concatenate([np.arange(EVERY_LEVEL), EVERY_LEVEL * GROWTH ** np.arange(count) // 1, [most]])
    return np.unique(levels.clip(least, most)).astype(np.int64)


def _front(resources: list[_Resource], fixed_share: float, count: int) -> Floats:
    """The Pareto front, as rows of time, area and each amount. Dominated partial modes are dropped early."""
    time, share, amounts = np.zeros(1), np.array([fixed_share]), np.zeros((1, 0))
    for resource in resources:
        time, share = np.add.outer(time, resource.time), np.add.outer(share, resource.amount / resource.capacity)
        before, level = kept = np.unravel_index(_nondominated(time.ravel(), share.ravel()), time.shape)
        time, share, amounts = time[kept], share[kept], np.column_stack([amounts[before], resource.amount[level]])
    area = time * share / count
    return np.column_stack([time, area, amounts])[_nondominated(time, area)]


def _nondominated(time: Floats, cost: Floats) -> Ints:
    """The modes that cost less than every faster one by more than rounding, slowest first."""
    order = np.lexsort((cost, time))
    is_cheaper = cost[order[1:]] < np.minimum.accumulate(cost[order])[:-1] * (1 - 1e-12)
    return order[np.concatenate([[True], is_cheaper])][::-1]


def _hull(time: Floats, area: Floats) -> list[int]:
    def price(slow: int, fast: int) -> float:
        return (area[fast] - area[slow]) / (time[slow] - time[fast])

    kept: list[int] = []
    for mode in range(len(time)):
        while len(kept) > 1 and price(kept[-2], kept[-1]) >= price(kept[-1], mode):
            kept.pop()
        kept.append(mode)
    return kept
