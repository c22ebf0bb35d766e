import errno
import itertools
import json
import os
import shutil
import time

import numpy as np
import pytest

from orchestrator.store import lock
from orchestrator.store.journal import Journal
from sim_engine import InputError
from sim_engine.effects.registry import METRICS
from sweeps.evaluation.tasks import Evaluator, Outcome
from sweeps.finished.rerun import repeat
from sweeps.loading import open_finished, open_folder
from tests.support.studies import run_here, tables, write_study


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def ran(monkeypatch):
    """The ids of the tasks that really run."""
    ids, run = [], Evaluator.run
    monkeypatch.setattr(Evaluator, "run", lambda self, task: ids.append(task.id) or run(self, task))
    return ids


def test_a_journal_cut_anywhere_keeps_its_whole_records(tmp_path):
    path = tmp_path / "journal"
    outcomes = [Outcome("a", np.arange(len(METRICS), dtype=float)), Outcome("b", None, "oh"), Outcome("c", None, "no")]
    journal, ends = Journal(path, 0, METRICS), []
    for outcome in outcomes:
        journal.append([outcome])
        ends.append(path.stat().st_size)
    journal.close()
    whole = path.read_bytes()
    torn = [*itertools.product([*ends, ends[0] + 3, ends[2] - 100], (0, 200)), (ends[1] - 1, 0)]
    for cut, reserve in torn:
        path.write_bytes(whole[:cut] + bytes(reserve))
        kept = [outcome.task_id for outcome, end in zip(outcomes, ends, strict=True) if end <= cut]
        for expected in (kept, [*kept, "d"]):
            journal = Journal(path, 0, METRICS)
            read = list(journal.read())
            assert [outcome.task_id for outcome in read] == expected
            assert read[0].values.tolist() == outcomes[0].values.tolist()
            journal.append([Outcome("d", None, "more")])
            journal.close()


@pytest.mark.slow
def test_the_same_study_runs_nothing_and_more_trials_extend_it(tmp_path, ran):
    study = write_study(tmp_path)
    run_here(study, tmp_path / "out")
    before, first = contents(tmp_path / "out"), set(ran)
    assert len(first) == len(ran)
    ran.clear()
    run_here(study, tmp_path / "out")
    assert (ran, contents(tmp_path / "out")) == ([], before)

    run_here(study, tmp_path / "out", {"search.trials": 50})
    training = tables(tmp_path / "out")["simulations"].to_pylist()
    assert not first & set(ran) & {row["task_id"] for row in training if row["period"] == "train"}
    assert tables(tmp_path / "out") == tables(run_here(study, tmp_path / "whole", {"search.trials": 50}).path)


def test_an_exception_in_the_driver_loses_nothing(tmp_path, ran, monkeypatch):
    study, run = write_study(tmp_path), Evaluator.run

    def interrupted(self, task):
        if len(ran) == 25:
            raise KeyboardInterrupt
        return run(self, task)

    with monkeypatch.context() as patch:
        patch.setattr(Evaluator, "run", interrupted)
        with pytest.raises(KeyboardInterrupt):
            run_here(study, tmp_path / "out")
    with pytest.raises(InputError, match="has not finished"):
        open_finished(tmp_path / "out")
    run_here(study, tmp_path / "out")
    assert len(ran) == len(set(ran))
    assert tables(tmp_path / "out") == tables(run_here(study, tmp_path / "whole").path)


def test_a_changed_study_is_refused_by_name(tmp_path):
    log, plugin = tmp_path / "log.swf", tmp_path / "mine.py"
    log.write_text("; MaxProcs: 2\n" + "".join(f"{i} {i} 0 5 1 -1 -1 1 9 -1 1 1 1 1 1 -1 -1 -1\n" for i in range(20)))
    plugin.write_text("# nothing yet\n")
    study = write_study(tmp_path, workloads="log.swf", plugins="mine.py")
    before = contents(run_here(study, tmp_path / "out").path)

    def refused(words, changes=None):
        with pytest.raises(InputError, match=words):
            run_here(study, tmp_path / "out", changes)
        assert contents(tmp_path / "out") == before

    refused("seed was 0 and is now 3", {"seed": 3})
    refused("space.order.size.high was 1.0 and is now 2.0", {"space.order.size.high": 2})
    refused("can grow but not shrink to 5", {"search.trials": 5})
    plugin.write_text("# something\n")
    refused("the policy file mine.py has changed")
    log.write_text(log.read_text().replace(" 5 ", " 6 "))
    refused("the workload log.swf has changed")


def test_someone_elses_folder_is_left_alone(tmp_path):
    before = contents(write_study(tmp_path).parent)
    with pytest.raises(InputError, match="is not a study's folder"):
        run_here(tmp_path / "study.yaml", tmp_path)
    assert contents(tmp_path) == before


def test_a_second_writer_is_refused(tmp_path):
    (tmp_path / "out").mkdir()
    with lock.only_writer(tmp_path / "out"), pytest.raises(InputError, match=f"written by process {os.getpid()} on"):
        run_here(write_study(tmp_path), tmp_path / "out")
    assert run_here(write_study(tmp_path), tmp_path / "out").manifest["finished"]


@pytest.mark.parametrize("has_locks", [True, False])
def test_a_writer_on_another_node_counts_until_it_falls_silent(tmp_path, monkeypatch, has_locks):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "no locks here")

    if not has_locks:
        monkeypatch.setattr(lock.fcntl, "flock", unsupported)
    (tmp_path / lock.LOCK).write_text("process 7 on elsewhere")
    with pytest.raises(InputError, match="process 7 on elsewhere"), lock.only_writer(tmp_path):
        pass
    os.utime(tmp_path / lock.LOCK, (0, time.time() - 2 * lock.SILENCE))
    with lock.only_writer(tmp_path):
        assert str(os.getpid()) in (tmp_path / lock.LOCK).read_text()


def test_a_trial_can_be_repeated_from_a_moved_folder(tmp_path):
    (tmp_path / "mine.py").write_text("from policies import order\n@order\ndef mine(job, a=0.0): return a * job.size\n")
    study = write_study(tmp_path, plugins="mine.py", policy={"order": "mine"}, space={"order.a": [-1, 1]})
    run_here(study, tmp_path / "out")
    moved = open_folder(shutil.move(tmp_path / "out", tmp_path / "moved"))
    (tmp_path / "mine.py").unlink()
    for name in ("1", "recommended", "sjf"):
        again = repeat(moved, name)
        assert again.matches
        assert sorted(again.jobs["job_id"].to_pylist()) == list(range(1, 401))
    with pytest.raises(InputError, match="from 0 to 1, or 'recommended', or a baseline: easy, sjf"):
        repeat(moved, "30")
    (moved.path / "inputs/plugin-0.py").write_text("")
    with pytest.raises(InputError, match="has changed since"):
        repeat(moved, "1")


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="format version 99"):
        open_folder(tmp_path)
