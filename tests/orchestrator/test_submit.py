"""Job scripts, and PBS through stand-in commands. test_on_slurm.py runs a real Slurm."""

import os
import signal
import sys
from pathlib import Path

import pytest

from orchestrator.batch import roll_call
from orchestrator.batch.check import PASSED
from orchestrator.batch.script import job_script, parse_time_limit
from orchestrator.batch.site import load_site
from orchestrator.batch.systems import SYSTEMS
from orchestrator.errors import RunError
from sim_engine import InputError
from tests.support.studies import WatchedStudy, tables, write_study
from tests.support.system import SCHEDLAB, run, two_nodes, until

pytestmark = pytest.mark.slow

PROFILE = "account: p-1\nqueue: debug\nmodules: [python/3.11]\nhost_suffix: -ib\n"
BODY = """
trap '' USR1  # until the program below listens for it
{}module load python/3.11 || exit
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
#PBS -o pbs.log
#PBS -A p-1
#PBS -q debug
"""
PBS_PREAMBLE = """\
[ $# -gt 0 ] || exec >>'/my runs/a/batch/job.log' 2>&1  # PBS delivers its own log only after the job
[ "${NCPUS:-0}" -ge 32 ] || export NCPUS=32  # PBS sets it to ompthreads, which may be 1
"""

