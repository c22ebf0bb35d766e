"""The segments of a log that an agent trains on: of its replicas, filtered ones, and those of DRAS's curriculum.

An episode may have a tail: further jobs that arrive behind it and are not measured. Without one the machine drains,
which rescues the jobs that the agent has passed over.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from policies.stage_settings import StageSettings, complete_settings
from sim_engine import Workload, simulate
from sim_engine.effects.settings import Effects
from sim_engine.workloads.arrays import with_column
from sim_engine.workloads.columns import set_columns

Source = Literal["real", "filtered", "sampled", "synthetic"]
Resample = Callable[[np.random.Generator, int], Workload]  # one of a log's replicas, for an episode of so many jobs

_FILTER_SAMPLE = 200  # segments from which filtering finds its range
_FILTER_TRIES = 50
_SYNTHETIC_LOGS = 8
_LEAST_MEASURED = 0.75  # the share of a log's jobs that can be measured, however long tails are


def episode_at(workload: Workload, first: int, jobs: int, tail: float = 0.0) -> Workload:
    """Consecutive jobs, and behind them those of the next `tail` seconds, up to as many again."""
    stop = min(first + jobs, len(workload))
    further = min(jobs, int(np.searchsorted(workload.submit, workload.submit[stop - 1] + tail, "right")) - stop)
    further *= tail > 0
    return workload.part(workload.jobs.slice(first, jobs + further), cooldown_jobs=further)


def before_tail(workload: Workload, tail: float) -> int:
    """How many of the first jobs have `tail` seconds of arrivals behind them."""
    least = workload.warmup_jobs + math.ceil(_LEAST_MEASURED * (len(workload) - workload.warmup_jobs))
    return max(least, int(np.searchsorted(workload.submit, workload.submit[-1] - tail, "right")))


def with_tail(workload: Workload, tail: float) -> Workload:
    """A whole period as one episode. Its own end serves as the tail, since later time must stay unseen."""
    further = len(workload) - before_tail(workload, tail)
    return replace(workload, cooldown_jobs=further) if further > workload.cooldown_jobs else workload


def _independent(log: Workload, drawn: Workload) -> Workload:
    """Remove the dependencies of jobs that were drawn one by one, if the machine would obey them."""
    obeys = log.machine and log.machine.dependencies
    return with_column(drawn, "depends_on", [""] * len(drawn)) if obeys else drawn


class Episodes:
    """Draws episodes from a log, or from its replicas. The same arguments give the same episode in any process."""

    def __init__(self, log: Workload, effects: Effects | None = None, resample: Resample | None = None) -> None:
        self._log, self._effects, self._resample = log, effects, resample
        self._hard_range = functools.cache(self._find_hard_range)
        self._synthetic = functools.cache(self._make_synthetic)

    def draw(self, source: Source, jobs: int, seed: int, tail: float = 0.0) -> Workload:
        random = np.random.default_rng(seed)
        if source == "sampled":
            jobs = min(jobs, len(self._log))
            return episode_at(self._sampled(min(2 * jobs, len(self._log)) if tail else jobs, random), 0, jobs, tail)
        episode = self._segment(source, jobs, tail, random)
        if source == "filtered":
            low, high = self._hard_range(jobs, tail)
            for _ in range(_FILTER_TRIES):
                if low <= self._slowdown(episode) <= high:
                    break
                episode = self._segment(source, jobs, tail, random)
        return episode

    def _segment(self, source: Source, jobs: int, tail: float, random: np.random.Generator) -> Workload:
        log = self._log
        if source == "synthetic":
            log = self._synthetic(int(random.integers(_SYNTHETIC_LOGS)))
        elif self._resample:
            log = self._resample(random, jobs)
        jobs = min(jobs, stop := before_tail(log, tail))
        return episode_at(log, int(random.integers(stop - jobs + 1)), jobs, tail)

    def _slowdown(self, episode: Workload) -> float:
        sjf = StageSettings(complete_settings({"order": "sjf"}))
        return simulate(episode, sjf, effects=self._effects).metrics["mean_bounded_slowdown"]

    def _find_hard_range(self, jobs: int, tail: float) -> tuple[float, float]:
        """RLScheduler's filter keeps the segments whose slowdown under SJF lies from the median to twice the mean."""
        random = np.random.default_rng(0)
        scores = [self._slowdown(self._segment("real", jobs, tail, random)) for _ in range(_FILTER_SAMPLE)]
        return float(np.quantile(scores, 0.5, method="lower")), 2 * float(np.mean(scores))

    def _sampled(self, jobs: int, random: np.random.Generator) -> Workload:
        """Jobs drawn from the log, arriving as a Poisson process at its mean rate."""
        log = self._log
        gap = (log.submit[-1] - log.submit[0]) / len(log)
        table = log.jobs.take(random.choice(len(log), jobs, replace=False))
        submit = log.submit[0] + np.cumsum(random.exponential(gap, jobs))
        return _independent(log, log.part(set_columns(table, {"submit": submit, "eligible": submit})))

    def _make_synthetic(self, seed: int) -> Workload:
        from sim_engine import fit_workload

        log = self._log
        made = _independent(log, fit_workload(log).generate(seed=seed))
        if self._effects:  # the files that effects read use the log's times
            made = replace(with_column(made, "submit", made.submit + log.submit[0]), local_epoch=log.local_epoch)
        return made.on(log.machine) if log.machine else made
