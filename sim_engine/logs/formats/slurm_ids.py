"""Slurm's ids of jobs: `12`, the task `12_3`, the part `12+1`, and `12_[4-90%8]` for tasks that share one row."""

import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.tables.cells import captured_numbers, flags, whole_numbers

MAX_EXPANDED = 4_000_000  # jobs that rows of several array tasks may stand for, if those tasks ran
MOST_PENDING, MOST_CANCELLED = 1000, 100  # of the tasks in one row that never started, so many are kept
SPARE_TASKS = 200_000  # such tasks are kept only while they outnumber the rows above them by less than this


def leading_numbers(ids: pa.Array) -> NDArray[np.float64]:
    """The number with which each id begins, or NaN."""
    numbers = whole_numbers(ids)
    if len(odd := np.flatnonzero(np.isnan(numbers))):
        numbers[odd] = captured_numbers(ids.take(odd), r"^(?P<number>\d{1,15})[_+]")
    return numbers


def arrays_of(ids: pa.Array) -> NDArray[np.float64] | None:
    """The number before the `_` of a task's id, or NaN. None if there is no task."""
    if not len(tasks := np.flatnonzero(flags(pc.match_substring(ids, "_")))):
        return None
    arrays = np.full(len(ids), np.nan)
    arrays[tasks] = captured_numbers(ids.take(tasks), r"^(?P<number>\d{1,15})_")
    return arrays


def task_ranges(text: str) -> list[range]:
    """The tasks in an id such as `12_[1,4-8:2%2]`. A part that is cut short or makes no sense is an empty range."""
    listed, closed, rest = text.partition("_[")[2].partition("]")
    parts = re.sub(r"%\d+$", "", listed).split(",")
    found = [re.fullmatch(r"(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?", part, re.ASCII) for part in parts]
    if rest or not closed:
        found[-1] = None
    return [range(int(part[1]), int(part[2] or part[1]) + 1, int(part[3] or 1)) if part else range(0) for part in found]


def task_ids(text: str, most: int) -> list[str]:
    """The ids of the first tasks in an id such as `12_[4-90]`."""
    array = text.partition("_")[0]
    return [f"{array}_{task}" for task in itertools.islice(itertools.chain(*task_ranges(text)), most)]


def expanded(ids: pa.Array, tasks: dict[int, list[str]]) -> tuple[NDArray[np.int64], pa.Array]:
    """Replace some rows by their `tasks`. Returns each new row's original row, and its id."""
    copies, is_replaced = np.ones(len(ids), np.int64), np.zeros(len(ids), bool)
    copies[list(tasks)], is_replaced[list(tasks)] = list(map(len, tasks.values())), True
    rows = np.repeat(np.arange(len(ids)), copies)
    names = pa.array([name for row in sorted(tasks) for name in tasks[row]], pa.string())
    return rows, pc.replace_with_mask(ids.take(rows), pa.array(is_replaced[rows]), names)
