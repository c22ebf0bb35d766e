"""Job scripts, and PBS through stand-in commands. test_on_slurm.py runs a real Slurm."""

import os
import signal
import sys
from pathlib import Path

import pytest

from orchestrator.batch.check import PASSED
from orchestrator.batch.script import job_script, parse_time_limit
from orchestrator.batch.site import load_site
from sim_engine import InputError
from tests.support.studies import WatchedStudy, tables, write_study
from tests.support.system import SCHEDLAB, run, two_nodes, until

pytestmark = pytest.mark.slow

PROFILE = "account: p-1\nqueue: debug\nmodules: [python/3.11]\nhost_suffix: -ib\n"
BODY = """
trap '' USR1  # until the program below listens for it
module load python/3.11 || exit
cd / || exit
# The other nodes run this script too, with arguments that make them join the first.
exec python -P -m orchestrator.batch.job {} '/my runs/a' --seconds=7080 --max-requeues=20 {}--host-suffix=-ib "$@"
"""
SLURM = """#!/bin/bash -l
#SBATCH --job-name=sl-a
#SBATCH --nodes=16
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=02:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --output=job.log
#SBATCH --open-mode=append
#SBATCH --account=p-1
#SBATCH --partition=debug
#SBATCH --qos=long
"""
PBS = """#!/bin/bash -l
#PBS -N sl-a
#PBS -l select=16:ncpus=32:mpiprocs=1
#PBS -l place=scatter
#PBS -l walltime=02:00:00
#PBS -r y
#PBS -j oe
#PBS -o job.log
#PBS -A p-1
#PBS -q debug
"""

# qsub runs the script on n1 once the job before it has ended. pbsdsh, like the real one, passes on no environment.
QSUB = """#!/bin/bash
echo "$@" >>{folder}/qsub.calls
while [ $# -gt 1 ]; do [ "$1" = -v ] && export "$2"; shift; done
number=$(wc -l <{folder}/qsub.calls)
export PBS_JOBID=$number.server PBS_NODEFILE={folder}/nodefile NCPUS=1
flock {folder}/running bash -c '"$@"; echo $? >{folder}/status-$PBS_JOBID' - bash "$1" >>job.log 2>&1 </dev/null &
echo $PBS_JOBID
"""
PBSDSH = """#!/bin/bash
[ "$1 $2 $3" = "-n 1 --" ] || exit 9
shift 3
exec nsenter --target {holder} --net --uts env -i HOME="$HOME" PYTHONPATH="$PYTHONPATH" \\
    NUMBA_BOUNDSCHECK=1 NCPUS=1 PBS_JOBID=1 "$@"
"""


@pytest.fixture
def site(tmp_path):
    def load(text):
        (tmp_path / "site.yaml").write_text(text)
        return load_site(str(tmp_path / "site.yaml"))

    return load


def test_scripts_equal_their_recorded_copies(site, monkeypatch):
    monkeypatch.chdir("/")
    monkeypatch.setattr(sys, "executable", "python")
    monkeypatch.delenv("SCHEDLAB_CACHE", raising=False)
    slurm, pbs = site(PROFILE + "scheduler: slurm\ndirectives: --qos=long"), site(PROFILE + "scheduler: pbs\ncpus: 32")
    assert job_script(Path("/my runs/a"), slurm, 16, 7200, []) == SLURM + BODY.format("slurm", "")
    assert job_script(Path("/my runs/a"), pbs, 16, 7200, []) == PBS + BODY.format("pbs", "--cpus=32 ")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("acount: x", "line 1: acount: unknown key. Did you mean 'account'"),
        ('account: "a\\nrm x"', "may hold only"),
        ("modules: ['python; true']", "may hold only"),
        ('directives: ["--qos=a\\ntrue"]', "must be one line"),
    ],
)
def test_a_profile_cannot_add_commands(site, text, words):
    with pytest.raises(InputError, match=words):
        site(text)


def test_a_later_profile_is_refused_as_such(site):
    with pytest.raises(InputError, match="reads version 1, not 2"):
        site("version: 2")


