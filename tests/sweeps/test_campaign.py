"""Campaigns driven by hand, with outcomes from a formula or from the engine."""

import random

import numpy as np
import optuna
import pytest

import policies
from sim_engine import simulate
from sim_engine.effects.registry import METRICS
from sweeps.evaluation.scores import Pooling, Series
from sweeps.evaluation.tasks import Evaluator
from sweeps.loading import load_plan
from sweeps.search.front import front_of, hypervolume, picks_of
from sweeps.search.samplers import OrderedSearch
from sweeps.stored.tables import simulation_tables, trial_table
from tests.support.campaigns import COLUMN, drive, formula
from tests.support.studies import write_study

SAMPLERS = [("optuna", name) for name in ("auto", "nsga2", "nsga3", "tpe", "qmc", "random")]
SAMPLERS += [("rustuna", name) for name in ("nsga2", "tpe", "random")]

MIXED = {
    "order.estimate": {"low": -2, "high": 1},
    "order.size": {"low": -1, "high": 1, "step": 0.1},
    "order.starvation": {"low": "1h", "high": "9d", "log": True},
    "backfill": ["easy", "conservative"],
    "backfill.depth": {"low": 1, "high": 4, "when": {"backfill": "easy"}},
}


@pytest.fixture
def plan(tmp_path):
    return lambda search=None, **changes: load_plan(
        write_study(tmp_path, **changes), {f"search.{key}": value for key, value in (search or {}).items()}
    )


