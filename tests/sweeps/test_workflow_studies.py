from pathlib import Path

import pytest

from sim_engine import InputError
from sweeps.finished.rerun import repeat
from sweeps.loading import load_plan
from tests.support.studies import run_here, write_study

CONF = Path(__file__).parents[2] / "conf"
SCREENING = str(CONF / "workflows" / "screening.yaml")


def test_the_study_of_dynamic_workflows_gives_each_run_a_window_and_reruns_from_its_folder(tmp_path):
    folder = run_here(CONF / "dynamic_workflows.yaml", tmp_path / "out", {"workloads.0.workflow.runs": 4})
    assert len(folder.plan().scenarios) == 4
    makespans = dict(
        zip(folder.trials["param_order"].to_pylist(), folder.trials["held_out_makespan"].to_pylist(), strict=True)
    )
    assert makespans["expected-rank"] < makespans["fcfs"] == folder.baselines["held_out_makespan"][0].as_py()
    assert repeat(folder, "catbatch").matches


def test_a_workflow_joins_a_log_and_is_checked_before_anything_runs(tmp_path):
    entry = {"generate": {"jobs": 50, "machine_size": 32}, "workflow": {"file": SCREENING, "at": "1h"}}
    path = write_study(tmp_path, workloads=[entry], periods={"train": 1})
    assert (~load_plan(path).workloads[0].is_task).sum() == 50
    with pytest.raises(InputError, match="needs the column 'parallelism'"):
        load_plan(path, {"baselines": ["moldable"]})
    with pytest.raises(InputError, match=r"workloads.0.workflow.history: .*gone.json cannot be read"):
        load_plan(path, {"workloads.0.workflow.history": "gone.json"})
    with pytest.raises(InputError, match=r"workloads.0: screening.yaml does not say how large"):
        load_plan(write_study(tmp_path, workloads=[{"workflow": SCREENING}]))
