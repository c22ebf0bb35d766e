"""Writes conf/example-site: a made-up university cluster, as `schedlab site dump` would collect it.

Run it as `python -m benchmarks.example_site FOLDER`. Each user has a habit, and works in sessions that follow the
working week. The recorded starts and nodes are those of schedlab's own replay, with each submit a few seconds late.
"""

import gzip
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

import schedlab
from sim_engine.base.units import DAY, HOUR, WEEK
from sim_engine.machine.hostlist import expand_hosts

_HISTORY = datetime(2026, 1, 26)  # a Monday; times count from here
_START, _DUMP = WEEK, 9 * WEEK + 2 * DAY + 15 * HOUR
_CORES = 64
_LIMITS = np.array([0.5, 1, 2, 4, 8, 12, 24, 48]) * HOUR
_SHARES = {"physics": 30, "chemistry": 20, "biology": 15, "ml": 20, "climate": 15}

_CONF = """\
# A made-up cluster. No real job or person is in this folder.
ClusterName=example
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerType=sched/backfill
SchedulerParameters=bf_continue,bf_window=2880
AccountingStorageEnforce=associations,limits,qos
AccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/gpu:v100
GresTypes=gpu
PriorityType=priority/multifactor
PriorityDecayHalfLife=7-0
PriorityWeightAge=2000
PriorityWeightFairshare=10000
PriorityWeightJobSize=1000
PriorityWeightQOS=3000
NodeName=c[01-24] CPUs=64 RealMemory=256000
NodeName=m[01-02] CPUs=64 RealMemory=1024000 Weight=5
NodeName=v[01-02] CPUs=64 RealMemory=384000 Gres=gpu:v100:4 Weight=10
NodeName=a[01-05] CPUs=64 RealMemory=512000 Gres=gpu:a100:4 Weight=20
PartitionName=cpu Nodes=c[01-24],m[01-02] Default=YES MaxTime=2-0
PartitionName=gpu Nodes=v[01-02],a[01-05] MaxTime=2-0 TRESBillingWeights="CPU=1,GRES/gpu=16"
PartitionName=short Nodes=c[23-24] MaxTime=1:00:00 PriorityTier=2
"""
_QOS = "Name|Priority|MaxTRESPU|MaxJobsPU\nnormal|10|cpu=768,gres/gpu=8|\nhigh|100||2\n"
_README = """\
# An example site

This folder is what `schedlab site dump` collects, for a cluster that does not exist. Its jobs and users are generated,
and its recorded waits come from schedlab's own model of Slurm. So the replay matches the record more closely here than
it will at a real site.
"""


class Habit(NamedTuple):
    accounts: tuple[str, ...]
    users: int
    sessions: float  # of each user, per week
    partition: str
    cores: tuple[int, ...]  # more than a node has means whole nodes
    hours: float  # the median run time
    gpus: tuple[int, ...] = (0,)
    gpu_type: str = ""
    memory: int = 3000  # megabytes per core
    tasks: int = 0  # the median, if it submits arrays
    chains: bool = False


_HABITS = (
    Habit(("physics", "climate"), 12, 3.0, "cpu", (64, 128, 128, 256, 256, 512), 4.5),
    Habit(("climate",), 3, 1.5, "cpu", (256, 512), 5.0, chains=True),
    Habit(("chemistry", "physics"), 14, 5.0, "cpu", (8, 16, 16, 32, 64), 5.0),
    Habit(("biology",), 6, 1.5, "cpu", (1, 2, 4, 8), 0.8, tasks=12),
    Habit(("biology",), 4, 2.0, "cpu", (16, 32), 4.0, memory=24_000),
    Habit(("ml",), 14, 5.5, "gpu", (8,), 6.0, gpus=(1, 1, 2, 4), gpu_type="a100"),
    Habit(("chemistry", "ml", "biology"), 11, 5.0, "gpu", (8,), 4.0, gpus=(1, 1, 2, 2)),
    Habit(tuple(_SHARES), 10, 4.0, "short", (1, 4, 8, 16), 0.1),
)


@dataclass(frozen=True)
class Job:
    user: str
    account: str
    habit: Habit
    qos: str
    submit: int
    runtime: int
    limit: int
    cores: int
    gpus: int
    tasks: int
    follows: bool  # it depends on its user's previous job
    id: str = ""
    options: str = ""
    after: str = ""


