"""Facts about a workload's jobs, as arrays."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine.workloads.columns import DEMANDS, LICENSE, set_columns
from sim_engine.workloads.workload import Workload


def numbers(workload: Workload, name: str, unknown: float = -1.0) -> NDArray[np.float64]:
    """A column in which 0 is a value, such as `recorded_wait`, with `unknown` where the log does not say.

    For what jobs ask for, where unknown is none, there is `Workload.amounts`.
    """
    if name not in workload.jobs.column_names:
        return np.full(len(workload), unknown, np.float64)
    return workload.jobs[name].cast(pa.float64(), safe=False).fill_null(unknown).to_numpy()


def demand_names(workload: Workload) -> list[str]:
    """The columns of resources beside processors that some job asks for."""
    names = [name for name in workload.jobs.column_names if name in DEMANDS or name.startswith(LICENSE)]
    return [name for name in names if workload.amounts(name).any()]


def has_any(workload: Workload, columns: Iterable[str]) -> bool:
    return any(column in workload.jobs.column_names for column in columns)


def has_limit(workload: Workload) -> NDArray[np.bool_]:
    """Per job, whether its limit is its own, and not a stand-in for an unknown one."""
    return ~workload.flags("limit_unknown")


def requested_limit(workload: Workload) -> NDArray[np.float64]:
    """Per job, the limit that it requested, or 0."""
    return np.where(has_limit(workload), workload.limit, 0)


def work(workload: Workload) -> NDArray[np.float64]:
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


def applications(workload: Workload) -> NDArray[np.int64]:
    """Few logs name programs, so an application is one user's jobs of one size and one requested limit."""
    return groups(workload.user_number, workload.size, requested_limit(workload))


def with_column(workload: Workload, name: str, values: Any) -> Workload:
    return replace(workload, jobs=set_columns(workload.jobs, {name: values}))
