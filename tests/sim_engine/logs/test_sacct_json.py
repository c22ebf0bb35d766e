"""`sacct --json` in the layouts of Slurm's releases, against the text of the same jobs."""

import json
import random

import pytest

from sim_engine import InputError
from tests.support import logs

RELEASES = [(21, 8), (22, 5), (23, 2), (23, 11), (25, 11)]
JOBS = [
    logs.job(11, gpus=1, held=20),
    logs.job(12, array=(10, 0), user="bo"),
    logs.job(13, part=(13, 0)),
    logs.job(14, minutes=None),
    logs.job(15, state="REQUEUED"),
]


def record(job, release):
    def optional(number, infinite=False):
        wrapped = {"set": number is not None, "infinite": infinite, "number": number or 0}
        return wrapped if release >= (23, 2) else number

    state, eligible = job.get("state", "COMPLETED"), job["submit"] + job.get("held", 0)
    (array, task), (whole, part) = job.get("array", (0, None)), job.get("part", (0, None))
    counts = {"cpu": logs.cpus(job), "mem": job["megabytes"], "energy": -2, "node": job["nodes"]}
    tres = [{"type": kind, "name": "" if release >= (23, 2) else None, "count": n} for kind, n in counts.items()]
    return {
        "job_id": job["id"],
        "array": {"job_id": array, "task_id": optional(task), "task": ""},
        "het": {"job_id": whole, "job_offset": optional(part)},
        "user": job["user"],
        "account": "physics",
        "qos": "high",
        "partition": "main",
        "name": "a|b\n\udcff",
        "nodes": "n[1-2]",
        "reservation": {"id": 0, "name": "" if release >= (23, 2) else 0},
        "state": {"current": state if release < (23, 11) else ["PENDING", state] if state == "REQUEUED" else [state]},
        "required": {"CPUs": 1, "memory_per_cpu": optional(None), "memory_per_node": optional(1)},
        "time": {
            "submission": job["submit"],
            "eligible": eligible,
            "start": eligible if release == (21, 8) else logs.start(job),
            "end": logs.end(job) + 100,
            "suspended": 100,
            "elapsed": job["runtime"],
            "limit": optional(job["minutes"], infinite=job["minutes"] is None),
        },
        "tres": {"allocated": [*tres, {"type": "gres", "name": "gpu", "count": job["gpus"]}], "requested": []},
        "steps": [{"step": {"id": "11.batch"}}],
    }


def document(release, jobs=JOBS):
    return {"meta": {"plugin": {}}, "jobs": [record(job, release) for job in jobs], "errors": []}


def as_text():
    rows = ["JobID|User|Account|QOS|Partition|Submit|Eligible|Start|ElapsedRaw|TimelimitRaw|State|AllocTRES"]
    for job, name in zip(JOBS, ["11", "10_0", "13+0", "14", "15"], strict=True):
        times = job["submit"], job["submit"] + job.get("held", 0), logs.start(job), job["runtime"]
        tres = f"cpu=8,gres/gpu={job['gpus']},mem=500M,node=2"
        rest = job["minutes"] or "UNLIMITED", job.get("state", "COMPLETED"), tres
        rows.append("|".join(map(str, [name, job["user"], "physics|high|main", *times, *rest])))
    return "\n".join(rows)


@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_it_equals_the_text(read, release):
    wanted = read(as_text()).jobs.to_pylist()
    assert read(json.dumps(document(release), indent=2)).jobs.to_pylist() == wanted
    assert read(json.dumps(document(release)["jobs"]), format="sacct").jobs.to_pylist() == wanted


def test_jobs_that_did_not_run_or_end(read):
    content = document((23, 11))
    _, pending, cancelled, running, _ = content["jobs"]
    pending["array"]["task"], pending["state"]["current"] = "1-5", ["PENDING"]
    pending["time"] |= {"start": 0, "end": 0, "elapsed": 0}
    cancelled["nodes"] = "None assigned"
    running["time"]["end"] = 0
    assert read(json.dumps(content)).set_aside == {"never_started": 2, "still_running": 1}
    with pytest.raises(InputError, match="holds no jobs"):
        read(json.dumps(document((23, 11), [])))


@pytest.mark.slow
def test_damage_is_refused_with_its_job_or_harms_no_other(read):
    draw, sound = random.Random(0), logs.held(read(json.dumps(document((23, 11), JOBS[:1]))))[0]
    for _ in range(150):
        content = document((23, 11), JOBS[:2])
        owner = content["jobs"][1]
        while isinstance(owner[key := draw.choice(list(owner))], dict) and draw.random() < 0.8:
            owner = owner[key]
        owner[key] = draw.choice([None, "x", [], [1], {}, {"a": 1}, -1, 1e300, 10**400, True, float("nan"), [{}]])
        try:
            outcome = logs.held(read(json.dumps(content), 10**6))
        except InputError as error:
            outcome = str(error)
        assert "my.log, job 2" in outcome or any(job | {"job_id": 11} == sound for job in outcome), (key, outcome)


@pytest.mark.parametrize("tasks", ["1-2,5", "0x26"])
def test_the_whole_queue(read, tasks):
    content = document((25, 11), [logs.job(11), logs.job(12, state="PENDING")])
    first, array = content["jobs"]
    first |= {"constraints": "a|b", "priority": {"set": True, "number": 7}, "submit_line": "sbatch --exclusive x"}
    array |= {"nodes": "None assigned", "submit_line": "sbatch -d afterok:11 x"}
    array["array"] = {"job_id": 12, "task": tasks, "limits": {"max": {"running": {"tasks": 2}}}}
    array["time"] |= {"start": 0, "end": 0, "elapsed": 0}
    expected = {
        "job_id": ["11", "12_1", "12_2", "12_5"],
        "constraint": ["a|b", "", "", ""],
        "exclusive": [True, False, False, False],
        "recorded_priority": [7, -1, -1, -1],
        "recorded_hosts": ["n[1-2]", "", "", ""],
        "depends_on": ["", "11", "11", "11"],
        "array_throttle": [0, 2, 2, 2],
    }
    assert read(json.dumps(content), whole_queue=True).jobs.select(expected).to_pydict() == expected
