"""Characterisation and forecasts: against batch formulas and slow models, and blind to what comes later."""

import math
from dataclasses import replace

import numpy as np
import pytest

import policies
from policies.forecasting.clusters import MEMBERS, draw_job, join, new_clusters
from policies.forecasting.decayed import decayed_over
from policies.forecasting.drift import page_hinkley
from policies.forecasting.history import History
from policies.forecasting.holt_winters import new_holt_winters, rolling_forecasts
from policies.forecasting.scoring import GAINS, holt_winters, methods
from sim_engine import InputError, Workload, generate_workload, read_workflow, simulate
from sim_engine.base.units import DAY, HOUR
from sim_engine.metrics.workload_summary import summarize
from tests.support.machines import with_columns
from tests.support.workloads import jobs

LOG = generate_workload(1500, 32, load=0.8, users=6, seed=1)


def replay(workload):
    return simulate(workload, policies.make("easy"))


@pytest.mark.parametrize("half_life", [math.inf, 50.0])
def test_decayed_statistics_equal_weighted_batch_ones(half_life):
    for seed in range(20):
        random = np.random.default_rng(seed)
        times, values = np.sort(random.integers(0, 500, 201)) * 1.0, 1 + random.lognormal(4, 2, 201)
        decayed, weights = decayed_over(times, values, half_life), 0.5 ** ((times[-1] - times) / half_life)
        mean = np.average(values, weights=weights)
        assert decayed.mean == pytest.approx(mean)
        assert decayed.variance == pytest.approx(np.average((values - mean) ** 2, weights=weights))
        for share in (0.1, 0.5, 0.9):
            exact = np.quantile(values, share, weights=weights, method="inverted_cdf")
            assert exact <= decayed.quantile(share) <= exact * 2 ** (1 / 8)


def test_undecayed_users_equal_batch_ones_and_have_the_pseudonyms_of_inspect():
    result = replay(LOG)
    end, user = result.jobs["end"].to_numpy(), LOG.jobs["user"].to_numpy()
    named, hidden = (policies.characterize(result, half_life="inf", names=names)["users"] for names in (True, False))
    assert len(named) == 6
    for row in named:
        own = user == int(row["name"])
        runtimes = LOG.runtime[own & (end <= LOG.submit[-1])]
        assert row["share"] == pytest.approx(own.mean())
        assert (row["size"]["mean"], row["size"]["variance"]) == pytest.approx(
            (LOG.size[own].mean(), LOG.size[own].var())
        )
        assert (row["runtime"]["jobs"], row["runtime"]["mean"]) == pytest.approx((len(runtimes), runtimes.mean()))
    shown, pseudonyms = ([row["name"] for row in summarize(LOG, names)["users"]["top"]] for names in (True, False))
    assert {one["name"]: other["name"] for one, other in zip(named, hidden, strict=True)} == dict(
        zip(shown, pseudonyms, strict=True)
    )


def test_undecayed_clusters_are_the_means_of_separate_kinds_of_job():
    random = np.random.default_rng(0)
    kind = random.choice(3, 300, p=[0.5, 0.3, 0.2])
    size, io = np.array([1, 64, 64])[kind], np.array([0.0, 0.0, 0.9])[kind] + random.random(300) / 10
    runtime = np.array([30, 5000, 5000])[kind] * random.uniform(0.8, 1.25, 300)
    log = Workload.from_arrays(submit=np.arange(300) * 1e4, runtime=runtime, size=size, machine_size=64)
    found = policies.characterize(replay(with_columns(log, io_fraction=io)), half_life=math.inf)["clusters"]
    for number, cluster in enumerate(found):
        own = np.flatnonzero(kind[:-1] == number)  # the last job has not finished
        means = np.exp(np.log(runtime[own]).mean()), io[own].mean()
        assert list(cluster.values()) == pytest.approx([len(own) / 299, size[own[0]], *means])
    assert len(found) == 3
    assert [cluster["io_fraction"] for cluster in policies.characterize(replay(log))["clusters"]] == [None, None]


def test_a_cluster_that_has_faded_makes_way_and_draws_follow_the_weights():
    clusters = new_clusters(2, 10.0)
    assert [join(clusters, job, 0.0, size, 1.0, 0.0) for job, size in enumerate((1.0, 64.0, 4096.0))] == [0, 1, 1]
    assert join(clusters, 3, 100.0, 512.0, 1.0, 0.0) == 1
    assert join(clusters, 4, 100.0, 8.0, 1.0, 0.0) == 0
    assert (clusters.size[0], clusters.weight[0]) == (3, 1)
    for job in range(5, 45):
        join(clusters, job, 100.0, 8.0, 1.0, 0.0)
    assert {draw_job(clusters, 0.97, at / 50) for at in range(50)} == set(range(45 - MEMBERS, 45))
    assert {draw_job(clusters, 0.98, at / 50) for at in range(50)} == {1, 2, 3}