def test_shipped_profiles_load(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    assert [load_site(name).scheduler for name in ("slurm", "pbs")] == ["slurm", "pbs"]


def test_time_limits():
    assert [parse_time_limit(text) for text in ("2h", "48:00:00", "1-00:00:30")] == [7200, 172800, 86430]
    for text in ("120", "2:00", "30s", "inf", "soon"):
        with pytest.raises(InputError, match=f"--time is '{text}'"):
            parse_time_limit(text)


def test_a_dry_run_prints_the_script_alone_and_writes_nothing(schedlab, tmp_path):
    (tmp_path / "loud.py").write_text("print('hello')")
    output = schedlab("submit", write_study(tmp_path, plugins="loud.py"), "--nodes=3", "--time=90m", "--dry-run")
    assert output.out.startswith("#!/bin/bash\n#SBATCH")
    assert "--nodes=3\n" in output.out
    assert sorted(os.listdir(tmp_path)) == ["loud.py", "study.yaml"]
    assert "ignores --trace" in schedlab("submit", "--check", "--trace=kth-sp2", "--dry-run").err


def test_a_job_inherits_the_password_and_the_privacy_of_its_study(schedlab, tmp_path, monkeypatch):
    (tmp_path / "sbatch").write_text('#!/bin/sh\necho "$MLFLOW_TRACKING_PASSWORD $(umask)" >../../seen; echo 1')
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for name in ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD"):
        monkeypatch.setenv(name, "")
    study = write_study(tmp_path, tracking={"uri": "https://ada:hunter2@127.0.0.1"})
    study.chmod(0o600)
    output = schedlab("submit", study, "--out=out")
    assert (tmp_path / "seen").read_text() == "hunter2 0077\n"
    assert "hunter2" not in output.out + output.err
    for path in (tmp_path / "out").rglob("*"):
        assert not path.stat().st_mode & 0o077
        assert path.is_dir() or b"hunter2" not in path.read_bytes()


def test_a_check_does_not_pass_by_the_log_of_an_earlier_one(schedlab, tmp_path, monkeypatch):
    """The stand-in for sbatch appends its job's last words to the log, as Slurm does."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for words, status in ((PASSED, 0), ("The site check has failed.", 1)):
        (tmp_path / "sbatch").write_text(f"#!/bin/sh\necho '{words}' >>job.log\necho 7\nexit {status}\n")
        (tmp_path / "sbatch").chmod(0o755)
        assert schedlab("submit", "--check", "--out=check", status=status).out == f"{words}\n"


def test_a_pbs_job_runs_on_both_nodes_and_submits_its_successor(tmp_path):
    study = WatchedStudy(tmp_path)
    with two_nodes() as nodes:
        for name, text in (("qsub", QSUB), ("pbsdsh", PBSDSH)):
            (nodes.folder / name).write_text(text.format(folder=nodes.folder, holder=nodes.n2_holder))
            (nodes.folder / name).chmod(0o755)
        (nodes.folder / "nodefile").write_text("n1\nn2\n")
        (tmp_path / "site.yaml").write_text("scheduler: pbs\ncpus: 1")
        submit = [*SCHEDLAB, "submit", study.path, "--site=site.yaml", "--nodes=2", "--out=out"]
        output = run(*nodes.on("n1", tmp_path), f"PATH={nodes.folder}:{os.environ['PATH']}", *submit)
        assert "Submitted job 1.server" in output.stdout
        log = (tmp_path / "out/batch/job.log").read_text
        until(lambda: study.hosts_since(0) == {"n1", "n2"}, explain=log)

        (job,) = [pid for pid, command in nodes.processes("n1").items() if "orchestrator.batch.job" in command]
        run(*nodes.on("n1"), "bash", "-c", f"kill -{signal.SIGUSR1.value} {job}")  # as when its time runs out
        until((nodes.folder / "status-1.server").exists, explain=log)
        study.release()
        until((nodes.folder / "status-2.server").exists, explain=log)
        assert [(nodes.folder / f"status-{n}.server").read_text() for n in (1, 2)] == ["75\n", "0\n"], log()
        assert "depend=afterany:1.server -v SCHEDLAB_RESTARTS=1" in (nodes.folder / "qsub.calls").read_text()
        until(lambda: not any("ray" in command for command in nodes.processes().values()), 15, nodes.processes)
    assert tables(tmp_path / "out") == study.expected