# qsub runs the script on n1 once the job before it has ended. As in OpenPBS, the output is spooled, and replaces the
# file of -o only after the job has ended and a blocking qsub has returned. NCPUS is as with ompthreads=1.
QSUB = """#!/bin/bash
echo "$@" >>{folder}/qsub.calls
output=$(sed -n 's/^#PBS -o //p' "${{@: -1}}")
while [ $# -gt 1 ]; do
    case $1 in -v) export "$2" ;; -o) output=$2 ;; block=true) block=1 ;; esac
    shift
done
number=$(wc -l <{folder}/qsub.calls)
export PBS_JOBID=$number.server PBS_NODEFILE={folder}/nodefile NCPUS=1
export SPOOL={folder}/spool-$PBS_JOBID
(
    flock {folder}/running env -C / bash "$PWD/$1" >>$SPOOL 2>&1
    echo $? >$SPOOL.status && mv $SPOOL.status {folder}/status-$PBS_JOBID
    sleep 0.5
    cp $SPOOL "$output"
) >/dev/null 2>&1 </dev/null &
echo $PBS_JOBID
[ "$block" ] || exit 0
until [ -e {folder}/status-$PBS_JOBID ]; do sleep 0.02; done
exit $(cat {folder}/status-$PBS_JOBID)
"""
# Like the real pbsdsh, it passes on no environment, and its task writes to the spool. In a successor it starts nothing.
PBSDSH = """#!/bin/bash
[ "$1 $2 $3" = "-n 1 --" ] || exit 9
shift 3
[ "$SCHEDLAB_RESTARTS" ] && exit 0
exec nsenter --target {holder} --net --uts env -i HOME="$HOME" PYTHONPATH="$PYTHONPATH" \\
    NUMBA_BOUNDSCHECK=1 NCPUS=1 PBS_JOBID=1 "$@" >>$SPOOL 2>&1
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
    assert job_script(Path("/my runs/a"), slurm, 16, 7200, []) == SLURM + BODY.format("", "slurm", "")
    assert job_script(Path("/my runs/a"), pbs, 16, 7200, []) == PBS + BODY.format(PBS_PREAMBLE, "pbs", "--cpus=32 ")


def test_a_profile_replaces_directives(site):
    own_select = site("scheduler: pbs\ncpus: 32\ndirectives: ['-l select=1:ncpus=16+2:ncpus=8:ompthreads=1']")
    assert "export NCPUS=8 " in job_script(Path("a"), own_select, 3, 7200, [])
    assert "--requeue" not in job_script(Path("a"), site("scheduler: slurm\ndirectives: --no-requeue"), 1, 7200, [])


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Put a shell script on the PATH."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def write(name, text):
        (tmp_path / name).write_text(text if text.startswith("#!") else f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
        return tmp_path / name

    return write


def test_a_successor_inherits_its_count_and_nothing_of_the_allocation(command, tmp_path, monkeypatch):
    given = {"SLURM_JOB_ID": "7", "SLURM_RESTART_COUNT": "2", "SCHEDLAB_RESTARTS": "3", "SRUN_CPUS_PER_TASK": "4"}
    for name, value in (given | {"SLURM_CONF": "conf", "SLURM_CONSTRAINT": "a", "SBATCH_ACCOUNT": "p"}).items():
        monkeypatch.setenv(name, value)
    command("sbatch", 'echo "$@" >call; env >seen; echo "8;cluster"')
    command("scontrol", '[ "$1" = show ] && echo JobState=COMPLETING Requeue=1')
    assert SYSTEMS["slurm"].requeue(tmp_path / "job.sh") is None  # Slurm has requeued it already
    command("scontrol", '[ "$1" = show ] && echo JobState=RUNNING Requeue=0')
    assert SYSTEMS["slurm"].requeue(tmp_path / "job.sh") == "8"
    assert "--dependency=afterany:7 " in (tmp_path / "call").read_text()
    seen = set((tmp_path / "seen").read_text().splitlines())
    assert {line for line in seen if line.startswith(("SLURM", "SRUN"))} == {"SLURM_CONF=conf"}
    assert {"SCHEDLAB_RESTARTS=6", "SBATCH_ACCOUNT=p"} <= seen


def test_a_site_may_refuse_jobs_that_can_be_requeued(command, tmp_path):
    command("sbatch", '[ "$2" = --no-requeue ] && echo 5 && exit; echo "Requeueing is not allowed" >&2; exit 1')
    assert SYSTEMS["slurm"].submit(tmp_path / "job.sh") == "5"
    command("sbatch", 'echo "No job to requeue, nor any other" >&2; exit 1')
    with pytest.raises(RunError, match="nor any other"):
        SYSTEMS["slurm"].submit(tmp_path / "job.sh")


def test_nodes_that_are_overdue_are_named_once(tmp_path, monkeypatch):
    said = []
    monkeypatch.setenv("SLURMD_NODENAME", "a-1")
    monkeypatch.setattr(roll_call, "JOIN_SECONDS", -1)
    roll_call.tell(tmp_path, "here", joined=True)
    call = roll_call.RollCall(tmp_path, ["a-1.site", "a-2.site"], said.append)
    call.listen()
    call.listen()
    joined, warning = said
    assert joined == "here"
    assert "only 2 of the job's 3 nodes joined the study. These are allocated but idle: a-2.site. " in warning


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


def test_a_check_on_pbs_does_not_depend_on_the_delivery_of_the_log(schedlab, command, tmp_path, monkeypatch):
    command("qsub", QSUB.format(folder=tmp_path))
    monkeypatch.setattr(sys, "executable", str(command("job", f'echo "$NCPUS CPUs. {PASSED}"')))
    (tmp_path / "site.yaml").write_text("scheduler: pbs\ncpus: 32")
    assert schedlab("submit", "--check", "--site=site.yaml", "--out=check").out == f"32 CPUs. {PASSED}\n"
    until((tmp_path / "check/batch/pbs.log").exists)
    assert PASSED in (tmp_path / "check/batch/job.log").read_text()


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
        until(lambda: "n2 has joined with 1 CPUs" in log(), explain=log)
        assert "WARNING" not in log()

        (job,) = [pid for pid, command in nodes.processes("n1").items() if "orchestrator.batch.job" in command]
        run(*nodes.on("n1"), "bash", "-c", f"kill -{signal.SIGUSR1.value} {job}")  # as when its time runs out
        until((nodes.folder / "status-1.server").exists, explain=log)
        study.release()
        until((nodes.folder / "status-2.server").exists, explain=log)
        assert [(nodes.folder / f"status-{n}.server").read_text() for n in (1, 2)] == ["75\n", "0\n"], log()
        assert "depend=afterany:1.server -v SCHEDLAB_RESTARTS=1" in (nodes.folder / "qsub.calls").read_text()
        assert "Job 2.server will go on" in log()
        assert log().count("WARNING: only 1 of the job's 2 nodes joined") == 2  # at once, and at the end
        until(lambda: not any("ray" in command for command in nodes.processes().values()), 15, nodes.processes)
    assert tables(tmp_path / "out") == study.expected
