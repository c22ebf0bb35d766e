"""Which jobs wait for which."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim_engine.base.errors import InputError
from sim_engine.native import Ints
from sim_engine.workloads.job_table import JobTable


class Edges(NamedTuple):
    before: Ints
    after: Ints
    unknown: int  # predecessors that are not in the workload, and count as finished


def edges_of(workload: JobTable) -> Edges:
    """A predecessor must be submitted earlier, which rules out cycles. Of rows that share its id, the latest counts."""
    if "depends_on" not in workload.jobs.column_names:
        raise InputError(f"dependencies need the column 'depends_on', and {workload.name} has none. Switch them off.")
    ids = workload.jobs["job_id"].cast(pa.string()).combine_chunks().dictionary_encode()
    lists = pc.utf8_split_whitespace(workload.jobs["depends_on"].cast(pa.string()).fill_null("").combine_chunks())
    named = pc.not_equal(lists.flatten(), "")
    after = pc.list_parent_indices(lists).filter(named).to_numpy().astype(np.int64)
    wanted = pc.index_in(lists.flatten().filter(named), ids.dictionary).fill_null(-1).to_numpy().astype(np.int64)
    known = wanted >= 0
    after, wanted, jobs = after[known], wanted[known], len(workload)

    rows = np.sort(ids.indices.to_numpy().astype(np.int64) * jobs + np.arange(jobs))  # by id, then by row
    found = np.searchsorted(rows, wanted * jobs + after) - 1
    if len(late := np.flatnonzero((found < 0) | (rows[found] // jobs != wanted))):
        job, other = ids[int(after[late[0]])].as_py(), ids.dictionary[int(wanted[late[0]])].as_py()
        raise InputError(
            f"{workload.name}: job {job} depends on job {other}, which is not submitted before it. "
            "Mend the log, or switch dependencies off."
        )
    return Edges(rows[found] % jobs, after, int(np.count_nonzero(~known)))
