"""Studies along load, machine size and other keys of the workload, against separate calls of `simulate`."""

import csv
import json
import re

import numpy as np
import pyarrow.parquet as pq
import pytest

import policies
from orchestrator.tracking.views import StudyView
from sim_engine import InputError, generate_workload, read_machine, simulate, write_workload
from sim_engine.synthetic.transforms import add_demands
from sweeps.finished.as_optuna import as_optuna
from sweeps.finished.compare_points import compared
from sweeps.finished.report import report_sections
from sweeps.finished.rerun import repeat
from sweeps.kinds.registry import reporter_for
from sweeps.loading import load_plan, reload_plan
from sweeps.report.curves import workload_sections
from sweeps.report.distributions import distribution_sections
from sweeps.report.entries import Results
from sweeps.report.standings import standings_of
from sweeps.report.statistics import mean_ratio, time_blocks
from sweeps.report.style import house_style
from sweeps.report.summary import front_table, verdict
from sweeps.stored.ranking import selection_of
from tests.support.machines import with_columns
from tests.support.studies import run_here, run_interrupted, tables, write_study

GENERATED = {"jobs": 300, "machine_size": 32, "users": 6}
PLAIN = {
    "workloads": {"generate": GENERATED},
    "periods": {"train": 1},
    "policy": None,
    "space": None,
    "baselines": ["easy"],
    "objectives": ["mean_wait", "max_wait"],
    "search": {"sampler": "grid"},
}
SEARCH = {"policy": {"order": "weighted"}, "periods": {"train": 0.6, "window": "3d"}}
WEIGHTS = {"order.estimate": [-2, -1, 0, 1], "order.size": [-1, 0, 1, 2]}


def study_of(folder, **keys):
    folder.mkdir(exist_ok=True)
    return write_study(folder, **PLAIN | keys)


def run(folder, **keys):
    return run_here(study_of(folder, **keys), folder / folder.name)


def wait(workload, policy="easy"):
    return simulate(workload, policies.make(policy)).metrics["mean_wait"]


def waits_by_workload(folder, baseline="easy"):
    rows = pq.read_table(folder.path / "simulations").to_pylist()
    return {row["workload"]: row["mean_wait"] for row in rows if row["baseline"] == baseline}


def rows_of(section):
    return list(csv.DictReader(section.table.csv().splitlines()))


@pytest.mark.slow
def test_curves_tables_and_distributions_are_those_of_separate_replays(tmp_path):
    keys = {name: GENERATED | {"jobs": 3000, "seed": seed} for seed, name in enumerate("ab")}
    workloads = [{"generate": own, "name": name} for name, own in keys.items()]
    space = {"policy": ["sjf", "wfp"], "workload.load": [0.5, 0.3]}
    results = Results(run(tmp_path, workloads=workloads, space=space, objectives="mean_wait"))
    runs = {
        (log, load, policy): simulate(generate_workload(**keys[log]).at_load(load), policies.make(policy))
        for log in keys
        for load in (0.3, 0.5)
        for policy in ("easy", "sjf", "wfp")
    }
    names = {"easy": "easy", "trial 0": "sjf", "trial 1": "wfp"}
    with house_style():
        sections = {item.name: item for item in (*workload_sections(results), *distribution_sections(results))}
    assert len(results.folder.trials) == 2
    for name in ("against-load-mean_wait", "logs-mean_wait"):
        rows, with_interval = rows_of(sections[name]), 0
        assert len(rows) == len(runs)
        for row in rows:
            place = row["log"], float(row["workload.load"])
            ours, easy = (runs[*place, policy].jobs for policy in (names[row["policy"]], "easy"))
            assert float(row["mean_wait"]) == pytest.approx(mean := ours["wait"].to_numpy().mean())
            least = min(runs[*place, policy].metrics["mean_wait"] for policy in names.values())
            assert (row["best"] == "yes") == np.isclose(mean, least)
            if row["low %"]:
                blocks, with_interval = time_blocks(easy["submit"].to_numpy()), with_interval + 1
                wanted = mean_ratio(ours["wait"].to_numpy(), easy["wait"].to_numpy(), blocks)
                assert [1 + float(row[f"{it} %"]) / 100 for it in ("change", "low", "high")] == pytest.approx(wanted)
        assert with_interval >= 4
    axes = sections["against-load-mean_wait"].figure.axes[1]
    unit = {"s": 1, "min": 60, "h": 3600}[re.fullmatch(r"Mean wait \((\w+)\)", axes.get_ylabel())[1]]
    lines = {line.get_label(): line.get_xydata() for line in axes.lines}
    for policy in names.values():
        wanted = [[load, runs["b", load, policy].metrics["mean_wait"] / unit] for load in (0.3, 0.5)]
        assert lines[policy] == pytest.approx(np.array(wanted))
    for row in rows_of(sections["distributions-1"]):
        own = runs["b", float(row["workload"][2:]), names[row["policy"]]].metrics
        assert [float(row[f"{it}_wait"]) for it in ("median", "p99", "max")] == pytest.approx(
            [own[f"{it}_wait"] for it in ("median", "p99", "max")]
        )
    slowdown, share = sections["distributions-0"].figure.axes[1].lines[0].get_xydata()[40]
    jobs = runs["a", 0.5, "easy"].measured_jobs
    assert share == pytest.approx((jobs["bounded_slowdown"].to_numpy() > slowdown).mean())


