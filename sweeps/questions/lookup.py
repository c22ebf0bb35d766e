"""Finding the job that someone means by an id."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim_engine import InputError, Workload
from sim_engine.base.errors import excerpt
from sim_engine.logs.attempts import ID_LIFE, INTERRUPTED, earlier_attempts, first_attempts
from sim_engine.native import Ints
from sim_engine.workloads.arrays import numbers

TASKS, ATTEMPTS = "tasks", "attempts"


class Found(NamedTuple):
    """`rows` are one job's: its tasks, its attempts, or just one. `uses` counts the times that the id occurs."""

    name: str
    rows: Ints
    members: str  # what the rows are, if there are several
    use: int  # which of the uses the first row is, from 1
    uses: int


def find_job(log: Workload, typed: str) -> Found | None:
    """Take an id as Slurm or PBS prints it. One that repeats means its last job, or with `@N` its Nth."""
    ids, typed = log.jobs["job_id"].cast(pa.string()), typed.strip()
    plain, _, number = typed.rpartition("@") if re.search(r"@[0-9]{1,9}$", typed) else (typed, "", "")
    bare = re.sub(r"\..*", "", plain)  # without a step, or the server of PBS
    task = re.sub(r"\[(\d+)\]$", r"_\1", bare), re.sub(r"_(\d+)$", r"[\1]", bare)
    for name, use in dict.fromkeys([(typed, ""), *((name, number) for name in (plain, bare, *task, bare.lstrip("0")))]):
        if name and len(rows := np.flatnonzero(pc.equal(ids, name).fill_null(False))):
            if (
                not use and len(tasks := _tasks(ids, name)) and tasks[-1] > rows[-1]
            ):  # the id has returned as an array's
                break
            return _among_rows(log, name, rows, use)
    name = re.sub(r"_\[.*|\[\]$|_\*$", "", bare)
    return _among_arrays(log, name, rows, number) if name and len(rows := _tasks(ids, name)) else None


def _tasks(ids: pa.ChunkedArray, array: str) -> Ints:
    """The tasks of an array, or the parts of a heterogeneous job."""
    rows = np.flatnonzero(pc.starts_with(ids, array).fill_null(False))
    marks = pc.utf8_slice_codeunits(ids.take(rows), len(array), len(array) + 1)
    return rows[np.asarray(pc.is_in(marks, pa.array(["_", "[", "+"])), bool)]


def _checked(log: Workload, name: str, use: str, uses: int) -> int:
    if use and not 1 <= int(use) <= uses:
        times = "once" if uses == 1 else f"{uses:,} times"
        raise InputError(f"{log.name} has the id {excerpt(name)} {times}, so there is no @{use}. Count from @1.")
    return int(use or uses)


def _among_rows(log: Workload, name: str, rows: Ints, use: str) -> Found:
    place = _checked(log, name, use, len(rows)) - 1
    job = first_attempts(earlier_attempts(log.jobs.take(rows), INTERRUPTED))
    own = np.array([place]) if use else np.flatnonzero(job == job[place])
    return Found(name, rows[own], ATTEMPTS if len(own) > 1 else "", int(own[0]) + 1, len(rows))


def _among_arrays(log: Workload, name: str, rows: Ints, use: str) -> Found:
    is_new = np.diff(log.logged_submit[rows], prepend=-np.inf) > ID_LIFE
    is_new[1:] |= np.diff(numbers(log, "array")[rows]) != 0
    turn = np.cumsum(is_new)
    place = _checked(log, name, use, int(turn[-1]))
    return Found(name, rows[turn == place], TASKS, place, int(turn[-1]))
