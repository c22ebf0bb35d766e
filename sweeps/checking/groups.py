"""The groups of jobs whose waits are checked, and their names."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sim_engine import Workload
from sim_engine.base.units import DAY
from sim_engine.metrics.definitions import SIZE_CLASSES
from sim_engine.metrics.totals import size_classes
from sweeps.checking.match import Members
from sweeps.questions.breakdown import MOST_GROUPS, ranked
from sweeps.questions.words import moment
from sweeps.report.table import printable

GPU_JOBS = "GPU jobs"
TIME = "time"

_SPANS = 8


class Group(NamedTuple):
    kind: str
    name: str
    members: Members


def by_column(workload: Workload, column: str, noun: str, hidden: bool = False) -> Iterator[Group]:
    """A group for each value, unless all jobs have the same."""
    names, codes = workload.texts(column)
    for name, code in ranked(workload, column, hidden)[:MOST_GROUPS] if len(names) > 1 else ():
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
    for name, code in ranked(workload, "gpu_type", False)[:MOST_GROUPS] if len(kinds) > 1 else ():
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
