"""Moldable tasks. As a share of its time on one processor, a task's time on p is

(1 - serial) / min(p, parallelism) + serial + communication * (p - 1)

That is with its stated amounts of the pools. A part of `serial` may be work that a pool does: with x of a pool in place
of the stated amount, that part takes stated / x times as long.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from sim_engine.machine.resources import MAX_MACHINE_SIZE
from sim_engine.native import Floats, Ints
from sim_engine.workloads.columns import SHARE, STEP, set_columns
from sim_engine.workloads.set_aside import refuse_tasks
from sim_engine.workloads.workload import Workload


class Curves(NamedTuple):
    """Each job's speed-up curve. From `least` to `most` processors, time falls and area grows; both are convex."""

    serial: Floats
    communication: Floats
    parallelism: Floats
    least: Ints  # these two are its size if it is rigid
    most: Ints

    @classmethod
    def of(cls, workload: Workload) -> Self:
        serial, communication, parallelism = map(workload.amounts, ("serial", "communication", "parallelism"))
        moldable = (parallelism >= 1) & workload.is_task
        least = np.where(moldable, 1, workload.size)
        most = np.where(moldable, np.minimum(parallelism, workload.machine_size), workload.size).astype(np.int64)
        curves = cls(serial, communication, np.maximum(parallelism, 1), least, most)
        return curves._replace(most=curves.first(lambda size: curves.time(size + 1) >= curves.time(size)))

    def time(self, size: Ints) -> Floats:
        return (1 - self.serial) / np.minimum(size, self.parallelism) + self.serial + self.communication * (size - 1)

    def area(self, size: Ints) -> Floats:
        return size * self.time(size)

    def first(self, holds: Callable[[Ints], Any]) -> Ints:
        """Per job, the least size from which on a condition holds, or else the most."""
        return first_where(self.least, self.most, holds)


def first_where(low: Ints, high: Ints, holds: Callable[[Ints], Any]) -> Ints:
    while (is_open := low < high).any():
        middle = (low + high) >> 1
        found = holds(middle)
        low, high = np.where(is_open & ~found, middle + 1, low), np.where(found, middle, high)
    return low


class PoolLaw(NamedTuple):
    """Each job's speed-up in one pool. It can have 1 to `steps` times `step`; if it is rigid, only what it states."""

    share: Floats  # of its time on one processor
    stated: Floats
    step: Floats
    steps: Ints

    @property
    def most(self) -> Floats:
        return np.maximum(self.step * self.steps, self.stated)

    def delay(self, amount: Floats) -> Floats:
        """What this amount adds to `Curves.time`."""
        return self.share * (self.stated / np.where(self.share > 0, amount, 1) - 1)


def pool_laws(workload: Workload) -> dict[str, PoolLaw]:
    """The speed-up in each of the machine's pools that some tasks are moldable in."""
    laws = {}
    for name, capacity in workload.machine.pools.items() if workload.machine else ():
        if capacity and SHARE + name in workload.jobs.column_names:
            stated, step = workload.amounts(name), workload.amounts(STEP + name)
            share = workload.amounts(SHARE + name) * workload.is_task * (stated > 0)
            step = np.where((share > 0) & (step > 0), np.minimum(step, stated), stated)
            steps = np.minimum(capacity / np.where(share > 0, step, capacity) * (1 + 1e-12), MAX_MACHINE_SIZE)
            laws[name] = PoolLaw(share, stated, step, steps.astype(np.int64))
    return laws


def resized(workload: Workload, sizes: Ints, amounts: Mapping[str, Floats] | None = None) -> Workload:
    """The workload with these sizes and amounts of pools for its moldable tasks, whose run times and limits follow."""
    curves = Curves.of(workload)
    sizes = np.clip(sizes, curves.least, curves.most)
    time = curves.time(sizes)
    columns: dict[str, Any] = {}
    if amounts:
        laws = pool_laws(workload)
        held = {name: np.clip(amount, laws[name].step, laws[name].most) for name, amount in amounts.items()}
        delays = {name: laws[name].delay(amount) for name, amount in held.items()}
        delay = sum(delays.values())
        time = time + delay
        parts = {SHARE + name: law.share + delays.get(name, 0) for name, law in laws.items()}
        parts |= {"serial": curves.serial + delay, "communication": curves.communication}
        columns = held | {name: part / (1 + delay) for name, part in parts.items()}  # the same law, about new amounts
    factor = time / curves.time(workload.size)
    columns |= {"size": sizes, "runtime": workload.runtime * factor, "limit": workload.limit * factor}
    present = {name: values for name, values in columns.items() if name in workload.jobs.column_names}
    molded = replace(workload, jobs=set_columns(workload.jobs, present))
    if molded.machine:
        from sim_engine.workloads.on_machine.admission import reasons_never_to_start  # which imports pydantic

        refuse_tasks(molded, dict(reasons_never_to_start(molded.requests)), "machine")
    return molded
