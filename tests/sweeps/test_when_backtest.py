"""The correction of forecasts by a site's past, and the backtest."""

import json

import numpy as np
import pytest

import schedlab as library
from sim_engine.base.units import DAY, HOUR
from sim_engine.workloads.arrays import with_column
from sweeps.sites.site import Site
from sweeps.when.backtest import FORECAST, try_forecasts
from sweeps.when.checks import Cases, Checks
from sweeps.when.correction import Correction
from sweeps.when.forecaster import Forecaster
from sweeps.when.record import Record
from sweeps.when.scores import Score

NOW = 60 * DAY


def checks_of(factor, spread, seed, now=NOW):
    """The replays claim a spread of 0.3 about their medians. The starts lie `factor` times later, with `spread`."""
    random, count = np.random.default_rng(seed), 1200
    moment, median = np.repeat(np.arange(60) * DAY, 20), random.lognormal(np.log(10 * HOUR), 1, count)
    replayed = median[:, None] * np.exp(0.3 * 1.2816 * np.array([-1, 0, 1]))
    cases = Cases(moment, np.arange(count), replayed, *random.uniform(1, 1e4, (3, count)))
    actual = factor * median * random.lognormal(0, spread, count)
    return Checks(cases, now, np.where(moment + actual <= now, actual, np.inf))


@pytest.mark.parametrize(("factor", "spread"), [(1, 0.3), (1, 1.0), (0.2, 0.5), (20, 0.5)])
def test_the_correction_restores_the_coverage_even_if_many_starts_are_still_to_come(factor, spread):
    correction, later = Correction.of(checks_of(factor, spread, 0)), checks_of(factor, spread, 1, np.inf)
    forecast = correction.applied(later.cases)
    score = Score.of(later, forecast)
    assert (score.early, score.late) == pytest.approx((0.1, 0.1), abs=0.035)
    assert np.median(later.actual / forecast[:, 1]) == pytest.approx(1, abs=0.1)
    assert correction.moves_median or factor == 1
    assert not correction.moves_median or spread != 0.3


@pytest.mark.parametrize(
    ("coverage", "forecasts", "words"),
    [
        (0.7, 99, "can be trusted"),
        (0.69, 99, "cannot be trusted"),
        (0.903, 99, "90.3% of the starts. They are wider"),
        (0.8, 9, "not rely"),
    ],
)
def test_a_range_is_trusted_only_if_it_held_70_to_90_percent(coverage, forecasts, words):
    assert words in Score(forecasts, 9, coverage, 0, 1 - coverage, 60, 60, 600).sentences("Here")[0]


@pytest.fixture(scope="module")
def log():
    """The site schedules the shortest job first, and the forecasts assume that it does not."""
    log = library.generate_workload(1200, 64, load=0.95, seed=1)
    log = with_column(log, "runtime", log.replayed_runtime)
    return with_column(log, "recorded_wait", library.simulate(log, library.make("sjf")).jobs["wait"])


@pytest.mark.slow
def test_a_backtest_forecasts_from_the_past_alone(log):
    forecaster, cut = Forecaster(Site("", {})), log.time_at(0.15)
    start = log.submit + log.jobs["recorded_wait"].to_numpy()
    other = with_column(log, "recorded_wait", np.where(start > cut, start + 999 - log.submit, start - log.submit))
    other = with_column(other, "runtime", np.where(start + log.runtime > cut, 2 * log.runtime, log.runtime))
    first, second = (
        try_forecasts(Record.of(own, 1e9, False), forecaster, log.time_at(0.12), cut, 3, False) for own in (log, other)
    )
    assert len(first.checks.actual) > 5
    assert (first.checks.actual != second.checks.actual).any()
    assert {name: own.tolist() for name, own in first.methods.items()} == {
        name: own.tolist() for name, own in second.methods.items()
    }
    assert (first.methods[FORECAST] != first.methods["replays"]).any()


@pytest.mark.slow
def test_the_backtest_of_a_bare_log(schedlab, log, tmp_path):
    library.write_workload(log, tmp_path / "log.swf")
    answer = json.loads(schedlab("when", "log.swf", "--backtest", "--moments=20", "--json", "--out=test.html").out)
    assert answer["baselines"]["replays"]["coverage"] < 0.6
    assert 0.7 <= answer["coverage"] <= 0.9
    assert answer["coverage"] + answer["early"] + answer["late"] == pytest.approx(1)
    assert sum(own["forecasts"] for own in answer["groups"] if own["kind"] == "size") == answer["forecasts"]
    assert "How good forecasts are" in (tmp_path / "test.html").read_text()


def test_a_tiny_log_has_nothing_to_forecast_or_to_judge(schedlab, tmp_path):
    (tmp_path / "log.swf").write_text("; MaxProcs: 4\n1 0 5 10 4 -1 -1 4 20 -1 1 -1 -1 -1 -1 -1 -1 -1\n")
    assert "No job waits" in schedlab("when", "log.swf", "--at=dump").out
    assert "Too few jobs" in schedlab("when", "log.swf", "--backtest").out
    (job,) = json.loads(schedlab("when", "log.swf", "--at=2", "--json").out)["jobs"]
    assert (job["job_id"], job["start"]) == ("1", "1970-01-01T00:00:02")
    assert "should start at once" in schedlab("when", "log.swf", "--", "-n4").out
