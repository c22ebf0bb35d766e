"""The recommended trial, and the ranking over several logs, in campaigns and in stored studies."""

import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pytest
from scipy.stats import gmean

import schedlab
from orchestrator.driver import run_study
from orchestrator.execution.executor import InProcess
from schedlab import open_study
from sim_engine import Workload
from sweeps.evaluation.selection import recommend
from sweeps.evaluation.tasks import Evaluator, Outcome
from sweeps.finished.compare import Comparison
from sweeps.finished.report import write_report
from sweeps.finished.rerun import repeat
from sweeps.kinds.replay.schema import ReplayStudy
from sweeps.loading import load_plan, open_folder, reload_plan
from sweeps.report.entries import Results
from sweeps.report.words import shown
from sweeps.search.front import front_of
from sweeps.stored.columns import marked
from sweeps.stored.folder import SIMULATIONS
from sweeps.stored.points import at_each_point
from sweeps.stored.ranking import selection_of
from sweeps.stored.tables import trial_table
from tests.support.campaigns import COLUMN, drive, formula
from tests.support.studies import SMALL, run_here, write_study

SAMPLES = Path(__file__).parents[1] / "samples"
OBJECTIVES = ["mean_bounded_slowdown", "max_wait"]


def test_a_trial_that_beats_the_best_baselines_everywhere_is_preferred():
    random, had_winner = np.random.default_rng(0), 0
    for _ in range(200):
        names = random.choice([*OBJECTIVES, "utilization", "mean_wait"], random.integers(1, 4), replace=False)
        study = ReplayStudy(objectives=names.tolist())
        signs = [objective.sign for objective in study.objectives]
        trials, baselines = (random.integers(0, 40, (count, len(names))) * signs for count in (12, 3))
        feasible = [True, *(random.random(2) < 0.5)]
        winners = [row for row, own in enumerate(trials) if (own < baselines[feasible]).all()]
        assert not winners or recommend(study, trials, baselines, feasible) in winners
        had_winner += bool(winners)
    assert 50 < had_winner < 200


def test_an_objective_that_hardly_moves_does_not_decide():
    study = ReplayStudy(objectives=["mean_bounded_slowdown", "utilization"])
    assert recommend(study, np.array([[95, -0.802], [50, -0.801]]), np.array([[100, -0.8]]), [True]) == 1


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"baselines": []},
        {"objectives": ["max_wait"]},
        {"objectives": [{"metric": "max_wait", "direction": "maximize"}, "mean_bounded_slowdown"]},
        {"constraints": {"metric": "max_wait", "max": -1}},
        {"space": None, "search": None},
        {"space": {"order.estimate": [0, -1, -0.5], "workload.load": [0.5, 0.7]}, "search": {"sampler": "grid"}},
    ],
    ids=str,
)
@pytest.mark.parametrize("baselines_fail", [False, True])
def test_exactly_one_trial_is_recommended(tmp_path, changes, baselines_fail):
    def evaluate(task):
        return (
            Outcome(task.id, None, "no.") if baselines_fail and task.settings["order"] != "weighted" else formula(task)
        )

    keys = {"search": {"sampler": "qmc", "trials": 8}, "periods": None, "ensemble": {"search": 0, "verdict": 0}}
    trials = drive(load_plan(write_study(tmp_path, **keys | changes)), evaluate).trials
    (trial,) = [trial for trial in trials if trial.recommended]
    assert trial.picked
    assert trial.held_out is not None
    assert trial.on_front == trial.feasible == ("constraints" not in changes)