@pytest.fixture(scope="module")
def along_load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("both")
    return run(folder, **SEARCH, space=WEIGHTS | {"workload.load": [0.4, 0.9]})


@pytest.mark.slow
def test_each_point_has_the_front_and_verdict_of_a_study_at_that_load_alone(tmp_path, along_load):
    whole, fronts = Results(along_load), []
    for load, point in zip((0.4, 0.9), whole.points, strict=True):
        folder = run(tmp_path / str(load), **SEARCH, space=WEIGHTS, workloads={"generate": GENERATED, "load": load})
        alone = Results(folder)
        of_the_whole = ["recommended", "picked"]  # a study recommends one trial for all its points
        assert point.folder.trials.drop_columns(of_the_whole).equals(folder.trials.drop_columns(of_the_whole))
        assert selection_of(point.folder) == selection_of(folder)._replace(recommended=along_load.recommended)
        assert point.folder.baselines.equals(folder.baselines)
        assert verdict(point) == verdict(alone)
        assert all(map(whole.has_jobs, point.picks))
        fronts.append({entry.label for entry in alone.front})
        table = compared([along_load, folder]).table()
        assert {row[0] for row in table.texts} == {f"load {load}"}
        assert len({row[3] for row in table.texts} - {""}) == 1  # the same hypervolume
    assert fronts[0] != fronts[1]
    assert {entry.label for entry in whole.front} == fronts[0] | fronts[1]
    rows = front_table(whole, whole.grid, ["held_out"]).texts
    assert [row[0] for row in rows] == ["load 0.4"] * 17 + ["load 0.9"] * 17
    with pytest.raises(InputError, match="shares no point"):
        compared([along_load, run(tmp_path / "other", **SEARCH)])


def test_a_rerun_and_mlflow_have_each_point(tmp_path, along_load):
    again, light = repeat(along_load, "3"), Results(along_load).points[0]
    assert again.matches
    assert [point for point, _ in again.points] == [{"workload.load": 0.4}, {"workload.load": 0.9}]
    assert again.points[0][1]["held_out"]["mean_wait"] == light.trials[3].score("held_out", "mean_wait")
    view = StudyView(reporter_for(along_load), along_load.path, tmp_path)
    assert view.trials()[3].metrics["load 0.4/held_out_mean_wait"] == light.trials[3].score("held_out", "mean_wait")
    assert json.loads(view.parent.params["space"])["workload.load"] == {"choices": [0.4, 0.9]}


@pytest.mark.slow
def test_a_report_along_an_axis_has_each_section_once(along_load):
    with house_style():
        names = [section.name for section in report_sections(reporter_for(along_load))]
    assert len(set(names)) == len(names)
    assert {"against-load-mean_wait", "pareto", "grid-1", "intervals-1", "distributions"} <= set(names)


