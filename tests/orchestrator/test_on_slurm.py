"""Jobs on a real two-node Slurm. In tests/test_installed.py, two share its nodes."""

import os
import re
import shutil

import pytest

from tests.support.slurm_jobs import assert_nothing_is_left, submit
from tests.support.studies import WatchedStudy, tables, trained
from tests.support.system import LONG, SCHEDLAB, need, run, two_nodes

pytestmark = pytest.mark.slow

# What an outer allocation may leave behind. srun aborts at the first two, and the last would use up the requeues.
INHERITED = ["SLURM_MEM_PER_CPU=1", "SLURM_MEM_PER_GPU=1", "SLURM_TRES_PER_TASK=cpu=7", "SLURM_RESTART_COUNT=99"]

# PrivateData hides nothing from root, so the job looks at Slurm as an ordinary user.
SCONTROL = """#!/bin/sh
[ "$1" = show ] && exec setpriv --reuid=65534 --regid=65534 --clear-groups {real} "$@"
exec {real} "$@"
"""


@pytest.fixture(scope="module")
def slurm():
    with two_nodes(slurm=True) as nodes:
        yield nodes


def test_a_job_outlives_its_processes_its_time_limit_and_preemption(slurm, tmp_path):
    need("setpriv")
    slurm.folder.chmod(0o711)
    (scontrol := tmp_path / "scontrol").write_text(SCONTROL.format(real=shutil.which("scontrol")))
    scontrol.chmod(0o755)
    assert "denied" in run(*slurm.on("n1"), scontrol, "show", "node", "n2", status=1).stderr
    study = WatchedStudy(tmp_path, trials=800)
    variables = [*INHERITED, f"PATH={tmp_path}:{os.environ['PATH']}"]
    job = submit(slurm, study, tmp_path / "out", "--cpus=1", variables=variables)

    def both_nodes_work_again():
        count = len(study.seen())
        job.wait_for(lambda: study.hosts_since(count + 2) == {"n1", "n2"})

    both_nodes_work_again()
    slurm.kill(pid for pid, command in slurm.processes("n2").items() if "raylet/raylet" in command)
    job.wait_for(lambda: job.log().count("n2 has joined") == 2)
    both_nodes_work_again()

    slurm.kill(pid for pid, command in slurm.processes("n1").items() if "orchestrator sweep" in command)
    job.wait_for(lambda: job.log().count("Resuming") == 1)
    both_nodes_work_again()
    assert job.field("Restarts") == "0"

    run(*slurm.on("n1"), "scontrol", "update", f"JobId={job.id}", "Requeue=0")  # as a site's submit filter may
    run(*slurm.on("n1"), "scancel", "--signal=USR1", "--batch", job.id)  # what Slurm sends near the time limit
    job.wait_for(lambda: job.log().count("Resuming") == 2)
    both_nodes_work_again()
    assert (job.field("Restarts"), job.field("ExitCode")) == ("0", "75:0")
    (job.id,) = re.findall(r"Job (\d+) will go on", job.log())
    assert "WARNING" not in job.log()

    run(*slurm.on("n1", tmp_path), "sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--wrap=true")
    job.wait_for(lambda: job.field("Restarts") == "1")
    study.release()
    job.finish()
    assert tables(job.out) == study.expected
    assert_nothing_is_left(slurm)


def test_training_spans_two_nodes_and_outlives_an_actor_and_its_driver(slurm, tmp_path):
    agent = {"name": "pg", "updates": 70, "episodes": 4, "episode_jobs": 24, "window": 4, "hidden": [8]}
    study = WatchedStudy(tmp_path, trials=2, training={"agents": agent | {"settings": {"estimate": "witness"}}})
    job = submit(slurm, study, tmp_path / "out", "--cpus=1")

    def both_nodes_roll_out():
        count = len(study.seen())
        job.wait_for(
            lambda: len(study.seen()) > count + 30 and study.hosts_since(len(study.seen()) - 8) == {"n1", "n2"}
        )

    both_nodes_roll_out()
    actor = next(pid for host, pid in reversed(study.seen()) if host == "n2")
    assert "jax" not in slurm.libraries(actor)
    slurm.kill([actor])
    both_nodes_roll_out()
    (driver,) = (pid for pid, command in slurm.processes("n1").items() if "orchestrator sweep" in command)
    assert "jax" in slurm.libraries(driver)
    slurm.kill([driver])
    job.wait_for(lambda: "stored updates" in job.log())
    study.release()
    job.finish()
    assert trained(job.out) == trained(tmp_path / "undisturbed")
    assert_nothing_is_left(slurm)


@pytest.mark.skipif(not LONG, reason="starts another job: set SCHEDLAB_TEST_LONG=1")
def test_a_cancelled_job_saves_and_stays_cancelled(slurm, tmp_path):
    study = WatchedStudy(tmp_path)
    job = submit(slurm, study, tmp_path / "out", "--cpus=1")
    job.wait_for(lambda: len(study.seen()) > 30)
    run(*slurm.on("n1"), "scancel", job.id)
    job.wait_for(lambda: job.field("JobState") == "CANCELLED")
    assert_nothing_is_left(slurm)
    assert job.field("Restarts") == "0"
    study.release()
    assert "Resuming" in run(*SCHEDLAB, "sweep", job.out, "--workers=0").stderr
    assert tables(job.out) == study.expected


@pytest.mark.skipif(not LONG, reason="starts another job: set SCHEDLAB_TEST_LONG=1")
def test_the_site_check(slurm, tmp_path):
    output = run(*slurm.on("n1", tmp_path), *SCHEDLAB, "submit", "--check", "--nodes=2").stdout
    assert sorted(re.findall(r"ok: (n\d) at 192.0.2.\d, \d CPUs", output)) == ["n1", "n2"]
    assert "The site check has passed." in output
    assert (tmp_path / "runs/mlflow/mlflow.db").exists()


@pytest.mark.skipif(not LONG, reason="waits for a real time limit: set SCHEDLAB_TEST_LONG=1")
def test_a_job_outlives_a_failed_node_and_a_real_time_limit(slurm, tmp_path):
    study = WatchedStudy(tmp_path, trials=1000)
    job = submit(slurm, study, tmp_path / "out", "--cpus=1", "--time=3m")
    job.wait_for(lambda: study.hosts_since(0) == {"n1", "n2"})
    slurm.kill(pid for pid, command in slurm.processes("n2").items() if "slurmd " not in command)
    run(*slurm.on("n1"), "scontrol", "update", "nodename=n2", "state=down", "reason=test")  # it returns by itself
    count = len(study.seen())
    job.wait_for(lambda: len(study.seen()) > count + 80)
    assert (job.field("Restarts"), job.field("NodeList")) == ("0", "n1")
    job.wait_for(lambda: job.field("Restarts") == "1")
    study.release()
    job.finish()
    assert tables(job.out) == study.expected
    assert_nothing_is_left(slurm)
