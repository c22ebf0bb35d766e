"""Intervals from replayed replicas, and the signs that replicas cannot be trusted.

Each array of values has the real history first, and then the replicas. benchmarks/coverage.py measures the rules.
"""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from sim_engine.base.units import MINUTE, WEEK
from sim_engine.native import Floats
from sim_engine.workloads.block_length import cycle_of
from sweeps.report.statistics import LEVEL, LONGEST_WAIT, Interval, student

FEWEST_REPLICAS = 3  # that give an interval
STARVING = 0.2  # of a period: a typical longest wait beyond this allows no verdict

_ROUNDING = 1e-9  # a smaller relative change is none
_CALM = 0.11  # a spread below this is taken as up to twice as large, on the side away from no change
_FEWEST_RUNS = 8  # that can show a steady rise of the backlog
_RISING, _RISE, _LEAST_GROWTH = 0.9, 1.5, 0.02  # the share of the runs, the factor, and the share of the period
_SHORT = 50  # mean run times: in a shorter period, a few long jobs can cause any wait
_UNLIKE = 1.5  # times the most congested replica


class Resampling(NamedTuple):
    """How the reported period of a workload was resampled."""

    replicas: int
    block: float  # its length in seconds
    blocks: float  # that fit in the period

    @property
    def freedom(self) -> float:
        """The degrees of freedom of a variance from these blocks. Blocks that overlap have up to half as many more."""
        steps = min(round(self.block / cycle_of(self.block)), 100)
        overlaps = 1 + 2 * sum((1 - lag / steps) ** 2 for lag in range(1, steps))
        return (self.blocks - 1) * steps / overlaps


