"""The week by the site's wall clock, and how submits spread over it."""

from typing import Self

import numpy as np

from sim_engine.base.units import DAY, HOUR, WEEK
from sim_engine.native import Floats, Ints
from sim_engine.workloads.workload import Workload

MONDAY = 4 * DAY  # the first Monday's midnight, in seconds since 1970

_HOURS = 7 * 24
_EDGES = np.arange(_HOURS + 1) * HOUR


def week_clock(workload: Workload) -> Floats:
    """Submits in seconds from the Monday's midnight before the first; with no calendar, from the first itself."""
    first = workload.submit[0]
    phase = 0.0 if workload.local_epoch is None else (workload.local_epoch + first - MONDAY) % WEEK
    return workload.submit - first + phase


def _hour_of_week(clock: Floats) -> Ints:
    return (clock // HOUR % _HOURS).astype(np.int64)


def _exposure(first: float, last: float) -> Floats:
    """Per hour of the week, how many times it passes between two readings of the clock."""
    before, after = (time // WEEK + np.clip((time % WEEK - _EDGES[:-1]) / HOUR, 0, 1) for time in (first, last))
    return after - before


def relative_rates(workload: Workload, weights: Floats | None = None) -> tuple[Floats | None, Floats | None]:
    """Submits per hour of the day and per weekday, with a mean of 1. None for a cycle that the log does not span."""
    clock = week_clock(workload)
    amounts = np.bincount(_hour_of_week(clock), weights, _HOURS).reshape(7, 24)
    hours = _exposure(clock[0], clock[-1]).reshape(7, 24)

    def rates(axis: int, period: float) -> Floats | None:
        if clock[-1] - clock[0] < period:
            return None
        rate = amounts.sum(axis) / hours.sum(axis)
        return rate / rate.mean()

    return rates(0, DAY), rates(1, WEEK)


class Cycle:
    """A rate of arrivals that repeats weekly."""

    def __init__(self, rate: Floats) -> None:
        self._passed = np.concatenate([[0], rate.cumsum()]) / rate.sum()

    @classmethod
    def fit(cls, clock: Floats, first: float, last: float) -> Self:
        """From arrivals between two readings of the clock. An hour seldom seen leans on that hour of other days."""
        counts = np.bincount(_hour_of_week(clock), minlength=_HOURS).reshape(7, 24)
        hours = _exposure(first, last).reshape(7, 24)
        mean = (len(clock) + 1) / hours.sum()
        daily = (counts.sum(0) + 1) / (hours.sum(0) + 1 / mean)
        return cls(((counts + 2) / (hours + 2 / daily)).ravel())

    def share_at(self, clock: Floats, first: float, last: float) -> Floats:
        """The share of the arrivals from `first` to `last` that is expected by each reading of the clock."""
        begin, end = self.weeks_by(np.array([first, last]))
        return (self.weeks_by(clock) - begin) / (end - begin)

    def clock_at(self, share: Floats, first: float, last: float) -> Floats:
        """The inverse of `share_at`."""
        begin, end = self.weeks_by(np.array([first, last]))
        return self.clock_after(begin + share * (end - begin))

    def weeks_by(self, clock: Floats) -> Floats:
        """How many weeks' worth of arrivals are expected by each reading of the clock."""
        return clock // WEEK + np.interp(clock % WEEK, _EDGES, self._passed)

    def clock_after(self, weeks: Floats) -> Floats:
        """The inverse of `weeks_by`."""
        whole, part = np.divmod(weeks, 1)
        return whole * WEEK + np.interp(part, self._passed, _EDGES)
