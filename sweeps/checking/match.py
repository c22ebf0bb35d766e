"""Measures of how well a replay's waits match the recorded ones."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim_engine.base.units import DAY, MINUTE, WEEK, format_duration
from sim_engine.native import Floats

TOLERANCE = 0.25
NEGLIGIBLE = MINUTE  # a difference in wait that a scheduler's own delays explain
WHOLE, HELD_OUT = "over the whole log", "in the held-out period"
MOVING_SPAN = 2 * WEEK
FEWEST_JOBS = {"mean": 10, "90th-percentile": 100}  # for each figure to be judged, so that it rests on ten jobs

_DEVIATIONS = 3 * math.sqrt(2)  # three standard deviations of the difference between two runs
_LEAST_FOR_MOVING_SPAN = 60 * DAY
_STEPS, _TRIMMED = 336, 48  # as in FastSim: two weeks move by the hour, and the first and last two days are left out
_MOST_STEPS = 1_000_000

Members = NDArray[np.bool_]


@dataclass(frozen=True)
class Match:
    recorded_mean: float
    replayed_mean: float
    recorded_p90: float
    replayed_p90: float

    @classmethod
    def of(cls, recorded: Floats, replayed: Floats) -> "Match":
        (recorded_mean, recorded_p90), (replayed_mean, replayed_p90) = figures(recorded), figures(replayed)
        return cls(recorded_mean, replayed_mean, recorded_p90, replayed_p90)

    @property
    def pairs(self) -> tuple[tuple[float, float], tuple[float, float]]:
        return (self.recorded_mean, self.replayed_mean), (self.recorded_p90, self.replayed_p90)

    @property
    def errors(self) -> tuple[float, float]:
        """The errors of the mean and the 90th percentile, as shares of the recorded value."""
        mean, p90 = (
            0.0 if abs(ours - theirs) <= NEGLIGIBLE else (ours - theirs) / max(theirs, 1) for theirs, ours in self.pairs
        )
        return mean, p90


def figures(waits: Floats) -> tuple[float, float]:
    """The mean and the 90th percentile."""
    return (float(waits.mean()), float(np.quantile(waits, 0.9))) if len(waits) else (math.nan, math.nan)


class Reading(NamedTuple):
    """A match of the plain replay, with the words for what it covers."""

    scope: str
    match: Match
    noise: tuple[float, float] = (0.0, 0.0)
    usual: Match | None = None  # with the mean figures of all replays, shaken or not
    jobs: float = math.inf

    @classmethod
    def of(cls, scope: str, recorded: Floats, replays: Sequence[Floats]) -> "Reading":
        """The plain replay comes first. The noise is how far chance alone may set two runs apart, in seconds."""
        (mean, p90), each = figures(recorded), np.array([figures(waits) for waits in replays])
        plain, usual = (Match(mean, own[0], p90, own[1]) for own in (each[0].tolist(), each.mean(axis=0).tolist()))
        mean_noise, p90_noise = (_DEVIATIONS * each.std(axis=0, ddof=1)).tolist()
        return cls(scope, plain, (mean_noise, p90_noise), usual, len(recorded))


class Miss(NamedTuple):
    """A figure that is out of tolerance."""

    figure: str
    scope: str
    error: float
    recorded: float
    replayed: float
    noise: float

    @property
    def is_beyond_noise(self) -> bool:
        return abs(self.replayed - self.recorded) > self.noise

    def clause(self, name: str) -> str:
        recorded, replayed = map(format_duration, (self.recorded, self.replayed))
        return f"the {self.figure} wait of {name} is {recorded} {self.scope}, and {replayed} in the replay"


def misses(readings: Iterable[Reading]) -> Iterator[Miss]:
    """The figures on which both the plain replay and the mean of all replays fail, if they rest on enough jobs."""
    for scope, match, noise, usual, jobs in readings:
        for at, (figure, fewest) in enumerate(FEWEST_JOBS.items()):
            if jobs >= fewest and all(abs(own.errors[at]) > TOLERANCE for own in (match, usual or match)):
                yield Miss(figure, scope, match.errors[at], *match.pairs[at], noise[at])


def correlation(one: Floats, other: Floats) -> float:
    """Pearson's coefficient, or NaN if either side does not vary."""
    return float(np.corrcoef(one, other)[0, 1]) if len(one) > 1 and np.ptp(one) and np.ptp(other) else math.nan


class MovingMean:
    """The mean wait of the jobs that were submitted within a span that moves along the log.

    The span is two weeks, or a quarter of a log that is shorter than two months. Spans without jobs are left out.

    Args:
        submit: The submit times, in order.

    Example:
        >>> moving = MovingMean(np.arange(0, 100 * DAY, 600.0))
        >>> moving.span / DAY, round(moving.error(np.full(14_400, 100.0), np.full(14_400, 90.0)), 3)
        (14.0, 0.1)
    """

    def __init__(self, submit: Floats) -> None:
        length = float(submit[-1] - submit[0])
        self.span = MOVING_SPAN if length >= _LEAST_FOR_MOVING_SPAN else max(length / 4, 1)
        step = max(self.span / _STEPS, length / _MOST_STEPS)
        begin = (submit[0] + step * np.arange(int((length - self.span) / step)))[_TRIMMED:-_TRIMMED]
        first, stop = np.searchsorted(submit, [begin, begin + self.span])
        self.begin, self._first, self._stop = (values[first < stop] for values in (begin, first, stop))

    def of(self, waits: Floats) -> Floats:
        total = np.concatenate([[0], waits.cumsum()])
        return (total[self._stop] - total[self._first]) / (self._stop - self._first)

    def error(self, recorded: Floats, replayed: Floats, since: float = -math.inf) -> float:
        """The mean absolute error as a share of the recorded mean, over the spans from `since` on that have one."""
        theirs, ours = self.of(recorded), self.of(replayed)
        counted = (theirs > 1e-6) & (self.begin >= since)
        return float(np.mean(np.abs(ours - theirs)[counted] / theirs[counted])) if counted.any() else math.nan
