"""Which jobs wait for which."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim_engine.base.errors import InputError
from sim_engine.native import Ints
from sim_engine.workloads.arrays import numbers, predecessor_rows
from sim_engine.workloads.columns import LOG_ROW
from sim_engine.workloads.job_table import JobTable


class Edges(NamedTuple):
    """Pairs of rows. The edges into a job come before the edges out of it."""

    before: Ints
    after: Ints
    unknown: int  # predecessors that are not in the workload, and count as finished


def edges_of(workload: JobTable) -> Edges:
    """A predecessor must be submitted earlier, which rules out cycles. Of rows that share its id, the latest counts."""
    if "depends_on" not in workload.jobs.column_names:
        raise InputError(f"dependencies need the column 'depends_on', and {workload.name} has none. Switch them off.")
    # The log's own order decides, since a held predecessor may be released after its successor's submit.
    rows = np.argsort(numbers(workload, LOG_ROW), kind="stable")
    ids, depends_on = (workload.jobs[name].take(rows) for name in ("job_id", "depends_on"))
    lists = pc.utf8_split_whitespace(depends_on.cast(pa.string()).fill_null("").combine_chunks())
    named = pc.not_equal(lists.flatten(), "")
    after = pc.list_parent_indices(lists).filter(named).to_numpy().astype(np.int64)
    before = predecessor_rows(lists.flatten().filter(named), after, ids)
    if len(late := np.flatnonzero(before >= after)):
        raise InputError(
            f"{workload.name}: job {ids[after[late[0]]]} depends on job {ids[before[late[0]]]}, which is not submitted "
            "before it. Mend the log, or switch dependencies off."
        )
    known = before >= 0
    return Edges(rows[before[known]], rows[after[known]], int(np.count_nonzero(~known)))
