import csv
from pathlib import Path

import pytest

from sim_engine import InputError
from sweeps.finished.report import write_report
from sweeps.finished.rerun import repeat
from sweeps.loading import load_plan
from tests.support.studies import run_here, write_study

MIXED = Path(__file__).parents[2] / "conf" / "mixed_ai_hpc.yaml"
WITH_DEMAND = [{"generate": {"jobs": 300, "machine_size": 32}, "add": {"power": 2}}]


@pytest.mark.slow
def test_the_mixed_study_reports_each_class_and_reruns_from_its_folder(tmp_path):
    folder = run_here(MIXED, tmp_path / "out", {"workloads.0.generate.jobs": 4000, "search.trials": 6})
    assert "Each class of job" in write_report(folder).read_text()
    with (folder.path / "tables" / "classes.csv").open() as file:
        rows = {(row["class"], row["policy"]): row for row in csv.DictReader(file)}
    assert {name for name, _ in rows} == {"capability", "capacity", "data-heavy", "gpu", "on-demand"}
    waits = [float(rows["on-demand", policy]["mean_wait"]) for policy in ("class-aware", "on-demand first", "easy")]
    assert waits[0] < waits[1] < waits[2]
    assert waits[::-1] == pytest.approx(folder.baselines["held_out_mean_wait_on_demand"].to_pylist())
    interruptions = [int(row["interruptions"]) for (_, policy), row in rows.items() if policy == "class-aware"]
    assert sum(interruptions) == folder.baselines["held_out_interruptions"][2].as_py() > 0
    assert repeat(folder, "class-aware").matches


def test_a_machine_is_a_file_or_keys_and_can_be_changed(tmp_path):
    (tmp_path / "m.yaml").write_text("pools: {power: 40}")
    inline = load_plan(write_study(tmp_path, machine={"pools": {"power": 40}}, workloads=WITH_DEMAND))
    path = write_study(tmp_path, machine="m.yaml", workloads=WITH_DEMAND)
    assert load_plan(path).fingerprint == inline.fingerprint
    assert load_plan(path, {"machine.pools.power": 50}).workloads[0].machine.pools == {"power": 50}
    run_here(path, tmp_path / "out", {"search.trials": 2})
    with pytest.raises(InputError, match=r"machine.pools.power was 40.0 and is now 50.0"):
        run_here(path, tmp_path / "out", {"search.trials": 2, "machine.pools.power": 50})
    with pytest.raises(InputError, match="the workload generated has changed"):
        run_here(path, tmp_path / "out", {"search.trials": 2, "workloads.0.add.power": 1})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"machine": "gone.yaml"}, r"line \d+: machine: .*gone.yaml cannot be read"),
        ({"machine": {"partitions": {"p": {"nodes": "x"}}}}, r"line \d+: machine.partitions.p.nodes: there is no type"),
        ({"machine": {"pools": {"power": 1}}}, "the pool 'power' needs a column"),
        ({"workloads": [{"generate": {}, "flops": 1}]}, "'flops' says how to read a log"),
        ({"baselines": ["class-aware"]}, "needs the column 'job_class'"),
        ({"objectives": ["mean_wait_on_demand"]}, "needs jobs whose job_class is on-demand"),
    ],
)
def test_mistakes_show_before_anything_runs(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load_plan(write_study(tmp_path, **changes))
