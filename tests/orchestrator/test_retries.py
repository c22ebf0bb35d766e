"""What failed for lack of time or memory, or with its worker, is tried again."""

import pytest

from orchestrator.execution import executor
from orchestrator.execution.pool import KILLED
from sweeps.evaluation.tasks import Evaluator, Outcome
from sweeps.loading import open_folder, reload_plan
from tests.support.projects import TINY, run
from tests.support.studies import run_here, tables, write_study


@pytest.mark.slow
def test_a_larger_timeout_retries_and_gives_the_tables_of_that_limit(project, schedlab, monkeypatch):
    study, real, ran = write_study(project, **TINY), executor.run_in_time, []

    def slow_when_large(evaluator, task, timeout, or_exit):
        """Some settings need 100 s."""
        ran.append(task.id)
        if task.settings.get("order.size", 0) > 0.3 and timeout < 100:
            return Outcome(task.id, None, executor.timeout_message(timeout))
        return real(evaluator, task, timeout, or_exit)

    monkeypatch.setattr(executor, "run_in_time", slow_when_large)
    path = run_here(study, project / "out", {"limits.timeout": 10}).path
    rows = tables(path)["simulations"].to_pylist()
    failed, fine = ({row["task_id"] for row in rows if bool(row["error"]) == kind} for kind in (True, False))
    ran.clear()
    for timeout in (10, 5):
        run_here(study, path, {"limits.timeout": timeout})
    assert (bool(failed), ran) == (True, [])
    run_here(study, path, {"limits.timeout": 20})
    assert set(ran) == failed
    assert tables(path) == tables(run_here(study, project / "20", {"limits.timeout": 20}).path)
    ran.clear()
    run(reload_plan(open_folder(path), None, {"limits.timeout": 200}), path)
    assert not fine & set(ran) - {row["task_id"] for row in rows if row["period"] == "held_out"}
    assert tables(path) == tables(run_here(study, project / "200", {"limits.timeout": 200}).path)
    assert "Only --trials and the keys under limits" in schedlab("sweep", path, "--set=seed=1", status=2).err


@pytest.mark.parametrize(
    ("before", "after", "retried"), [("1G", "1G", False), ("1G", "2G", True), ("1G", None, True), (None, None, True)]
)
def test_more_memory_retries_what_ran_out_of_it(project, monkeypatch, before, after, retried):
    study = write_study(project, **TINY, space=None)
    with monkeypatch.context() as patch:
        patch.setattr(Evaluator, "replay", lambda *_: bytearray(1 << 60))
        assert (
            "ran out of memory"
            in run_here(study, project / "out", {"limits.memory": before}).trials["error"][0].as_py()
        )
    assert run_here(study, project / "out", {"limits.memory": after}).trials["error"].null_count == retried


def test_a_killed_worker_may_not_be_its_tasks_fault(project, monkeypatch):
    study = write_study(project, **TINY, space=None)
    with monkeypatch.context() as patch:
        patch.setattr(Evaluator, "run", lambda self, task: Outcome(task.id, None, KILLED))
        assert run_here(study, project / "out").trials["error"].to_pylist() == [KILLED]
    assert run_here(study, project / "out", fail_fast=True).trials["error"].to_pylist() == [KILLED]
    assert tables(run_here(study, project / "out").path) == tables(run_here(study, project / "whole").path)
