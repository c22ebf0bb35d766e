"""A workload without names, uids or free text, which replays just the same."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.machine.resources import LICENSE
from sim_engine.tables.spellings import plain
from sim_engine.workloads.arrays import predecessor_rows
from sim_engine.workloads.classes import CLASSES
from sim_engine.workloads.columns import COMM_CLASSES, COMM_PATTERNS, KNOWN, SWF_CODES, TEXTS
from sim_engine.workloads.job_table import ON_DEMAND
from sim_engine.workloads.time_limits import NO_LIMIT
from sim_engine.workloads.workload import Workload

_COMMUNICATION = {"comm_pattern": COMM_PATTERNS, "comm_class": COMM_CLASSES}
_STATES = (
    "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED KILLED NODE_FAIL OUT_OF_MEMORY PASS PREEMPTED REQUEUED RESIZING "
    "RUNNING SUCCEEDED TIMEOUT"
)


def codes(column: pa.ChunkedArray) -> NDArray[np.int64]:
    """Numbers from 1 by first appearance, and -1 for an empty text or a negative number."""
    known = pc.not_equal(column, "") if pa.types.is_string(column.type) else pc.greater_equal(column, 0)
    places = pc.index_in(column, column.filter(known).unique()).fill_null(-2)
    return places.to_numpy().astype(np.int64) + 1


def anonymized(workload: Workload) -> tuple[Workload, list[str]]:
    """The workload, and the columns that were dropped because their meaning is unknown.

    Names become numbers by first appearance. A hash could be reversed by trying the names of a site's users.
    """
    jobs, columns, dropped = workload.jobs, dict[str, Any](), []
    for name in jobs.column_names:
        if name == "job_id":
            columns[name] = np.arange(1, len(jobs) + 1)
        elif name in ("user", "array", *SWF_CODES):
            columns[name] = codes(jobs[name])
        elif name == "state":
            known = pc.is_in(jobs[name], pa.array(["", *_STATES.split()]))
            columns[name] = pc.if_else(known, jobs[name], "OTHER")
        elif name == "depends_on":
            columns[name] = _dependencies(jobs)
        elif name == "partitions":
            columns[name] = _offered_partitions(jobs)
        elif name in TEXTS:
            numbers = pa.array(codes(jobs[name]))
            labels = pc.binary_join_element_wise(name.removesuffix("_name"), numbers.cast(pa.string()), "")
            columns[name] = pc.if_else(pc.less(numbers, 0), "", labels)
            if name == "job_class":  # policies know these by name
                known = pc.is_in(jobs[name], pa.array([*CLASSES, ON_DEMAND]))
                columns[name] = pc.if_else(known, jobs[name], columns[name])
            elif name in _COMMUNICATION:  # the effect `interference` knows these, however they are spelt
                spelt = pc.replace_substring_regex(pc.utf8_lower(jobs[name]), r"[-_\s]", "")
                known = pc.is_in(spelt, pa.array(map(plain, _COMMUNICATION[name])))
                columns[name] = pc.if_else(known, jobs[name], columns[name])
        elif name in KNOWN:
            columns[name] = jobs[name]
        elif name.startswith(LICENSE) and pa.types.is_floating(jobs[name].type):
            columns[f"{LICENSE}{1 + sum(key.startswith(LICENSE) for key in columns)}"] = jobs[name]
        else:
            dropped.append(name)
    harmless = tuple(warning for warning in workload.warnings if NO_LIMIT in warning)
    return replace(workload, jobs=pa.table(columns), name="workload", warnings=harmless), dropped


def _offered_partitions(jobs: pa.Table) -> pa.Array:
    """The column `partitions`, with the labels of the column `partition`. Unused partitions get later numbers."""
    used = jobs["partition"].to_pylist() if "partition" in jobs.column_names else []
    numbers = {name: number for number, name in enumerate(dict.fromkeys(filter(None, used)), 1)}
    lists = jobs["partitions"].fill_null("").combine_chunks().dictionary_encode()
    labels = [
        ",".join(f"partition{numbers.setdefault(name, len(numbers) + 1)}" for name in text.split(",") if name)
        for text in lists.dictionary.to_pylist()
    ]
    return pa.array(labels, pa.string()).take(lists.indices)


def _dependencies(jobs: pa.Table) -> pa.Array:
    """The column `depends_on`, with the jobs' new numbers. Jobs that are not in the log are left out."""
    lists = pc.utf8_split_whitespace(jobs["depends_on"].fill_null("").combine_chunks())
    rows = predecessor_rows(lists.flatten(), lists.value_parent_indices().to_numpy(), jobs["job_id"])
    ends = np.concatenate([[0], np.cumsum(rows >= 0)])[lists.offsets.to_numpy()]
    return pc.binary_join(pa.ListArray.from_arrays(ends, pa.array(rows[rows >= 0] + 1).cast(pa.string())), " ")
