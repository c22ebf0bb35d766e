"""Which jobs wait for which."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim_engine.base.errors import InputError
from sim_engine.machine.limits import ACCRUING, SUBMITTED
from sim_engine.native import Ints
from sim_engine.workloads.arrays import has_any, numbers, predecessor_rows
from sim_engine.workloads.columns import LOG_ROW
from sim_engine.workloads.job_table import QUEUE_COLUMNS, JobTable
from sim_engine.workloads.on_machine.limit_levels import limited

_NO_PAIRS = np.zeros((2, 0), np.int64)


class Edges(NamedTuple):
    """Pairs of rows. The edges into a job come before the edges out of it."""

    before: Ints
    after: Ints
    unknown: int  # predecessors that are not in the workload, and count as finished
    # Further pairs, as two rows. Numbers past the last job's stand for the tasks of an array up to some submit time.
    through_arrays: Ints = _NO_PAIRS


NO_EDGES = Edges(_NO_PAIRS[0], _NO_PAIRS[1], 0)


def edges_of(workload: JobTable) -> Edges:
    """A predecessor must be submitted earlier, which rules out cycles. Of rows that share its id, the latest counts.

    An id that is no job's but an array's means those of its tasks that were submitted no later than the job.
    """
    if "depends_on" not in workload.jobs.column_names:
        if _has_other_rules(workload):
            return NO_EDGES
        raise InputError(f"dependencies need the column 'depends_on', and {workload.name} has none. Switch them off.")
    # The log's own order decides, since a held predecessor may be released after its successor's submit.
    rows = np.argsort(numbers(workload, LOG_ROW), kind="stable")
    ids, depends_on = (workload.jobs[name].take(rows) for name in ("job_id", "depends_on"))
    lists = pc.utf8_split_whitespace(depends_on.cast(pa.string()).fill_null("").combine_chunks())
    named = pc.not_equal(lists.flatten(), "")
    names, after = (
        lists.flatten().filter(named),
        pc.list_parent_indices(lists).filter(named).to_numpy().astype(np.int64),
    )
    if not len(after):
        return NO_EDGES
    before = predecessor_rows(names, after, ids)
    if len(late := np.flatnonzero(before >= after)):
        raise InputError(
            f"{workload.name}: job {ids[after[late[0]]]} depends on job {ids[before[late[0]]]}, which is not submitted "
            "before it. Mend the log, or switch dependencies off."
        )
    known = before >= 0
    pairs, found = _through_arrays(workload, rows, names.filter(~known), after[~known])
    if pairs.size:
        _check_no_cycle(workload, ids, np.concatenate([[before[known], after[known]], pairs], axis=1))
        pairs = np.concatenate([rows, np.arange(len(rows), pairs.max() + 1)])[pairs]
    return Edges(rows[before[known]], rows[after[known]], int(np.count_nonzero(~known)) - found, pairs)


def _has_other_rules(workload: JobTable) -> bool:
    """Whether the log or the machine has rules of a site's queue, so that the lack of dependencies is no mistake."""
    assert workload.machine
    has_places = limited(workload.machine) & {SUBMITTED, ACCRUING}
    return bool(workload.from_slurm or has_any(workload, QUEUE_COLUMNS) or workload.machine.preemption.by or has_places)


def _through_arrays(workload: JobTable, rows: Ints, names: pa.Array, after: Ints) -> tuple[Ints, int]:
    """The pairs for the jobs `after` that name arrays, and how many names are arrays'. Jobs are in the log's order."""
    if "array" not in workload.column_names or not len(after):
        return _NO_PAIRS, 0
    jobs, distinct = len(rows), names.unique()
    distinct = distinct.filter(pc.not_equal(distinct, "-1"))
    array, wanted = (
        np.asarray(pc.index_in(texts, distinct).fill_null(-1), np.int64)
        for texts in (workload.jobs["array"].take(rows).cast(pa.string()), names)
    )
    tasks = np.flatnonzero(array >= 0)
    tasks = tasks[np.argsort(array[tasks], kind="stable")]
    submit = np.maximum.accumulate(workload.logged_submit[rows])
    bounds = wanted * jobs, wanted * jobs + np.searchsorted(submit, submit[after], "right")
    first, stop = np.searchsorted(array[tasks] * jobs + tasks, bounds)  # each job's share of `tasks`
    stops, node = np.unique(stop[found := first < stop], return_inverse=True)
    if not len(stops):
        return _NO_PAIRS, 0
    # A node stands for the tasks that follow those of the node before it, and for that node if its array is the same.
    of_node, tasks = array[tasks[stops - 1]], tasks[: stops[-1]]
    of_task = np.searchsorted(stops, np.arange(len(tasks)), "right")
    is_awaited, chained = of_node[of_task] == array[tasks], np.flatnonzero(of_node[1:] == of_node[:-1]) + jobs
    pairs = [tasks[is_awaited], of_task[is_awaited] + jobs], [chained, chained + 1], [node + jobs, after[found]]
    return np.concatenate(pairs, axis=1), len(node)


def _check_no_cycle(workload: JobTable, ids: pa.ChunkedArray, pairs: Ints) -> None:
    """A task that has the same submit time as a job may stand in a later row, so arrays can close a cycle."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    nodes = pairs.max() + 1
    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(nodes, nodes))
    count, component = connected_components(graph, connection="strong")
    if count < nodes:
        job = int((np.bincount(component)[component] > 1).argmax())
        raise InputError(
            f"{workload.name}: job {ids[job]} depends on itself through an array. "
            "Mend the log, or switch dependencies off."
        )
