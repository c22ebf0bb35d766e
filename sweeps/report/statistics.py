"""Intervals from one replay's jobs, over seeds, and over groups of jobs. `replica_statistics` has those from replicas.

Waits are correlated in time, so for a ratio what is resampled is blocks of time, the same ones for both policies. A few
congested spells decide any difference in seconds, and intervals for that miss too often; they scale both policies
alike, so the ratio is far steadier.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sim_engine.native import Floats, Ints

BLOCKS = 8
MIN_BLOCKS = 5  # that hold jobs; with fewer there is no interval
RESAMPLES = 2000
LEVEL = 0.95
LONGEST_WAIT = 0.75  # in blocks

_GROUP_RESAMPLES = 400  # fewer, since each is computed by itself


class Interval(NamedTuple):
    estimate: float
    low: float  # NaN where the data support no interval
    high: float

    def holds(self, value: float) -> bool:
        """Whether the value lies inside. An interval without ends holds every value."""
        return not (self.high < value or self.low > value)

    def verdict(self, even: float, maximize: bool = False) -> str:
        """`even` is the value that means no change: 1 for a ratio, and 0 for a difference."""
        if np.isnan(self.low):
            return "no interval"
        if not self.holds(even):
            return "better" if (self.low > even) == maximize else "worse"
        return "no clear difference"


def time_blocks(submit: Floats) -> Ints:
    """Each job's block: the period is cut into equal parts, and those that hold jobs are numbered."""
    edges = np.linspace(submit.min(), submit.max(), BLOCKS + 1)[1:-1]
    return np.unique(np.searchsorted(edges, submit, "right"), return_inverse=True)[1]


def outlasts_blocks(longest_wait: float, period: float) -> bool:
    """Whether a wait ties the blocks of a period together, so that no interval over them can be trusted.

    A policy that starves jobs builds up a backlog which a longer period would show, and which the end of the replay
    drains. Pass the longest wait since eligibility, of either policy.
    """
    return bool(longest_wait > LONGEST_WAIT * period / BLOCKS)


def _draws(blocks: int) -> Ints:
    """How often each block is drawn, per resample. The seed is fixed so that a report can be made again."""
    return np.random.default_rng(0).multinomial(blocks, np.full(blocks, 1 / blocks), RESAMPLES)


def student(samples: float, level: float) -> float:
    """How many standard errors an interval reaches to either side."""
    from scipy.special import stdtrit

    return stdtrit(samples - 1, (1 + level) / 2)


def _around(ours: float, theirs: float, reach: float) -> Interval:
    """The interval that reaches this far to either side on a log scale."""
    ratio = 1.0 if ours == theirs else ours / theirs if theirs else np.inf
    if not (ours and theirs and reach < 100):
        return Interval(float(ratio), np.nan, np.nan)
    return Interval(float(ratio), float(ratio * np.exp(-reach)), float(ratio * np.exp(reach)))


def mean_ratio(ours: Floats, theirs: Floats, block: Ints, level: float = LEVEL) -> Interval:
    """The ratio of two means, with a symmetric studentised bootstrap interval on its logarithm."""
    our_sums, their_sums = np.bincount(block, ours).astype(float), np.bincount(block, theirs).astype(float)
    draws = np.vstack([np.ones(len(our_sums)), _draws(len(our_sums))])  # row 0 is the sample itself
    our_total, their_total = draws @ our_sums, draws @ their_sums
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(our_total / their_total)
        influence = our_sums / our_total[:, None] - their_sums / their_total[:, None]
        errors = np.sqrt((draws * influence**2).sum(axis=1))
        distances = np.nan_to_num(np.abs(logs[1:] - logs[0]) / errors[1:], nan=np.inf, posinf=np.inf)
    reach = 0.0 if errors[0] < 1e-12 else np.quantile(distances, level, method="higher") * errors[0]
    return _around(our_total[0], their_total[0], reach if len(our_sums) >= MIN_BLOCKS else np.nan)


