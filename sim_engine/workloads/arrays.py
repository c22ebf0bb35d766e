"""Facts about a workload's jobs, as arrays."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.machine.resources import DEMANDS, GRES, LICENSE
from sim_engine.workloads.columns import set_columns
from sim_engine.workloads.job_table import AnyJobs, JobTable


def numbers(workload: JobTable, name: str, unknown: float = -1.0) -> NDArray[np.float64]:
    """A column in which 0 is a value, such as `recorded_wait`, with `unknown` where the log does not say.

    For what jobs ask for, where unknown is none, there is `Workload.amounts`.
    """
    if name not in workload.jobs.column_names:
        return np.full(len(workload), unknown, np.float64)
    return workload.jobs[name].cast(pa.float64(), safe=False).fill_null(unknown).to_numpy()


def demand_names(workload: JobTable) -> list[str]:
    """The columns of resources beside processors that some job asks for."""
    names = [name for name in workload.jobs.column_names if name in DEMANDS or name.startswith((LICENSE, GRES))]
    return [name for name in names if workload.amounts(name).any()]


def has_any(workload: JobTable, columns: Iterable[str]) -> bool:
    return any(column in workload.jobs.column_names for column in columns)


def has_limit(workload: JobTable) -> NDArray[np.bool_]:
    """Per job, whether its limit is its own, and not a stand-in for an unknown one."""
    return ~workload.flags("limit_unknown")


def requested_limit(workload: JobTable) -> NDArray[np.float64]:
    """Per job, the limit that it requested, or 0."""
    return np.where(has_limit(workload), workload.limit, 0)


def work(workload: JobTable) -> NDArray[np.float64]:
    """Per job, the processor-seconds that a replay runs."""
    return workload.replayed_runtime * workload.size


def peak_use(start: NDArray[np.float64], end: NDArray[np.float64], size: NDArray[Any]) -> int:
    """The most processors that these runs hold at once."""
    by_start, by_end = np.argsort(start), np.argsort(end)
    released = np.concatenate([[0], size[by_end].cumsum()])[np.searchsorted(end[by_end], start[by_start], "right")]
    return int((size[by_start].cumsum() - released).max(initial=0))


def groups(*columns: NDArray[Any]) -> NDArray[np.int64]:
    """Number from 0 the distinct rows of the columns, in the order of their values."""
    order = np.lexsort(columns[::-1])
    changes = np.any([column[order][1:] != column[order][:-1] for column in columns], axis=0)
    group = np.zeros(len(order), np.int64)
    group[order[1:]] = np.cumsum(changes)
    return group


def alike(columns: Iterable[NDArray[Any]]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Number the distinct rows of the columns by first appearance, without sorting. Also return the first of each."""

    def numbered(values: NDArray[Any]) -> tuple[NDArray[np.int64], int]:
        coded = pa.array(values).dictionary_encode()
        return coded.indices.to_numpy().astype(np.int64), len(coded.dictionary)

    key: Any = 0
    span = 1
    for column in columns:
        codes, count = numbered(column)
        if span * count >= 1 << 62:
            key, span = numbered(key)
        key, span = key * count + codes, span * count
    group, _ = numbered(key)
    return group, np.flatnonzero(np.diff(np.maximum.accumulate(group), prepend=-1))


def applications(workload: JobTable) -> NDArray[np.int64]:
    """Few logs name programs, so an application is one user's jobs of one size and one requested limit."""
    return groups(workload.user_number, workload.size, requested_limit(workload))


def user_column(workload: JobTable) -> str:
    """The column by which a machine's keys name users."""
    return "user_name" if "user_name" in workload.column_names else "user"


def places_in(workload: JobTable, column: str, names: Iterable[str]) -> NDArray[np.int64]:
    """Per job, the position of its value in `column` among `names`, or -1 if it is not among them."""
    values, codes = workload.texts(column)
    places = {name: at for at, name in enumerate(names)}
    return np.array([places.get(value, -1) for value in values])[codes]


def with_column(workload: AnyJobs, name: str, values: Any) -> AnyJobs:
    return replace(workload, jobs=set_columns(workload.jobs, {name: values}))


def predecessor_rows(names: Any, after: NDArray[np.int64], ids: pa.ChunkedArray) -> NDArray[np.int64]:
    """The row of each job that the job in row `after` names, or -1 if the log lacks it.

    That is the latest earlier row with this id. If there are only later ones, it is the first.
    """
    coded = ids.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
    wanted = np.asarray(pc.index_in(names, coded.dictionary).fill_null(-1), np.int64)
    keys = np.sort(coded.indices.to_numpy().astype(np.int64) * len(ids) + np.arange(len(ids)))  # by id, then by row
    first, following = np.searchsorted(keys, [wanted * len(ids), wanted * len(ids) + after])
    known = (wanted >= 0) & np.asarray(pc.not_equal(names, ""))
    return np.where(known, keys[np.maximum(first, following - 1)] % len(ids), -1)


def span_of(workload: JobTable) -> tuple[float, float]:
    """The first submit, and the earliest time at which all jobs can have ended."""
    return float(workload.submit[0]), float((workload.submit + workload.replayed_runtime).max())
