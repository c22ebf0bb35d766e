"""The preset `slurm`, as read from a real controller's files, against that controller."""

import subprocess
import time

import numpy as np
import pytest

import policies
from policies import read_slurm
from policies.slurm.dumps import COMMANDS
from sim_engine import Simulation, Workload, simulate
from tests.support.accounted_slurm import accounted_slurm
from tests.support.machines import factors_of, with_columns
from tests.support.system import until

CONF = """\
PriorityType=priority/multifactor
PriorityWeightJobSize=6000
PriorityWeightPartition=2500
PriorityWeightQOS=4000
AccountingStorageEnforce=limits,qos
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=1,bf_resolution=1,bf_window=10000
NodeName=n[1-6] CPUs=1
PartitionName=plain Nodes=ALL Default=YES State=DOWN
PartitionName=better Nodes=ALL PriorityJobFactor=4 State=DOWN
PartitionName=dear Nodes=ALL TRESBillingWeights=CPU=10000
PartitionName=left Nodes=ALL QOS=pair
PartitionName=right Nodes=ALL QOS=pair
"""
MEMBERS = {"ann": "optics", "bob": "optics", "cy": "fluids", "di": "biology", "ed": "biology"}
ACCOUNTS = [
    "add qos high priority=100 maxjobsperuser=1",
    "add qos low priority=30",
    "add qos pair grpjobs=2",
    "add qos team maxjobsperaccount=3",
    "add qos bold grpjobs=3 flags=OverPartQOS",
    "add qos slim maxtresperuser=cpu=2",
    "add account physics fairshare=60",
    "add account biology fairshare=40",
    "add account optics parent=physics fairshare=3",
    "add account fluids parent=physics fairshare=1",
    *(
        f"add user {user} account={account} fairshare={len(user)} qos=normal,high,low,team,bold,slim"
        for user, account in MEMBERS.items()
    ),
]
JOBS = 30


@pytest.fixture(scope="module")
def slurm():
    with accounted_slurm(CONF, MEMBERS, ACCOUNTS) as running:
        yield running


def dump(slurm, *command):
    path = slurm.work / f"dump-{abs(hash(command))}.txt"
    path.unlink(missing_ok=True)
    if "dump" in command:
        slurm.run(*command, f"file={path}")
    else:
        path.write_text(slurm.run(*command))
    return path


def workload(seed=1):
    """Limits differ by five minutes or more, so that the real clock's pace decides nothing."""
    random = np.random.default_rng(seed)
    users = random.choice(list(MEMBERS), JOBS)
    plain = Workload.from_arrays(
        submit=np.zeros(JOBS),
        runtime=random.permutation(np.arange(JOBS) * 7 + 20),
        size=random.choice([1, 1, 1, 2, 2, 3, 4, 6], JOBS),
        limit=300 * random.choice(np.arange(10, 120), JOBS, replace=False),
        user=[list(MEMBERS).index(user) for user in users],
        machine_size=6,
    )
    return with_columns(
        plain,
        user_name=users,
        account=[MEMBERS[user] for user in users],
        partition=random.choice(["plain", "better"], JOBS),
        qos=random.choice(["normal", "low", "high"], JOBS),
        nice=random.choice([0, 0, 0, 500], JOBS),
    )


def submit(slurm, job):
    options = {"nodes": job["size"], "time": int(job["limit"] / 60), "job-name": job["job_id"], "output": "/dev/null"}
    options |= {key: job[key] for key in ("partition", "qos", "nice")}
    script = f"--wrap=until [ -e end-{job['job_id']} ]; do sleep 0.1; done"
    slurm.run("sbatch", *(f"--{key}={value}" for key, value in options.items()), script, user=job["user_name"])


@pytest.mark.slow
def test_jobs_start_in_the_predicted_order(slurm):
    """The test ends each job in its turn, and after each end compares what runs."""
    site = read_slurm(slurm.folder / "slurm.conf", [dump(slurm, "sacctmgr", "-P", "show", "qos")])
    jobs = workload().on(site.machine)
    simulation = Simulation(jobs, policies.make("slurm", site.settings))
    predicted = simulation.result().jobs.to_pylist()
    for job in jobs.jobs.to_pylist():
        submit(slurm, job)
    priorities = dict(line.split() for line in slurm.run("squeue", "-h", "-o", "%j %Q").splitlines())
    ours = np.maximum(1, np.floor(simulation.state.order.fixed + 1e-6))
    assert [int(priorities[str(job["job_id"])]) for job in predicted] == pytest.approx(ours, abs=1)

    def running():
        return sorted(map(int, slurm.run("squeue", "-h", "-t", "running,completing", "-o", "%j").split()))

    slurm.run("bash", "-c", "scontrol update partition=better state=up; scontrol update partition=plain state=up")
    ends = sorted({job["end"] for job in predicted})
    assert np.diff(ends).min() > 1
    for now in [0, *ends]:
        for job in predicted:
            if job["end"] == now:
                (slurm.work / f"end-{job['job_id']}").touch()
        expected = [job["job_id"] for job in predicted if job["start"] <= now + 1 and job["end"] > now]
        until(lambda: running() == expected, 30, lambda: f"at {now}: {running()}, and not {expected}")  # noqa: B023
        time.sleep(1.2)  # for a backfill cycle, which must start nothing more
        assert running() == expected, f"at {now}"

    def order(settings):
        starts = simulate(jobs, policies.make("slurm", settings)).jobs["start"].to_numpy()
        return np.argsort(starts, kind="stable").tolist()

    for other in ({"order.size": 0}, {"order.qos": 0}, {"order.partition": 0}, {"backfill.bf_max_job_test": 0}):
        assert order(site.settings | other) != order(site.settings), f"the order says nothing of {other}"


