"""Holds and changes to the machine, through the commands that an operator uses."""

import json

import numpy as np
import pytest

import policies
from sim_engine import read_workload, simulate
from sweeps.oneoff import schedule_figure

# Job 2 is held until 3,000 s, and then waits 600 s behind job 3, which was submitted after it.
HELD = """job_id,submit,eligible,runtime,limit,size,wait
1,0,0,1200,1200,4,0
2,600,3000,600,600,4,3000
3,2400,2400,1200,1200,4,0
"""


@pytest.fixture
def held_log(tmp_path):
    (path := tmp_path / "held.csv").write_text(HELD)
    return path


@pytest.mark.parametrize("name", ["out.swf", "out.swf.gz", "out.json", "out.csv", "out.parquet"])
def test_a_converted_log_starts_held_jobs_at_the_same_times(schedlab, held_log, tmp_path, name):
    printed = schedlab("trace", "convert", held_log, name).out
    log = read_workload(tmp_path / name)
    jobs = simulate(log, policies.make("easy")).jobs.sort_by("job_id")
    assert jobs["start"].to_pylist() == [0, 3600, 2400]
    assert ("no holds" in printed) == (name not in ("out.csv", "out.parquet"))
    if name != "out.json":
        assert sorted(log.submit + log.jobs["recorded_wait"].to_numpy()) == [0, 2400, 3600]


def test_a_replay_tells_holds_from_waiting_in_the_queue(schedlab, held_log):
    assert "the mean wait is 3.33m, the 99th percentile 9.8m and the longest 10m." in schedlab("simulate", held_log).out
    for eligible in (600, 600.01):  # the second hold is too short to change a figure
        held_log.write_text(HELD.replace("2,600,3000", f"2,600,{eligible}"))
        assert "as held" not in schedlab("simulate", held_log).out


def test_the_plotted_queue_leaves_out_held_jobs(held_log):
    result = simulate(read_workload(held_log), policies.make("easy"))
    waiting = schedule_figure.schedule_figure(result, "").axes[1].patches[0].get_data().values
    assert np.mean(waiting) == pytest.approx(600 / 4200)


def test_tune_changes_one_key_of_the_sites_machine(schedlab, tmp_path):
    """Each hour, two accounts submit two jobs each. Both were capped at one job, but the dump shows only one cap."""
    rows = [
        f"{3600 * hour},600,600,1,{600 * turn},{account},{account}1"
        for hour in range(40)
        for account in "ab"
        for turn in range(2)
    ]
    (tmp_path / "jobs.csv").write_text("\n".join(["submit,runtime,limit,size,wait,account,user", *rows]))
    (tmp_path / "slurm.conf").write_text(
        "AccountingStorageEnforce=limits\nNodeName=n[1-4] CPUs=1\nPartitionName=all Nodes=ALL Default=YES\n"
    )
    (tmp_path / "shares.txt").write_text(
        "Account|User|ParentName|Share|GrpJobs\nroot|||1|\na||root|1|1\na|a1||1|\nb||root|1|\nb|b1||1|\n"
    )

    def replayed_mean(*changes):
        files = "--slurm-conf=slurm.conf", "--slurm-dump=shares.txt"
        check = json.loads(schedlab("tune", "jobs.csv", *files, "--dry-run", "--json", *changes).out)
        return check["calibration"][0]["replayed_mean"]

    assert replayed_mean() == 150
    assert replayed_mean("--set=machine.accounts.b.max_running=1") == 300
