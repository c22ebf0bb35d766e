"""The segments of a log that an agent trains on: real ones, filtered ones, and those of DRAS's curriculum."""

import functools
from dataclasses import replace
from typing import Literal

import numpy as np

from policies.stage_settings import StageSettings, complete_settings
from sim_engine import Workload, simulate
from sim_engine.effects.settings import Effects
from sim_engine.native import Ints
from sim_engine.workloads.arrays import with_column
from sim_engine.workloads.columns import set_columns

Source = Literal["real", "filtered", "sampled", "synthetic"]

_FILTERED_FROM = 500  # segments that filtering chooses among
_SYNTHETIC_LOGS = 8


def episode_at(workload: Workload, first: int, jobs: int) -> Workload:
    return workload.part(workload.jobs.slice(first, jobs))


def _independent(log: Workload, drawn: Workload) -> Workload:
    """Remove the dependencies of jobs that were drawn one by one, if the machine would obey them."""
    obeys = log.machine and log.machine.dependencies
    return with_column(drawn, "depends_on", [""] * len(drawn)) if obeys else drawn


class Episodes:
    """Draws episodes from one log. The same arguments give the same episode in any process."""

    def __init__(self, log: Workload, effects: Effects | None = None) -> None:
        self._log, self._effects = log, effects
        self._hard_starts = functools.cache(self._find_hard_starts)
        self._synthetic = functools.cache(self._make_synthetic)

    def draw(self, source: Source, jobs: int, seed: int) -> Workload:
        random, log = np.random.default_rng(seed), self._log
        if source == "synthetic":
            log = self._synthetic(int(random.integers(_SYNTHETIC_LOGS)))
        jobs = min(jobs, len(log))
        if source == "sampled":
            return self._sampled(jobs, random)
        first = random.choice(self._hard_starts(jobs)) if source == "filtered" else random.integers(len(log) - jobs + 1)
        return episode_at(log, int(first), jobs)

    def _find_hard_starts(self, jobs: int) -> Ints:
        """RLScheduler's filter: segments whose slowdown under SJF lies from the median to twice the mean."""
        starts = np.unique(np.linspace(0, len(self._log) - jobs, _FILTERED_FROM).astype(np.int64))
        sjf = StageSettings(complete_settings({"order": "sjf"}))
        episodes = (episode_at(self._log, first, jobs) for first in starts.tolist())
        results = (simulate(episode, sjf, effects=self._effects) for episode in episodes)
        scores = np.array([result.metrics["mean_bounded_slowdown"] for result in results])
        return starts[(scores >= np.quantile(scores, 0.5, method="lower")) & (scores <= 2 * scores.mean())]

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
