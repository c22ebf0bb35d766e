"""Enlarging the jobs that an effect gives more nodes, and setting aside those that it would never let start."""

from dataclasses import replace
from typing import Any

import numpy as np

from sim_engine.metrics.schedule import Refused
from sim_engine.native import Floats, Ints
from sim_engine.workloads.set_aside import Reasons, without
from sim_engine.workloads.workload import Workload

# The columns of the nodes that a job holds beyond its need: for its replicas, and to fill a box of midplanes
REPLICAS, ROUNDED_BY = "replica_nodes", "rounded_by"


def enlarged(workload: Workload, added: Ints, column: str) -> Workload:
    """With more nodes of one processor for each job, which draw what its others do. `column` records them."""
    jobs, stated = workload.jobs, workload.amounts("nodes").astype(np.int64)
    columns: dict[str, Any] = {"size": workload.size + added, "nodes": np.where(stated > 0, stated + added, -1)}
    columns |= {name: workload.amounts(name) * columns["size"] / workload.size for name in ("power", "energy")}
    for name in columns.keys() & set(jobs.column_names):
        jobs = jobs.set_column(jobs.column_names.index(name), name, [columns[name]])
    jobs = jobs.drop_columns([column] * (column in jobs.column_names)).append_column(column, [added])
    return replace(workload, jobs=jobs)


def added_nodes(workload: Workload) -> Floats:
    """Per job, by all calls of `enlarged`."""
    return workload.amounts(REPLICAS) + workload.amounts(ROUNDED_BY)


def without_refused(workload: Workload, reasons: Reasons) -> tuple[Workload, Refused | None]:
    """The other jobs, and those of the refused that would have been measured. The first reason counts."""
    rest, keep = without(workload, reasons, "effect")
    if rest is workload:
        return workload, None
    measured = workload.measured
    refused = ~keep[measured]
    rest = replace(rest, log_users=workload.users_in_order)
    return rest, Refused(workload.size[measured][refused], workload.runtime[measured][refused])
