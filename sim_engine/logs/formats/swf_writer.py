"""Writing the Standard Workload Format."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from sim_engine.base.units import MAX_TIME
from sim_engine.logs.anonymizing import codes
from sim_engine.logs.formats.losses import left_out
from sim_engine.logs.formats.swf import NOTE, VERSION
from sim_engine.workloads.arrays import has_limit, predecessor_rows
from sim_engine.workloads.columns import SWF_CODES
from sim_engine.workloads.workload import Workload

_STATUS = {"COMPLETED": 1, "PASS": 1, "SUCCEEDED": 1, "CANCELLED": 5, "KILLED": 5, "RUNNING": -1, "": -1}  # else 0
_KEPT = ("recorded_wait", "limit_unknown", "memory", "state", "partition", "depends_on", "think_time")


def write_swf(workload: Workload, path: Path) -> list[str]:
    jobs, notes = workload.jobs, list[str]()
    unknown = np.full(len(workload), -1)
    numbered = []

    def column(name: str) -> NDArray[Any]:
        return jobs[name].fill_null(-1).to_numpy() if name in jobs.column_names else unknown

    def numbers(name: str) -> NDArray[Any]:
        """A column's own numbers where SWF can hold them, else codes from 1."""
        if name not in jobs.column_names:
            return unknown
        texts = jobs[name].cast(pa.string()).fill_null("")
        if pc.all(pc.match_substring_regex(texts, r"^(0|-?[1-9]\d{0,14})?$")).as_py():
            return pc.if_else(pc.equal(texts, ""), "-1", texts).cast(pa.int64()).to_numpy()
        numbered.append(name)
        return np.arange(1, len(jobs) + 1) if name == "job_id" else codes(jobs[name])

    ids = numbers("job_id")
    group = "group" if "group" in jobs.column_names else "account"
    preceding = _preceding(jobs, ids, notes) if "depends_on" in jobs.column_names else unknown
    memory = column("memory") / workload.size / 1024
    fields = [
        ids,
        workload.submit,
        column("recorded_wait"),
        workload.runtime,
        workload.size,
        unknown,
        unknown,
        workload.size,
        np.where(has_limit(workload), workload.limit, -1),
        np.where(memory > 0, memory, -1),
        _status(jobs["state"]) if "state" in jobs.column_names else unknown,
        *map(numbers, ("user", group, "executable", "queue", "partition")),
        preceding,
        np.where(preceding > 0, column("think_time"), -1),
    ]
    table = pa.table({str(place): _compact(values) for place, values in enumerate(fields)})
    with path.open("wb") as file:
        file.write("".join(f"; {line}\n" for line in _header(workload)).encode())
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False, delimiter=" "))
    if numbered:
        notes.append(f"SWF holds only numbers, so {', '.join(numbered)} became numbers from 1")
    if group == "account" and group in jobs.column_names:
        notes.append("account is written as SWF's group")
    if "state" in jobs.column_names:
        notes.append("state is reduced to SWF's done, failed or cancelled")
    return notes + left_out(workload, "SWF", [*SWF_CODES, group, *_KEPT])


def _header(workload: Workload) -> list[str]:
    lines = [
        "Version: 2.2",
        f"Note: {NOTE} {VERSION}{', synthetic' if workload.synthetic else ''}",
        f"MaxJobs: {len(workload)}",
        f"MaxRecords: {len(workload)}",
        f"MaxProcs: {workload.machine_size}",
    ]
    if workload.local_epoch is not None:
        lines += [
            f"UnixStartTime: {np.format_float_positional(float(workload.local_epoch), trim='-')}",
            "TimeZoneString: UTC",
            "Note: the start time is by the site's wall clock",
        ]
    if workload.utc_offset is not None:
        lines.append(f"UtcOffset: {workload.utc_offset:g}")
    return lines


def _compact(values: NDArray[Any]) -> NDArray[Any]:
    """Whole numbers as integers, which other readers expect."""
    return values if (values % 1).any() or np.abs(values).max() > MAX_TIME else values.astype(np.int64)


def _status(states: pa.ChunkedArray) -> NDArray[np.int64]:
    places = pc.index_in(states.fill_null(""), pa.array(list(_STATUS))).fill_null(len(_STATUS)).to_numpy()
    return np.array([*_STATUS.values(), 0])[places]


def _preceding(jobs: pa.Table, ids: NDArray[np.int64], notes: list[str]) -> NDArray[np.int64]:
    named = jobs["depends_on"].fill_null("")
    first = pc.replace_substring_regex(named, " .*", "")
    rows = predecessor_rows(first, np.arange(len(jobs)), jobs["job_id"])
    is_lost = pc.not_equal(named, "").to_numpy() & ((rows < 0) | pc.not_equal(first, named).to_numpy())
    if lost := np.count_nonzero(is_lost):
        notes.append(f"SWF holds one preceding job, which must be in the log, so {lost:,} jobs lose a dependency")
    return np.where(rows < 0, -1, ids[rows])
