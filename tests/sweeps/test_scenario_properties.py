"""Random scenarios on random sites: no work vanishes, every limit is kept, and no key causes a traceback."""

import json
import os
import random
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest

from sim_engine import InputError
from sim_engine.base.documents import validate
from sweeps.scenarios.change import Change
from sweeps.scenarios.description import describe
from sweeps.scenarios.waits import ROW, job_waits
from tests.support.scenarios import today_of
from tests.support.site_folders import EVENTS, RESERVATIONS, date, lines, ran, waiting, write_folder

ROUNDS = 10 if os.environ.get("SCHEDLAB_TEST_LONG") else 1
CONF = """ClusterName=one
NodeName=c[1-6] CPUs=8 RealMemory=8000 Features=old
NodeName=a[1-2] CPUs=8 RealMemory=8000 Gres=gpu:a100:4
NodeName=v1 CPUs=8 RealMemory=8000 Gres=gpu:v100:4
PartitionName=cpu Nodes=c[1-6] Default=YES MaxTime=8:00:00
PartitionName=gpu Nodes=a[1-2],v1 MaxTime=8:00:00
PartitionName=spare Nodes=c[5-6] MaxTime=8:00:00
AccountingStorageEnforce=limits
PriorityWeightFairshare=1000
"""


def random_site(folder, rng):
    """Its GPU jobs have whole numbers of cores for each GPU, so that narrowing can keep both kinds of work."""
    jobs = [ran(0, 0.25, JobID=99, NCPUS=1, Partition="cpu")]  # which every scenario accepts
    for at in range(1, 41):
        hours, nodes, gpus = rng.randint(1, 32) / 4, rng.choice([1, 1, 2, 4]), rng.choice([0, 0, 1, 2, 4])
        nodes = 1 if gpus else nodes
        cores, tres, options = nodes * rng.randint(1, 8), "", []
        if gpus:
            cores = gpus * rng.randint(1, 2)
            tres = f",gres/gpu={gpus}" + rng.choice(["", f",gres/gpu:a100={gpus}", f",gres/gpu:v100={gpus}"])
        elif nodes <= 2 and rng.random() < 0.3:
            options.append("-p cpu,spare")
        if jobs and rng.random() < 0.2:
            options.append(f"--dependency=afterany:{rng.choice(jobs)['JobID']}")
        fields = {"JobID": at, "User": f"u{at % 3}", "NCPUS": cores, "Partition": "gpu" if gpus else "cpu"}
        fields |= {"ReqTRES": f"cpu={cores},mem={500 * cores}M{tres}", "SubmitLine": f"sbatch {' '.join(options)} x"}
        fields |= {"ElapsedRaw": round(hours * rng.randint(600, 3600)), "Eligible": date(at / 4 + rng.choice([0, 0.3]))}
        jobs.append((waiting if at % 13 == 0 else ran)(at / 4, hours, nodes, **{"Start": date(at / 4 + 0.5)} | fields))
        jobs[-1] |= {"Start": "Unknown", "ElapsedRaw": 0} if at % 13 == 0 else {}
    events = lines(EVENTS, f"one|c2|{date(3)}|{date(6)}|DRAIN|disk|root")
    booked = lines(RESERVATIONS, f"one|course|cpu=16|{date(9)}|{date(11)}|c[3-4]|")
    files = {"events": events, "reservations": booked, "qos": lines("Name|Priority", "normal|0")}
    return write_folder(folder, jobs, CONF, **files)


