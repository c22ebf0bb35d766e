"""`schedlab site dump` and its script, on a real Slurm."""

import csv
import json
import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from orchestrator.dump import dump_script
from schedlab import read_site, simulate
from tests.support.accounted_slurm import accounted_slurm
from tests.support.system import SCHEDLAB, background, run, until
from tests.support.tutorials import Tutorial, in_this_process

pytestmark = pytest.mark.slow

CONF = """\
PrivateData=jobs
PriorityType=priority/multifactor
PriorityWeightAge=100
PriorityDecayHalfLife=1-0
AccountingStorageEnforce=associations,limits
AccountingStorageTRES=gres/gpu
GresTypes=gpu
JobCompPass=SECRET # SECRET
NodeName=n1 CPUs=4 RealMemory=1000 Features=intel,amd Gres=gpu:a100:1 Weight=3
NodeName=n2 CPUs=2 RealMemory=1000
Include %c-partitions.conf
"""
FILES = {
    "test-partitions.conf": 'PartitionName=main Nodes=ALL Default=YES MaxTime=60 TRESBillingWeights="CPU=1,GRES/gpu=4"',
    "gres.conf": "NodeName=n1 Name=gpu Type=a100 File=/dev/null",
}
ACCOUNTS = [
    "add account science",
    "add account physics parent=science GrpJobsAccrue=7",
    "add user ann,bob,eve account=physics",
    "modify user eve set AdminLevel=Operator",
    "modify qos normal set MaxSubmitJobsPerAccount=90",
    "add cluster retired",
]
WRAP = ["--wrap", "sleep 2 # SECRET|\n# -p SECRET"]
JOBS = {  # by the id that sacct shows: the user, the options, and the state at the end
    "1": ("ann", ["-J", "SECRET|\n1", "--comment", "SECRET", "-C", "intel|amd", "--gres=gpu:1"], "COMPLETED"),
    "2": ("bob", ["-H"], "PENDING"),
    "3": ("bob", ["-d", "afterok:2"], "CANCELLED by 0"),
    "4_[1-9%2]": ("ann", ["--array=1-9%2", "--begin=now+30days"], "PENDING"),
    "5": ("bob", [], "COMPLETED"),
}


@pytest.fixture(scope="module")
def slurm():
    database = "PrivateData=jobs\nMaxQueryTimeRange=4-00:00:00\n"
    with accounted_slurm(CONF, ["ann", "bob", "eve"], ACCOUNTS, FILES, database) as slurm:
        (slurm.work / "dump.sh").write_text(dump_script())
        slurm.run("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=SECRET")
        reservation = "Reservation=course StartTime=now+2days Duration=60 Nodes=n1 Users=ann Flags=DAILY"
        slurm.run("scontrol", "create", "reservation", *reservation.split())
        for user, options, _ in JOBS.values():
            slurm.run("sbatch", "-t5", "--mem=10", "-o", "SECRET-%j.out", *options, *WRAP, user=user)
        slurm.run("scancel", "3")

        def states():
            return sorted(slurm.run("sacct", "-aXnP", "-j1,2,3,4,5", "-oState").splitlines())

        until(lambda: states() == sorted(state for *_, state in JOBS.values()), seconds=60, explain=states, every=0.5)
        yield slurm


def script(slurm, *arguments, user="root", status=0, variables=()):
    return run(*slurm.prefix(user), *variables, "sh", "dump.sh", *arguments, status=status)


def wrapped(slurm, folder, **programs):
    """The PATH on which each of these programs first runs a line of shell. `$real` names the program itself."""
    for name, line in programs.items():
        setting = f"export SLURM_CONF={slurm.folder}/slurm.conf real={shutil.which(name)}"
        (folder / name).write_text(f'#!/bin/sh\n{setting}\n{line}\nexec $real "$@"\n')
        (folder / name).chmod(0o755)
    return [f"PATH={folder}:{os.environ['PATH']}"]


def table(path):
    return list(csv.DictReader(path.read_text().replace("intel|amd", "intel/amd").splitlines(), delimiter="|"))


def facts(folder):
    return dict(line.split("=", 1) for line in (folder / "site.txt").read_text().splitlines())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def dumped(slurm):
    """By the command, with the boundary between two pieces at the start of the first job."""
    started = slurm.run("sacct", "-aXnP", "-j1", "-oStart").strip()
    variables = ["SLURM_TIME_FORMAT=relative", "SACCT_FORMAT=JobID", "SQUEUE_USERS=eve", "SINFO_PARTITION=none"]
    variables += [f"PYTHONPATH={Path(__file__).parents[2]}", "LC_ALL=C.UTF-8"]
    done = run(*slurm.prefix(), *variables, *SCHEDLAB, "site", "dump", "by root", "--start", started)
    assert "Warning" not in done.stderr
    return slurm.work / "by root"


