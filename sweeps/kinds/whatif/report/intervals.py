"""Intervals for the change from today to a scenario. docs/models/what-if.md says what they mean.

Both ran on the same copies of the log, and their sums are kept by the same blocks of time. The error of the logarithm
of their ratio has two parts. The jackknife, which leaves out one block at a time, gives the part that comes from having
seen only this period. The spread between the copies gives the part that comes from the scheduler's chaos.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from sim_engine.base.units import MINUTE
from sim_engine.native import Floats
from sweeps.kinds.whatif.tally import WAIT_EDGES
from sweeps.report.statistics import LEVEL

BLOCKS = 6
SPANS = 16  # the shorter blocks, over which a group's change must be steady
FEWEST_BLOCKS = 4  # that hold jobs of a group; with fewer it has no interval
FLOOR = 1.0  # seconds added to each mean, so that a wait of 0 has a logarithm


class Contrast(NamedTuple):
    """Each field has one value for each group. `low`, `high` and `chance` are NaN where there is no interval."""

    today: Floats  # the mean over the copies
    scenario: Floats
    low: Floats  # the interval of the scenario's value, given today's
    high: Floats
    chance: Floats  # the p-value: how often chance alone would make so large a difference
    chance_in_period: Floats  # the same for these very jobs, where only the scheduler's chaos is chance


def joined(by_block: Floats, axis: int = -1, count: int = BLOCKS) -> Floats:
    """Join neighbouring blocks along an axis, so that `count` are left."""
    moved = np.moveaxis(by_block, axis, -1)
    return np.moveaxis(moved.reshape(*moved.shape[:-1], count, -1).sum(axis=-1), -1, axis)


def _chance(change: Floats, error: Floats, freedom: Floats | int) -> Floats:
    with np.errstate(invalid="ignore", divide="ignore"):
        return 2 * stdtr(freedom, -np.where(change == 0, 0, np.abs(change) / error))


def _contrast(whole: Floats, by_copy: Floats, left_out: Floats, waited: Floats) -> Contrast:
    """The first axis of each array is today or the scenario, and the second is the group.

    A third is the copy, the block left out, or the block whose waits are summed. Where one or two blocks hold most of
    the waiting, there are hardly more observations than that, and so there are as few degrees of freedom.
    """
    has_jobs = (waited > 0).all(axis=0)

    def log_ratio(both: Floats) -> Floats:
        return np.log(both[1] + FLOOR) - np.log(both[0] + FLOOR)

    change, blocks, copies = log_ratio(whole), has_jobs.sum(axis=-1), by_copy.shape[-1]
    with np.errstate(invalid="ignore", divide="ignore"):
        others = np.where(has_jobs, log_ratio(left_out), 0)
        deviations = np.where(has_jobs, others - (others.sum(axis=-1) / blocks)[:, None], 0)
        of_period = (deviations**2).sum(axis=-1) * (blocks - 1) / blocks
        shares = (waited / waited.sum(axis=-1, keepdims=True)).mean(axis=0)
        freedom = np.fmin(1 / (shares**2).sum(axis=-1), blocks - 1).clip(1)
    of_copy = log_ratio(by_copy)
    of_copy = np.where(np.isnan(of_copy), change[:, None], of_copy)  # a copy with less demand may lack a small group
    of_chaos = of_copy.var(axis=-1, ddof=1) / copies if copies > 1 else np.zeros(len(change))
    error = np.where(blocks >= FEWEST_BLOCKS, np.sqrt(of_period + of_chaos), np.nan)
    reach = stdtrit(freedom, (1 + LEVEL) / 2) * error
    low, high = (np.maximum((whole[1] + FLOOR) * np.exp(sign * reach) - FLOOR, 0) for sign in (-1, 1))
    low, high = (np.where(reach == 0, whole[1], bound) for bound in (low, high))
    in_period = _chance(change, np.sqrt(of_chaos), copies - 1) if copies > 1 else np.full(len(change), np.nan)
    chance = np.where(np.isnan(error), np.nan, _chance(change, error, freedom))
    return Contrast(whole[0], whole[1], low, high, chance, in_period)


def of_means(waited: Floats, submissions: Floats) -> Contrast:
    """Compare mean waits.

    Args:
        waited: The sums of waits, with the axes today or scenario, copy, group and block.
        submissions: How many waits each sum has.

    Example:
        >>> today = np.full((2, 1, 6), 600.0)
        >>> contrast = of_means(np.array([today, today * np.tile([0.4, 0.6], 3)]), np.ones((2, 2, 1, 6)))
        >>> [round(float(value[0])) for value in contrast[:4]]
        [600, 300, 238, 378]
    """
    sums, counts = joined(waited), joined(submissions)
    with np.errstate(invalid="ignore", divide="ignore"):
        by_copy = np.moveaxis(sums.sum(axis=-1) / counts.sum(axis=-1), 1, -1)
        sums, counts = sums.sum(axis=1), counts.sum(axis=1)
        total, count = sums.sum(axis=-1, keepdims=True), counts.sum(axis=-1, keepdims=True)
        whole, left_out = (total / count)[..., 0], (total - sums).clip(0) / (count - counts)
    return _contrast(whole, by_copy, left_out, sums + FLOOR * counts)


def of_quantiles(spread: Floats, share: float) -> Contrast:
    """Compare a quantile of the waits. The axes of `spread` are today or scenario, copy, block and bin of waits."""
    counts = joined(spread, axis=2)
    pooled = counts.sum(axis=1)
    total = pooled.sum(axis=1, keepdims=True)
    whole, by_copy, left_out = (_quantiles(part, share) for part in (total, counts.sum(axis=2), total - pooled))
    return _contrast(whole, by_copy[:, None], left_out[:, None], (pooled @ (WAIT_EDGES + FLOOR))[:, None])


def _quantiles(counts: Floats, share: float) -> Floats:
    """From counts by bin along the last axis. Waits lie evenly within a bin, and those below a second count as 0."""
    passed = counts.cumsum(axis=-1)
    wanted = share * passed[..., -1:]
    place = (passed < wanted).sum(axis=-1, keepdims=True).clip(0, len(WAIT_EDGES) - 2)
    with np.errstate(invalid="ignore", divide="ignore"):
        above = (np.take_along_axis(passed, place, -1) - wanted) / np.take_along_axis(counts, place, -1)
    value = WAIT_EDGES[place + 1] - above * np.diff(WAIT_EDGES)[place]
    return np.where(place == 0, 0, value)[..., 0]


def steadiness(waited: Floats, submissions: Floats) -> tuple[Floats, Floats]:
    """Per group, the direction in which its wait changes in a typical span of time, and the p-value of that.

    The arguments are those of `of_means`. Each span counts alike, so one congested spell cannot decide the test.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        means = joined(waited.sum(axis=1), count=SPANS) / joined(submissions.sum(axis=1), count=SPANS)
        changes = np.log((means[1] + MINUTE) / (means[0] + MINUTE))
        spans = np.isfinite(changes).sum(axis=-1)
        mean = np.nansum(changes, axis=-1) / spans
        error = np.sqrt(np.nansum((changes - mean[:, None]) ** 2, axis=-1) / (spans - 1) / spans)
    return np.sign(mean), np.where(spans >= FEWEST_BLOCKS, _chance(mean, error, np.maximum(spans - 1, 1)), np.nan)


def reach_of_differences(differences: Floats) -> float:
    """How far the interval of a mean difference reaches to either side. The axes are the copy and the step of time."""
    by_block = joined(differences).mean(axis=0) * BLOCKS / differences.shape[-1]
    return float(stdtrit(BLOCKS - 1, (1 + LEVEL) / 2) * by_block.std(ddof=1) / np.sqrt(BLOCKS))


def discoveries(chances: Floats) -> NDArray[np.bool_]:
    """Which of many differences count, by Benjamini and Hochberg's rule. A NaN is no test.

    Example:
        >>> discoveries(np.array([0.001, 0.04, 0.5, 0.02, np.nan])).tolist()
        [True, False, False, True, False]
    """
    ranked = np.sort(chances[~np.isnan(chances)])
    passing = ranked[ranked <= (1 - LEVEL) * np.arange(1, len(ranked) + 1) / max(len(ranked), 1)]
    return chances <= passing.max(initial=-1)
