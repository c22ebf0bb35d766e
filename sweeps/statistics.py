"""Intervals for the difference between two policies that ran the same jobs.

Waits are correlated in time, so what is resampled is blocks of time, the same ones for both policies.
"""

from typing import NamedTuple

import numpy as np

from sim_engine.native import Floats, Ints

BLOCKS = 12
MIN_BLOCKS = 5  # that hold jobs; with fewer there is no interval
RESAMPLES = 2000
LEVEL = 0.95


class Interval(NamedTuple):
    estimate: float
    low: float  # NaN where there is too little data
    high: float


def time_blocks(submit: Floats) -> Ints:
    """Each job's block: the period is cut into equal parts, and those that hold jobs are numbered."""
    edges = np.linspace(submit.min(), submit.max(), BLOCKS + 1)[1:-1]
    return np.unique(np.searchsorted(edges, submit, "right"), return_inverse=True)[1]


def _draws(blocks: int) -> Ints:
    """How often each block is drawn, per resample. The seed is fixed so that a report can be made again."""
    return np.random.default_rng(0).multinomial(blocks, np.full(blocks, 1 / blocks), RESAMPLES)


def mean_difference(ours: Floats, theirs: Floats, block: Ints) -> Interval:
    """The mean of `ours - theirs`, with a symmetric studentised bootstrap interval, which copes with skew."""
    sums, counts = np.bincount(block, ours - theirs), np.bincount(block)
    estimate = float(sums.sum() / counts.sum())
    if len(counts) < MIN_BLOCKS:
        return Interval(estimate, np.nan, np.nan)
    draws = np.vstack([np.ones(len(counts)), _draws(len(counts))])  # row 0 is the sample itself
    means = draws @ sums / (draws @ counts)
    errors = np.sqrt((draws * (sums - means[:, None] * counts) ** 2).sum(axis=1)) / (draws @ counts)
    if errors[0] == 0:
        return Interval(estimate, estimate, estimate)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.nan_to_num(np.abs(means[1:] - estimate) / errors[1:], posinf=np.inf)
    reach = float(np.quantile(ratios, LEVEL, method="higher") * errors[0])
    return Interval(estimate, estimate - reach, estimate + reach)


def quantile_difference(ours: Floats, theirs: Floats, block: Ints, share: float) -> Interval:
    """The difference of two quantiles, plus or minus Student's t times its bootstrap standard error."""
    from scipy.special import stdtrit

    estimate = float(np.quantile(ours, share) - np.quantile(theirs, share))
    blocks = int(block.max()) + 1
    if blocks < MIN_BLOCKS:
        return Interval(estimate, np.nan, np.nan)
    draws = _draws(blocks)
    error = np.std(_resampled_quantile(ours, block, draws, share) - _resampled_quantile(theirs, block, draws, share))
    reach = float(stdtrit(blocks - 1, (1 + LEVEL) / 2) * error * np.sqrt(blocks / (blocks - 1)))
    return Interval(estimate, estimate - reach, estimate + reach)


def _resampled_quantile(values: Floats, block: Ints, draws: Ints, share: float) -> Floats:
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
