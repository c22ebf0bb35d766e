"""Whose each job is, and which jobs belong together, as far as resampling must keep that."""

import math
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim_engine.base.units import DAY, HOUR, WEEK
from sim_engine.native import Floats, Ints
from sim_engine.workloads.arrays import alike, numbers, predecessor_rows, requested_limit
from sim_engine.workloads.columns import LOG_ROW
from sim_engine.workloads.job_table import JobTable

Unit = Literal["users", "accounts", "blocks"]

_LEAST_CYCLES = 3  # in a period, for its jobs to be shifted by whole cycles
_STEPS = 24  # into which a period is cut that has too few days
_STRAY = 0.01  # the share of the submissions at either end that may lie far from the rest
_BLOCK_OWNERS = 1009  # a prime


class Period(NamedTuple):
    """The time within which copies are placed, and the step by which they are shifted."""

    start: float
    end: float
    step: float

    @property
    def pause(self) -> float:
        """A longer gap between two submits ends a session."""
        return min(HOUR, self.step / 4)


def period_of(submit: Floats) -> Period:
    """Many logs begin with a few jobs from long before the rest. Those do not stretch the period."""
    low, high = np.quantile(np.unique(submit), [_STRAY, 1 - _STRAY], method="nearest")
    margin = 5 * _STRAY * (high - low)
    inside = submit[(submit >= low - margin) & (submit <= high + margin)]
    start, end = float(inside.min()), float(inside.max())
    part = (end - start) / _STEPS
    cycles = (cycle for cycle in (WEEK, DAY) if end - start >= _LEAST_CYCLES * cycle)
    return Period(start, end, next(cycles, float(math.floor(part)) or part or 1.0))


def unit_of(log: JobTable) -> Unit:
    """What stands for a user: users, else accounts, else blocks of like jobs that were submitted together."""
    return "users" if log.has_users else "accounts" if len(_accounts(log)[0]) > 1 else "blocks"


def _accounts(log: JobTable) -> tuple[list[str], Ints]:
    return log.texts("account" if "account" in log.column_names else "group")


def owners_of(log: JobTable, period: Period) -> Ints:
    """Per job, a number for its user, or for what stands in for an unknown one."""
    owner = np.full(len(log), -1)
    if (unit := unit_of(log)) == "users":
        owner = np.maximum(numbers(log, "user"), -1).astype(np.int64)
    elif unit == "accounts":
        names, codes = _accounts(log)
        owner = np.where(np.array([name == "" for name in names])[codes], -1, codes)
    if (unknown := owner < 0).any():
        block, _ = alike([(log.logged_submit - period.start) // period.pause, log.size, requested_limit(log)])
        owner = np.where(unknown, owner.max() + 1 + block % _BLOCK_OWNERS, owner)
    return owner


def sessions_of(submit: Floats, owner: Ints, period: Period) -> Ints:
    """Number the runs of one owner's submits that have no long pause. One that goes on for days is cut each day."""
    order = np.lexsort((submit, owner))
    submit, owner = submit[order], owner[order]
    begins = np.concatenate([[True], (np.diff(owner) != 0) | (np.diff(submit) > period.pause)])
    day = (submit - submit[begins][begins.cumsum() - 1]) // min(DAY, period.step)
    begins[1:] |= np.diff(day) != 0
    session = np.empty(len(order), np.int64)
    session[order] = begins.cumsum() - 1
    return session


class Dependencies(NamedTuple):
    """An entry for each name in the column `depends_on`, by the row that has it."""

    names: pa.Array
    after: Ints
    before: Ints  # the row of the job that it names, or of a task of the array that it names; -1 if there is neither
    names_array: np.ndarray


def dependencies_of(log: JobTable) -> Dependencies:
    """What the names in `depends_on` stand for, by the rules of a replay."""
    if "depends_on" not in log.column_names:
        none = np.zeros(0, np.int64)
        return Dependencies(pa.array([], pa.string()), none, none, none < 0)
    lists = pc.utf8_split_whitespace(log.jobs["depends_on"].cast(pa.string()).fill_null("").combine_chunks())
    named = pc.not_equal(lists.flatten(), "")
    names, after = lists.flatten().filter(named), np.asarray(pc.list_parent_indices(lists).filter(named), np.int64)
    if not len(after):
        return Dependencies(names, after, after, after < 0)
    in_log_order = np.argsort(numbers(log, LOG_ROW), kind="stable")
    place = predecessor_rows(names, np.argsort(in_log_order)[after], log.jobs["job_id"].take(in_log_order))
    before = np.where(place >= 0, in_log_order[place], -1)
    arrays, codes = log.texts("array")
    array = np.asarray(pc.index_in(names, pa.array(arrays, pa.string())).fill_null(-1), np.int64)
    names_array = (before < 0) & (array >= 0)
    first_task = np.unique(codes, return_index=True)[1]
    return Dependencies(names, after, np.where(names_array, first_task[array], before), names_array)


def pipelines_of(log: JobTable, dependencies: Dependencies, even_if_ignored: bool = False) -> Ints:
    """Number the sets of jobs that arrays, workflows and dependencies tie together. Any other job is a set.

    Dependencies that the log's machine does not obey tie jobs only with `even_if_ignored`.
    """
    rows, pairs = np.arange(len(log)), []
    for column in ("array", "workflow"):
        names, codes = log.texts(column)
        members = rows[np.array([name != "" for name in names])[codes]]
        pairs.append(np.array([members, np.unique(codes, return_index=True)[1][codes[members]]]))
    if even_if_ignored or (log.machine and log.machine.dependencies):
        pairs.append(np.array([dependencies.after, dependencies.before])[:, dependencies.before >= 0])
    return components(len(log), *np.concatenate(pairs, axis=1))


def components(count: int, one: Ints, other: Ints) -> Ints:
    """Number the connected parts of a graph of `count` nodes, which has an edge from each of `one` to its `other`."""
    if not len(one):
        return np.arange(count)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(one), bool), (one, other)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)