@pytest.mark.parametrize("weight", [0.2, 5])
def test_weights_lead_the_search_to_the_least_product(tmp_path, weight):
    def evaluate(task):
        """The logarithms are two bowls, so the product is least at a weighted mean of their bottoms."""
        return Outcome(task.id, 10 * np.exp(formula(task).values))

    keys = {"objectives": [OBJECTIVES[0], {"metric": "max_wait", "weight": weight}], "search": {"trials": 40}}
    keys |= {"space": {"order.estimate": {"low": -1.5, "high": 0.5}}, "periods": None}
    plan = load_plan(write_study(tmp_path, **keys))
    trials = drive(plan, evaluate).trials
    places = np.array([trial.settings["order.estimate"] for trial in trials])
    (chosen,) = places[[trial.recommended for trial in trials]]
    misses = np.abs(places + weight / (1 + weight))
    assert abs(chosen + weight / (1 + weight)) == misses.min() < 0.05
    assert np.median(misses[20:]) < 0.15


def test_a_baseline_that_leaves_out_work_sets_no_mark(tmp_path):
    def evaluate(task):
        values = formula(task).values
        values[COLUMN["work_not_run"]] = 0.5 * (task.settings["order"] == "sjf")
        values[COLUMN["max_wait"]] *= 1e-4 if task.settings["order"] == "sjf" else 1
        return Outcome(task.id, values * 1000)

    keys = {"space": {"order.estimate": [0, -0.5, -1], "order.size": [0.1]}, "search": {"sampler": "grid"}}
    assert [t.trial for t in drive(load_plan(write_study(tmp_path, **keys)), evaluate).trials if t.recommended] == [1]


@pytest.mark.slow
@pytest.mark.parametrize("search", [0, 3])
def test_other_held_out_jobs_change_nothing_that_was_chosen(tmp_path, search):
    log, tables = schedlab.generate_workload(jobs=1200, machine_size=32, load=0.8), []
    for seed in range(3):
        later = (log.submit >= log.time_at(0.6)) & bool(seed)
        shuffled = np.random.default_rng(seed).permutation(len(log))
        columns = {name: log.jobs[name].to_numpy() for name in ("runtime", "size", "limit")}
        columns = {name: np.where(later, values[shuffled], values) for name, values in columns.items()}
        schedlab.write_workload(Workload.from_arrays(submit=log.submit, machine_size=32, **columns), tmp_path / "a.swf")
        keys = {"periods": None, "ensemble": {"search": search, "verdict": 0}, "search": {"trials": 8}}
        plan = load_plan(write_study(tmp_path, workloads="a.swf", **keys))
        tables.append(trial_table(drive(plan, Evaluator(plan).run)))
        (tmp_path / "a.swf").unlink()
    chosen = [name for name in tables[0].column_names if "held_out_" not in name]
    for table in tables[1:]:
        assert table.select(chosen) == tables[0].select(chosen)
        assert table["held_out_mean_wait"] != tables[0]["held_out_mean_wait"]


@pytest.fixture(scope="module")
def two_logs(tmp_path_factory):
    """A congested log and a light one, each at two sizes of the machine."""
    place = tmp_path_factory.mktemp("two_logs")
    logs = [
        {"name": name, "generate": {"jobs": 700, "machine_size": 32, "load": load, "seed": 3}}
        for name, load in (("heavy", 1.0), ("light", 0.6))
    ]
    keys = {
        "workloads": logs,
        "periods": None,
        "ensemble": {"search": 2, "verdict": 2},
        "search": {"sampler": "qmc", "trials": 8},
        "constraints": {"metric": "p99_wait", "max": 1.5, "relative_to": "easy"},
    }
    study = write_study(place, **keys)
    axis = {"space": SMALL["space"] | {"machine.size": [32, 40]}}
    return run_here(study, place / "plain"), run_here(study, place / "axis", axis)


def ratios_to_easy(folder, period, metric, workloads):
    """For each trial that ran in the period, from the rows of its simulations."""
    rows = folder.read(SIMULATIONS).filter((pc.field("period") == period) & pc.field("workload").isin(workloads))
    values = {}
    for row in rows.select(["trial", "baseline", metric]).to_pylist():
        values.setdefault(row["baseline"] or row["trial"], []).append(row[metric])
    return {who: gmean(own) / gmean(values["easy"]) for who, own in values.items() if isinstance(who, int)}