@pytest.mark.parametrize(("backend", "sampler"), SAMPLERS)
@pytest.mark.slow
def test_results_depend_on_neither_timing_nor_interruption(plan, backend, sampler):
    search = {"backend": backend, "sampler": sampler, "trials": 60, "prune": {"windows": 1}}
    search["prune"] |= {"share": 0.05} if sampler == "auto" else {}  # its trials keep beating the earlier ones
    study = plan(search, space=MIXED, constraints={"metric": "max_wait", "max": 1.5})
    first = drive(study)
    some = random.Random(0).sample(list(first.outcomes.values()), len(first.outcomes) // 2)
    for other in (drive(study, shuffle=random.Random(1)), drive(study, shuffle=random.Random(2), known=some)):
        assert trial_table(other) == trial_table(first)
        assert list(simulation_tables(other)) == list(simulation_tables(first))
    assert other.ran < first.ran
    assert {trial.state for trial in first.trials} == {"complete", "pruned"}
    assert all(("backfill.depth" in t.params) == (t.params["backfill"] == "easy") for t in first.trials)
    assert {type(trial.params.get("backfill.depth", 1)) for trial in first.trials} == {int}
    assert all(3600 <= trial.params["order.starvation"] <= 9 * 86400 for trial in first.trials)

    longer = drive(plan(search | {"trials": 70}, space=MIXED, constraints={"metric": "max_wait", "max": 1.5}))
    assert [trial.params for trial in longer.trials[:60]] == [trial.params for trial in first.trials]


def test_trial_i_knows_exactly_the_trials_up_to_i_minus_k(plan):
    study = plan({"sampler": "tpe", "trials": 30, "in_flight": 5})
    first = drive(study)

    def with_a_star_at_15(task):
        outcome = formula(task)
        return outcome._replace(values=outcome.values * 0) if task.settings == first.trials[15].settings else outcome

    same = [a.params == b.params for a, b in zip(first.trials, drive(study, with_a_star_at_15).trials, strict=True)]
    assert same.index(False) == 20


@pytest.mark.parametrize(("backend", "sampler"), [pair for pair in SAMPLERS if pair[1] not in ("qmc", "random")])
def test_searches_close_in_on_the_front(plan, backend, sampler):
    search = {"backend": backend, "sampler": sampler, "trials": 100 if sampler == "tpe" else 300, "population": 20}
    late = drive(plan(search)).trials[-50:]
    assert np.median([abs(trial.params["order.size"]) for trial in late]) < 0.3  # 0.5 for a blind sampler


@pytest.mark.parametrize(("name", "stock"), [("nsga2", "NSGAIISampler"), ("nsga3", "NSGAIIISampler")])
def test_with_one_trial_in_flight_the_genetic_samplers_are_optunas_own(plan, name, stock):
    study = plan({"sampler": name, "population": 8}, space=MIXED)
    ours = OrderedSearch(study.study.search, study.space, seed=0, objectives=2)
    theirs = optuna.create_study(
        directions=["minimize"] * 2, sampler=getattr(optuna.samplers, stock)(population_size=8, seed=0)
    )
    for _ in range(60):
        params, trial = ours.ask(), theirs.ask()
        assert params == study.space.suggest(trial)
        values = [params["order.estimate"] ** 2, params["order.starvation"] - params["order.estimate"]]
        ours.tell(values, [], pruned=False)
        theirs.tell(trial, values)


def test_a_grid_has_every_point_once(plan):
    space = MIXED | {"order.estimate": {"low": 0, "high": 0.3, "step": 0.1}, "order.size": [0]}
    space["order.starvation"] = {"low": 1, "high": 100, "log": True, "points": 3}
    study = plan({"sampler": "grid", "trials": None}, space=space)
    points = [tuple(trial.params.values()) for trial in drive(study).trials]
    tails = [("easy", 1), ("easy", 2), ("easy", 3), ("easy", 4), ("conservative",)]
    assert points == [(x, 0, s, *tail) for x in (0, 0.1, 0.2, 0.3) for s in (1, 10, 100) for tail in tails]


def test_the_front_is_feasible_and_only_it_is_held_out(plan):
    constraint = {"metric": "max_wait", "max": 0.02, "relative_to": "easy"}  # easy scores 25
    campaign = drive(plan({"sampler": "qmc", "trials": 200}, constraints=constraint))
    scores = {
        trial: tuple(trial.train[[COLUMN["mean_bounded_slowdown"], COLUMN["max_wait"]]]) for trial in campaign.trials
    }
    allowed = {trial: score for trial, score in scores.items() if score[1] <= 0.5}
    best = {trial for trial, (a, b) in allowed.items() if not any(c < a and d < b for c, d in allowed.values())}
    assert {trial for trial in scores if trial.feasible} == set(allowed)
    assert {trial for trial in scores if trial.on_front} == {t for t in scores if t.held_out is not None} == best


def test_with_no_feasible_trial_the_closest_is_shown(plan):
    campaign = drive(plan(constraints={"metric": "max_wait", "max": -1}))
    (picked,) = [trial for trial in campaign.trials if trial.picked]
    assert picked is min(campaign.trials, key=lambda trial: trial.train[COLUMN["max_wait"]])
    assert not any(trial.on_front for trial in campaign.trials)


def test_a_baseline_without_a_value_for_an_objective_has_not_failed(plan):
    def evaluate(task):
        outcome = formula(task)
        if task.settings["order"] == "fcfs":
            outcome.values[COLUMN["max_wait"]] = np.nan
        return outcome

    easy, sjf = drive(plan(), evaluate).baselines
    assert (easy.state, easy.error, easy.feasible, sjf.feasible) == ("complete", None, False, True)


def test_pruning_saves_work_and_keeps_the_front(plan):
    whole, pruned = (drive(plan({"sampler": "qmc", "trials": 300} | extra)) for extra in ({}, {"prune": {}}))
    assert pruned.ran < 0.75 * whole.ran
    assert [t.trial for t in pruned.trials if t.on_front] == [t.trial for t in whole.trials if t.on_front]


def test_a_score_pools_the_jobs_of_all_windows(plan):
    study = plan({"trials": 1}, replay={"seeds": 2})
    easy = drive(study, Evaluator(study).run).baselines[0]
    windows = [study.segment(number) for number in study.in_period("train", every_seed=False)]
    waits = np.concatenate([simulate(w, policies.make("easy")).jobs["wait"].to_numpy()[w.measured] for w in windows])
    assert len(windows) > 2
    assert [easy.train[COLUMN[name]] for name in ("jobs", "mean_wait", "max_wait")] == pytest.approx(
        [len(waits), waits.mean(), waits.max()]
    )


def test_workloads_weigh_alike_and_undefined_windows_do_not_count():
    rows = np.full((3, len(METRICS)), np.nan)
    for name, values in {"jobs": [1, 3, 1000], "mean_wait": [8, 4, 1], "max_wait": [8, 9, 2]}.items():
        rows[:, COLUMN[name]] = values
    rows[:, COLUMN["jobs_tiny"]], rows[1, COLUMN["mean_wait_tiny"]] = [0, 2, 0], 7
    pooled = Pooling([Series("one workload"), Series("one workload"), Series("another")], METRICS)(rows)
    assert pooled[[COLUMN[name] for name in ("mean_wait", "max_wait", "mean_wait_tiny")]].tolist() == [3, 9, 7]
    assert np.isnan(pooled[COLUMN["mean_wait_large"]])


def test_front_picks_and_hypervolume():
    points = np.array([[3.0, 0], [1, 1], [0, 3], [1, 1], [2, 2]])
    assert front_of(points) == [2, 1, 0]
    assert picks_of(points[[2, 1, 0]]) == [1, 0, 2]
    assert hypervolume(points, np.zeros(2), np.full(2, 4.0)) == pytest.approx(11 / 16)
    assert front_of(points[:, :1]) == [2]
    assert hypervolume(points[1:2, :1], np.zeros(1), np.full(1, 4.0)) == 0.75
