"""From the rows of a log, whatever its format, to a workload that accounts for each of them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.base.errors import InputError
from sim_engine.machine.resources import GRES, LICENSE, MAX_MACHINE_SIZE
from sim_engine.workloads.arrays import peak_use
from sim_engine.workloads.columns import ALWAYS, KNOWN, SWF_CODES, blank
from sim_engine.workloads.set_aside import REFUSED_COLUMNS, Reasons, nothing_left, sift, without
from sim_engine.workloads.time_limits import explained, with_longest_limit
from sim_engine.workloads.workload import Workload

UNSTATED_SIZE = "the log does not state the machine's size"
REPEATED_IDS = "rows repeat the job number of another row"
UNIX_TIMES = 3e8  # seconds; no log is 9 years old at its first job, and none dates from before 1980


class ReadOptions(NamedTuple):
    """What the user tells a reader."""

    columns: Sequence[str] = ()
    mapping: Mapping[str, str] = {}
    flops: float | None = None
    machine_size: int | None = None
    whole_queue: bool = False


class Rows(NamedTuple):
    """What a reader returns. Columns are those of a workload, in file order: NumPy arrays, or Arrow for text."""

    columns: dict[str, Any]
    machine_size: int | None = None  # as the log states it
    warnings: Sequence[str] = ()
    set_aside: Mapping[str, int] = {}  # rows that the reader has left out
    reasons: Mapping[str, NDArray[np.bool_]] = {}  # rows that are still to be left out
    id_codes: NDArray[Any] | None = None  # where ids are texts: numbers that are equal where they are
    facts: Mapping[str, Any] = {}  # further fields of the workload, such as `synthetic` and `local_epoch`


def to_workload(rows: Rows, name: str, machine_size: int | None, whole_queue: bool = False) -> Workload:
    """Set aside the rows that cannot be replayed, each under its first reason. This empties `rows.columns`."""
    columns, warnings = rows.columns, list(rows.warnings)
    keep = np.ones(len(columns["submit"]), bool)
    set_aside = Counter(rows.set_aside)

    def drop(reasons: Reasons) -> None:
        set_aside.update(sift(keep, reasons))
        if not keep.any():
            raise nothing_left(name, set_aside)

    drop(rows.reasons)
    if whole_queue and "recorded_wait" in columns:
        started = columns["recorded_wait"] >= 0
        if "state" in columns:  # some logs give a job that was cancelled in the queue a start
            started &= np.asarray(pc.not_equal(columns["state"], "CANCELLED"))
        columns["runtime"] = np.where(started & (columns["runtime"] == 0), 1, columns["runtime"])
    drop({"no_runtime": columns["runtime"] <= 0, "no_size": columns["size"] <= 0})
    drop({"negative_submit": columns["submit"] < 0})
    machine_size = machine_size or rows.machine_size
    if not machine_size:
        wait = columns.get("recorded_wait", np.full(len(keep), -1.0))
        ran = keep & (wait >= 0)
        start = (columns["submit"] + wait)[ran]
        in_use = peak_use(start, start + columns["runtime"][ran], columns["size"][ran])
        machine_size = max(in_use, int(columns["size"][keep].max()))
        basis = "the most that it shows in use at once" if ran.any() else "the size of its largest job"
        warnings.append(f"{UNSTATED_SIZE}; using {machine_size:,}, {basis}. Give the machine size if you know it")
    if not 0 < machine_size <= MAX_MACHINE_SIZE:
        raise InputError(f"{name} implies a machine of {machine_size:,}, above {MAX_MACHINE_SIZE:,}. Give its size.")
    too_large = keep & (columns["size"] > machine_size)
    refused = pa.table({key: columns[key][too_large] for key in REFUSED_COLUMNS}) if too_large.any() else None
    drop({"larger_than_machine": too_large})

    no_limit = columns["limit"] <= 0
    if (no_limit & keep).any():
        columns["limit"] = np.where(no_limit, columns["runtime"], columns["limit"])  # until the whole log is known
        columns["limit_unknown"] = no_limit

    kept = np.flatnonzero(keep)
    kept = kept[np.argsort(columns["submit"][kept], kind="stable")]
    in_order = len(kept) == len(keep) and bool((kept[1:] > kept[:-1]).all())
    taken = {key: columns.pop(key) if in_order else columns.pop(key).take(kept) for key in list(columns)}
    table = pa.table({key: column for key, column in taken.items() if not _is_empty(key, column)})
    ids = np.sort(taken["job_id"] if rows.id_codes is None else rows.id_codes[kept], stable=True)
    warnings += repeated_ids(int(np.count_nonzero(ids[1:] == ids[:-1])))
    facts = dict(rows.facts)
    if facts.get("local_epoch") is None and taken["submit"][0] >= UNIX_TIMES:
        facts["local_epoch"] = 0.0
    workload = Workload(table, machine_size, name, dict(set_aside), tuple(warnings), refused=refused, **facts)
    return with_longest_limit(workload)


def repeated_ids(count: int) -> list[str]:
    return [f"{count:,} {REPEATED_IDS}; each is replayed as a job of its own"] if count else []


def with_machine_size(workload: Workload, machine_size: int) -> Workload:
    """A stored workload on a machine of another size."""
    rest, _ = without(workload, {"larger_than_machine": workload.size > machine_size}, "machine")
    warnings = tuple(warning for warning in workload.warnings if not warning.startswith(UNSTATED_SIZE))
    return explained(replace(rest, machine_size=machine_size, warnings=warnings))


def _is_empty(name: str, column: Any) -> bool:
    """Whether an optional column says nothing. Those of SWF and those that the user names always stay."""
    if name in (*ALWAYS, *SWF_CODES, "recorded_wait") or not (name in KNOWN or name.startswith((LICENSE, GRES))):
        return False
    if isinstance(column, np.ndarray):
        return bool((column == blank(name)).all())
    return bool(pc.all(pc.equal(column, "")).as_py())