def random_limits(rng):
    limits = {"cpu": rng.randint(2, 20), "gres/gpu": rng.randint(1, 4), "minutes": rng.randint(30, 500)}
    limits |= {"nodes": rng.randint(1, 4), "per node": rng.randint(2, 8)}
    kind = rng.choice(["MaxTRES", "MaxTRESPU", "GrpTRES"])
    words = {kind: f"cpu={limits['cpu']},gres/gpu={limits['gres/gpu']}", "MaxTRESPerNode": f"cpu={limits['per node']}"}
    keys = {"qos": {"normal": words}, "partitions": {"DEFAULT": {"MaxNodes": limits["nodes"]}}}
    rng.choice([words, keys["partitions"]["DEFAULT"]])["time"] = limits["minutes"]
    for own, word in ((words, "MaxWall"), (keys["partitions"]["DEFAULT"], "MaxTime")):
        own |= {word: own.pop("time")} if "time" in own else {}
    keys["remove_nodes"] = rng.sample(["v100", "c[1-3]", "c[5-6]", "a2"], rng.randint(0, 3))
    return keys, limits


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4 * ROUNDS))
def test_the_default_keeps_all_work_every_limit_and_every_dependency(tmp_path, seed):
    rng = random.Random(seed)
    window = [(), ("start=3h",), ("start=3h", "warmup=1h"), ("load=3",)][seed % 4]
    today = today_of(random_site(tmp_path / "site", rng), *window)
    jobs, measured = today.jobs, today.jobs.measured
    for _ in range(3):
        keys, limits = random_limits(rng)
        variant = today.apply(validate(Change, keys))
        result = variant.run()
        log, row = result.workload, result.workload.jobs[ROW].to_numpy()
        start, end = (result.jobs[name].to_numpy() for name in ("start", "end"))
        for name in ("size", "gpus"):
            done = np.bincount(row, (end - start) * log.amounts(name), len(jobs))
            assert done == pytest.approx(jobs.replayed_runtime * jobs.amounts(name)), keys
        assert (variant.affected.lost_work, variant.affected.added_work, variant.affected.lost_gpu_work) == (0, 0, 0)
        assert variant.affected.affected_jobs > 0
        assert sorted(job_waits(result).row.tolist()) == list(range(len(jobs))[measured])

        assert log.size.max() <= limits["cpu"]
        assert log.amounts("gpus").max() <= limits["gres/gpu"]
        assert log.amounts("nodes").max() <= limits["nodes"]
        assert (log.size / log.amounts("nodes")).max() <= limits["per node"]
        assert max(log.limit.max(), (end - start).max() - 1e-6) <= 60 * limits["minutes"]

        spans = defaultdict(list)
        for job, *span in zip(log.jobs["job_id"].to_pylist(), start, end, strict=True):
            spans[str(job)].append(span)
        for own in spans.values():
            assert all(earlier[1] <= later[0] for earlier, later in pairwise(own))
        for job, before in zip(*(jobs.jobs[name].to_pylist() for name in ("job_id", "depends_on")), strict=True):
            if before in spans:
                assert spans[str(job)][0][0] >= spans[before][-1][1]


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["clamp", "reject"])
def test_the_work_that_is_reported_as_lost_is_the_work_that_does_not_run(tmp_path, rule):
    rng = random.Random(rule)
    today = today_of(random_site(tmp_path / "site", rng))
    for _ in range(3 * ROUNDS):
        variant = today.apply(validate(Change, random_limits(rng)[0] | {"refused": rule}))
        table = variant.run().jobs
        done = ((table["end"].to_numpy() - table["start"].to_numpy()) * table["size"].to_numpy()).sum()
        assert variant.affected.lost_work == pytest.approx(today.jobs.logged_work - done)
        assert variant.affected.lost_work > 0


