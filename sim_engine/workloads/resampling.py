"""More or less demand, as more or fewer users like the log's. Time is never squeezed.

The jobs are lined up in an order that depends only on the seed. A factor of 0.8 keeps the first 80% of that line's
work, and 1.3 adds copies of the first 30%. So the jobs at one factor are among those at any higher factor.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim_engine.base.errors import InputError
from sim_engine.native import Floats, Ints
from sim_engine.streams import stream
from sim_engine.workloads.arrays import alike
from sim_engine.workloads.copies import with_copies
from sim_engine.workloads.moving import Copies
from sim_engine.workloads.sessions import (
    Period,
    components,
    dependencies_of,
    owners_of,
    period_of,
    pipelines_of,
    sessions_of,
)
from sim_engine.workloads.workload import Workload

Mask = NDArray[np.bool_]

LEAST_FACTOR, MOST_FACTOR = 0.01, 100.0
MOST_JOBS = 20_000_000  # in a resampled workload

_PIECE = 0.005  # a user whose shares of the work and of the submissions add up to more is drawn in pieces of this size
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly between 0 and 1
_DRAWS = 1 << 14  # users whose numbers differ by a multiple of this share their random numbers


class Resampled(NamedTuple):
    """A workload with more or fewer jobs, and where each comes from."""

    workload: Workload
    rows: Ints  # per job: the row of the job that it is, or that it copies
    copy: Ints  # per job: 0 for an original, and else which copy of its user it belongs to
    reached: float  # the factor by which the work of the chosen jobs has really changed


class Resampler:
    """Scales the demand of some of a workload's jobs. What does not depend on the factor or the seed is found once.

    Only the measured period changes. Jobs that were submitted before it, such as those of a recorded state, stay.

    Args:
        log: The jobs, on their machine.
        chosen: Per job, whether its demand changes. The jobs of its array and its dependencies go with it. By default,
            that of all jobs does.

    Example:
        >>> import schedlab
        >>> log = schedlab.generate_workload(jobs=2000)
        >>> round(Resampler(log).draw(1.5, seed=1).reached, 1), len(Resampler(log).draw(2, seed=1).workload)
        (1.5, 4000)
    """

    def __init__(self, log: Workload, chosen: Mask | None = None) -> None:
        if log.cooldown_jobs:
            raise InputError("a segment with a cool-down cannot be resampled. Resample the log, and then cut it.")
        self.log, self._dependencies = log, dependencies_of(log)
        is_open = log.logged_submit >= max(log.resumed_at, log.submit[log.warmup_jobs] if log.warmup_jobs else 0)
        is_counted = is_open if log.background is None else is_open & ~log.background
        chosen = is_open if chosen is None else is_open & chosen
        if not (chosen & is_counted).any():
            raise InputError(f"none of these jobs is submitted in the period that is replayed of {log.name}.")
        self.period: Period = period_of(log.logged_submit[is_open])
        pipeline = pipelines_of(log, self._dependencies)
        self._rows = rows = np.flatnonzero(is_open & (np.bincount(pipeline, chosen) > 0)[pipeline])
        self._pipeline, first = alike([pipeline[rows]])  # what follows has an entry for each pipeline
        self._is_counted = np.bincount(self._pipeline, is_counted[rows]) > 0

        gpus, self.counts_gpus = log.amounts("gpus"), bool((log.amounts("gpus")[chosen] > 0).all())
        self._work = (log.replayed_runtime * (gpus if self.counts_gpus else log.size) * (chosen & is_counted))[rows]
        has_gpus = np.bincount(self._pipeline, (gpus * chosen)[rows]) > 0
        self._stratum, _ = alike([has_gpus, log.texts("partition")[1][rows[first]]])
        held = np.where(has_gpus[self._pipeline], gpus[rows], log.size[rows]) * (self._work > 0)
        self._share = self._shares(np.bincount(self._pipeline, held * log.replayed_runtime[rows]) + 1e-9)

        submit, owner = log.logged_submit[rows], owners_of(log, self.period)[rows]
        session = sessions_of(submit, owner, self.period)
        bundle = components(len(first) + session.max() + 1, self._pipeline, len(first) + session)[: len(first)]
        self._bundle, leader = alike([bundle])  # sessions that pipelines tie together, which are shifted as one
        self._owner = owner[first[leader]][self._bundle]
        begin, end = np.full(len(leader), np.inf), np.full(len(leader), -np.inf)
        np.minimum.at(begin, self._bundle[self._pipeline], submit)
        np.maximum.at(end, self._bundle[self._pipeline], submit)
        self._begin, self._length = begin[self._bundle], (end - begin)[self._bundle]
        self._piece = self._pieces()

    def _shares(self, amounts: NDArray[Any]) -> Floats:
        return amounts / np.bincount(self._stratum, amounts)[self._stratum]

    def _pieces(self) -> Ints:
        """Number each owner's pieces of whole sessions from 0, in each stratum."""
        order = np.lexsort((self._bundle, self._owner, self._stratum))
        weight = (self._share + self._shares(np.ones(len(order))))[order]
        before = weight.cumsum() - weight
        keys = self._stratum, self._owner, self._bundle
        stratum, owner, bundle = (np.diff(key[order], prepend=-1) != 0 for key in keys)
        of_owner, of_bundle = _firsts(stratum | owner), _firsts(stratum | owner | bundle)
        piece = np.empty(len(order), np.int64)
        piece[order] = (before[of_bundle] - before[of_owner]) // _PIECE
        return piece

    def draw(self, factor: float, seed: int, name: str = "demand") -> Resampled:
        """One replica at this factor.

        Args:
            factor: By how much the chosen jobs' work is multiplied: their GPU time if all have GPUs, and else their
                processor time. At 1, the result has the very workload that was given.
            seed: Replicas of one seed are nested: a higher factor only adds jobs.
            name: The stream of random numbers. Use another for each resampling of the same workload.
        """
        log = self.log
        self.check(factor)
        if factor == 1:
            return Resampled(log, np.arange(len(log)), np.zeros(len(log), np.int64), 1.0)
        if factor < 1:
            return self._fewer(self._first_part(factor, self._random(seed, f"{name}.order.0")))
        offset, parts, work = self._random(seed, f"{name}.shift"), [], 0.0
        for copy in range(1, math.ceil(factor)):
            taken = self._first_part(factor - copy, self._random(seed, f"{name}.order.{copy}"))[self._pipeline]
            shift = self._shifts((offset + copy * _GOLDEN) % 1)[self._pipeline[taken]]
            parts.append((self._rows[taken], np.full(len(shift), copy), shift))
            work += self._work[taken].sum()
        copies = Copies(*map(np.concatenate, zip(*parts, strict=True)))
        if not len(copies.row):
            return self.draw(1, seed)
        workload, order = with_copies(log, copies, self._dependencies, self.period)
        rows = np.concatenate([np.arange(len(log)), copies.row])[order]
        number = np.concatenate([np.zeros(len(log), np.int64), copies.copy])[order]
        return Resampled(workload, rows, number, float(1 + work / self._work.sum()))

    @property
    def most_factor(self) -> float:
        """The highest factor that `draw` accepts."""
        return max(1.0, min(MOST_FACTOR, 1 + (MOST_JOBS - len(self.log)) / len(self._rows)))

    def check(self, factor: float) -> None:
        """Refuse a factor that is out of range, or that would make too many jobs."""
        if not LEAST_FACTOR <= factor <= MOST_FACTOR:
            raise InputError(f"the factor is {factor:g}; give one from {LEAST_FACTOR:g} to {MOST_FACTOR:g}.")
        if factor > self.most_factor:
            raise InputError(
                f"the factor {factor:g} would give {self.log.name} over {MOST_JOBS:,} jobs. "
                f"Give at most {math.floor(10 * self.most_factor) / 10:g}, or replay a shorter period."
            )

    def _random(self, seed: int, name: str) -> Floats:
        """Per pipeline, its owner's random number. It does not depend on who else is in the log."""
        return np.random.default_rng(stream(seed, name)).random(_DRAWS)[self._owner % _DRAWS]

    def _first_part(self, share: float, random: Floats) -> Mask:
        """The pipelines that make up this share of each stratum's work, to within half a pipeline."""
        if share >= 1:
            return np.ones(len(random), bool)
        order = np.lexsort((self._bundle, self._owner, (random + self._piece * _GOLDEN) % 1, self._stratum))
        middle = np.empty(len(order))
        middle[order] = self._share[order].cumsum() - self._share[order] / 2 - self._stratum[order]
        return middle < share

    def _shifts(self, random: Floats) -> Floats:
        """Whole steps, wrapped so that each bundle stays in the period, and at its time of the week or the day."""
        start, end, step = self.period
        place, phase = np.divmod(self._begin - start, step)
        places = np.maximum((end - start - phase - self._length) // step + 1, 1)
        ahead = 1 + np.floor(random * ((end - start) // step - 1)) % np.maximum(places - 1, 1)
        return ((place + ahead) % places - place) * step

    def _fewer(self, kept: Mask) -> Resampled:
        log, keep = self.log, np.ones(len(self.log), bool)
        keep[self._rows] = kept[self._pipeline]
        if not keep[log.counted].any():  # something must be left to measure
            kept[np.where(self._is_counted, self._share, np.inf).argmin()] = True
            keep[self._rows] = kept[self._pipeline]
        workload = replace(log, jobs=log.jobs.filter(keep), among_users=log.has_users, overrun=log.overruns)
        reached = float(self._work[kept[self._pipeline]].sum() / self._work.sum())
        return Resampled(workload, np.flatnonzero(keep), np.zeros(len(workload), np.int64), reached)


def _firsts(begins: Mask) -> Ints:
    """For each place, the latest one at which a run begins."""
    return np.flatnonzero(begins)[begins.cumsum() - 1]