def _users() -> Iterator[tuple[str, str, Habit]]:
    members = [(habit, number) for habit in _HABITS for number in range(habit.users)]
    for place, (habit, number) in enumerate(members, 1):
        yield f"u{place:02}", habit.accounts[number % len(habit.accounts)], habit


def _submissions(user: str, account: str, habit: Habit, random: np.random.Generator) -> Iterator[Job]:
    days = np.arange(math.ceil(_DUMP / DAY))
    sessions = random.poisson(habit.sessions / 5.6 * random.uniform(0.5, 1.5) * np.where(days % 7 < 5, 1, 0.3))
    usual, margin = habit.hours * HOUR * random.lognormal(0, 0.4), random.choice([1.5, 2, 4])
    longest = HOUR if habit.partition == "short" else _LIMITS[-1]
    for day in np.repeat(days, sessions):
        time, length = day * DAY + np.clip(random.normal(13.5, 3.2), 0, 24) * HOUR, usual * random.lognormal(0, 0.6)
        limit = min(_LIMITS[min(np.searchsorted(_LIMITS, length * margin), len(_LIMITS) - 1)], longest)
        gpus = int(random.choice(habit.gpus))
        cores = int(random.choice(habit.cores)) * max(gpus, 1)
        qos = "high" if random.random() < 0.04 and not habit.tasks else "normal"
        for number in range(1 if habit.tasks else 3 if habit.chains else min(random.geometric(0.5), 6)):
            fails = random.random() < 0.1
            runtime = int(np.clip(random.exponential(120) if fails else length * random.lognormal(0, 0.25), 5, limit))
            tasks = int(habit.tasks * random.lognormal(0, 0.7)) + 2 if habit.tasks else 0
            follows = habit.chains and number > 0
            if time < _DUMP:
                yield Job(user, account, habit, qos, int(time), runtime, int(limit), cores, gpus, tasks, follows)
            time += 2 if habit.chains else random.exponential(900)


def _jobs(seed: int) -> Iterator[Job]:
    """In the order of submission, with their ids, and with a row for each task of an array."""
    random, previous = np.random.default_rng(seed), dict[str, str]()
    submissions = [job for user in _users() for job in _submissions(*user, random)]
    for number, job in enumerate(sorted(submissions, key=lambda job: job.submit), 10_001):
        after, previous[job.user] = previous[job.user] if job.follows else "", str(number)
        options = f" --dependency=afterany:{after}" if after else f" --array=1-{job.tasks}%20" if job.tasks else ""
        if not job.tasks:
            yield replace(job, id=str(number), options=options, after=after)
        for task in range(1, job.tasks + 1):
            runtime = int(np.clip(job.runtime * random.lognormal(0, 0.15), 5, job.limit))
            yield replace(job, id=f"{number}_{task}", options=options, runtime=runtime)


def _date(time: float) -> str:
    return (_HISTORY + timedelta(seconds=math.ceil(time))).isoformat()


def _row(job: Job, start: float, hosts: str, eligible: float, dump: float) -> dict[str, object]:
    nodes, gpu_type, end = math.ceil(job.cores / _CORES), job.habit.gpu_type, start + job.runtime
    memory = job.cores * job.habit.memory
    tres = f"cpu={job.cores},mem={memory}M,node={nodes}" + (f",gres/gpu={job.gpus}" if job.gpus else "")
    asked = tres + (f",gres/gpu:{gpu_type}={job.gpus}" if gpu_type else "")
    got = tres + (f",gres/gpu:{'v100' if hosts.startswith('v') else 'a100'}={job.gpus}" if job.gpus else "")
    shape = f"-N{nodes} --ntasks-per-node={_CORES}" if nodes > 1 else f"-c{job.cores}"
    gres = f" --gres=gpu:{f'{gpu_type}:' if gpu_type else ''}{job.gpus}" if job.gpus else ""
    ending = "TIMEOUT" if job.runtime == job.limit else "COMPLETED"
    has_started = start <= dump
    return {
        "JobID": job.id,
        "User": job.user,
        "Account": job.account,
        "Partition": job.habit.partition,
        "QOS": job.qos,
        "Submit": _date(job.submit),
        "Eligible": _date(eligible) if eligible <= dump else "Unknown",
        "Start": _date(start) if has_started else "Unknown",
        "End": _date(end) if end <= dump else "Unknown",
        "ElapsedRaw": int(np.clip(dump - start, 0, job.runtime)),
        "TimelimitRaw": job.limit // 60,
        "State": ending if end <= dump else "RUNNING" if has_started else "PENDING",
        "NNodes": nodes,
        "NCPUS": job.cores,
        "ReqTRES": asked,
        "AllocTRES": got if has_started else "",
        "NodeList": hosts if has_started else "None assigned",
        "SubmitLine": f"sbatch -p {job.habit.partition} -t {job.limit // 60} {shape}{gres}{job.options}",
    }


