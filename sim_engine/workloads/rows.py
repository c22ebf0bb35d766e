"""From the rows of a log, whatever its format, to a workload that accounts for each of them."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine.errors import InputError
from sim_engine.workloads.workload import Workload


class Rows(NamedTuple):
    """What a reader returns. Columns are those of a workload, in file order, with -1 for unknown."""

    columns: dict[str, NDArray[Any]]
    machine_size: int | None  # as the log states it
    warnings: list[str]


def to_workload(rows: Rows, name: str, machine_size: int | None) -> Workload:
    """Set aside the rows that cannot be replayed, each under its first reason. This empties `rows.columns`."""
    columns, warnings = rows.columns, list(rows.warnings)
    keep = np.ones(len(columns["submit"]), bool)
    set_aside: dict[str, int] = {}

    def drop(reason: str, bad: NDArray[np.bool_]) -> None:
        if count := int(np.count_nonzero(bad & keep)):
            set_aside[reason] = count
            keep[bad] = False
        if not keep.any():
            account = ", ".join(f"{reason}: {count:,}" for reason, count in set_aside.items())
            raise InputError(f"{name}: no row can be replayed ({account}). Check the log and the machine size.")

    drop("no_runtime", columns["runtime"] <= 0)
    drop("no_size", columns["size"] <= 0)
    drop("negative_submit", columns["submit"] < 0)
    machine_size = machine_size or rows.machine_size
    if not machine_size:
        machine_size = _infer_machine_size(
            *(columns[key][keep] for key in ("submit", "recorded_wait", "runtime", "size"))
        )
        warnings.append(
            f"the log does not state the machine's size; using {machine_size:,}, the most that it shows in use at "
            "once. Give the machine size if you know it"
        )
    drop("larger_than_machine", columns["size"] > machine_size)

    no_limit = columns["limit"] <= 0
    if count := int(np.count_nonzero(no_limit & keep)):
        columns["limit"] = np.where(no_limit, columns["runtime"], columns["limit"])
        warnings.append(
            f"{count:,} of {np.count_nonzero(keep):,} jobs request no time, so their run time is their limit: "
            "for them the scheduler knows the future"
        )

    kept = np.flatnonzero(keep)
    kept = kept[np.argsort(columns["submit"][kept], kind="stable")]
    ids = np.sort(columns["job_id"][kept])
    if count := int(np.count_nonzero(ids[1:] == ids[:-1])):
        warnings.append(f"{count:,} rows repeat the job number of another row; each is replayed as a job of its own")
    table = pa.table({key: columns.pop(key)[kept] for key in list(columns)})
    return Workload(table, machine_size, name, set_aside, tuple(warnings))


def _infer_machine_size(submit: NDArray[Any], wait: NDArray[Any], runtime: NDArray[Any], size: NDArray[Any]) -> int:
    known = wait >= 0
    start = (submit + wait)[known]
    times, changes = np.concatenate([start, start + runtime[known]]), np.concatenate([size[known], -size[known]])
    return int(changes[np.lexsort((changes, times))].cumsum().max(initial=size.max()))
