"""Enlarging the jobs that an effect gives more nodes, and setting aside those that it would never let start."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from sim_engine.metrics.schedule import Refused
from sim_engine.native import Floats, Ints
from sim_engine.workloads.columns import set_columns
from sim_engine.workloads.set_aside import Reasons, without
from sim_engine.workloads.workload import Workload

_ADDED = b"added_nodes"  # in the metadata of a column, this marks it as a record of `enlarged`


def enlarged(workload: Workload, added: Ints, column: str) -> Workload:
    """Give each job `added` more nodes of one processor, which draw the same power, and record them in `column`."""
    size, stated = workload.size + added, workload.amounts("nodes").astype(np.int64)
    columns: dict[str, Any] = {"size": size, "nodes": np.where(stated > 0, stated + added, -1)}
    columns |= {name: workload.amounts(name) * size / workload.size for name in ("power", "energy")}
    jobs = set_columns(workload.jobs, {name: columns[name] for name in columns.keys() & workload.jobs.column_names})
    if column in jobs.column_names:
        jobs = jobs.drop_columns(column)
    return replace(workload, jobs=jobs.append_column(pa.field(column, pa.int64(), metadata={_ADDED: b""}), [added]))


def added_nodes(workload: Workload) -> Floats:
    """Per job, the nodes that all effects together have added."""
    columns = (field.name for field in workload.jobs.schema if _ADDED in (field.metadata or ()))
    return sum(map(workload.amounts, columns), np.zeros(len(workload)))


def without_refused(workload: Workload, reasons: Reasons) -> tuple[Workload, Refused | None]:
    """The jobs that remain, and the refused ones that would have been measured. A job counts under its first reason."""
    rest, keep = without(workload, reasons, "effect")
    if rest is workload:
        return workload, None
    measured = workload.counted
    refused = ~keep[measured]
    rest = replace(rest, log_users=workload.users_in_order)
    if workload.background is not None and not refused.any():
        return rest, None
    return rest, Refused(workload.size[measured][refused], workload.runtime[measured][refused])