def _write_jobs(folder: Path, rows: list[dict[str, object]]) -> None:
    lines = ["|".join(rows[0]), *("|".join(map(str, row.values())) for row in rows), ""]
    (folder / "jobs.sacct.gz").write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))


def _write_settings(folder: Path) -> None:
    assoc = ["Cluster|Account|User|ParentName|Share|QOS", "example|root|||1|normal,high"]
    assoc += [f"example|{account}||root|{shares}|normal,high" for account, shares in _SHARES.items()]
    assoc += [f"example|{account}|{user}||1|normal,high" for user, account, _ in _users()]
    events = ["Cluster|NodeName|TimeStart|TimeEnd|State"]
    for node, day, days in (("a03", 23.4, 3.1), ("c17", 36.6, 5.8), ("c05", 51.3, 1.2)):
        events.append(f"example|{node}|{_date(day * DAY)}|{_date((day + days) * DAY)}|DRAIN")
    closed, everything = 43 * DAY + 8 * HOUR, "a[01-05],c[01-24],m[01-02],v[01-02]"
    reservations = [
        "Cluster|Name|TimeStart|TimeEnd|Nodename|Flags",
        f"example|upgrade|{_date(closed)}|{_date(closed + 8 * HOUR)}|{everything}|MAINT",
    ]
    files = {"slurm.conf": _CONF, "qos.txt": _QOS, "README.md": _README}
    for name, lines in (("assoc.txt", assoc), ("events.txt", events), ("reservations.txt", reservations)):
        files[name] = "\n".join([*lines, ""])
    for name, text in files.items():
        (folder / name).write_text(text)


def _replayed(folder: Path) -> dict[str, tuple[float, str]]:
    """Each job's start and nodes."""
    site = schedlab.read_site(folder)
    simulation, machine = schedlab.Simulation(site.workload, site.policy), site.workload.machine
    assert machine
    names = [host for kind in machine.nodes.values() for host in expand_hosts(kind.hosts)]
    ids, hosts = simulation.workload.jobs["job_id"].to_pylist(), {}
    starts = schedlab.simulate(site.workload, site.policy).jobs["start"].to_numpy()
    for time in np.unique(starts):
        state = simulation.run(time).state
        claims, nodes = state.ledger.claims, state.ledger.tenancies.node  # type: ignore[attr-defined]
        for job in np.flatnonzero(starts == time):
            hosts[ids[job]] = ",".join(names[node] for node in nodes[claims.first[job] : claims.stop[job]])
    begin = site.workload.local_epoch - (_HISTORY - datetime(1970, 1, 1)).total_seconds()  # type: ignore[operator]
    return {name: (math.ceil(begin + start), hosts[name]) for name, start in zip(ids, starts, strict=True)}


def write_example(folder: Path, seed: int = 5) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "site.txt").unlink(missing_ok=True)
    _write_settings(folder)
    jobs = list(_jobs(seed))
    delays = np.random.default_rng(seed).integers(0, 10, int(_DUMP))
    late = np.maximum.accumulate([job.submit + delays[job.submit] for job in jobs])
    _write_jobs(
        folder,
        [_row(replace(job, submit=time), time, "", time, 2 * _DUMP) for job, time in zip(jobs, late, strict=True)],
    )
    record = _replayed(folder)
    ends = {job.id: record[job.id][0] + job.runtime for job in jobs}
    _write_jobs(folder, [_row(job, *record[job.id], max(job.submit, ends.get(job.after, 0)), _DUMP) for job in jobs])
    facts = {"version": 1, "cluster": "example", "start": _date(_START), "history": _date(0), "time": _date(_DUMP)}
    (folder / "site.txt").write_text("".join(f"{key}={value}\n" for key, value in facts.items()) + "all_jobs=yes\n")


if __name__ == "__main__":
    write_example(Path(sys.argv[1]))
