"""Intervals from replicas, on models whose expected ratio is known."""

import math

import numpy as np
import pytest

from benchmarks.coverage import Case, coverage
from sim_engine.base.units import DAY, WEEK
from sweeps.report.doubts import FAILED_REPLICA, GROWING_BACKLOG, LONG_SPELLS, LONG_WAITS
from sweeps.report.replica_statistics import Resampling, pooled_ratio, replica_ratio
from sweeps.report.replicas import Replays
from sweeps.report.statistics import Interval

TEN_WEEKS = Resampling(8, WEEK, 10)
BASE = np.array([100.0, 80, 130, 90, 150, 70, 110, 95, 120])


def period(random, blocks, replicas, spread, ratio=0.7):
    """Each week has a log ratio of its own, and a replica draws weeks with replacement."""
    weeks = random.normal(math.log(ratio), spread * math.sqrt(blocks), blocks)
    ours = np.exp([weeks.mean(), *random.choice(weeks, (replicas, blocks)).mean(axis=1)])
    return replica_ratio(ours, np.ones(1 + replicas), Resampling(replicas, WEEK, blocks))


@pytest.mark.parametrize("ratio", [0.3, 1])
@pytest.mark.parametrize(("blocks", "replicas"), [(6, 32), (10, 8), (40, 3), (40, 32)])
def test_intervals_hold_the_expected_ratio_with_few_replicas_or_few_blocks(blocks, replicas, ratio):
    random = np.random.default_rng(0)
    assert 0.9 <= np.mean([period(random, blocks, replicas, 0.2, ratio).holds(ratio) for _ in range(400)]) < 0.998


def test_more_replicas_do_not_narrow_an_interval_below_the_spread_of_periods():
    random = np.random.default_rng(0)
    _, low, high = np.array([period(random, 50, 1000, 0.2) for _ in range(30)]).T
    assert np.log(high / low).mean() / 2 == pytest.approx(1.96 * 0.2, rel=0.08)


def test_swapping_the_policies_inverts_the_interval():
    ours = BASE * np.random.default_rng(0).lognormal(-0.3, 0.05, len(BASE))
    estimate, low, high = replica_ratio(ours, BASE, TEN_WEEKS)
    assert replica_ratio(BASE, ours, TEN_WEEKS) == pytest.approx((1 / estimate, 1 / high, 1 / low))


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        (BASE, BASE, (1, 1, 1)),
        (BASE * (1 + 1e-13), BASE, (1, 1, 1)),
        (BASE * 0, BASE * 0, (1, 1, 1)),
        (BASE * 0.9, BASE, (0.9, 0.9, 0.9)),
        (-BASE - 20, -BASE, (0.8, 0.8, 0.8)),
        (BASE, BASE * 0, (math.inf, math.inf, math.inf)),
        (np.where(BASE > 85, np.nan, BASE), BASE, (math.nan,) * 3),
        (np.where(BASE > 100, np.nan, BASE), BASE * 2, (0.5, 0.5, 0.5)),
    ],
    ids=["same", "rounding", "zeros", "factor", "negative", "baseline 0", "no value", "some without a value"],
)
def test_special_values(ours, theirs, expected):
    assert replica_ratio(ours, theirs, TEN_WEEKS) == pytest.approx(expected, nan_ok=True, rel=1e-12)


def test_a_metric_that_falls_to_zero_is_better_and_never_below_zero():
    interval = replica_ratio(BASE * 0, BASE, TEN_WEEKS)
    assert (interval.estimate, interval.low, interval.verdict(1)) == (0, 0, "better")


@pytest.mark.parametrize("theirs", [BASE, BASE * 0])
def test_a_difference_that_no_replica_shows_is_not_clear(theirs):
    assert replica_ratio(theirs + 30 * (BASE == 100), theirs, TEN_WEEKS).verdict(1) == "no clear difference"


def test_a_pooled_interval_holds_the_geometric_mean_and_is_narrower_than_its_parts():
    random, logs = np.random.default_rng(0), [(0.5, 0.3), (0.9, 0.12), (1.3, 0.15), (0.6, 0.2)]
    periods = [[period(random, 12, 16, spread, ratio) for ratio, spread in logs] for _ in range(200)]
    pooled = [pooled_ratio(own, "abcd") for own in periods]
    assert 0.93 <= np.mean([own.holds((0.5 * 0.9 * 1.3 * 0.6) ** 0.25) for own in pooled]) < 1
    widths = [np.log(ends[..., 2] / ends[..., 1]).mean() for ends in map(np.array, (pooled, periods))]
    assert widths[0] < 0.6 * widths[1]


def test_one_log_at_several_loads_is_no_further_evidence():
    interval = Interval(0.8, 0.6, 1.05)
    assert pooled_ratio([interval] * 4, "aaaa") == pytest.approx(interval)
    assert pooled_ratio([interval] * 4, "abcd").verdict(1) == "better"


@pytest.mark.parametrize(
    ("changes", "doubt"),
    [
        ({}, ""),
        ({"max_eligible_wait": np.where(BASE == 150, 90, 5) * DAY}, ""),
        ({"max_eligible_wait": BASE * 0.3 * DAY}, LONG_SPELLS),
        ({"max_eligible_wait": BASE * 0.3 * DAY, "backlog": BASE * 1100}, GROWING_BACKLOG),
        ({"max_eligible_wait": BASE * 0.3 * DAY, "backlog": BASE * 1100, "mean_response": BASE * 3000}, LONG_WAITS),
        ({"backlog": BASE * 3000}, GROWING_BACKLOG),
        ({"backlog": BASE * 2000}, ""),
        ({"backlog": np.where(BASE > 100, 90 * DAY, 0)}, ""),
        ({"mean_eligible_wait": np.where(BASE == 100, 9000, 3000)}, LONG_SPELLS),
        ({"error": "it ran away"}, FAILED_REPLICA),
    ],
    ids=["calm", "one replica", "long", "starving", "short", "overload", "slight rise", "bursts", "unlike", "failed"],
)
def test_when_replicas_allow_no_verdict(changes, doubt):
    values = {"max_eligible_wait": BASE * 4000, "mean_eligible_wait": BASE * 30}
    values |= {"mean_wait": BASE * 30, "mean_response": BASE * 60}
    values |= {"backlog_midway": BASE * 1000, "backlog": BASE[::-1] * 950, **changes}
    error = values.pop("error", "")
    replays = Replays(np.column_stack(list(values.values())), {name: at for at, name in enumerate(values)}, error)
    assert replays.doubt(100 * DAY, 100 * DAY) == doubt


@pytest.mark.slow
def test_coverage_on_real_replays():
    cell = coverage(Case(0.6, 11, jobs=2000), 16, ["wfp"], ensemble={"verdict": 8})["wfp"]
    assert cell.given.mean() > 0.6
    assert cell.shares(cell.expected).mean() >= 0.88
    assert cell.shares(cell.expected * 4).mean() < 0.3
