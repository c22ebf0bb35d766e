"""A made-up campus cluster of 500 shared nodes, as the folder that `schedlab site dump` would write.

It has fair share among 400 users in 40 accounts, limits per user and account, two types of GPU, arrays and
dependencies. Two million jobs make a year. The recorded starts are those of schedlab's own replay.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import schedlab
from sim_engine.base.units import DAY, HOUR, YEAR

USERS, ACCOUNTS = 400, 40
JOBS_PER_YEAR = 2_000_000

_EPOCH = 1_767_225_600  # 2026-01-01
_CORES, _GPUS = 460 * 32, 40 * 4
_CONF = """ClusterName=campus
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
AccountingStorageEnforce=associations,limits,qos
AccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/gpu:v100
PriorityType=priority/multifactor
PriorityWeightAge=2000
PriorityWeightFairshare=10000
PriorityWeightJobSize=1000
SchedulerParameters=bf_continue,bf_window=4320
NodeName=c[001-440] CPUs=32 RealMemory=192000
NodeName=m[01-20] CPUs=32 RealMemory=768000 Weight=5
NodeName=a[01-24] CPUs=32 RealMemory=384000 Gres=gpu:a100:4 Weight=20
NodeName=v[01-16] CPUs=32 RealMemory=384000 Gres=gpu:v100:4 Weight=10
PartitionName=cpu Nodes=c[001-440],m[01-20] Default=YES MaxTime=3-0
PartitionName=gpu Nodes=a[01-24],v[01-16] MaxTime=3-0 TRESBillingWeights="CPU=1,GRES/gpu=8"
"""
_LIMITS = np.array([0.25, 1, 2, 4, 8, 12, 24, 48, 72]) * HOUR


def _jobs(count: int, load: float, seed: int) -> dict[str, Any]:
    """Submissions are arrays, jobs on a part of a node, parallel jobs on whole nodes, and GPU jobs."""
    random = np.random.default_rng(seed)
    kind = random.choice(4, count, p=[0.03, 0.62, 0.2, 0.15])
    tasks = np.where(kind == 0, np.minimum(random.lognormal(3, 1, count).astype(int) + 2, 1000), 1)
    submission = np.repeat(np.arange(count), tasks)[:count]
    task = np.arange(count) - (np.cumsum(tasks) - tasks)[submission]
    nodes = np.where(kind == 2, random.choice([1, 2, 4, 8, 16, 64], count, p=[0.4, 0.25, 0.2, 0.1, 0.04, 0.01]), 1)
    gpus = (kind == 3) * random.choice([1, 1, 1, 2, 4], count)
    small = np.where(kind == 0, random.choice([1, 1, 2, 4], count), random.choice([1, 2, 4, 8, 16], count))
    size = np.select([kind == 2, kind == 3], [32 * nodes, 4 * gpus], small)
    memory = size * np.where(kind == 1, random.choice([2000, 4000, 4000, 12_000], count), 4000)
    user = np.minimum(random.zipf(1.2, count) % USERS, random.integers(0, USERS, count))
    columns = {"nodes": nodes, "gpus": gpus, "size": size, "memory": memory, "user": user, "is_array": kind == 0}
    columns |= {"typed": random.random(count) < 0.3, "usual": random.lognormal(0, 1.2, count)}
    columns |= {"margin": random.choice([1.2, 2, 4], count), "depends": (kind == 1) & (random.random(count) < 0.05)}
    jobs = {name: values[submission] for name, values in columns.items()}

    span, usual = count / JOBS_PER_YEAR * YEAR, jobs.pop("usual")
    for members, held, capacity in ((jobs["gpus"] == 0, jobs["size"], _CORES), (jobs["gpus"] > 0, jobs["gpus"], _GPUS)):
        for _ in range(3):  # the longest runs are cut, so the load needs a second look
            usual[members] = np.minimum(usual * load * capacity * span / (usual * held)[members].sum(), 2.5 * DAY)[
                members
            ]
    limit = _LIMITS[np.minimum(np.searchsorted(_LIMITS, usual * jobs.pop("margin")), len(_LIMITS) - 1)]
    runtime = np.clip(usual * random.uniform(0.8, 1.2, count), 1, limit).astype(int)
    submit = np.sort(random.uniform(0, span, submission[-1] + 1)).astype(int)[submission] + _EPOCH
    return jobs | {"id": submission + 1, "task": task, "submit": submit, "runtime": runtime, "limit": limit.astype(int)}


def _text(*parts: Any) -> pa.Array:
    texts = [part if isinstance(part, str) else pa.array(part).cast(pa.string()) for part in parts]
    return pc.binary_join_element_wise(*texts, "")


def _write_jobs(path: Path, jobs: dict[str, Any], ids: pa.Array, start: np.ndarray) -> None:
    def date(seconds: np.ndarray) -> pa.Array:
        return pc.strftime(pa.array(seconds.astype("datetime64[s]")), "%Y-%m-%dT%H:%M:%S")

    has_gpus = jobs["gpus"] > 0
    gpus = pc.if_else(has_gpus, _text(",gres/gpu=", jobs["gpus"]), "")
    typed = pc.if_else(has_gpus & jobs["typed"], _text(",gres/gpu:a100=", jobs["gpus"]), "")
    tres = _text("cpu=", jobs["size"], gpus, typed, ",mem=", jobs["memory"], "M,node=", jobs["nodes"])
    after = pc.if_else(jobs["depends"] & (jobs["id"] > 1), _text(" --dependency=afterany:", jobs["id"] - 1), "")
    columns = {
        "JobID": ids,
        "User": _text("u", jobs["user"]),
        "Account": _text("a", jobs["user"] % ACCOUNTS),
        "Partition": pc.if_else(has_gpus, "gpu", "cpu"),
        "QOS": "normal",
        "Submit": date(jobs["submit"]),
        "Eligible": date(jobs["submit"]),
        "Start": date(start),
        "End": date(start + jobs["runtime"]),
        "ElapsedRaw": _text(jobs["runtime"]),
        "TimelimitRaw": _text(jobs["limit"] // 60),
        "State": "COMPLETED",
        "NNodes": _text(jobs["nodes"]),
        "NCPUS": _text(jobs["size"]),
        "ReqTRES": tres,
        "AllocTRES": tres,
        "SubmitLine": _text("sbatch -t ", jobs["limit"] // 60, after, " job", jobs["id"], ".sh"),
    }
    with path.open("w") as file:
        print("|".join(columns), *pc.binary_join_element_wise(*columns.values(), "|").to_pylist(), sep="\n", file=file)


def write_site(folder: Path, jobs: int, load: float = 0.85, seed: int = 0) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "slurm.conf").write_text(_CONF)
    (folder / "qos.txt").write_text("Name|Priority|MaxTRESPU|MaxJobsPU\nnormal|0|cpu=4096,gres/gpu=48|1000\n")
    rows = ["Cluster|Account|User|ParentName|Share|GrpTRES", "campus|root|||1|"]
    rows += [f"campus|a{account}||root|{1 + account % 4}|cpu=6144" for account in range(ACCOUNTS)]
    rows += [f"campus|a{user % ACCOUNTS}|u{user}||1|" for user in range(USERS)]
    (folder / "assoc.txt").write_text("\n".join(rows) + "\n")

    table = _jobs(jobs, load, seed)
    ids = pc.if_else(table["is_array"], _text(table["id"], "_", table["task"]), _text(table["id"]))
    _write_jobs(folder / "jobs.sacct", table, ids, table["submit"])
    site = schedlab.read_site(folder)
    replayed = schedlab.simulate(site.workload, site.policy).jobs
    start = table["submit"].copy()
    start[pc.index_in(replayed["job_id"].cast(pa.string()), ids).to_numpy()] += replayed["wait"].to_numpy().astype(int)
    _write_jobs(folder / "jobs.sacct", table, ids, start)
    return folder