@pytest.mark.parametrize("shift", [2, -2])
def test_a_shift_is_detected_soon_and_dated(shift):
    noise = np.random.default_rng(0).normal(10, 1, (50, 140))
    found = [list(page_hinkley(row + shift * (np.arange(140) >= 100))) for row in noise]
    alarms = [first for first, *_ in found if first.at >= 100]  # after a false one, the test may be warming up
    assert len(alarms) >= 47
    assert all(102 <= alarm.at <= 115 for alarm in alarms)
    assert abs(np.median([alarm.since for alarm in alarms]) - 100) <= 1
    assert np.mean([alarm.after - alarm.before for alarm in alarms]) == pytest.approx(shift, rel=0.15)


def test_stationary_streams_and_outliers_rarely_alarm():
    noise = np.random.default_rng(1).normal(size=(100, 365))
    assert sum(len(list(page_hinkley(row))) for row in noise.tolist()) <= 15
    assert not list(page_hinkley([0.1] * 50 + [1e6] + [0.1] * 50))
    assert [alarm[:2] for alarm in page_hinkley([1.0] * 50 + [2.0] * 50)] == [(53, 50)]


def test_drifts_name_the_signal_that_was_shifted():
    random, submit = np.random.default_rng(2), np.arange(80 * 12) * 2 * HOUR
    runtime = random.lognormal(5, 0.3, len(submit)) * np.where(submit >= 50 * DAY, 4, 1)
    log = Workload.from_arrays(submit=submit, runtime=runtime, size=random.integers(1, 9, len(submit)), machine_size=8)
    (drift,) = policies.characterize(replay(log))["drifts"]
    assert (drift["signal"], drift["time"]) == ("runtime", 54 * DAY)
    assert 48 * DAY <= drift["since"] <= 50 * DAY
    assert drift["before"] == pytest.approx(math.exp(5), rel=0.05)


