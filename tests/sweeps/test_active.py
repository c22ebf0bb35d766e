"""The active sampler."""

import random

import numpy as np
import pytest

from benchmarks.active import JOB, compare, job_costs, space_of
from sim_engine import InputError
from sweeps.loading import load_plan
from sweeps.search.active import ActiveSampler
from tests.support.studies import run_here, tables, write_study
from tests.sweeps.test_campaign import MIXED, drive

SQUARE = space_of({"x": {"low": 0, "high": 1}, "y": {"low": 0, "high": 1}})


def search(space, evaluate, trials):
    sampler, asked = ActiveSampler(space, 0), []
    for _ in range(trials):
        asked.append(sampler.ask())
        sampler.tell(*evaluate(**asked[-1]), False)
    return asked


@pytest.mark.slow
def test_it_beats_random_sampling_on_a_grid():
    active, drawn = compare(JOB, job_costs, (32,), 2)
    assert active.mean() > drawn.mean()
    assert active.max() <= 1


@pytest.mark.parametrize(
    "values",
    [lambda x, y: [1 + x + 3 * y, 2 - x + 3 * y], lambda x, y: [x + 3 * y - 9, -4 - x + 3 * y]],
    ids=["minimised", "maximised"],
)
def test_it_looks_where_the_front_is(values):
    asked = search(SQUARE, lambda x, y: (values(x, y), []), 20)[10:]
    assert max(point["y"] for point in asked) < 0.2
    assert np.ptp([point["x"] for point in asked]) > 0.6


@pytest.mark.slow
def test_it_keeps_to_constraints_and_away_from_failures():
    constrained = search(SQUARE, lambda x, y: ([1 + x + y, 2 - x + y], [0.5 - y]), 22)[10:]
    assert 0.4 < np.median([point["y"] for point in constrained]) < 0.6
    failing = search(SQUARE, lambda x, y: (None if y < 0.4 else [1 + x + y, 2 - x + y], []), 26)[10:]
    assert np.median([point["y"] for point in failing]) > 0.3
    assert len(search(SQUARE, lambda x, y: (None, []), 12)) == 12


def test_trials_in_flight_go_to_different_places():
    sampler = ActiveSampler(SQUARE, 0)
    for point in [sampler.ask() for _ in range(10)]:
        sampler.tell([1 + point["x"] + point["y"] ** 2, 3 - point["x"] - point["y"]], [], False)
    points = np.array([list(sampler.ask().values()) for _ in range(3)])
    assert np.linalg.norm(points - np.roll(points, 1, axis=0), axis=1).min() > 0.15


def test_a_finite_space_is_asked_once_over(tmp_path):
    space = {key: MIXED[key] for key in ("backfill", "backfill.depth")} | {
        "order.size": {"low": 0, "high": 1, "points": 3}
    }
    plan = load_plan(write_study(tmp_path, space=space, search={"sampler": "active"}))
    asked = [trial.params for trial in drive(plan).trials]
    assert sorted(map(str, asked)) == sorted(map(str, plan.space.grid()))


@pytest.mark.slow
def test_timing_resuming_and_extending_change_nothing(tmp_path):
    path = write_study(tmp_path, space=MIXED, search={"sampler": "active", "trials": 16})
    whole = drive(load_plan(path))
    short = drive(load_plan(path, {"search.trials": 12}), shuffle=random.Random(0))
    resumed = drive(load_plan(path), shuffle=random.Random(1), known=short.outcomes.values())
    assert [trial.params for trial in resumed.trials] == [trial.params for trial in whole.trials]
    assert resumed.ran < whole.ran / 2
    for params in (trial.params for trial in whole.trials):
        assert ("backfill.depth" in params) == (params["backfill"] == "easy")
        assert params.get("backfill.depth", 1) in (1, 2, 3, 4)
        assert params["order.size"] == round(params["order.size"], 1)
        assert 3600 <= params["order.starvation"] <= 9 * 86400


def test_in_a_study(tmp_path):
    constraint = {"metric": "max_wait", "max": 2, "relative_to": "easy"}
    path = write_study(tmp_path, search={"sampler": "active", "trials": 12}, constraints=constraint, periods=None)
    assert tables(run_here(path, tmp_path / "out").path)["trials.parquet"]["state"].to_pylist() == ["complete"] * 12
    with pytest.raises(InputError, match="active takes up to 1,000"):
        load_plan(path, {"search.trials": 1001})