@pytest.mark.parametrize(
    "command",
    [
        "sshare -a",
        "sshare -a -l -P",
        COMMANDS[0],
        "sacctmgr -p show assoc tree",
        "sacctmgr show assoc format=Account,User,ParentName,Share",
        "sacctmgr show assoc tree",
        "sacctmgr dump test",
    ],
)
@pytest.mark.slow
def test_every_dump_gives_the_tree(slurm, command):
    accounts = read_slurm(None, [dump(slurm, *command.split())]).machine.accounts
    assert {name: (own.parent, own.shares, own.users) for name, own in accounts.items() if name != "root"} == {
        "physics": ("root", 60, {}),
        "biology": ("root", 40, {"di": 2, "ed": 2}),
        "optics": ("physics", 3, {"ann": 3, "bob": 3}),
        "fluids": ("physics", 1, {"cy": 2}),
    }
    assert accounts["root"].users == {"root": 1}


@pytest.fixture(scope="module")
def limited(slurm):
    """The site, once accounts and a user have limits."""
    changes = ["account physics set maxjobs=1", "account optics set maxjobs=3", "user bob set maxjobs=2"]
    for change in (*changes, "account biology set grpjobs=1 grptres=cpu=3"):
        slurm.run("sacctmgr", "-i", "modify", *change.split())
    until(lambda: "GrpJobs=1(" in slurm.run("scontrol", "show", "assoc_mgr", "flags=assoc", "accounts=biology"))
    return read_slurm(slurm.folder / "slurm.conf", [dump(slurm, *command.split()) for command in COMMANDS])


@pytest.mark.parametrize(
    "rows",
    [
        ["ann plain normal"] * 4 + ["bob plain normal"] * 3 + ["cy plain normal"] * 2,  # the nearest MaxJobs
        ["cy plain team"] * 4 + ["ann plain slim"] * 3,  # MaxJobsPA replaces it; MaxTRESPU does not
        ["di left normal", "ed right normal", "ann right normal", "ann left bold", "di plain normal"],
        ["di plain bold"] * 2 + ["ed left normal", "ed right normal", "ann left normal"],  # GrpTRES holds beside them
    ],
)
@pytest.mark.slow
def test_the_same_limits_hold_the_same_jobs(slurm, limited, rows):
    users, partitions, qos = zip(*map(str.split, rows), strict=True)
    numbers = [list(MEMBERS).index(user) for user in users]
    ones = np.ones(len(rows), int)
    plain = Workload.from_arrays(submit=ones.cumsum(), runtime=600 * ones, size=ones, user=numbers, machine_size=6)
    columns = {"user_name": users, "account": [MEMBERS[user] for user in users], "partition": partitions, "qos": qos}
    jobs = with_columns(plain, **columns, nice=0 * ones).on(limited.machine)
    predicted = simulate(jobs, policies.make("slurm", limited.settings)).jobs.to_pylist()
    expected = {str(job["job_id"]): job["wait"] < 60 for job in predicted}
    assert not all(expected.values())

    def queue():
        return [line.split() for line in slurm.run("squeue", "-h", "-o", "%j %T %r").splitlines()]

    slurm.run("bash", "-c", "rm -f end-*; scontrol update partition=plain state=up")
    try:
        for job in jobs.jobs.to_pylist():
            submit(slurm, job)
            until(
                lambda: all(state == "RUNNING" or "Limit" in why or "Max" in why for _, state, why in queue()),
                30,
                queue,
            )
        assert {name: state == "RUNNING" for name, state, _ in queue()} == expected
    finally:
        slurm.run("bash", "-c", "squeue -h -o %i | xargs -r scancel")
        until(lambda: not queue())


@pytest.fixture(scope="module")
def used(slurm):
    """Usage at a high price, so that sshare's whole numbers are exact enough."""
    slurm.run("bash", "-c", "squeue -h -o %i | xargs -r scancel")
    for user, nodes, seconds in (("ann", 2, 3), ("cy", 1, 2), ("di", 1, 3), ("ed", 2, 2)):
        slurm.run("sbatch", "-pdear", f"-N{nodes}", "-t1", "-o/dev/null", f"--wrap=sleep {seconds}", user=user)
    until(lambda: not slurm.run("squeue", "-h", "-pdear"))


@pytest.mark.parametrize("fair_tree", [True, False])
@pytest.mark.slow
def test_fair_share_equals_sshare(slurm, used, fair_tree):
    """A controller calculates shares when it starts."""
    slurm.run("scontrol", "shutdown", "slurmctld")
    until(lambda: subprocess.run([*slurm.prefix(), "test", "-e", slurm.folder / "slurmctld.pid"]).returncode)
    with (slurm.folder / "slurm.conf").open("a") as conf:
        conf.write("" if fair_tree else "PriorityFlags=NO_FAIR_TREE\n")
    subprocess.run([*slurm.prefix(), "slurmctld"], check=True)
    until(lambda: "UP" in subprocess.run([*slurm.prefix(), "scontrol", "ping"], capture_output=True, text=True).stdout)
    time.sleep(1)
    path = dump(slurm, "sshare", "-a", "-P", "-o", "Account,User,RawShares,RawUsage,FairShare")
    rows = [row for line in path.read_text().splitlines()[1:] if (row := line.split("|"))[1]]
    usage, theirs = ({row[1]: float(row[at]) for row in rows} for at in (3, 4))
    accounts = read_slurm(None, [path]).machine.model_dump(exclude_defaults=True)["accounts"]
    assert sum(usage.values()) > 50_000
    assert factors_of(accounts, usage, fair_tree) == pytest.approx(theirs, abs=1e-4)