def slow_forecast(values, period, horizon, alpha, beta, gamma):
    level, trend = np.mean(values[:period]), 0
    if len(values) < period:
        return level
    season = [value - level for value in values[:period]]
    for hour in range(period, len(values)):
        new = alpha * (values[hour] - season[hour - period]) + (1 - alpha) * (level + trend)
        level, trend, gain = new, beta * (new - level) + (1 - beta) * trend, max(gamma, 1 / (hour // period + 1))
        season.append(gain * (values[hour] - level) + (1 - gain) * season[hour - period])
    return level + horizon * trend + season[-period:][(horizon - 1) % period]


@pytest.mark.parametrize("horizon", [1, 3, 4, 9])
def test_holt_winters_against_its_equations(horizon):
    random = np.random.default_rng(horizon)
    values, gains = random.random(40), random.random(3) / 2
    expected = [slow_forecast(values[: hour + 1], 4, horizon, *gains) for hour in range(40)]
    assert rolling_forecasts(new_holt_winters(4, *gains), values, horizon) == pytest.approx(expected)


def test_a_season_on_a_trend_is_learnt_exactly():
    values = np.resize([5.0, 1, 0, 9], 2000) + 0.5 * np.arange(2000)
    assert rolling_forecasts(new_holt_winters(4, 0.3, 0.1, 0.3), values, 7)[1900] == pytest.approx(values[1907])


def test_gains_are_chosen_by_the_errors_known_at_the_origin():
    values = np.abs(np.random.default_rng(3).normal(size=120).cumsum())
    each = np.array([rolling_forecasts(new_holt_winters(4, *gains), values, 3) for gains in GAINS]).clip(0)
    best = [((each[:, : origin - 2] - values[3 : origin + 1]) ** 2).sum(1).argmin() for origin in range(20, 120)]
    assert holt_winters(values, 4, 3)[20:] == pytest.approx(each[best, range(20, 120)])
    assert len(set(best)) > 1


@pytest.mark.parametrize("horizon", [1, 24, 30])
def test_scores_by_a_plain_loop(horizon):
    result = replay(LOG)
    values = History(result).hourly()["jobs"]
    (score,) = policies.forecast(result, period=24, horizons=[horizon])["series"]["jobs"]
    origins = range(47, len(values) - horizon)
    rules = {
        "seasonal_naive": lambda known: known[-24:][(horizon - 1) % 24],
        "running_mean": np.mean,
        "last_value": lambda known: known[-1],
    }
    for name, rule in rules.items():
        errors = np.array([rule(values[: origin + 1]) - values[origin + horizon] for origin in origins])
        assert (score["rmse"][name], score["mae"][name]) == pytest.approx(
            ((errors**2).mean() ** 0.5, abs(errors).mean())
        )
    assert score["origins"] == len(origins) > 100
    assert score["rmse"]["holt_winters"] < score["rmse"]["seasonal_naive"]


def test_on_a_noisy_season_it_nears_the_noise():
    values = np.resize(10 + 5 * np.sin(np.arange(24) * np.pi / 12), 3000) + np.random.default_rng(4).normal(size=3000)
    errors = {name: (made[500:-6] - values[506:]).std() for name, made in methods(values, 24, 6).items()}
    assert errors["holt_winters"] < 1.08
    assert errors["seasonal_naive"] == pytest.approx(math.sqrt(2), rel=0.05)


def test_hourly_series_by_hand():
    log = jobs(4, (0, 5400, 2, 7200), (1800, 900, 4, 3600), (7200, 60, 1, 60), (10_900, 1, 1, 1))
    series = History(replay(log)).hourly()
    expected = {"jobs": [2, 0, 1], "work": [2, 0, 1 / 240], "utilization": [0.5, 0.5, 1 / 240], "queue": [0.5, 0.5, 0]}
    assert series == {name: pytest.approx(values) for name, values in expected.items()}
    unknown = History(replay(with_columns(log, limit_unknown=[0, 1, 1, 0]))).hourly()["work"]
    assert unknown == pytest.approx([1, 0, (5400 + 900) / 2 / 4 / HOUR])


@pytest.mark.parametrize("share", [0.3, 0.7])
def test_later_arrivals_and_ends_change_nothing(share):
    def known(log):
        result = replay(with_columns(log, limit_unknown=np.arange(len(log)) % 2))
        return policies.characterize(result, until, names=True, threshold=1), policies.forecast(
            result, until, period=24
        )

    result, random = replay(LOG), np.random.default_rng(5)
    start, end = result.jobs["start"].to_numpy(), result.jobs["end"].to_numpy()
    moment = start[int(share * len(LOG))] + 1
    until, later = moment - LOG.submit[0], LOG.submit > moment
    assert ((start < moment) & (end > moment)).any()
    other = Workload.from_arrays(
        submit=LOG.submit + later * 777,
        runtime=np.where(end > moment, LOG.limit, LOG.runtime),
        size=np.where(later, random.integers(1, 33, len(LOG)), LOG.size),
        limit=LOG.limit,
        user=LOG.jobs["user"].to_numpy(),
        machine_size=32,
    )
    assert known(other) == known(LOG)
    assert known(replace(LOG, jobs=other.jobs.set_column(2, "runtime", [LOG.runtime / 2]))) != known(LOG)


def test_a_job_that_was_interrupted_counts_with_its_whole_run_time():
    log = jobs(1, (0, 1000, 1, 1000, 1), (990, 50, 1, 50, 2), (5000, 1, 1, 1, 2))
    log = with_columns(log, job_class=["batch", "on-demand", "batch"])
    result = simulate(
        log, policies.make("easy", backfill="preemptive"), effects={"checkpoint": {"cost": 1, "interval": 100}}
    )
    assert result.jobs["end"][0].as_py() - result.jobs["start"][0].as_py() < 200
    users = policies.characterize(result, names=True)["users"]
    assert {user["name"]: user["runtime"]["mean"] for user in users} == {"1": 1000, "2": 50}


def test_a_log_of_one_job():
    result = replay(jobs(1, (5, 10, 1)))
    assert policies.characterize(result) == {"until": 0, "users": [], "clusters": [], "drifts": []}
    score = policies.forecast(result)["series"]["queue"][0]
    assert (score["forecast"], score["origins"], score["rmse"]["holt_winters"]) == (None, 0, None)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (policies.forecast, {"period": 12}, "period is 12; give 24 or 168"),
        (
            policies.forecast,
            {"horizons": [0]},
            "horizon is 0; it must be a whole number of at least 1 and at most 8,760",
        ),
        (policies.forecast, {"horizons": 1.5}, "horizon is 1.5"),
        (policies.forecast, {"until": "9y"}, "must be at most 100, the last submit"),
        (policies.characterize, {"until": "soon"}, "until: 'soon' is not a duration"),
        (policies.characterize, {"half_life": 0}, "half_life is 0"),
        (policies.characterize, {"clusters": 999}, "clusters is 999"),
        (policies.characterize, {"threshold": math.nan}, "threshold is nan"),
        (policies.characterize, {}, "io_fraction holds 40; give shares from 0 to 1"),
    ],
)
def test_bad_options_are_refused(function, options, message):
    with pytest.raises(InputError, match=message):
        function(replay(with_columns(jobs(1, (0, 1, 1), (100, 1, 1)), io_fraction=[40, 0])), **options)


def test_what_cannot_be_forecast_is_refused():
    with pytest.raises(InputError, match="given a Workload"):
        policies.forecast(LOG)
    with pytest.raises(InputError, match="at most 30"):
        policies.forecast(replay(jobs(1, (0, 1, 1), (1e14, 1, 1))))
    with pytest.raises(InputError, match="has workflows"):
        policies.forecast(replay(read_workflow({"start": "a", "tasks": {"a": {"runtime": 1}}}, 1)))