def seeded_ratio(ours: Floats, theirs: Floats, block: Ints, level: float = LEVEL) -> Interval:
    """As `mean_ratio`, where `ours` has a row per seed, and `theirs` may have one for each of those.

    A few seeds are too few to resample, so their spread gets Student's t. The two errors add as independent ones.
    """
    theirs = np.atleast_2d(theirs)
    interval = mean_ratio(ours.mean(axis=0), theirs.mean(axis=0), block, level)
    return widened_by_seeds(interval, ours.mean(axis=1), theirs.mean(axis=1), level)


def widened_by_seeds(interval: Interval, ours: Floats, theirs: Floats, level: float = LEVEL) -> Interval:
    """Add the spread of a statistic's values under some seeds to the interval for the ratio of their means."""
    if len(ours) == 1 or not (np.isfinite([*interval, *ours, *theirs]).all() and theirs.all()):
        return interval
    ratios = 1 + (ours - theirs) / np.abs(theirs)
    between = student(len(ours), level) * ratios.std(ddof=1) / np.sqrt(len(ours))
    if min(interval.low, ours.min(), theirs.min()) <= 0:
        below, above = np.hypot(np.diff([interval.low, interval.estimate, interval.high]), between).tolist()
        return Interval(interval.estimate, interval.estimate - below, interval.estimate + above)
    reach = float(np.hypot(np.log(interval.high / interval.estimate), between / ratios.mean()))
    return _around(interval.estimate, 1.0, reach)


def over_seeds(values: Floats) -> Interval:
    """The mean of independent runs, with Student's t. Runs without a value are left out."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return Interval(float(values[0]) if len(values) else np.nan, np.nan, np.nan)
    mean, error = float(values.mean()), values.std(ddof=1) / np.sqrt(len(values))
    reach = float(student(len(values), LEVEL) * error)
    return Interval(mean, mean - reach, mean + reach)


def over_groups(statistics: Callable[[Ints], Sequence[float]], group: Ints) -> list[Interval]:
    """Percentile intervals for some statistics of rows. Whole groups are resampled, since their rows go together."""
    rows = [np.flatnonzero(group == number) for number in np.unique(group)]
    estimates = statistics(np.arange(len(group)))
    if len(rows) < MIN_BLOCKS:
        return [Interval(estimate, np.nan, np.nan) for estimate in estimates]
    draws = np.random.default_rng(0).integers(len(rows), size=(_GROUP_RESAMPLES, len(rows)))
    resampled = [statistics(np.concatenate([rows[number] for number in drawn])) for drawn in draws]
    lows, highs = np.quantile(resampled, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    return list(map(Interval, estimates, lows, highs))


def quantile_ratio(ours: Floats, theirs: Floats, block: Ints, share: float, level: float = LEVEL) -> Interval:
    """The ratio of two quantiles. Its logarithm gets Student's t times the bootstrap's root mean square error."""
    blocks, reach = int(block.max()) + 1, np.nan
    if blocks >= MIN_BLOCKS:
        draws = np.vstack([np.ones(blocks, np.int64), _draws(blocks)])
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(_quantiles(ours, block, draws, share) / _quantiles(theirs, block, draws, share))
            error = np.sqrt(np.mean((logs[1:] - logs[0]) ** 2) * blocks / (blocks - 1))
        reach = student(blocks, level) * error
    return _around(float(np.quantile(ours, share)), float(np.quantile(theirs, share)), reach)


def _quantiles(values: Floats, block: Ints, draws: Ints, share: float) -> Floats:
    """The quantile in every resample at once, by bisection on rank, without building the resamples."""
    order = np.argsort(values)
    ranks = [np.flatnonzero(block[order] == number) for number in range(draws.shape[1])]
    wanted = share * (draws @ [len(own) for own in ranks])
    low, high = np.zeros(len(draws), int), np.full(len(draws), len(values) - 1)
    while (low < high).any():
        middle = (low + high) // 2
        reached = sum(draws[:, at] * np.searchsorted(own, middle, "right") for at, own in enumerate(ranks)) >= wanted
        low, high = np.where(reached, low, middle + 1), np.where(reached, middle, high)
    return values[order][low]