def test_a_constraint_must_hold_at_every_point(tmp_path):
    logs = [generate_workload(**GENERATED).at_load(load) for load in (0.3, 0.9)]
    light, heavy = (wait(log, "wfp") / wait(log) for log in logs)
    on_average = sum(wait(log, "wfp") for log in logs) / sum(map(wait, logs))
    bound = {"metric": "mean_wait", "max": (on_average + max(light, heavy)) / 2, "relative_to": "easy"}
    folder = run(tmp_path, space={"policy": ["wfp"], "workload.load": [0.3, 0.9]}, constraints=bound)
    assert on_average < bound["max"]
    assert folder.trials["feasible"].to_pylist() == [False]
    broken = [name for name, excess in as_optuna(folder, None, "a").trials[0].constraints.items() if excess > 0]
    assert [name[:9] for name in broken if not name.isdigit()] == ["mean_wait"]  # the numbered one is the dashboard's


def test_both_ways_to_give_loads_make_the_same_study(tmp_path):
    listed = load_plan(study_of(tmp_path, workloads={"generate": GENERATED, "load": [0.5, 0.7]}))
    varied = load_plan(study_of(tmp_path, space={"Workload.Load": {"low": 0.5, "high": 0.7, "points": 2}}))
    assert listed.workload_records() == varied.workload_records()
    assert [listed.task_id("", at) for at in (0, 1)] == [varied.task_id("", at) for at in (0, 1)]
    assert listed.task_id("", 0) != listed.task_id("", 1)
    apart = [{"generate": GENERATED, "load": load} for load in (0.5, 0.7)]
    assert load_plan(study_of(tmp_path, workloads=apart)).places == listed.places != []
    named = [entry | {"name": name} for entry, name in zip(apart, "ab", strict=True)]
    assert load_plan(study_of(tmp_path, workloads=named)).places == []


def test_additions_and_a_generators_keys_are_axes(tmp_path):
    folder = run(tmp_path, space={"workload.add.estimates": [1, 10], "workload.generate.users": [2, 9]})
    wanted = [
        wait(add_demands(generate_workload(**GENERATED | {"users": users}), {"estimates": factor}))
        for factor in (1, 10)
        for users in (2, 9)
    ]
    assert list(waits_by_workload(folder).values()) == pytest.approx(wanted)
    assert len(set(wanted)) == 4


def test_made_up_estimates_keep_the_work():
    log = generate_workload(**GENERATED)
    exact, loose, double = (add_demands(log, {"estimates": it}) for it in (1, 5, {"factor": 2, "spread": "none"}))
    assert (exact.limit == log.replayed_runtime).all()
    assert (double.limit == 2 * log.replayed_runtime).all()
    assert (loose.runtime == exact.runtime).all()
    assert (loose.limit / loose.runtime).mean() == pytest.approx(3, abs=0.25)


@pytest.mark.slow
def test_every_size_of_machine_runs_all_the_work(tmp_path):
    path = study_of(tmp_path, space={"machine.size": {"low": 8, "high": 56, "step": 24}, "policy": ["sjf"]})
    folder, log = run_here(path, tmp_path / "out"), generate_workload(**GENERATED)
    size = np.minimum(log.size, 8)
    times = {name: np.ceil(getattr(log, name) * log.size / size) for name in ("runtime", "limit")}
    narrowed = with_columns(log, size=size, **times).on(read_machine({"size": 8}))
    wanted = [wait(narrowed), wait(log), wait(log.on(read_machine({"size": 56})))]
    assert list(waits_by_workload(folder).values()) == pytest.approx(wanted, rel=0.01)
    assert set(pq.read_table(folder.path / "simulations")["jobs"].to_pylist()) == {300}
    easy = standings_of(Results(folder), ["mean_wait"])["mean_wait"][::2]
    assert [item.ran_other_work for item in easy] == [True, False, False]
    assert repeat(folder, "0").matches
    assert reload_plan(folder, None, {"limits.timeout": 60}).fingerprint == load_plan(path).fingerprint
    resumed, _ = run_interrupted(path, tmp_path / "resumed", 3)
    assert tables(resumed.path) == tables(folder.path)


