"""What earlier releases stored must open. The samples are never regenerated; a new format adds one."""

import csv
import json
import shutil
from contextlib import closing, nullcontext, suppress
from pathlib import Path

import pytest

from orchestrator.driver import run_study
from orchestrator.execution.executor import InProcess
from orchestrator.store.checkpoints import Checkpoints
from orchestrator.store.journal import JOURNAL, Journal
from sim_engine.effects.registry import METRICS
from sweeps.evaluation.tasks import Evaluator
from sweeps.finished.report import write_report
from sweeps.finished.rerun import repeat
from sweeps.loading import load_plan, open_folder, reload_plan
from sweeps.report.entries import Results
from sweeps.stored.folder import CURVES, SIMULATIONS
from sweeps.training.run import TrainingRun
from sweeps.tuning.advice import Advice

SAMPLES = Path(__file__).parents[1] / "samples"


def extended(path, trials):
    plan = reload_plan(open_folder(path), trials)
    return run_study(plan, path, lambda: nullcontext(InProcess(plan)))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_an_unfinished_folder_of_format_1_keeps_all_that_it_stored_and_is_finished(tmp_path, capsys):
    """Four grid trials, finished, and then extended to six and interrupted with the fifth in the journal."""
    path = shutil.copytree(SAMPLES / "study-1", tmp_path / "study")
    before = open_folder(path)
    waits, tasks = before.trials["train_mean_wait"], set(before.read(SIMULATIONS)["task_id"].to_pylist())
    with closing(Journal(path / JOURNAL, 0, ["mean_wait"])) as journal:
        (fifth,) = journal.read()
    folder = extended(path, None)
    assert f"Its {len(tasks) + 1} stored simulations are kept" in capsys.readouterr().err
    assert folder.trials["train_mean_wait"].to_pylist()[:5] == [*waits.to_pylist(), fifth.values[0]]
    assert folder.trials["train_response_ratio"].null_count == 0  # which that format lacked
    assert not tasks & set(folder.read(SIMULATIONS)["task_id"].to_pylist())
    assert [contents(kept) for kept in path.glob("earlier/*")] == [contents(SAMPLES / "study-1")]
    assert all(repeat(folder, name).matches for name in ("0", "4", "easy"))
    assert "6 trials" in write_report(folder).read_text()


@pytest.mark.parametrize("name", ["study-2", "study-3", "study-4"])
def test_a_finished_folder_of_other_code_is_left_as_it_is(tmp_path, schedlab, name):
    path = shutil.copytree(SAMPLES / name, tmp_path / "study")
    assert "finished results of other code: an earlier release" in schedlab("sweep", path, status=2).err
    assert contents(path) == contents(SAMPLES / name)


def test_the_user_is_not_asked_to_undo_the_defaults_of_a_later_release(tmp_path, schedlab):
    path = shutil.copytree(SAMPLES / "study-7", tmp_path / "study")
    (tmp_path / "study.yaml").write_text("workloads: {generate: {jobs: 20}}")
    error = schedlab("sweep", "study.yaml", "--out", path, "--dry-run", status=2).err
    assert "An earlier release wrote it, whose defaults" in error


@pytest.mark.slow
def test_a_tuned_folder_of_format_2_extends_reruns_and_gives_its_advice_again(tmp_path):
    path = shutil.copytree(SAMPLES / "study-2", tmp_path / "study")
    stored = json.loads((path / "advice.json").read_text())
    assert "The replay against the log" in write_report(open_folder(path)).read_text()
    again = json.loads((path / "advice.json").read_text())
    same = stored.keys() - {"options", "version", "conclusion", "today"}
    assert {key: again[key] for key in same} == {key: stored[key] for key in same}
    assert again["today"].items() >= stored["today"].items()
    assert [option["slurm_conf"] for option in again["options"]] == [
        option["slurm_conf"] for option in stored["options"]
    ]
    assert open_folder(path).plan().workloads[0].machine.partitions
    assert repeat(open_folder(path), "today").matches
    folder = extended(path, 3)
    assert all(repeat(folder, name).matches for name in ("0", "today"))
    assert "an earlier release checked the replay" in Advice(Results(folder)).record.doubts[0]


