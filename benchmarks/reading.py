"""How fast logs are read, and in how much memory."""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.measuring import run_process, show

ROWS = 1_000_000
MANY_ROWS = 10_000_000

_BATCH = 250_000
_READ = """
import json, sys, time
from sim_engine import read_workload
began = time.process_time()
workload = read_workload(sys.argv[1])
json.dump([time.process_time() - began, workload.jobs_read, workload.jobs.nbytes], open(sys.argv[2], "w"))
"""
_SACCT_HEADER = (
    "JobID|JobIDRaw|Cluster|User|Account|Partition|QOS|Reservation|Submit|Eligible|Start|End|ElapsedRaw|Suspended|"
    "TimelimitRaw|State|NNodes|NCPUS|ReqTRES|AllocTRES|ConsumedEnergyRaw\n"
)


def _join(separator: str, *parts: Any) -> pa.Array:
    texts = (part if isinstance(part, str) else pa.array(part).cast(pa.string()) for part in parts)
    return pc.binary_join_element_wise(*texts, separator)


def _jobs(first: int) -> dict[str, Any]:
    """Nearly every time differs from the others, so that parsing each distinct text once saves little."""
    random, number = np.random.default_rng(first), np.arange(first, first + _BATCH) + 1
    submit = 1_600_000_000 + 3 * number
    start = submit + random.integers(0, 50_000, _BATCH)
    runtime, nodes = random.integers(1, 86_400, _BATCH), 2 ** random.integers(0, 7, _BATCH)
    return {
        "id": number,
        "submit": submit,
        "start": start,
        "end": start + runtime,
        "runtime": runtime,
        "minutes": (runtime // 3600 + 1) * 60,
        "nodes": nodes,
        "cpus": nodes * random.integers(1, 65, _BATCH),
        "gigabytes": 2 ** random.integers(0, 8, _BATCH),
        "user": random.integers(1, 2000, _BATCH),
    }


def _swf(job: dict[str, Any]) -> pa.Array:
    times = job["submit"], job["start"] - job["submit"], job["runtime"]
    request = job["cpus"], job["minutes"] * 60, job["gigabytes"] * 1024
    return _join(
        " ", job["id"], *times, job["cpus"], "-1 -1", *request, "1", job["user"], job["user"] % 97, "-1 1 1 -1 -1"
    )


def _sacct(job: dict[str, Any]) -> pa.Array:
    submit, start, end = (
        pc.replace_substring(pa.array(job[key], pa.timestamp("s")).cast(pa.string()), " ", "T")
        for key in ("submit", "start", "end")
    )
    ids = pc.if_else(job["id"] % 4 == 0, _join("_", job["id"], job["id"] % 100), _join("", job["id"]))
    tres = _join("", "billing=", job["cpus"], ",cpu=", job["cpus"], ",mem=", job["gigabytes"], "G,node=", job["nodes"])
    names = _join("", "site|user", job["user"], "|account", job["user"] % 97, "|batch|normal|")
    times = submit, submit, start, end, job["runtime"], "00:00:00", job["minutes"]
    return _join(
        "|", ids, job["id"], names, *times, "COMPLETED", job["nodes"], job["cpus"], tres, tres, job["runtime"] * 301
    )


def _pbs(job: dict[str, Any]) -> pa.Array:
    times = [
        part
        for key, name in (
            ("ctime", "submit"),
            ("qtime", "submit"),
            ("etime", "submit"),
            ("start", "start"),
            ("end", "end"),
        )
        for part in (f" {key}=", job[name])
    ]
    owner = "01/01/2024 00:00:00;E;", job["id"], ".site;user=user", job["user"], " group=staff jobname=job queue=batch"
    hosts = " exec_host=n", job["user"], "/0*", job["cpus"], " Resource_List.select=1:ncpus=", job["cpus"]
    request = " Resource_List.ncpus=", job["cpus"], " Resource_List.walltime=", job["minutes"] // 60, ":00:00"
    return _join("", *owner, *times, *hosts, *request, " session=1 Exit_status=0 resources_used.cput=00:00:00")


def _csv(job: dict[str, Any]) -> pa.Array:
    numbers = (job[key] for key in ("id", "submit", "start", "runtime", "minutes", "cpus"))
    return _join(",", *numbers, _join("", "user", job["user"]))


FORMATS: dict[str, tuple[str, Callable[[dict[str, Any]], pa.Array], int | None]] = {
    "SWF": ("; MaxProcs: 100000\n", _swf, 500_000),
    "sacct": (_SACCT_HEADER, _sacct, 200_000),
    "PBS": ("", _pbs, None),
    "CSV": ("job_id,submit,start,runtime,limit_min,cpus,user\n", _csv, None),
}


def write_log(path: Path, name: str, rows: int) -> None:
    header, spell, _ = FORMATS[name]
    with path.open("w") as file:
        file.write(header)
        for first in range(0, rows, _BATCH):
            file.write("\n".join(spell(_jobs(first)).to_pylist()) + "\n")


def _read(log: Path, rows: int) -> tuple[float, float, float]:
    """In a fresh process: CPU seconds of all its threads without imports, peak gigabytes, and the table's gigabytes."""
    answer = log.with_suffix(".json")
    usage = run_process([sys.executable, "-c", _READ, log, answer])
    seconds, read, table = json.loads(answer.read_text())
    if read != rows:
        raise RuntimeError(f"{read:,} of {rows:,} rows were read")
    return seconds, usage.gigabytes, table / 1e9


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        for name, (_, _, target) in FORMATS.items():
            for rows, repeats in [(ROWS, 3), *[(MANY_ROWS, 1)] * bool(target)]:
                write_log(log, name, rows)
                seconds, peak, table = min(_read(log, rows) for _ in range(repeats))
                show(f"{name}, {rows:,} rows, {log.stat().st_size / 1e6:,.0f} MB", rows / seconds, "rows/CPU s", target)
                show(f"  peak memory, for a table of {table:.2f} GB", peak, "GB")
