"""The wait that a search goes by, and what it reads from one replay."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim_engine import Workload
from sim_engine.base.documents import Number, Section
from sim_engine.metrics.occupancy import mean_level
from sim_engine.native import Floats
from sim_engine.workloads.arrays import alike
from sim_engine.workloads.sessions import Period, period_of
from sweeps.questions.breakdown import submission_weights, weighted_mean, weighted_quantile
from sweeps.scenarios.demand import Jobs

Mask = NDArray[np.bool_]

BLOCKS = 6

_STEPS = 96  # in which the backlog is followed
_STANDING = 0.0025  # of a group's work. A backlog that stays above this for a quarter of the period never clears.
_STEADY = 0.015  # of a group's work. A backlog that rises by this much from each quarter to the next is growing.
_FEWEST_SUBMISSIONS, _LEAST_SHARE = 50, 0.02  # of the processor or GPU time, for a group's backlog to be judged


class Reading(NamedTuple):
    """The figures of one replay. The last ones are the wait without each sixth of the submissions in turn."""

    wait: float  # NaN if there are no such jobs
    growth: float  # the share of the worst group's work that the site lastingly fails to do; 0 if it keeps up
    load: float  # the work that is submitted, over what the processors or the GPUs can do in the period
    work: float  # of the jobs whose demand is varied
    spells: float  # over how many of those sixths the waiting is in effect spread
    without_1: float
    without_2: float
    without_3: float
    without_4: float
    without_5: float
    without_6: float

    @property
    def left_out(self) -> tuple[float, ...]:
        return self[-BLOCKS:]

    @property
    def falls_behind(self) -> bool:
        """Whether the backlog grows without end, so that the waits depend on the length of the log."""
        return self.load >= 1 or self.growth > 0


STOPPED = Reading(math.inf, math.inf, math.nan, math.nan, math.nan, *[math.inf] * BLOCKS)
"""Stands for a replay that was stopped because its queue had grown too long."""


class Goal(Section):
    """A statistic of the waits per submission of the jobs `wait_of`, while the demand of `demand_of` is varied."""

    percentile: Number | None = None
    wait_of: Jobs = Jobs()
    demand_of: Jobs | None = None

    def read(self, workload: Workload, waits: Floats) -> Reading:
        """Measure one replay.

        Args:
            workload: The jobs that it measured.
            waits: Each one's wait since its submission.

        Example:
            >>> jobs = Workload.from_arrays(submit=[0, 10, 100], runtime=[20, 10, 20], size=[1] * 3, machine_size=1)
            >>> Goal().read(jobs, np.array([0.0, 12.0, 0.0]))[:4]
            (4.0, 0.0, 0.5, 50.0)
        """
        waits, weights = np.asarray(waits, float), submission_weights(workload)
        counted = self.wait_of.mask(workload, required=False)
        varied = counted if self.demand_of is None else self.demand_of.mask(workload, required=False)
        submit = workload.logged_submit
        period = period_of(submit[submit >= min(workload.resumed_at, submit.max())])
        in_period = (period.start <= submit) & (submit <= period.end)
        block = np.minimum((weights.cumsum() - weights) * BLOCKS // weights.sum(), BLOCKS - 1)
        rows = np.flatnonzero(counted)
        rows = rows if self.percentile is None else rows[np.argsort(waits[rows])]  # so that each sort is quick
        own_waits, own_weights, block = waits[rows], weights[rows], block[rows]
        left_out = [self._statistic(own_waits, own_weights * (block != at)) for at in range(BLOCKS)]
        waited = np.bincount(block.astype(np.int64), own_weights * (own_waits + 1))
        groups = [counted, *([] if varied is counted else [varied]), *_kinds_of(workload, counted | varied)]
        groups = [own for own in groups if weights[own & in_period].sum() >= _FEWEST_SUBMISSIONS]
        return Reading(
            self._statistic(own_waits, own_weights),
            max((_growth(workload, waits, own, period) for own in groups), default=0.0),
            _load(workload, (counted | varied) & in_period, period),
            float(_work(workload, varied & (submit >= workload.resumed_at)).sum()),
            float(waited.sum() ** 2 / (waited @ waited)) if len(rows) else math.nan,
            *left_out,
        )

    def _statistic(self, waits: Floats, weights: Floats) -> float:
        if self.percentile is None:
            return weighted_mean(waits, weights)
        return weighted_quantile(waits, weights, self.percentile / 100)


def _kinds_of(workload: Workload, jobs: Mask) -> list[Mask]:
    """These jobs by partition and by whether they have GPUs, since one kind may fall behind while most keep up."""
    kind, _ = alike([workload.texts("partition")[1], workload.amounts("gpus") > 0])
    amounts = (workload.size, workload.amounts("gpus"))
    times = [np.bincount(kind, jobs * workload.replayed_runtime * amount) for amount in amounts]
    is_large = np.any([time > _LEAST_SHARE * time.sum() for time in times], axis=0)
    return [jobs & (kind == code) for code in np.flatnonzero(is_large)]


def _work(workload: Workload, jobs: Mask) -> Floats:
    """Each one's GPU time if all have GPUs, and else its processor time."""
    gpus = workload.amounts("gpus")[jobs]
    return workload.replayed_runtime[jobs] * (gpus if gpus.all() else workload.size[jobs])


def _growth(workload: Workload, waits: Floats, jobs: Mask, period: Period) -> float:
    """A backlog at the end of a log may come from a busy spell. It grows without end only if the site, while it has
    a backlog, does less work than it gets on average."""
    (begin, end, _), submit, work = period, workload.logged_submit[jobs], _work(workload, jobs)
    if end <= begin:
        return 0.0
    start, runtime = submit + waits[jobs], workload.replayed_runtime[jobs]
    share = work / work[(begin <= submit) & (submit <= end)].sum()
    troughs = mean_level(submit, start, share, np.linspace(begin, end, _STEPS + 1)).reshape(4, -1).min(axis=1)
    if troughs[-1] < _STANDING:
        return 0.0
    done = mean_level(start, start + runtime, share / runtime, np.linspace(begin, end, 5)) * (end - begin)
    first = max([1, *(np.flatnonzero(troughs < _STANDING) + 1)])  # of the quarters from which the backlog stands
    rise = np.diff(troughs[1:]).min()
    return float(max(1 - max(done[first:].mean(), done[:first].max()), 4 * rise if rise >= _STEADY else 0, 0))


def _load(workload: Workload, jobs: Mask, period: Period) -> float:
    """Of the processors or the GPUs, whichever is higher."""
    (begin, end, _), runtime = period, workload.replayed_runtime[jobs]
    nodes = workload.machine.nodes.values() if workload.machine else ()
    cores = sum(own.count * own.cores * own.speed for own in nodes) or workload.machine_size
    gpus = sum(own.count * own.gpus * own.speed for own in nodes) or math.inf
    busy = max(runtime @ workload.size[jobs] / cores, runtime @ workload.amounts("gpus")[jobs] / gpus)
    return float(busy / (end - begin)) if end > begin else 0.0
