"""Effects in studies: for all policies alike, searchable, and with their files kept."""

import json
import pickle

import pytest

import policies
from sim_engine import InputError, simulate
from sim_engine.base import files
from sweeps.evaluation.tasks import Evaluator
from sweeps.finished.rerun import repeat
from sweeps.loading import load_plan, open_folder
from sweeps.report.entries import Entry
from sweeps.report.summary import param_cell
from tests.support.studies import run_here, tables, write_study

FAILING = {
    "failures": {"log": "failures.csv", "log_nodes": 8},
    "checkpoint": {"cost": "1m"},
    "space": {"checkpoint.interval": ["20m", "daly"], "failures.spares": {"low": 0, "high": 1}},
    "baselines": ["easy", {"label": "bare", "checkpoint": False}],
    "objectives": ["mean_wait", "checkpoint_overhead"],
    "search": {"sampler": "grid", "held_out": "all"},
    "policy": None,
}


def study_in(folder, **changes):
    rows = "".join(f"{199_999 * at},{at * 5 % 8},{at % 7 * 600}\n" for at in range(2000))
    (folder / "failures.csv").write_text("time,node,repair\n" + rows)
    return write_study(folder, **FAILING | changes)


def forget_files():
    files._recent.clear()
    files._held.clear()


def test_a_study_searches_an_effect_and_needs_its_file_no_more(tmp_path):
    study, out = study_in(tmp_path), tmp_path / "out"
    run_here(study, out)
    plan, found = load_plan(study), tables(out)
    entry = json.loads((out / "manifest.json").read_text())["workloads"][0]
    assert entry["effects"]["failures.gap_weeks"] > 0
    assert "laid 4 times side by side" in entry["warnings"][-1]
    assert found["trials.parquet"]["param_failures.spares"].to_pylist() == [0, 1, 0, 1]
    assert [bool(value) for value in found["baselines.parquet"]["train_checkpoint_overhead"].to_pylist()] == [
        True,
        False,
    ]

    row = next(row for row in found["simulations"].to_pylist() if row["trial"] == 1 and row["period"] == "held_out")
    effects = entry["effects"] | {"checkpoint.interval": 1200, "failures.spares": 1}
    alone = simulate(plan.segment(plan.in_period("held_out")[0]), policies.make(), effects=effects)
    assert 0 < row["lost_work"] == alone.metrics["lost_work"]

    (tmp_path / "failures.csv").write_text("time,node\n0,0\n99999999,1\n")
    with pytest.raises(InputError, match=r"holds another study: failures.log was"):
        run_here(study, out)
    (tmp_path / "failures.csv").unlink()
    forget_files()
    assert repeat(open_folder(out), "1").matches
    assert repeat(open_folder(out), "bare").matches


def test_a_worker_gets_the_files_with_the_plan(tmp_path):
    sent = pickle.dumps(load_plan(study_in(tmp_path)))
    (tmp_path / "failures.csv").unlink()
    forget_files()
    assert Evaluator(pickle.loads(sent)).replay(policies.make().settings, 0).metrics["node_failures"] > 0


def test_tasks_differ_by_their_effects(tmp_path):
    study = study_in(tmp_path)
    plans = [load_plan(study), load_plan(study, {"checkpoint.cost": 61}), load_plan(study, {"checkpoint.cost": 60})]
    assert [plan.task_id("", 0) == plans[0].task_id("", 0) for plan in plans] == [True, False, True]
    assert [plan.fingerprint == plans[0].fingerprint for plan in plans] == [True, False, True]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"checkpoint": {"cots": 1}}, r"line \d+: checkpoint.cots: unknown key. Did you mean 'cost'"),
        ({"space": {"checkpoint.cots": [1, 2]}}, r"line \d+: space.checkpoint.cots: unknown key"),
        ({"space": {"checkpoint.interval": [60, "often"]}}, r"space.checkpoint.interval: 'often' must be young"),
        ({"space": {"failures.log": ["a.csv", "b.csv"]}}, "failures.log names a file"),
        ({"space": {"checkpoint.on_alarm": [False, True]}}, "checkpoint.on_alarm: it needs the effect 'alarms'"),
        ({"space": {"failures.log_nodes": [8, 2]}}, "failures.log: .* names node 7"),
        ({"baselines": ["io-aware"]}, "share=adaptive needs the effect 'io'"),
        ({"baselines": [{"checkpoint.cost": -1}]}, r"line \d+: baselines.0.*is not a duration"),
        ({"objectives": ["wrong_results"]}, "wrong_results needs the effect corruption"),
    ],
)
def test_mistakes_are_found_before_anything_runs(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load_plan(study_in(tmp_path, **changes))


def test_a_report_shows_an_effects_times_as_durations():
    entry = Entry({"settings": "{}", "param_power.off_after": 7200.0, "param_power.cap": 7200.0})
    assert [param_cell(entry, f"power.{key}").text for key in ("off_after", "cap")] == ["2h", "7,200"]