@pytest.mark.slow
def test_a_trained_folder_of_format_3_reruns_and_reports_and_its_checkpoint_opens(tmp_path):
    """Its weights of version 1, one file for each observation, must give the schedules that they gave."""
    path = shutil.copytree(SAMPLES / "study-3", tmp_path / "study")
    folder = open_folder(path)
    assert all(repeat(folder, name).matches for name in folder.baselines["baseline"].to_pylist())
    assert "Agents and baselines" in (page := write_report(folder).read_text())
    assert "response_ratio" not in page

    shutil.copytree(path / "halfway", path / "checkpoints", dirs_exist_ok=True)  # that of dql, after two updates
    run = TrainingRun(folder.plan(), folder.study.training.agents[0].recipe({"published": True}), 0)
    assert Checkpoints(path).read(run.id) is None  # other code has trained it
    run.restore(Checkpoints(path).read("da378d9f57abac0f"))
    assert (run.updates, run.best.size) == (2, run.design.size)
    evaluator, routine = Evaluator(folder.plan()), run.train()
    with suppress(StopIteration):
        rollouts = next(routine)
        while True:
            rollouts = routine.send([evaluator.run(rollout).values for rollout in rollouts])
    assert run.finished
    losses = folder.read(CURVES)["loss"].to_pylist()
    assert [point["loss"] for point in run.curve[3:]] == pytest.approx(losses[3:], rel=1e-3)


def test_a_folder_of_format_4_keeps_its_effects_and_their_files(tmp_path):
    path = shutil.copytree(SAMPLES / "study-4", tmp_path / "study")
    before = open_folder(path).trials
    assert max(before["train_lost_work"].to_pylist()) > 0
    assert repeat(open_folder(path), "0").other_code
    folder = extended(path, 3)
    assert folder.trials["train_energy_cost"][:2] == before["train_energy_cost"]
    assert all(repeat(folder, name).matches for name in ("0", "2", "easy"))


def test_new_results_from_a_folder_of_format_4_are_those_of_its_study_file(tmp_path, schedlab):
    """Its log has held jobs, and jobs without a limit, for which it stored their run times. Both lie beside it."""
    path = shutil.copytree(SAMPLES / "unlimited-4", tmp_path / "study")
    assert open_folder(path).plan().workloads[0].knows_run_times
    refusal = schedlab("sweep", path / "study.yaml", "--out", path, status=2).err
    assert "An earlier release wrote it" in refusal
    plan = load_plan(path / "study.yaml", {"search.trials": 2})
    fresh = run_study(plan, tmp_path / "fresh", lambda: nullcontext(InProcess(plan)))
    folder = extended(path, 2)
    assert folder.baselines["held_out_mean_wait"] == fresh.baselines["held_out_mean_wait"]
    assert folder.manifest["workloads"][0]["sha256"] == fresh.manifest["workloads"][0]["sha256"]
    assert not folder.plan().workloads[0].knows_run_times
    assert repeat(folder, "1").matches
    (kept,) = path.glob("earlier/*")
    assert open_folder(kept).plan().workloads[0].knows_run_times


def test_a_folder_of_format_5_keeps_what_its_policy_imports_and_reads(tmp_path):
    """The policy imports a module when it is called, which reads a model. One job is too large for the machine."""
    path = shutil.copytree(SAMPLES / "study-5", tmp_path / "study")
    before = open_folder(path)
    waits = before.trials["train_mean_wait"]
    assert len(before.plan().workloads[0].refused) == 1
    assert all(repeat(before, name).matches for name in ("0", "1", "easy"))
    folder = extended(path, 3)
    assert (folder.trials["train_mean_wait"][:2], folder.trials["error"].null_count) == (waits, 3)


@pytest.mark.slow
def test_a_what_if_folder_of_format_6_gives_its_answer_again_and_reruns(tmp_path):
    """It has an edited slurm.conf, rejected jobs, and a search for headroom and one for a purchase."""
    path = shutil.copytree(SAMPLES / "study-6", tmp_path / "study")
    stored = json.loads((path / "answer.json").read_text())
    assert "best purchase" in write_report(open_folder(path)).read_text()
    again = json.loads((path / "answer.json").read_text())
    for old, new in zip(stored["scenarios"], again["scenarios"], strict=True):
        assert (new["name"], new["verdict"], len(new["groups"])) == (old["name"], old["verdict"], len(old["groups"]))
        assert new["mean_submission_wait"] == pytest.approx(old["mean_submission_wait"])
    assert all(repeat(open_folder(path), name).matches for name in ("today", "three-nodes", "one-hour"))


@pytest.mark.slow
def test_a_folder_of_format_7_reports_on_its_users_metric_without_running_the_code(tmp_path):
    path = shutil.copytree(SAMPLES / "study-7", tmp_path / "study")
    folder = open_folder(path)
    before = folder.trials["train_gini"]
    write_report(folder)
    assert "gini" not in METRICS
    assert folder.study.metrics["gini"].formula.startswith("The Gini coefficient")
    row = next(csv.DictReader((path / "tables/intervals.csv").read_text().splitlines()))
    assert float(row["baseline value"]) == pytest.approx(folder.baselines["held_out_gini"][0].as_py())
    ours = folder.trials["held_out_gini"][folder.recommended].as_py()
    assert float(row["change %"]) == pytest.approx(100 * (ours / float(row["baseline value"]) - 1))
    assert row["verdict"] == "no interval"  # it has no replicas
    assert repeat(folder, "0").matches
    assert extended(path, 3).trials["train_gini"][:2] == before
