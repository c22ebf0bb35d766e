"""Bringing the accounting's jobs in line with what `squeue` showed. Of its times, only past ones are read.

sacct leaves out the jobs that have never been eligible unless it is asked for them, and it may be minutes older.
"""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from policies.slurm.conf import Value
from policies.slurm.status_tables import Clock, numbered_lines, read_table
from sim_engine import InputError, Machine, Workload
from sim_engine.base.units import MINUTE
from sim_engine.logs.formats.slurm_amounts import requested_memory
from sim_engine.logs.formats.slurm_ids import task_ids
from sim_engine.workloads.arrays import numbers, places_in
from sim_engine.workloads.columns import set_columns
from sweeps.when.new_rows import NewRow, with_rows

_TEXTS = "jobid arrayjobid arraytaskid user account partition qos reservation state st reason nodelistreason time"
_REQUESTS = "timelimit nodes cpus minmemory trespernode licenses features nice dependency"
_OPTIONS = {
    "trespernode": "gres",
    "licenses": "licenses",
    "features": "constraint",
    "nice": "nice",
    "partition": "partition",
}
_NOTHING = ("(null)", "N/A")
_MOST_TASKS = 100_000  # in one row
_LEAST_LISTED = 0.5  # of the accounting's unfinished jobs. A listing with fewer is of some users or states only.


class Listed(NamedTuple):
    """One job or task of the listing."""

    fields: dict[str, str]
    submit: float  # NaN if unknown

    @property
    def waits(self) -> bool:
        state = self.fields["state"] or self.fields["st"]
        return state.upper() in (
            "PENDING",
            "PD",
            "REQUEUE_HOLD",
            "RH",
            "RESV_DEL_HOLD",
            "RD",
            "SPECIAL_EXIT",
            "SE",
        ) or (not state and self.reason not in ("", "None"))

    @property
    def runs(self) -> bool:
        return (self.fields["state"] or self.fields["st"]).upper() in ("RUNNING", "R", "CONFIGURING", "CF")

    @property
    def names_jobs(self) -> bool:
        """Whether it depends only on the ends of jobs that it names, which a replay can follow."""
        clauses = self.fields["dependency"].split(",")
        return all(re.fullmatch(r"after(any|ok|notok|corr):[^?]+", clause) for clause in clauses)

    @property
    def reason(self) -> str:
        own = self.fields["nodelistreason"]
        return self.fields["reason"] or (own.strip("()") if own.startswith("(") else "")


def read_listing(path: Path, clock: Clock) -> dict[str, Listed]:
    """By the ids that sacct prints."""
    names = f"{_TEXTS} {_REQUESTS}".split()
    cells = read_table(path, numbered_lines(path), [*names, "submittime"], skips_broken=True)
    try:
        submits = clock.times(cells, "submittime").tolist()
    except InputError:  # as under SLURM_TIME_FORMAT=relative
        submits = [math.nan] * len(cells)
    listing: dict[str, Listed] = {}
    for submit, *texts in zip(submits, *(cells.text(name).to_pylist() for name in names), strict=True):
        fields = {name: "" if text in _NOTHING else text for name, text in zip(names, texts, strict=True)}
        own, tasks = fields["jobid"], fields["arraytaskid"]
        if tasks and fields["arrayjobid"]:
            own = f"{fields['arrayjobid']}_{tasks if tasks.isdecimal() else f'[{tasks}]'}"
        listing |= dict.fromkeys(task_ids(own, _MOST_TASKS) if "[" in own else [own], Listed(fields, submit))
    return {name: job for name, job in listing.items() if re.fullmatch(r"\d[\d_+]*", name)}


def with_listing(log: Workload, listing: dict[str, Listed], machine: Machine | None, time: float) -> Workload:
    """Add the jobs that only squeue has, start those that it shows as running, and end those that have left it."""
    ids = log.jobs["job_id"].cast(pa.string())
    logged = set(ids.filter(pc.is_in(ids, pa.array(list(listing), pa.string()))).to_pylist())
    rows = (_row(name, job, machine, time) for name, job in listing.items() if name not in logged)
    log = with_rows(log, [row for row in rows if row and row.size <= log.machine_size])

    wait, life, is_guessed = (
        numbers(log, "recorded_wait").copy(),
        numbers(log, "cancelled_after").copy(),
        log.flags("runtime_guessed").copy(),
    )
    unfinished = np.flatnonzero(is_guessed & (life < 0) & (places_in(log, "state", ["PREEMPTED"]) < 0))
    jobs = [listing.get(str(name)) for name in log.jobs["job_id"].take(unfinished).to_pylist()]
    is_whole = sum(job is not None for job in jobs) > _LEAST_LISTED * len(jobs) and any(
        job.runs for job in listing.values()
    )
    runtime, background = log.runtime.copy(), places_in(log, "background", [""]) < 0
    for row, job in zip(unfinished.tolist(), jobs, strict=True):
        age = time - log.submit[row]
        if job and job.runs and wait[row] < 0:
            wait[row], background[row] = max(age - _seconds(job.fields["time"], 0), 0), False
        elif not job and is_whole and wait[row] < 0 and age > MINUTE:
            life[row] = age
        elif not job and is_whole and age - wait[row] > MINUTE and wait[row] >= 0:
            runtime[row], is_guessed[row] = age - wait[row], False
    columns = {"recorded_wait": wait, "cancelled_after": life, "runtime": runtime, "runtime_guessed": is_guessed}
    if "background" in log.column_names:
        columns["background"] = pc.if_else(background, log.jobs["background"], "")
    return replace(log, jobs=set_columns(log.jobs, columns))


def _seconds(text: str, otherwise: float) -> float:
    try:
        return Value("", text, "").seconds()
    except InputError:
        return otherwise


def _row(name: str, job: Listed, machine: Machine | None, time: float) -> NewRow | None:
    """None if the listing does not say enough."""
    fields = job.fields
    size, nodes = (re.match(r"[1-9]\d{0,8}", fields[key]) for key in ("cpus", "nodes"))
    if not (size and job.submit >= 0 and (job.waits or job.runs)):
        return None
    counts, partition = (int(size[0]), int(nodes[0]) if nodes else 1), fields["partition"].partition(",")[0]
    options = [
        f"--{option}={fields[key]}" for key, option in _OPTIONS.items() if fields[key] and " " not in fields[key]
    ]
    return NewRow(
        name,
        min(job.submit, time),
        _seconds(fields["timelimit"], math.inf) or math.inf,
        *counts,
        _memory(fields["minmemory"], *counts, machine, partition),
        *(fields["user"], fields["account"], partition, fields["qos"], fields["reservation"]),
        line=" ".join(["sbatch", *options]),
    )


def _memory(text: str, size: int, nodes: int, machine: Machine | None, partition: str) -> float:
    """squeue does not say whether an amount is for each CPU or each node. It is the former if that is plausible."""
    try:
        amount = requested_memory(text).get("", 0) if text else 0
    except (ValueError, OverflowError):
        return 0
    if not (machine and machine.nodes and amount > 0):
        return 0
    own = machine.partitions.get(partition)
    kinds = [machine.nodes[name] for name in (own and own.nodes) or machine.nodes]
    is_per_cpu = (own and amount == own.memory_per_core) or amount <= min(kind.memory / kind.cores for kind in kinds)
    return amount * (size if is_per_cpu else nodes)