def test_every_job_is_there_once_even_if_it_never_became_eligible(dumped):
    jobs = table(dumped / "jobs.sacct")
    assert [(job["JobID"], job["State"]) for job in jobs] == [(job, state) for job, (*_, state) in JOBS.items()]
    assert jobs[0]["SubmitLine"] == "sbatch -t5 --mem=10 -C intel/amd --gres=gpu:1"
    assert jobs[2]["SubmitLine"] == "sbatch -t5 --mem=10 -d afterok:2"
    assert jobs[0]["Constraints"] == "intel/amd"
    assert len(table(dumped / "squeue.txt")) == 10
    assert facts(dumped).items() >= {"version": "1", "cluster": "test", "all_jobs": "yes", "failed": ""}.items()
    assert facts(dumped)["start"] == jobs[0]["Start"]


def test_nothing_private_is_written_and_others_cannot_read_it(slurm, dumped):
    assert sorted(contents(dumped)) == sorted([*facts(dumped)["files"].split(), "site.txt"])
    for path in (dumped, *dumped.iterdir()):
        assert path.stat().st_mode & 0o077 == 0
    for name, content in contents(dumped).items():
        assert b"SECRET" not in content, name
        assert bytes(slurm.folder) not in content, name


def test_the_folder_is_read_with_its_includes_limits_drains_and_reservations(dumped):
    machine = read_site(dumped).workload.machine
    assert machine.partitions["main"].billing == {"cores": 1, "gpus": 4}
    assert (machine.accounts["physics"].parent, machine.accounts["physics"].max_accruing) == ("science", 7)
    assert machine.qos["normal"].account_max_submitted == 90
    assert [(event["NodeName"], event["State"]) for event in table(dumped / "events.txt")] == [("n2", "DRAIN")]
    assert [(row["Name"], row["NodeName"]) for row in table(dumped / "reservations.txt")] == [("course", "n1")]
    assert "DAILY" in (dumped / "reservations-live.txt").read_text()


def test_an_ordinary_user_is_told_that_jobs_are_hidden_and_gets_shorter_pieces(slurm):
    assert "ann is not allowed to see every job" in script(slurm, "by-ann", "--days=1", user="ann").stderr
    assert [job["JobID"] for job in table(slurm.work / "by-ann/jobs.sacct")] == ["1", "4_[1-9%2]"]
    assert facts(slurm.work / "by-ann")["all_jobs"] == "no"


def test_an_operator_sees_every_job_and_those_that_ran_are_replayed(slurm, dumped):
    assert "Warning" not in script(slurm, "by-eve", "--days=1", "--no-lead-in", user="eve").stderr
    assert facts(slurm.work / "by-eve")["history"] == facts(slurm.work / "by-eve")["start"]
    assert table(slurm.work / "by-eve/jobs.sacct") == table(dumped / "jobs.sacct")
    assert facts(slurm.work / "by-eve")["all_jobs"] == "yes"
    site = read_site(slurm.work / "by-eve")
    assert sorted(map(str, simulate(site.workload, site.policy).jobs["job_id"].to_pylist())) == ["1", "5"]


def test_an_older_slurm_without_a_readable_conf_gives_what_it_can(slurm, dumped, tmp_path):
    path = wrapped(
        slurm,
        tmp_path,
        sacct='case $* in *SubmitLine*) exit 1 ;; --helpformat) $real "$@" | sed s/SubmitLine//; exit ;; esac',
        sacctmgr="""case $* in *LimitFactor*) echo "Unknown field 'limitfactor'" >&2; exit 1 ;; esac""",
        sdiag="echo 'sdiag: no permission' >&2; exit 1",
        scontrol='$real "$@" | sed "/^SLURM_CONF/d"; exit',
        **dict.fromkeys(["squeue", "sinfo", "sshare"], ""),
    )
    warnings = script(slurm, "old", "--days", "1", variables=[*path, "SLURM_CONF=/gone"]).stderr
    folder = slurm.work / "old"
    assert "sdiag.txt is left out, because sdiag failed (sdiag: no permission)" in warnings
    assert facts(folder).items() >= {"failed": "sdiag.txt", "conf": "scontrol"}.items()
    assert "SubmitLine" not in table(folder / "jobs.sacct")[0]
    assert table(folder / "qos.txt")[0].keys() == table(dumped / "qos.txt")[0].keys() - {"LimitFactor"}
    assert b"SECRET" not in b"".join(contents(folder).values())
    rebuilt, copied = read_site(folder), read_site(dumped)
    assert rebuilt.workload.machine.nodes == copied.workload.machine.nodes
    assert rebuilt.workload.machine.partitions == copied.workload.machine.partitions
    assert rebuilt.policy.settings == copied.policy.settings


