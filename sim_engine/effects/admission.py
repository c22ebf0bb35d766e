"""Enlarging the jobs that an effect gives more nodes, and setting aside those that it would never let start."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim_engine.errors import InputError, excerpt
from sim_engine.metrics.schedule import Refused
from sim_engine.native import Floats, Ints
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


def without_refused(workload: Workload, reasons: Mapping[str, NDArray[np.bool_]]) -> tuple[Workload, Refused | None]:
    """The other jobs, and those of the refused that would have been measured. The first reason counts."""
    keep, set_aside = np.ones(len(workload), bool), dict(workload.set_aside)
    for reason, bad in reasons.items():
        if workload.has_workflows and len(tasks := np.flatnonzero(bad & workload.is_task)):
            raise InputError(
                f"{workload.name}: the task {excerpt(workload.jobs['job_id'][tasks[0]].as_py())} can never start "
                f"({reason}), so its workflow cannot finish. Shrink the task, or change the effect."
            )
        if count := int(np.count_nonzero(bad & keep)):
            set_aside[reason] = set_aside.get(reason, 0) + count
            keep &= ~bad
    if keep.all():
        return workload, None
    measured = workload.measured
    if not keep[measured].any():
        causes = " or ".join(reason for reason, bad in reasons.items() if bad.any())
        raise InputError(f"{workload.name}: no job can ever start ({causes}). Check the effect's values and units.")
    rest = replace(
        workload,
        jobs=workload.jobs.filter(keep),
        set_aside=set_aside,
        warmup_jobs=int(keep[: measured.start].sum()),
        cooldown_jobs=int(keep[measured.stop :].sum()),
        among_users=workload.has_users,
    )
    refused = ~keep[measured]
    return rest, Refused(workload.size[measured][refused], workload.runtime[measured][refused])