GOOD = [
    {"slurm": {"PriorityWeightAge": 5, "SchedulerParameters": {"bf_window": 60}, "PriorityMaxAge": "1-0"}},
    {"slurm": {"PreemptType": "preempt/qos", "PreemptMode": "REQUEUE", "Licenses": "a:1", "PriorityFlags": "MAX_TRES"}},
    {"partitions": {"cpu": {"MaxTime": 240, "Nodes": "c[1-4]", "TRESBillingWeights": "CPU=1", "QOS": "normal"}}},
    {"qos": {"normal": {"MaxTRESPU": "cpu=16", "Flags": "NoReserve", "UsageFactor": 2, "GraceTime": 5}}},
    {"accounts": {"lab": {"Fairshare": 2, "MaxWall": 300}}, "users": {"u1": {"Account": "lab", "MaxJobs": 2}}},
    {"add_nodes": {"like": "a1", "count": 1, "gpus": 8, "gpu_type": "h", "memory": "9G", "partitions": ["gpu"]}},
    {"add_nodes": {"cores": 4, "memory": "1G", "hosts": "x[1-2]", "name": "x", "partitions": "cpu", "weight": 0}},
    {"remove_nodes": [{"like": "c1", "count": 2}, {"hosts": "v1"}]},
    {"merge": {"all": ["cpu", "spare"]}, "refused": {"too_long": "clamp", "restart": 60}},
    {"maintenance": {"start": "1h", "duration": "1h", "every": "1d", "nodes": {"c1": 1}}},
    {"reservations": {"x": {"start": "2025-02-03 02:00", "duration": "2h", "hosts": "c1", "users": ["u1"]}}},
    {"preemptible": {"name": "low", "share": 0.5, "lifts": "all", "also_in": ["spare"], "saves_every": "1h"}},
    {"move": {"partition": "cpu", "max_size": 8, "users": ["u1"], "to": {"partition": "spare", "constraint": "old"}}},
    {"set": {"machine.nodes.c1.count": 2, "order.age": 1, "machine.qos.normal": {"priority": 1}, "machine.size": None}},
    {"policy": "easy", "slurm_dumps": ["qos.txt"], "slurm_conf": "slurm.conf"},
]
JUNK = [
    None,
    True,
    False,
    0,
    -1,
    1,
    7,
    0.5,
    1e30,
    10**30,
    float("nan"),
    "",
    " ",
    "x",
    "é\n<b>",
    "c[9-1]",
    "a=b,=",
    "\0",
]
JUNK += [
    "DEFAULT",
    "cpu",
    "gpu",
    "c1",
    "root",
    "normal",
    "1-0",
    "UNLIMITED",
    "parent",
    "machine",
    "machine.",
    "٣",
    "1.2.3h",
]
JUNK += [[], {}, [[]], [None], ["cpu", "cpu"], {"x": 1}, {"x": {}}, {"count": 0}]


def mutated(value, rng):
    if isinstance(value, dict) and value and rng.random() < 0.93:
        key, draw = rng.choice(sorted(value)), rng.random()
        rest = {own: item for own, item in value.items() if own != key}
        if draw < 0.15:
            return rest | ({str(rng.choice(JUNK)): value[key]} if draw < 0.1 else {})
        return rest | {key: mutated(value[key], rng)}
    if isinstance(value, list) and value and rng.random() < 0.7:
        return [mutated(value[0], rng), *value[1:]]
    return rng.choice(JUNK)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(ROUNDS))
def test_any_keys_give_a_replay_or_a_clear_error(tmp_path, seed):
    rng = random.Random(seed)
    today = today_of(random_site(tmp_path / "site", rng), *["start=3h"][: seed % 2])
    applied = 0
    for keys in [*GOOD, *(mutated(rng.choice(GOOD) | rng.choice([{}, *GOOD]), rng) for _ in range(100))]:
        try:
            scenario = validate(Change, keys)
            stored = json.loads(json.dumps(scenario.model_dump(mode="json", exclude_defaults=True), allow_nan=False))
            assert validate(Change, stored) == scenario
            assert describe(scenario).isprintable()
            today.review(scenario)
            variant = today.apply(scenario)
        except InputError:
            assert keys not in GOOD
            continue
        waits = job_waits(variant.run())
        assert len(waits.row) + variant.affected.counts.get("rejected", 0) == len(today.jobs), keys
        assert np.isfinite(waits.wait).all(), keys
        applied += 1
    assert applied > len(GOOD) + 10