def test_each_workload_may_have_its_own_machine(tmp_path):
    log = generate_workload(**GENERATED)
    write_workload(log, tmp_path / "log.parquet")
    (tmp_path / "large.yaml").write_text("size: 64\n")
    machines = {"a": "large.yaml", "b": {"user_max_running": 1}, "c": None}
    workloads = [{"trace": "log.parquet", "name": name, "machine": own} for name, own in machines.items()]
    path = study_of(tmp_path, workloads=workloads, machine={"size": 40})
    folder = run_here(path, tmp_path / "out")
    wanted = [wait(log.on(read_machine(keys))) for keys in ({"size": 64}, machines["b"], {"size": 40})]
    assert list(waits_by_workload(folder).values()) == pytest.approx(wanted)
    (tmp_path / "large.yaml").write_text("size: 65\n")
    assert repeat(folder, "easy").matches
    with pytest.raises(InputError, match="the workload a has changed"):
        run_here(path, tmp_path / "out")


def test_a_baseline_under_other_conditions_is_shown_and_never_ranked(tmp_path):
    log = generate_workload(**GENERATED)
    others = {
        "lighter": ({"workload.load": 0.2}, log.at_load(0.2)),
        "exact": ({"workload": {"add": {"estimates": 1}}}, add_demands(log, {"estimates": 1})),
        "others": ({"workload.generate.seed": 5}, generate_workload(**GENERATED, seed=5)),
        "larger": ({"machine.size": 128}, log.on(read_machine({"size": 128}))),
    }
    baselines = [*({"name": "easy", "label": label, **keys} for label, (keys, _) in others.items()), "easy"]
    folder = run(tmp_path, baselines=baselines, policy="sjf", periods={"train": 0.6})
    for period, part in (("train", 0), ("held_out", 1)):
        wanted = [wait(own.split(0.6)[part]) for own in (*(own for _, own in others.values()), log)]
        assert folder.baselines[f"{period}_mean_wait"].to_pylist() == pytest.approx(wanted)
    assert all(repeat(folder, label).matches for label in others)
    results = Results(folder)
    assert all(f"{label}: no verdict" in verdict(results) for label in others)
    standings = {item.policy: item for item in standings_of(results, ["mean_wait"])["mean_wait"]}
    assert min(standings, key=lambda label: standings[label].value) in others
    assert not any(standings[label].is_best or np.isfinite(standings[label].ratio.estimate) for label in others)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"space": {"load": [0.5]}}, "space.load: write it as workload.load"),
        ({"space": {"workloads.0.load": [0.5]}}, "write it as workload.load"),
        ({"space": {"workload.laod": [0.5]}}, "space.workload.laod: .*load"),
        ({"space": {"workload.trace": ["a"]}}, "list them under 'workloads'"),
        ({"space": {"workload.load": [0.5, -1]}}, "space.workload.load: .*-1"),
        ({"space": {"workload.load.x": [0.5]}}, "space.workload.load.x: "),
        ({"space": {"workload.load": {"low": 0.5, "high": 1}}}, "no search chooses it"),
        ({"space": {"workload.add.gpus.share": [0.5]}}, "workload.add.gpus.amount: this key is required"),
        ({"space": {"workload.generate.job": [5]}}, "space.workload.generate.job: .*jobs"),
        ({"space": {"machine.size": {"low": 1, "high": 9999, "step": 1}}}, "over 500 points"),
        ({"space": {"workload.generate.machine_size": [8]}, "machine": {"size": 8}}, "would change nothing"),
        ({"space": {"workload.load": [1]}, "workloads": {"load": [1, 2]}}, "Keep one of the two"),
        ({"policy": {"workload.load": 1}}, "Set it under 'workloads' or 'space'"),
        ({"baselines": [{"workload.load": 0}]}, "baselines.0.workload.load: "),
        ({"workloads": {"machine": "missing.yaml"}}, "missing.yaml"),
        ({"workloads": [{"machine": {"sise": 4}}]}, "workloads.0.machine.sise: .*size"),
        (
            {
                "baselines": [{"machine.size": 64, "label": "a"}],
                "constraints": {"metric": "max_wait", "max": 1, "relative_to": "a"},
            },
            "another workload or size of machine",
        ),
    ],
)
def test_mistakes_are_named_at_their_line(tmp_path, keys, message):
    with pytest.raises(InputError, match=rf"study.yaml, line \d+: .*{message}"):
        load_plan(study_of(tmp_path, **keys))
