"""Pooling simulations into scores, against the obvious loops and SciPy's geometric mean."""

import itertools

import numpy as np
import pytest
from scipy.stats import gmean

from sweeps.evaluation.scores import Pooling, Series
from sweeps.kinds.replay.schema import ReplayStudy

METRICS, COLUMN = ReplayStudy.metrics, ReplayStudy().metric_index


def rows_of(**columns):
    rows = np.ones((len(next(iter(columns.values()))), len(METRICS)))
    for name, values in columns.items():
        rows[:, COLUMN[name]] = values
    return rows


def over_replicas(metric, values):
    pooling = Pooling([Series("log", replica + 1) for replica in range(len(values))], METRICS)
    return pooling(rows_of(**{metric: values}))[COLUMN[metric]]


@pytest.mark.parametrize("seed", range(5))
def test_segments_seeds_replicas_and_workloads_are_pooled_in_that_order(seed):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(1, 4, 4))  # workloads, replicas, seeds, segments
    jobs, means, longest = random.integers(1, 50, shape), *random.uniform(100, 900, (2, *shape))
    order = random.permutation(jobs.size)
    series = [Series(*place[:3]) for place in itertools.product(*map(range, shape))]
    rows = rows_of(jobs=jobs.ravel(), mean_wait=means.ravel(), max_wait=longest.ravel())
    pooled, ranking = Pooling([series[at] for at in order], METRICS).with_ranking(rows[order])
    by_workload = {
        "jobs": jobs.sum(axis=3).mean(axis=(1, 2)),
        "mean_wait": gmean(np.average(means, 3, jobs).mean(axis=2), axis=1),
        "max_wait": gmean(longest.max(axis=(2, 3)), axis=1),
    }
    for name, values in by_workload.items():
        assert pooled[COLUMN[name]] == pytest.approx(values.max() if name == "max_wait" else values.mean())
        assert ranking[COLUMN[name]] == pytest.approx(gmean(values))


def test_a_rare_loss_shows_in_full_in_counts_and_shares():
    for metric, loss in (("jobs_killed", 1600), ("unfinished_work", 1e9), ("work_not_run", 0.32)):
        assert over_replicas(metric, [loss] + [0] * 15) == pytest.approx(loss / 16)


def test_an_idle_replica_neither_decides_a_score_nor_makes_it_jump():
    scores = [over_replicas("mean_wait", [3600] * 15 + [x]) for x in np.r_[-1e-9, 0, np.geomspace(1e-9, 3600, 200)]]
    assert scores[0] > 0.7 * 3600
    assert scores[-1] == 3600
    assert 0 <= np.diff(scores).min() <= np.diff(scores).max() < 0.01 * 3600


def test_negative_missing_and_infinite_values():
    assert over_replicas("mean_wait", [-20, -80, np.nan]) == pytest.approx(-40)
    assert over_replicas("mean_wait", [-20, 20]) == over_replicas("mean_wait", [0, 0]) == 0
    assert np.isnan(over_replicas("mean_wait", [np.nan] * 2))
    assert over_replicas("mean_wait", [5, np.inf]) == np.inf


def test_a_log_on_which_nobody_waits_counts_as_a_tie():
    pooling = Pooling([Series("idle"), Series("busy")], METRICS)
    ours, theirs = (pooling.with_ranking(rows_of(mean_wait=[0, wait]))[1][COLUMN["mean_wait"]] for wait in (900, 3600))
    assert ours / theirs == pytest.approx(gmean([1, 0.25]))
