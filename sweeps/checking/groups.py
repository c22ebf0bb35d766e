"""The groups of jobs whose waits are checked, and their names."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from sim_engine import Workload
from sim_engine.base.units import DAY, YEAR, format_duration
from sim_engine.metrics.definitions import SIZE_CLASSES
from sim_engine.metrics.measure import size_classes
from sweeps.checking.match import Members
from sweeps.report.table import printable

GPU_JOBS = "GPU jobs"
TIME = "time"

_MOST_OF_A_KIND = 200  # the busiest
_SPANS = 8


class Group(NamedTuple):
    kind: str
    name: str
    members: Members


def ranked(workload: Workload, column: str, hidden: bool) -> list[tuple[str, int]]:
    """A column's values by falling number of jobs, each with its code. `hidden` ones are named by that rank."""
    names, codes = workload.texts(column)
    order = np.argsort(-np.bincount(codes), kind="stable").tolist()
    return [
        (f"#{rank}" if hidden and names[code] else printable(names[code]) or "unknown", code)
        for rank, code in enumerate(order, 1)
    ]


def by_column(workload: Workload, column: str, noun: str, hidden: bool = False) -> Iterator[Group]:
    """A group for each value, unless all jobs have the same."""
    names, codes = workload.texts(column)
    for name, code in ranked(workload, column, hidden)[:_MOST_OF_A_KIND] if len(names) > 1 else ():
        yield Group(column, f"{noun} {name}", codes == code)


def by_resources(workload: Workload) -> Iterator[Group]:
    """Each partition as recorded, the jobs with GPUs, and those that ask for each type of GPU."""
    if "partition" not in workload.column_names and workload.machine and len(workload.machine.partitions) > 1:
        for place, name in enumerate(workload.machine.partitions):
            yield Group("partition", f"partition {printable(name)}", workload.requests.partition == place)
    yield from by_column(workload, "partition", "partition")
    if (asks := workload.amounts("gpus") > 0).any() and not asks.all():
        yield Group("gpu", GPU_JOBS, asks)
    kinds, codes = workload.texts("gpu_type")
    for name, code in ranked(workload, "gpu_type", False)[:_MOST_OF_A_KIND] if len(kinds) > 1 else ():
        yield Group("gpu", f"GPU type {name}" if kinds[code] else "GPUs of any type", asks & (codes == code))


def by_size(workload: Workload) -> Iterator[Group]:
    place, least = size_classes(workload.size, workload.machine_size), 1
    for at, share in enumerate(SIZE_CLASSES.values() if np.ptp(place) else ()):
        most = int(share * workload.machine_size)
        yield Group("size", f"size {least:,}" + (f" to {most:,}" if most > least else ""), place == at)
        least = most + 1


def by_time(workload: Workload, members: Members) -> Iterator[Group]:
    """Equal spans from the first submit of these jobs to their last."""
    submit = np.maximum(workload.submit, workload.resumed_at)
    first, last = submit[members][[0, -1]].tolist()
    length = max((last - first) / _SPANS, 1)
    place = np.minimum((submit - first) // length, _SPANS - 1)
    for at in range(_SPANS):
        yield Group(TIME, f"from {moment(workload, first + at * length, length < 2 * DAY)}", place == at)


def moment(workload: Workload, time: float, to_the_minute: bool = True) -> str:
    """A time of the log as a date, if the log has dates, and else as the time since its first submit."""
    if workload.local_epoch is None or not 0 <= workload.local_epoch + time < 1000 * YEAR:
        return f"{format_duration(time - workload.submit[0])} into the log"
    date = datetime(1970, 1, 1) + timedelta(seconds=workload.local_epoch + time)
    return date.strftime("%Y-%m-%d %H:%M" if to_the_minute else "%Y-%m-%d")
