"""The forecasts that would have been made at earlier moments of a log, beside what then happened.

The moments lie on a grid that begins with the log and doubles its spacing as the log grows. The forecasts of one
backtest therefore share most of their checks.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from policies import Policy
from sim_engine.base.units import DAY
from sim_engine.native import Floats, Ints
from sim_engine.streams import stream
from sweeps.when.draws import Draws, Effort
from sweeps.when.record import Bools, Record

_STEP = 317.0  # seconds. No multiple of it by a power of two keeps to one time of day.
_LOOKBACK = 120 * DAY
_MOST_MOMENTS = {False: 64, True: 128}  # by whether the checks are of new jobs, of which a moment has only one
_FEWEST_MOMENTS, _OVERDRAFT = 10, 2.0
_MOST_JOBS = 60  # at one moment
_EFFORT = Effort(most_draws=16, fewest_draws=6, work=60_000)
_WORK = {False: 700_000, True: 1_600_000}  # for all the checks of one forecast


class Cases(NamedTuple):
    """Jobs at the moments at which they were forecast. Times count from that moment."""

    moment: Floats
    row: Ints
    replayed: Floats  # per job, the quantiles of its draws
    waited: Floats
    limit: Floats
    size: Floats

    @classmethod
    def of(cls, record: Record, rows: Ints, replayed: Floats) -> Self:
        log, moment = record.requests.log, np.full(len(rows), record.time)
        waited = np.maximum(moment - log.submit[rows], 0)
        return cls(moment, rows, replayed.reshape(-1, 3), waited, record.limits(rows), log.size[rows].astype(float))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        nothing = np.zeros(0)
        empty = cls(nothing, np.zeros(0, np.int64), np.zeros((0, 3)), nothing, nothing, nothing)
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def only(self, which: Bools | Ints) -> Self:
        columns: list[Any] = [column[which] for column in self]
        return type(self)(*columns)


class Checks(NamedTuple):
    """Past forecasts, with what was known of their jobs at the time `now`."""

    cases: Cases
    now: float
    actual: Floats  # the seconds until each job started; infinite if it had not

    @classmethod
    def of(cls, cases: Cases, record: Record, now: float) -> Self:
        """A job that was cancelled in the queue has no start to compare with."""
        cases = cases.only((record.cancelled[cases.row] > now) & (cases.moment < now))
        start = record.start[cases.row]
        return cls(cases, now, np.where(start <= now, start - cases.moment, np.inf))

    @property
    def watched(self) -> Floats:
        """For how long each job has been watched."""
        return self.now - self.cases.moment

    def only(self, which: Bools) -> Self:
        return type(self)(self.cases.only(which), self.now, self.actual[which])


def scale_of(record: Record) -> float:
    """The factor on the work that a forecast may do, which is larger for a large site."""
    return float(np.clip(max(len(record) / 15_000, (len(record.running) + len(record.queued)) / 250), 1, 4))


class Past:
    """Makes each earlier forecast once. With `is_of_new_jobs`, each is for a job at the moment of its submission."""

    def __init__(
        self, record: Record, policy: Policy, seed: int, effort: int, is_of_new_jobs: bool, with_plans: bool = False
    ) -> None:
        self.record, self._policy, self._seed, self._is_of_new_jobs = record, policy, seed, is_of_new_jobs
        self._made: dict[float, tuple[Cases, float]] = {}
        self._effort, self._with_plans = effort, with_plans
        self.plans: dict[float, Floats] = {}  # by moment: the waits if all jobs ran up to their limits
        requests, rows = record.requests, np.arange(len(record))
        self._submits = record.submit[(requests.submissions[rows] == rows) & ~requests.depends[rows]]

    def moments(self, since: float, until: float, most: int) -> list[float]:
        """Between half of `most` and all of them, in an order in which any first few are spread over the time."""
        first = float(self.record.submit[0])
        if self._is_of_new_jobs:
            low, high = np.searchsorted(self._submits, [since, until]).tolist()
        else:
            low, high = math.ceil((since - first) / _STEP), math.ceil((until - first) / _STEP)
        low = max(low, 1)
        stride = 1 << max(math.ceil(math.log2(max(high - low, 1) / most)), 0)
        places = sorted(range(-(-low // stride) * stride, high, stride), key=lambda place: (-(place & -place), -place))
        times = (float(self._submits[place]) if self._is_of_new_jobs else first + place * _STEP for place in places)
        return list(dict.fromkeys(times))

    def checks_at(self, known: Record) -> Checks:
        """What a forecast learns from, if it is made at the time of `known`."""
        since, parts = max(known.began, known.time - _LOOKBACK), list[Cases]()
        work, spent = (
            _WORK[self._is_of_new_jobs] * scale_of(known) ** (0.5 if self._is_of_new_jobs else 1) * self._effort,
            0.0,
        )
        for moment in self.moments(since, known.time, _MOST_MOMENTS[self._is_of_new_jobs]):
            if spent > (work if len(parts) >= _FEWEST_MOMENTS else _OVERDRAFT * work * len(parts) / _FEWEST_MOMENTS):
                break  # the work is done, or will not suffice for enough moments to learn from
            cases, cost = self.forecast_at(moment)
            parts, spent = [*parts, cases], spent + cost
        return Checks.of(Cases.joined(parts), self.record, known.time)

    def forecast_at(self, moment: float) -> tuple[Cases, float]:
        """The jobs that were forecast, and the work that it took."""
        if moment not in self._made:
            self._made[moment] = self._forecast(self.record.at(moment))
        return self._made[moment]

    def _forecast(self, record: Record) -> tuple[Cases, float]:
        if not len(which := self._sample(record)):
            return Cases.joined([]), 200 + 0.05 * len(record)
        draws, effort = (
            Draws(record, self._policy, self._seed),
            _EFFORT._replace(work=_EFFORT.work * scale_of(record) * self._effort),
        )
        waits = draws.of_queued(which, effort)
        is_forecast, work = ~waits.open_quantiles()[:, 1], draws.work
        if self._with_plans:
            self.plans[record.time] = draws.by_limits(which, effort.work)[is_forecast]
        return Cases.of(record, record.queued[which], waits.quantiles()).only(is_forecast), work

    def _sample(self, record: Record) -> Ints:
        """Places among the queued jobs. An array is one submission, so one of its tasks stands for it."""
        queued, requests = record.queued, record.requests
        if self._is_of_new_jobs:
            return np.flatnonzero((record.submit[queued] == record.time) & ~requests.depends[queued])[:1]
        rng = np.random.default_rng(stream(self._seed, f"checks at {record.time!r}"))
        shuffled = rng.permutation(len(queued))
        one_each = shuffled[np.unique(requests.submissions[queued[shuffled]], return_index=True)[1]]
        return np.sort(rng.permutation(one_each)[:_MOST_JOBS])
