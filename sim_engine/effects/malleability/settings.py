"""The keys of the effect `malleability`, and the ranges and curves that follow from them."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from sim_engine.base.documents import Number, Seconds, Share
from sim_engine.effects.draws import job_draws
from sim_engine.effects.resilience.volumes import Io, phases_of
from sim_engine.effects.section import ActiveEffects, EffectSection, check_column
from sim_engine.machine.resources import MAX_MACHINE_SIZE
from sim_engine.metrics.bounds import BoundFactors
from sim_engine.native import Ints
from sim_engine.workflows.speedup import Curves
from sim_engine.workloads.arrays import has_any
from sim_engine.workloads.workload import Workload

_RANGE = ("min_size", "max_size")
_CURVE = ("serial", "communication", "parallelism")


class Malleability(EffectSection):
    """Some jobs can change size while they run, at the cost of a pause."""

    columns = (*_RANGE, *_CURVE)

    share: Share = 1
    """The share of the jobs that have a range of sizes. The others are rigid."""
    shrink: Number = Field(default=2, ge=1, le=MAX_MACHINE_SIZE)
    """A synthetic range begins at the job's size divided by this."""
    grow: Number = Field(default=2, ge=1, le=MAX_MACHINE_SIZE)
    """A synthetic range ends at the job's size times this."""
    efficiency: Number = Field(default=0.8, gt=0, le=1)
    """For [synthetic curves](../models/malleability.md#the-jobs), the median job's efficiency at its logged size, or on
    two processors if that is 1."""
    pause: Seconds = Field(default=60, ge=0)
    """The time for which a job halts after a change of size."""

    def settled(self, workload: Workload, others: ActiveEffects) -> Self:
        stated = ["shrink", "grow"] if has_any(workload, _RANGE) else []
        if has_any(workload, _CURVE) and not workload.has_workflows:
            stated.append("efficiency")
        self.refuse_changed(stated, f"the columns of {workload.name} already decide that")
        least, most, serial = map(workload.amounts, (*_RANGE, "serial"))
        check_column(workload, "min_size", least > workload.size, "at most its size")
        check_column(workload, "max_size", (most != 0) & (most < workload.size), "at least its size")
        check_column(workload, "serial", serial > 1, "from 0 to 1")
        return self

    def notes(self, workload: Workload) -> list[str]:
        is_synthetic = {
            "the choice of malleable jobs": 0 < self.share < 1,
            "the ranges of sizes": not has_any(workload, _RANGE),
            "the speed-up curves": not _states_curve(workload).all(),
        }
        made_up = [what for what, holds in is_synthetic.items() if holds]
        return [f"malleability: these are synthetic: {', '.join(made_up)}"] if made_up else []

    def curves(self, workload: Workload, seed: int) -> Curves:
        """Each job's speed-up curve. `most` is the fastest size in its range, or its logged size if that is larger."""
        size, is_stated = workload.size, _states_curve(workload)
        serial, communication, parallelism = map(workload.amounts, _CURVE)
        median = (1 / self.efficiency - 1) / np.maximum(size - 1, 1)
        drawn = np.minimum(2 * job_draws(workload, seed, "serial share") * median, 1)
        serial, parallelism = np.where(is_stated, serial, drawn), np.where(parallelism >= 1, parallelism, np.inf)
        curves = Curves(serial, communication, parallelism, *self._ranges(workload, seed))
        return curves._replace(most=np.maximum(_fastest_size(curves), size))

    def _ranges(self, workload: Workload, seed: int) -> tuple[Ints, Ints]:
        size = workload.size
        if has_any(workload, _RANGE):
            least, most = (np.where(amount > 0, amount, size) for amount in map(workload.amounts, _RANGE))
        else:
            least, most = size / self.shrink, size * self.grow
        if workload.machine and (partitions := workload.machine.partitions.values()):
            allowed = np.array([(partition.min_size, partition.max_size or np.inf) for partition in partitions])
            least, most = (np.clip(end, *allowed[workload.requests.partition].T) for end in (least, most))
        chosen = job_draws(workload, seed, "malleable") < self.share
        least, most = np.ceil(least), np.minimum(most, workload.machine_size)
        return np.where(chosen, least, size).astype(np.int64), np.where(chosen, most, size).astype(np.int64)

    def bound_factors(self, workload: Workload, seed: int, others: ActiveEffects) -> BoundFactors:
        curves, size = self.curves(workload, seed), workload.size
        time = curves.time(_fastest_size(curves)) / curves.time(size)
        area = curves.area(curves.least) / curves.area(size)
        if io := others.get(Io):  # a transfer takes no longer on fewer processors
            share = phases_of(io, workload, seed)[1]
            area = (1 - share) * area + share * curves.least / size
        if others.kills_delayed:  # a shrunken job may be cut before its work is done
            area = np.minimum(area, curves.least / size * np.maximum(1, workload.limit / workload.runtime))
        return BoundFactors(time, area)


def _fastest_size(curves: Curves) -> Ints:
    return curves.first(lambda size: (size >= curves.most) | (curves.time(size + 1) >= curves.time(size)))


def _states_curve(workload: Workload) -> NDArray[np.bool_]:
    """Whether the log gives each job's curve. In a log with workflows, only moldable tasks have one."""
    if workload.has_workflows:
        return workload.amounts("parallelism") >= 1
    return np.full(len(workload), has_any(workload, _CURVE))
