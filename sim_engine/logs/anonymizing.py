"""A workload without names, uids or free text, which replays just the same."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.logs.attempts import PREEMPTED, earlier_attempts, first_attempts
from sim_engine.logs.formats import codes
from sim_engine.logs.formats.sacct_queue import OTHER_OPTIONS
from sim_engine.machine.resources import GRES, LICENSE
from sim_engine.tables.spellings import plain
from sim_engine.workloads.arrays import predecessor_rows
from sim_engine.workloads.classes import CLASSES
from sim_engine.workloads.columns import COMM_CLASSES, COMM_PATTERNS, KNOWN, NEVER_STARTED, SWF_CODES, TEXTS
from sim_engine.workloads.job_table import ON_DEMAND
from sim_engine.workloads.restarts import ANSWERS, RESTARTABLE
from sim_engine.workloads.time_limits import NO_LIMIT
from sim_engine.workloads.workload import Workload

_COMMUNICATION = {"comm_pattern": COMM_PATTERNS, "comm_class": COMM_CLASSES}
_OUR_NAMES = {"job_class": (*CLASSES, ON_DEMAND), "background": (NEVER_STARTED, "started_before")}
_FEATURE = re.compile(r"\*\d{1,6}(?![^&|,()\[\]])|[^&|,()\[\]*]+")  # or a count of nodes, as in gpu*2
_STATES = (
    "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED KILLED NODE_FAIL OUT_OF_MEMORY PASS PENDING PREEMPTED REQUEUED "
    "RESIZING RUNNING SUCCEEDED TIMEOUT"
)


def anonymized(workload: Workload) -> tuple[Workload, list[str]]:
    """The workload, and the columns that were dropped because their meaning is unknown.

    Names become numbers by first appearance. A hash could be reversed by trying the names of a site's users.
    """
    jobs, columns, dropped = workload.jobs, dict[str, Any](), []
    ids = first_attempts(earlier_attempts(jobs, PREEMPTED)) + 1
    arrays = codes(jobs["array"]) if "array" in jobs.column_names else np.full(len(jobs), -1)
    if "depends_on" in jobs.column_names:  # which names jobs and arrays alike
        arrays[arrays > 0] += len(jobs)
    for name in jobs.column_names:
        if name in ("job_id", "array"):
            columns[name] = ids if name == "job_id" else arrays
        elif name in ("user", *SWF_CODES):
            columns[name] = codes(jobs[name])
        elif name == "state":
            known = pc.is_in(jobs[name], pa.array(["", *_STATES.split()]))
            columns[name] = pc.if_else(known, jobs[name], "OTHER")
        elif name == "depends_on":
            columns[name] = _dependencies(jobs, ids, arrays)
        elif name == "constraint":
            columns[name] = _constraints(jobs[name])
        elif name == "other_options":
            columns[name] = _each(jobs[name], lambda text: ",".join(sorted({*text.split(",")} & {*OTHER_OPTIONS})))
        elif name == RESTARTABLE:
            columns[name] = _each(jobs[name], lambda text: text if text.strip().lower() in ANSWERS else "no")
        elif name == "partitions":
            columns[name] = _offered_partitions(jobs)
        elif name in TEXTS:
            numbers = pa.array(codes(jobs[name]))
            labels = pc.binary_join_element_wise(name.removesuffix("_name"), numbers.cast(pa.string()), "")
            columns[name] = pc.if_else(pc.less(numbers, 0), "", labels)
            if name in _OUR_NAMES:
                known = pc.is_in(jobs[name], pa.array(_OUR_NAMES[name]))
                columns[name] = pc.if_else(known, jobs[name], columns[name])
            elif name in _COMMUNICATION:  # the effect `interference` knows these, however they are spelt
                spelt = pc.replace_substring_regex(pc.utf8_lower(jobs[name]), r"[-_\s]", "")
                known = pc.is_in(spelt, pa.array(map(plain, _COMMUNICATION[name])))
                columns[name] = pc.if_else(known, jobs[name], columns[name])
        elif name in KNOWN:
            columns[name] = jobs[name]
        elif name.startswith((LICENSE, GRES)) and pa.types.is_floating(jobs[name].type):
            prefix = LICENSE if name.startswith(LICENSE) else GRES
            columns[f"{prefix}{1 + sum(key.startswith(prefix) for key in columns)}"] = jobs[name]
        else:
            dropped.append(name)
    harmless = tuple(warning for warning in workload.warnings if NO_LIMIT in warning)
    return replace(workload, jobs=pa.table(columns), name="workload", warnings=harmless), dropped


def _offered_partitions(jobs: pa.Table) -> pa.Array:
    """The column `partitions`, with the labels of the column `partition`. Unused partitions get later numbers."""
    used = jobs["partition"].to_pylist() if "partition" in jobs.column_names else []
    numbers = {name: number for number, name in enumerate(dict.fromkeys(filter(None, used)), 1)}

    def label(name: str) -> str:
        return f"partition{numbers.setdefault(name, len(numbers) + 1)}"

    return _each(jobs["partitions"], lambda text: ",".join(map(label, filter(None, text.split(",")))))


def _constraints(column: pa.ChunkedArray) -> pa.Array:
    """Constraints with numbered features. Their operators and counts stay."""
    numbers: dict[str, int] = {}

    def label(match: re.Match[str]) -> str:
        return match[0] if match[0][0] == "*" else f"feature{numbers.setdefault(match[0], len(numbers) + 1)}"

    return _each(column, lambda text: _FEATURE.sub(label, text))


def _each(column: pa.ChunkedArray, change: Callable[[str], str]) -> pa.Array:
    """Change each distinct text, in the order of first appearance."""
    coded = column.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
    return pa.array(map(change, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def _dependencies(jobs: pa.Table, ids: NDArray[np.int64], arrays: NDArray[np.int64]) -> pa.Array:
    """The column `depends_on`, with the new numbers. Jobs and arrays that are not in the log are left out."""
    lists = pc.utf8_split_whitespace(jobs["depends_on"].fill_null("").combine_chunks())
    names, after = lists.flatten(), lists.value_parent_indices().to_numpy()
    rows = predecessor_rows(names, after, jobs["job_id"])
    numbers = np.where(rows < 0, -1, ids[rows])
    if "array" in jobs.column_names and (rows < 0).any():
        tasks = predecessor_rows(names, after, jobs["array"])
        numbers = np.where((rows < 0) & (tasks >= 0), arrays[tasks], numbers)
    ends = np.concatenate([[0], np.cumsum(numbers > 0)])[lists.offsets.to_numpy()]
    return pc.binary_join(pa.ListArray.from_arrays(ends, pa.array(numbers[numbers > 0]).cast(pa.string())), " ")