def test_another_cluster_gets_neither_the_jobs_nor_the_settings_of_this_one(slurm, dumped):
    assert "slurm.conf is left out" in script(slurm, "retired", "--cluster", "retired", "--days=1").stderr
    assert table(slurm.work / "retired/jobs.sacct") == []
    for folder, cluster in ((slurm.work / "retired", "retired"), (dumped, "test")):
        assert {row["Cluster"] for row in table(folder / "assoc.txt")} == {cluster}


def test_an_earlier_dump_is_replaced_only_by_a_whole_one_and_only_if_forced(slurm, dumped, tmp_path):
    folder = Path(shutil.copytree(dumped, slurm.work / "earlier"))
    (folder / "notes").write_text("mine")
    (folder / "sdiag.txt").rename(folder / "sdiag.txt.gz")
    before = contents(folder)
    assert "--force" in script(slurm, "earlier", status=2).stderr
    failing = wrapped(slurm, tmp_path, sacct="case $* in *-S*) echo 'no database' >&2; exit 1 ;; esac")
    assert "no database" in script(slurm, "earlier", "--force", variables=failing, status=1).stderr
    assert contents(folder) == before
    script(slurm, "earlier", "--force", "--days=1")
    assert contents(folder).keys() == {*contents(dumped), "notes"}
    assert facts(folder)["start"] != facts(dumped)["start"]


def test_a_stopped_dump_leaves_nothing(slurm, tmp_path):
    path = wrapped(slurm, tmp_path, sacct=f"case $* in *-S*) touch {tmp_path}/busy; sleep 100 ;; esac")
    command = [*slurm.prefix(), *path, f"PYTHONPATH={Path(__file__).parents[2]}", *SCHEDLAB, "site", "dump", "stopped"]
    with background(*command, stderr=subprocess.PIPE) as outer:
        until((tmp_path / "busy").exists)
        assert [name[0] for name in os.listdir(slurm.work / "stopped")] == ["."]
        os.kill(int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text()), signal.SIGTERM)
        assert "nothing was changed" in outer.communicate(timeout=60)[1]
        assert outer.returncode == 128 + signal.SIGTERM
    assert not (slurm.work / "stopped").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("new --cluster other", "has no cluster other. Give --cluster one of these: retired test"),
        ("new --days 0", "--days is 0"),
        ("new --days", "--days needs a value"),
        ("new --start 2025-02-30", "--start is 2025-02-30"),
        ("new --start 2999-01-01", "--start is 2999-01-01"),
        ("new --days 3 --start 2025-01-01", "not both"),
        ("new --frce", "no option --frce"),
        ("dump.sh", "is a file"),
        (".. --force", "they are no dump"),
        ("", "name the folder"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(slurm, arguments, message):
    assert message in script(slurm, *arguments.split(), status=2).stderr
    assert not (slurm.work / "new").exists()


def test_the_command_prints_its_script_and_says_when_slurm_is_missing(schedlab, tmp_path):
    (tmp_path / "dump.sh").write_text(schedlab("site", "dump", "--script").out)
    assert "takes no folder" in schedlab("site", "dump", "here", "--script", status=2).err
    for name in ("env", "sed", "date"):
        (tmp_path / name).symlink_to(shutil.which(name))
    assert "login node" in run("/bin/sh", "dump.sh", "here", status=2, env={"PATH": str(tmp_path)}).stderr


@pytest.mark.parametrize("user", ["eve", "bob"])
def test_a_live_forecast_leaves_nothing_behind_and_tells_an_ordinary_user_that_jobs_are_hidden(
    slurm, schedlab, tmp_path, monkeypatch, user
):
    (scratch := tmp_path / "scratch").mkdir()
    for name in ("sacct", "sacctmgr", "scontrol", "squeue", "sinfo", "sshare", "sdiag", "id"):
        (tmp_path / name).write_text(f'#!/bin/sh\nexec {shlex.join([*slurm.prefix(user), shutil.which(name)])} "$@"\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    answer = json.loads(schedlab("when", "--json", "--days=1", "--set=draws=9").out)
    assert [(job["job_id"], job["reason"]) for job in answer["not_forecast"]] == [("2", "held")]
    assert [job["job_id"] for job in answer["jobs"]] == (
        [f"4_{task}" for task in range(1, 10)] if user == "eve" else []
    )
    assert all(job["starts_in_low"] > 29 * 86_400 for job in answer["jobs"])
    assert ("This forecast cannot be trusted" in " ".join(answer["summary"])) == (user == "bob")
    assert list(scratch.iterdir()) == []


def test_the_first_step_of_the_tutorial_on_purchases(slurm):
    def schedlab(*words, cwd):
        return run(*slurm.prefix(), f"PYTHONPATH={Path(__file__).parents[2]}", *SCHEDLAB, *words)

    Tutorial("decide-a-purchase", slurm.work).follow(schedlab, "Collect the data")
    assert "The queue at the time of the dump" in " ".join(
        in_this_process("why", "mysite", cwd=slurm.work).stdout.split()
    )