@pytest.mark.slow
def test_several_logs_are_ranked_by_geometric_means_of_ratios_in_every_view(two_logs):
    plain, with_axis = two_logs
    points = at_each_point(with_axis)
    assert len(points) == 2
    for folder in (plain, *points):
        names = [workload["name"] for workload in folder.manifest["workloads"]]
        for period in ("held_out", "train"):
            ratios = {name: ratios_to_easy(folder, period, name, names) for name in (*OBJECTIVES, "p99_wait")}
            for name, own in ratios.items():
                stored = folder.trials[f"ratio_{period}_{name}"].to_pylist()
                assert {number: value for number, value in enumerate(stored) if value} == pytest.approx(own)
                assert folder.baselines[f"ratio_{period}_{name}"][0].as_py() == 1
        feasible = marked(folder.trials, "feasible")
        assert all(ratios["p99_wait"][number] <= 1.5 for number in feasible)
        costs = np.array([[ratios[name][number] for name in OBJECTIVES] for number in feasible])
        assert selection_of(folder).front == [feasible[row] for row in front_of(costs)]
        assert sorted(selection_of(folder).picks) == marked(folder.trials, "picked")
    for column in ("on_front", "picked"):
        assert {row for own in points for row in marked(own.trials, column)} == set(marked(with_axis.trials, column))
    best = open_study(plain.path).to_optuna().best_trials
    assert sorted(trial.number for trial in best) == marked(plain.trials, "on_front")


@pytest.mark.slow
def test_the_recommended_trial_is_reached_by_name(two_logs, schedlab):
    folder = two_logs[0]
    printed = json.loads(schedlab("rerun", folder.path, "recommended", "--json").out)
    assert (printed["trial"], printed["recommended"], printed["matches_stored"]) == (folder.recommended, True, True)
    jobs = repeat(folder, "recommended").jobs.group_by(["period", "replica"]).aggregate([])
    assert {tuple(row.values()) for row in jobs.to_pylist()} == {("train", 1), ("train", 2), ("held_out", 0)}
    labels = [shown(row[3]) for row in Comparison(two_logs).table().rows]
    assert sum("recommended" in label for label in labels) == 2


@pytest.mark.parametrize("name", ["study-2", "study-3", "study-4", "study-5", "study-6", "study-7"])
def test_an_earlier_folder_has_a_recommended_trial_among_its_picks(name):
    row, folder = open_study(SAMPLES / name).recommended, open_folder(SAMPLES / name)
    if folder.study.has_front:
        assert row["picked"]
        assert marked(folder.trials, "recommended") == [row["trial"]]
    else:
        assert row is None


@pytest.mark.slow
def test_a_folder_of_format_8_draws_its_replicas_again_and_keeps_its_recommended_trial(tmp_path):
    """It has two logs, search and verdict replicas, and a relative constraint."""
    path = shutil.copytree(SAMPLES / "study-8", tmp_path / "study")
    folder = open_folder(path)
    again = repeat(folder, "recommended")
    assert (again.matches, again.replicas, again.entry.row["recommended"]) == (True, 2, True)
    assert f"Trial {folder.recommended} is recommended" in write_report(folder).read_text()
    before, plan = folder.trials, reload_plan(folder, 4)
    longer = run_study(plan, path, lambda: nullcontext(InProcess(plan)))
    assert longer.trials["ratio_train_max_wait"][:3] == before["ratio_train_max_wait"]
    assert longer.read(SIMULATIONS)["period"].unique().to_pylist() == ["train", "held_out", "replicas"]


def test_a_folder_of_tune_leaves_the_word_recommended_to_its_advice(tmp_path):
    folder = open_folder(shutil.copytree(SAMPLES / "study-5", tmp_path / "study"))
    assert Results(folder).roles[folder.recommended] == "recommended"
    shutil.copy(SAMPLES / "tuned-4/tuning.json", folder.path)
    assert Results(folder).roles[folder.recommended] == "best trade-off"
