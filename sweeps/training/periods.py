"""The jobs that training uses: the parts of a workload's time, and the replicas of each."""

import math
from typing import Literal, cast

import numpy as np

from policies.learning.episodes import Episodes
from sim_engine import InputError, Workload
from sim_engine.workloads.ensemble import TOTAL, Ensemble
from sim_engine.workloads.source import TooFewJobsError
from sweeps.study.schema import EnsembleStudy
from sweeps.study.segments import Kept
from sweeps.study.workload_plan import WorkloadPlan

Part = Literal["fit", "validation", "held_out"]

_SHARE_OF_REPLICAS = {"fit": 1.0, "validation": 0.25, "held_out": 0.0}  # of `ensemble.search`


def part_of(plan: WorkloadPlan, number: int, part: Part) -> Workload:
    """The training period is cut into `fit` and `validation`. No part holds any job of a later one."""
    assert plan.study.agent_training
    workload, periods = plan.workloads[number], plan.study.periods
    cut = workload.time_at(periods.train * (1 - plan.study.agent_training.validation))
    split = workload.time_at(periods.train) if periods.train < 1 else math.inf
    workload = workload.foreground  # an episode is cut anywhere, and must have jobs to measure
    if part == "fit":
        return workload.window(-math.inf, cut)
    return workload.window(*((cut, split) if part == "validation" else (split, math.inf)), periods.warmup)


class Histories:
    """The real jobs of a part, and the replicas that the study's `ensemble` asks for, which hold no other jobs.

    Attributes:
        replicas: How many there are. A part that cannot be resampled has none.
    """

    def __init__(self, plan: WorkloadPlan, number: int, part: Part) -> None:
        study = cast(EnsembleStudy, plan.study)
        self.real, self._keys, self._seed = part_of(plan, number, part), study.ensemble, study.seed
        self._length = self._keys.length if part == "fit" else None
        self._kept = Kept(study.limits.memory)
        wanted = math.ceil((self._keys.search or 0) * _SHARE_OF_REPLICAS[part])
        self._ensemble = _ensemble_of(self.real, self._keys.block) if wanted else None
        self.replicas = wanted if self._ensemble else 0

    def check(self) -> None:
        for method in self._keys.method if self._ensemble else ():
            cast(Ensemble, self._ensemble).check_method(method)

    def numbered(self, replica: int, jobs: int = 0) -> Workload:
        """The real history for 0. A replica is made long enough for episodes of `jobs` jobs, if the part is."""
        if not (replica and (ensemble := self._ensemble)):
            return self.real
        method = self._keys.method[(replica - 1) % len(self._keys.method)]
        needed = np.ptp(self.real.submit) * min(1, 2 * jobs / len(self.real)) / TOTAL
        length = max(self._length or ensemble.length, float(needed))

        def make() -> Workload:
            sample = ensemble.sample(replica, self._seed, method, length)
            return sample.part(sample.jobs)  # its lead-in is measured too, so that no job can be left waiting there

        return self._kept.get("", (replica, length), make)

    def drawn(self, random: np.random.Generator, jobs: int) -> Workload:
        return self.numbered(1 + int(random.integers(self.replicas)), jobs)


def _ensemble_of(jobs: Workload, block: float | None) -> Ensemble | None:
    """A block that suits the training period may be too long for a part of it, which then chooses its own."""
    try:
        return Ensemble(jobs, block=block)
    except TooFewJobsError:
        return None
    except InputError:
        if block is None:
            raise
        return _ensemble_of(jobs, None)


def training_episodes(plan: WorkloadPlan, number: int) -> Episodes:
    fit = Histories(plan, number, "fit")
    return Episodes(fit.real, plan.effects(number), fit.drawn if fit.replicas else None)
