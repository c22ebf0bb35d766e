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
YEAR_ROWS = 2_000_000

_BATCH = 250_000
_READ = """
import json, sys, time
from sim_engine import read_workload
began = time.process_time()
workload = read_workload(sys.argv[1], whole_queue=sys.argv[3] == "True")
json.dump([time.process_time() - began, workload.jobs_read, workload.jobs.nbytes], open(sys.argv[2], "w"))
"""
_SACCT_HEADER = (
    "JobID|JobIDRaw|Cluster|User|Account|Partition|QOS|Reservation|Submit|Eligible|Start|End|ElapsedRaw|Suspended|"
    "TimelimitRaw|State|NNodes|NCPUS|ReqTRES|AllocTRES|ConsumedEnergyRaw\n"
)
_SITE_HEADER = _SACCT_HEADER.replace(
    "ConsumedEnergyRaw", "NodeList|Constraints|Priority|Reason|Flags|JobName|SubmitLine"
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


def _moments(times: Any) -> pa.Array:
    return pc.replace_substring(pa.array(times, pa.timestamp("s")).cast(pa.string()), " ", "T")


def _sacct(job: dict[str, Any]) -> pa.Array:
    submit, start, end = (_moments(job[key]) for key in ("submit", "start", "end"))
    ids = pc.if_else(job["id"] % 4 == 0, _join("_", job["id"], job["id"] % 100), _join("", job["id"]))
    tres = _join("", "billing=", job["cpus"], ",cpu=", job["cpus"], ",mem=", job["gigabytes"], "G,node=", job["nodes"])
    names = _join("", "site|user", job["user"], "|account", job["user"] % 97, "|batch|normal|")
    times = submit, submit, start, end, job["runtime"], "00:00:00", job["minutes"]
    return _join(
        "|", ids, job["id"], names, *times, "COMPLETED", job["nodes"], job["cpus"], tres, tres, job["runtime"] * 301
    )


def _site(job: dict[str, Any]) -> pa.Array:
    """Rows with every field that a site's replay reads. No two jobs have the same submit line, but an array's tasks.

    Of 20 jobs, 5 are an array with a throttle, 3 have a dependency, 2 a choice of features and 3 GPUs. Of those outside
    arrays, 1 in 16 is cancelled in the queue.
    """
    place = job["id"] % 20
    is_task, is_gpu, has_choice = place < 5, (place >= 10) & (place < 13), place >= 18
    owner = np.where(is_task, job["id"] - place, job["id"])
    same = (owner - job["id"][0]).clip(0)
    job = job | {key: job[key][same] for key in ("submit", "user", "minutes", "nodes", "cpus", "gigabytes")}
    never, runtime = ~is_task & (job["user"] % 16 == 0), np.minimum(job["runtime"], job["minutes"] * 60)

    def either(which: Any, text: Any, otherwise: Any = "") -> pa.Array:
        return pc.if_else(which, text, otherwise)

    submit, start, end = map(_moments, (job["submit"], job["start"], job["start"] + runtime * ~never))
    gpus, feature = either(is_gpu, _join("", ",gres/gpu=", job["nodes"])), either(has_choice, "intel|amd")
    tres = _join("", "billing=", job["cpus"], ",cpu=", job["cpus"], gpus, ",mem=", job["gigabytes"], "G,node=")
    options = (
        _join("", "sbatch --parsable --job-name=run", owner, " -o logs/", owner, ".out -t ", job["minutes"]),
        either(is_gpu, _join("", " -p gpu --gres=gpu:a100:1 -N", job["nodes"]), _join("", " -n ", job["cpus"])),
        either(is_task, " --array=0-4%2"),
        either((place >= 5) & (place < 8), _join("", " --dependency=afterany:", owner - np.where(place == 5, 5, 1))),
        either(has_choice, " -C intel|amd"),
        either(place % 2 == 0, _join("", " jobs/", owner, ".sh"), _join("", " --wrap python fit.py --seed ", owner)),
    )
    return _join(
        "|",
        either(is_task, _join("_", owner, place), _join("", owner)),
        job["id"],
        _join("", "site|user", job["user"], "|account", job["user"] % 97, "|batch|normal|"),
        *(submit, submit, either(never, "None", start), end, runtime * ~never, "00:00:00", job["minutes"]),
        *(either(never, "CANCELLED by 1000", "COMPLETED"), job["nodes"], job["cpus"]),
        _join("", tres, np.where(is_gpu, job["nodes"], 1)),
        either(never, "", _join("", tres, job["nodes"])),
        either(never, "None assigned", _join("", "n[", job["user"], "-", job["user"] + job["nodes"] - 1, "]")),
        *(feature, job["runtime"], "None|SchedBackfill", _join("", "run", owner), _join("", *options)),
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
    header, spell = (_SITE_HEADER, _site) if name == "site" else FORMATS[name][:2]
    with path.open("w") as file:
        file.write(header)
        for first in range(0, rows, _BATCH):
            file.write("\n".join(spell(_jobs(first)).to_pylist()) + "\n")


def _read(log: Path, rows: int, whole_queue: bool = False) -> tuple[float, float, float]:
    """In a fresh process: CPU seconds of all its threads without imports, peak gigabytes, and the table's gigabytes."""
    answer = log.with_suffix(".json")
    usage = run_process([sys.executable, "-c", _READ, log, answer, str(whole_queue)])
    seconds, read, table = json.loads(answer.read_text())
    if read != rows:
        raise RuntimeError(f"{read:,} of {rows:,} rows were read")
    return seconds, usage.gigabytes, table / 1e9


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        for name, (_, _, target) in FORMATS.items():
            for rows, repeats in [(ROWS, 3), *([(MANY_ROWS, 1)] if target else [])]:
                write_log(log, name, rows)
                seconds, peak, table = min(_read(log, rows) for _ in range(repeats))
                show(f"{name}, {rows:,} rows, {log.stat().st_size / 1e6:,.0f} MB", rows / seconds, "rows/CPU s", target)
                show(f"  peak memory, for a table of {table:.2f} GB", peak, "GB")
        write_log(log, "site", YEAR_ROWS)
        seconds, peak, table = _read(log, YEAR_ROWS, whole_queue=True)
        show(f"A site's whole queue, {YEAR_ROWS:,} rows, {log.stat().st_size / 1e6:,.0f} MB", seconds, "CPU s")
        show(f"  peak memory, for a table of {table:.2f} GB", peak, "GB")
