"""Slow, obvious writers of every format of log. They share no code with the readers."""

import json
from datetime import datetime, timedelta

from hypothesis import strategies as st

EPOCH = datetime(1970, 1, 1)


def job(number, **changes):
    values = {"submit": 1_700_000_000 + 100 * number, "wait": 7 * number, "runtime": 3000 + number, "minutes": 90}
    return {"id": number, **values, "nodes": 2, "per_node": 4, "megabytes": 500, "gpus": 0, "user": "ada"} | changes


JOBS = [job(11), job(12, user="bo", nodes=1, gpus=2), job(13, runtime=200_000, minutes=4000), job(14, per_node=16)]

jobs = st.lists(
    st.fixed_dictionaries(
        {
            "submit": st.integers(10**9, 2 * 10**9),
            "wait": st.integers(0, 10**6),
            "runtime": st.integers(1, 10**7),
            "minutes": st.integers(1, 10**5),
            "nodes": st.sampled_from([1, 2, 3, 1024, 1536]),
            "per_node": st.integers(1, 64),
            "megabytes": st.sampled_from([1, 500, 2048, 3000]),
            "gpus": st.integers(0, 8),
            "user": st.sampled_from(["ada", "bo", "zoë", "x.y-z"]),
        }
    ),
    min_size=1,
    max_size=6,
).map(lambda found: [job(number, **values) for number, values in enumerate(found, 11)])


def cpus(job):
    return job["nodes"] * job["per_node"]


def start(job):
    return job["submit"] + job["wait"]


def end(job):
    return start(job) + job["runtime"]


def expected(jobs, *columns):
    """What a workload must hold of these jobs."""
    rows = [
        {
            "job_id": job["id"],
            "submit": job["submit"],
            "runtime": job["runtime"],
            "limit": 60 * job["minutes"],
            "size": cpus(job),
            "recorded_wait": job["wait"],
            "nodes": job["nodes"],
            "memory": job["megabytes"] * 2**20 * cpus(job),
            "gpus": job["gpus"] * job["nodes"],
            "user_name": job["user"],
        }
        for job in sorted(jobs, key=lambda job: job["submit"])
    ]
    return [{key: row[key] for key in ("job_id", "submit", "runtime", "limit", "size", *columns)} for row in rows]


def held(workload, *columns):
    keys = ("job_id", "submit", "runtime", "limit", "size", *columns)
    return [{key: row.get(key, 0) for key in keys} for row in workload.jobs.to_pylist()]


def stamp(seconds, between="T"):
    return (EPOCH + timedelta(seconds=seconds)).isoformat(between)


def clock(seconds, days=True):
    day, rest = divmod(seconds, 86400) if days else (0, seconds)
    return f"{day}-" * bool(day) + f"{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"


def sacct_fields(job, raw=False, memory="tres"):
    time = str if raw else stamp
    total = job["megabytes"] * cpus(job)
    gpus = f",gres/gpu:a100={job['gpus'] * job['nodes']},gres/gpu={job['gpus'] * job['nodes']}" * bool(job["gpus"])
    asked = {
        "tres": "0?",
        "total": f"{total}M",
        "cpu": f"{job['megabytes'] / 1024}Gc",
        "node": f"{job['megabytes'] * job['per_node'] * 1024}Kn",
        "flag": f"{2**31 + job['megabytes']}Mn",
    }
    lengths = {"ElapsedRaw": job["runtime"], "TimelimitRaw": job["minutes"]}
    return {
        "JobID": job["id"],
        "User": job["user"],
        "Submit": time(job["submit"]),
        "Start": time(start(job)),
        "End": time(end(job)),
        **(lengths if raw else {"Elapsed": clock(job["runtime"]), "Timelimit": clock(60 * job["minutes"])}),
        "State": "CANCELLED by 1300",
        "NNodes": job["nodes"] if raw or job["nodes"] < 1024 else f"{job['nodes'] / 1024:.2f}K",
        "NCPUS": cpus(job),
        "ReqMem": asked[memory],
        "AllocTRES": f"billing=1,cpu={cpus(job)}{gpus}" + f",mem={total}M" * (memory == "tres"),
    }


def sacct(jobs, delimiter="|", trailing=False, header=True, **spelling):
    """A fixed width where the delimiter is None."""
    rows = [sacct_fields(job, **spelling) for job in jobs]
    table = [list(rows[0])] * header + [[str(value) for value in row.values()] for row in rows]
    if delimiter is None:
        widths = [max(len(cell.encode()) for cell in column) + 1 for column in zip(*table, strict=True)]
        table.insert(1, ["-" * width for width in widths])
        table = [
            [cell.encode().rjust(width).decode() for cell, width in zip(row, widths, strict=True)] for row in table
        ]
        delimiter, trailing = " ", True
    return "".join(delimiter.join(row) + delimiter * trailing + "\n" for row in table)


def pbs(jobs, torque=False):
    lines = []
    for job in jobs:
        nodes, each, gpus = job["nodes"], job["per_node"], job["gpus"]
        request = {"walltime": clock(60 * job["minutes"], days=False), "nodect": nodes}
        if torque:
            request |= {"ncpus": 1, "nodes": f"{nodes}:ppn={each}:gpus={gpus}", "pmem": f"{job['megabytes']}mb"}
        else:
            request |= {"select": f"{nodes}:ncpus={each}:ngpus={gpus}:mem={job['megabytes'] * each * 1024}kb"}
        date = (EPOCH + timedelta(seconds=end(job) - 5 * 3600)).strftime("%m/%d/%Y %H:%M:%S")
        lines.append(
            f"{date};E;{job['id']}.server;user={job['user']} queue=work qtime={job['submit']} start={start(job)} "
            + "".join(f"Resource_List.{key}={value} " for key, value in request.items())
            + f"end={end(job)} Exit_status=0\n"
        )
    return "".join(lines)


def table(jobs, delimiter=",", quote="", dates=False):
    time = (lambda seconds: stamp(seconds, " ")) if dates else float
    rows = [["Job ID", "Submit Time", "start_time", "end_time", "Time limit (min)", "cores", "user", "mem_mb"]]
    for job in jobs:
        times = (time(job["submit"]), time(start(job)), time(end(job)), job["minutes"])
        rows.append([job["id"], *times, cpus(job), job["user"], job["megabytes"] * cpus(job)])
    return "".join(delimiter.join(f"{quote}{cell}{quote}" for cell in row) + "\n" for row in rows)


def swf(jobs, gap=" "):
    rows = [
        [job["id"], job["submit"], job["wait"], job["runtime"], cpus(job), 1.5, -1, -1, 60 * job["minutes"]]
        + [job["megabytes"] * 1024]
        + [-1] * 8
        for job in jobs
    ]
    return "; MaxProcs: 1000000\n" + "".join(gap[1:] + gap.join(map(str, row)) + "\n" for row in rows)


def batsim(jobs, kind="delay"):
    entries = [
        {"id": job["id"], "subtime": job["submit"], "res": cpus(job), "walltime": 60 * job["minutes"]}
        | {"profile": f"p{job['id']}"}
        for job in jobs
    ]
    profiles = [f'"p{job["id"]}": ' + json.dumps({"type": kind, "delay": job["runtime"]}) for job in jobs]
    lines = ",\n".join(map(json.dumps, entries)), ",\n".join(profiles)
    return '{{"nb_res": 1000000, "jobs": [\n{}\n], "profiles": {{\n{}\n}}}}\n'.format(*lines)