def relative(ours: Floats | float, theirs: Floats | float) -> Floats:
    """The ratio; or in general 1 plus the difference over the magnitude of `theirs`, so that above 1 is higher.

    Example:
        >>> relative(np.array([3.0, -1, 0, 2]), np.array([4.0, -4, 0, 0])).tolist()
        [0.75, 1.75, 1.0, inf]
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.where(theirs > 0, np.divide(ours, theirs), 1 + np.subtract(ours, theirs) / np.abs(theirs))
        return np.where(np.equal(ours, theirs) | (np.abs(ratio - 1) < _ROUNDING), 1.0, ratio)


def replica_ratio(ours: Floats, theirs: Floats, resampling: Resampling, level: float = LEVEL) -> Interval:
    """The real history's ratio, and an interval for the ratio that a period of its length has on average.

    The interval is on the log scale if all values are positive, and otherwise for the difference. If the baseline's
    value is 0, its ends are infinite, and only their signs mean anything. A replica without a value is left out.

    Args:
        ours: A metric's values under one policy.
        theirs: Its values under the other, on the same replicas.
        resampling: How the replicas were made.
        level: The share of such intervals that should hold that ratio.

    Example:
        >>> ours, theirs = np.array([50.0, 40, 66, 45, 61, 52]), np.full(6, 100.0)
        >>> [round(end, 2) for end in replica_ratio(ours, theirs, Resampling(5, WEEK, 20))]
        [0.5, 0.26, 0.91]
    """
    known, estimate = np.isfinite(ours) & np.isfinite(theirs), float(relative(ours[0], theirs[0]))
    if not known[0] or known[1:].sum() < max(FEWEST_REPLICAS, (len(known) - 1) / 2):
        return Interval(estimate, math.nan, math.nan)
    ours, theirs = ours[known], theirs[known]
    ratios = relative(ours, theirs)
    if (ours > 0).all() and (theirs > 0).all():
        below, above = _reaches(np.log(ratios), resampling, level)
        return Interval(estimate, estimate * math.exp(-min(below, 700)), estimate * math.exp(min(above, 700)))
    changes = np.where(ratios == 1, 0, ours - theirs) / (abs(theirs[0]) or np.abs([ours, theirs]).max() or 1)
    below, above = _reaches(changes, resampling, level)
    if not theirs[0]:
        ends = (math.copysign(math.inf, end) if end else 1.0 for end in (changes[0] - below, changes[0] + above))
        return Interval(estimate, *ends)
    least = 0.0 if (ours >= 0).all() and (theirs >= 0).all() else -math.inf
    return Interval(estimate, max(estimate - below, least), estimate + above)


def _reaches(changes: Floats, resampling: Resampling, level: float) -> tuple[float, float]:
    """How far the interval reaches below and above the history's change.

    The replicas' spread is that of one period, so it is not divided by their number. They are drawn from a few blocks,
    which lowers their variance and makes it unsure. A calm period shows both a smaller change and a smaller spread than
    is typical, so nearly all misses would lie on the side away from no change, which therefore reaches further.
    """
    history, replicas = float(changes[0]), changes[1:]
    spread = float(replicas.std(ddof=1)) * math.sqrt(resampling.blocks / (resampling.blocks - 1))
    count, blocks, offset = len(replicas) - 1, resampling.freedom, float(replicas.mean()) - history
    near = min(count, 3 * blocks), spread
    far = 1 / (1 / count + 1 / blocks), max(spread, min(2 * spread, _CALM))
    sides = (far if history <= 0 else near, min(offset, 0)), (far if history >= 0 else near, max(offset, 0))
    below, above = (float(student(1 + freedom, level)) * math.hypot(own, apart) for (freedom, own), apart in sides)
    return (0.0, 0.0) if max(below, above) < _ROUNDING else (below, above)


def pooled_ratio(intervals: Sequence[Interval], sources: Sequence[Hashable]) -> Interval:
    """The geometric mean of the ratios on some workloads. If any is not positive, it is their arithmetic mean.

    The reaches of independent workloads add as squares, which holds at least the level of each whatever their
    variances (Banerjee's rule). Those of workloads with one source add plainly, as if they erred together.

    Args:
        intervals: One for each workload.
        sources: For each, what it was made from.

    Example:
        >>> halved, kept = Interval(0.5, 0.25, 1), Interval(1, 1, 1)
        >>> [round(end, 2) for end in pooled_ratio([halved, halved, kept, kept], "abcd")]
        [0.71, 0.55, 0.9]
    """
    if len(intervals) == 1:
        return intervals[0]
    ends = np.array(intervals, float)
    if not np.isfinite(ends[:, 0]).all():
        return Interval(math.nan, math.nan, math.nan)
    estimates, is_geometric = ends[:, :1], bool((ends[:, 0] > 0).all())
    reaches = np.abs(ends[:, 1:] - estimates)
    if is_geometric:  # an interval that reaches 0 is of a difference, and its reach counts as a share of the estimate
        with np.errstate(divide="ignore", invalid="ignore"):
            reaches = np.where(ends[:, 1:2] > 0, np.abs(np.log(ends[:, 1:] / estimates)), reaches / estimates)
        estimates = np.log(estimates)
    joint = np.array([reaches[[own == source for own in sources]].sum(axis=0) for source in dict.fromkeys(sources)])
    below, above = np.sqrt((joint**2).sum(axis=0)) / len(ends)
    pooled = estimates.mean() + np.array([0, -below, above])
    with np.errstate(over="ignore"):
        return Interval(*(np.exp(pooled) if is_geometric else pooled).tolist())


def waits_outlast(longest: Floats, period: float, segment: float) -> bool:
    """Whether the longest wait is typically so long that the end of a replay may be all that ends it.

    Args:
        longest: The longest wait of each run, since the job was eligible.
        period: The length of the period.
        segment: For how long jobs arrive in one simulation.
    """
    typical = max(float(np.nanmedian(longest)), longest[0] / 2)
    return bool(typical > min(STARVING * period, LONGEST_WAIT * segment))


def is_short(period: float, run_time: float) -> bool:
    """Whether a period lasts for so few mean run times that long waits in it are no sign of congestion."""
    return period < _SHORT * run_time


def backlog_rises(midway: Floats, end: Floats, period: float) -> bool:
    """Whether the backlog at the end is well above that midway, whatever the order of the blocks.

    Args:
        midway: The work that waits halfway through each run, in seconds of the whole machine.
        end: That which waits after the last arrival.
        period: The length of the period.
    """
    is_steady = len(end) >= _FEWEST_RUNS and np.mean(end > midway) >= _RISING
    least = max(_RISE * midway.mean(), midway.mean() + min(_LEAST_GROWTH * period, WEEK))
    return bool(is_steady and end.mean() > least)


def is_unlike_replicas(waits: Floats) -> bool:
    """Whether the real history's mean wait is far above that of every replica, so that blocks miss what causes it."""
    return bool(len(waits) > FEWEST_REPLICAS and waits[0] > _UNLIKE * waits[1:].max() + MINUTE)
