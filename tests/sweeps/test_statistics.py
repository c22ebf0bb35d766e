import numpy as np
import pytest

from sweeps.report.statistics import (
    _draws,
    _quantiles,
    mean_ratio,
    over_groups,
    quantile_ratio,
    seeded_ratio,
    time_blocks,
)


def correlated_waits(random, count=4000):
    """Two policies' waits under one slowly drifting congestion. Their means and quantiles have the ratio 0.8."""
    drift = np.convolve(random.normal(size=(3, count + 99)).ravel(), np.ones(100) / 10, "same").reshape(3, -1)[
        :, :count
    ]
    own = np.exp(0.6 * drift[0] + 0.4 * drift[1:]) * random.exponential(size=(2, count))
    return 0.8 * own[0], own[1]


@pytest.mark.slow
def test_intervals_cover_a_known_ratio_where_resampling_jobs_does_not():
    random, block, hits = np.random.default_rng(0), time_blocks(np.arange(4000.0)), []
    for _ in range(300):
        ours, theirs = correlated_waits(random)
        intervals = [mean_ratio(ours, theirs, block), quantile_ratio(ours, theirs, block, 0.99)]
        intervals.append(mean_ratio(ours, theirs, random.permutation(block)))
        hits.append([interval.low <= 0.8 <= interval.high for interval in intervals])
    mean, quantile, scattered = np.mean(hits, axis=0)
    assert 0.91 <= mean <= 0.99
    assert 0.88 <= quantile <= 0.995
    assert scattered < 0.7


def test_resampled_quantiles_equal_those_of_the_resamples_themselves():
    random = np.random.default_rng(1)
    values, block, draws = random.integers(0, 50, 300).astype(float), random.integers(0, 8, 300), _draws(8)[:50]
    expected = [np.quantile(np.repeat(values, counts[block]), 0.9, method="inverted_cdf") for counts in draws]
    assert _quantiles(values, block, draws, 0.9).tolist() == expected


def test_data_that_support_no_interval():
    waits, block = np.arange(80.0), np.arange(80) // 10
    assert mean_ratio(waits, waits, block) == (1, 1, 1)
    assert mean_ratio(waits * 0, waits * 0, block) == pytest.approx((1, np.nan, np.nan), nan_ok=True)
    assert mean_ratio(waits, waits * 0, block) == pytest.approx((np.inf, np.nan, np.nan), nan_ok=True)
    assert np.isnan(
        [mean_ratio(waits, waits + 1, block // 4).low, quantile_ratio(waits, waits, block // 4, 0.5).low]
    ).all()


def test_intervals_over_seeds_cover_the_ratio_of_the_method():
    """Each seed is off by a factor of its own, which blocks of time cannot show."""
    random, block = np.random.default_rng(0), np.repeat(np.arange(8), 20)
    covered = {"seeds": 0, "blocks alone": 0}
    for _ in range(200):
        theirs = random.lognormal(0, 1, 8)[block] * random.exponential(1, 160)
        ours = 0.8 * theirs * random.normal(1, 0.15, (3, 1)) * random.normal(1, 0.05, (3, 8))[:, block]
        intervals = seeded_ratio(ours, theirs, block), mean_ratio(ours.mean(axis=0), theirs, block)
        for name, interval in zip(covered, intervals, strict=True):
            covered[name] += interval.low < 0.8 < interval.high
    assert covered["blocks alone"] < 120 < 180 < covered["seeds"] < 200


def test_what_a_seed_does_to_both_policies_does_not_widen_the_interval():
    random, block = np.random.default_rng(0), np.arange(800) // 100
    ours, theirs = random.exponential(size=(2, 800))
    worlds = np.array([[1.0], [2.0], [4.0]])
    assert seeded_ratio(worlds * ours, worlds * theirs, block) == pytest.approx(mean_ratio(ours, theirs, block))
    assert seeded_ratio(worlds * ours, worlds[::-1] * theirs, block).high > 2 * mean_ratio(ours, theirs, block).high


def test_resampling_groups_gives_the_error_of_the_groups_means():
    means, group = np.random.default_rng(0).normal(size=100), np.arange(1000) // 10
    ((estimate, low, high),) = over_groups(lambda rows: [means[group[rows]].mean()], group)
    assert estimate == pytest.approx(means.mean())
    assert (high - low) / 2 == pytest.approx(1.96 * means.std() / 10, rel=0.15)
    assert np.isnan(over_groups(lambda rows: [len(rows)], group // 25)[0].low)
