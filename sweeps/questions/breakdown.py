"""The groups by which every answer is broken down, and the weights that count an array as one submission."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sim_engine import Workload
from sim_engine.native import Floats, Ints
from sim_engine.workloads.arrays import alike, numbers
from sweeps.report.table import printable

PARTITION, GPU_TYPE, QOS, ACCOUNT, SIZE = KINDS = ("partition", "gpu_type", "qos", "account", "size")
NOUNS = {PARTITION: "partition", GPU_TYPE: "GPU type", QOS: "QOS", ACCOUNT: "account", SIZE: "size"}
ALL, NO_GPUS, ANY_GPU, OTHERS = "all", "no GPUs", "any GPU", "all others"
MOST_GROUPS = 200  # of one kind; beyond the busiest, the rest form one group

_SIZE_CLASSES = 4


class Grouping(NamedTuple):
    """Every job is in exactly one group: job `i` is in `names[codes[i]]`."""

    kind: str
    names: list[str]
    codes: Ints

    def phrase(self, code: int) -> str:
        """A group's jobs in words, for the middle of a sentence."""
        name = self.names[code]
        if self.kind == GPU_TYPE:
            special = {NO_GPUS: "jobs without GPUs", ANY_GPU: "jobs that take any type of GPU"}
            return special.get(name, f"jobs on {name} GPUs")
        if self.kind == ALL:
            return "all jobs"
        if self.kind == SIZE:
            return f"jobs of {name.replace(' in ', ' in partition ', 1)}"
        if name == OTHERS and code == MOST_GROUPS:
            return f"the jobs of the smallest {NOUNS[self.kind]} groups"
        return f"jobs {'in' if self.kind == PARTITION else 'of'} {NOUNS[self.kind]} {name}"

    def totals(self, values: Floats) -> Floats:
        """Per group, the sum of a value of each job."""
        return np.bincount(self.codes, values, len(self.names)).astype(np.float64, copy=False)

    def means(self, values: Floats, weights: Floats) -> Floats:
        """Per group, the weighted mean of the values that are not NaN. It is NaN where there are none."""
        weights = np.where(np.isnan(values), 0, weights)
        with np.errstate(invalid="ignore"):
            return self.totals(np.nan_to_num(values) * weights) / self.totals(weights)


def breakdown(workload: Workload, user_names: bool = False) -> list[Grouping]:
    """The jobs by partition, GPU type, QOS, account and size. A kind in which all jobs are alike is left out.

    Args:
        workload: The jobs. To compare several replays, group today's jobs once and index the codes.
        user_names: Whether accounts have their names. Otherwise they are numbered by their numbers of jobs.

    Example:
        >>> jobs = Workload.from_arrays(submit=[0, 1, 2], runtime=[9] * 3, size=[1, 64, 48], machine_size=64)
        >>> [(kind, names, codes.tolist()) for kind, names, codes in breakdown(jobs)]
        [('size', ['1 processor', '48 to 64 processors'], [0, 1, 1])]
    """
    partitions = _partitions(workload)
    groupings = [
        partitions,
        _gpu_types(workload),
        by_column(QOS, workload, "qos"),
        by_column(ACCOUNT, workload, account_column(workload), hidden=not user_names),
        _sizes(workload, partitions),
    ]
    return [grouping for grouping in groupings if len(grouping.names) > 1]


def all_jobs(workload: Workload) -> Grouping:
    """The grouping that has one group."""
    return Grouping(ALL, [ALL], np.zeros(len(workload), np.int64))


def account_column(workload: Workload) -> str:
    """SWF has no accounts, and its groups stand in for them."""
    return "account" if "account" in workload.column_names else "group"


def ranked(workload: Workload, column: str, hidden: bool) -> list[tuple[str, int]]:
    """A column's values by falling number of jobs, each with its code. `hidden` ones are named by that rank."""
    return _ranked(*workload.texts(column), hidden)


def _ranked(names: list[str], codes: Ints, hidden: bool) -> list[tuple[str, int]]:
    counts = np.bincount(codes)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    return [
        (f"#{rank}" if hidden and names[code] else printable(names[code]) or "unknown", code)
        for rank, code in enumerate(order, 1)
    ]


def by_column(kind: str, workload: Workload, column: str, hidden: bool = False) -> Grouping:
    """A group for each value of a column, the busiest first."""
    return _busiest_first(kind, *workload.texts(column), hidden)


def _busiest_first(kind: str, names: list[str], codes: Ints, hidden: bool = False) -> Grouping:
    kept = _ranked(names, codes, hidden)
    rest = [OTHERS] if len(kept) > MOST_GROUPS else []
    kept, place = kept[:MOST_GROUPS], np.full(len(names), MOST_GROUPS)
    place[[code for _, code in kept]] = np.arange(len(kept))
    return Grouping(kind, [*(name for name, _ in kept), *rest], place[codes])


def _partitions(workload: Workload) -> Grouping:
    """As the log has them, or else as the machine assigns them. An SWF log may have queues instead."""
    stated = by_column(PARTITION, workload, "partition")
    if len(stated.names) > 1:
        return stated
    if workload.machine and len(workload.machine.partitions) > 1:
        return _busiest_first(PARTITION, ["", *workload.machine.partitions], workload.requests.partition + 1)
    return by_column(PARTITION, workload, "queue")


def _gpu_types(workload: Workload) -> Grouping:
    kinds, codes = workload.texts("gpu_type")
    names = [*(kind or ANY_GPU for kind in kinds), NO_GPUS]
    return _busiest_first(GPU_TYPE, names, np.where(workload.amounts("gpus") > 0, codes, len(kinds)))


def _sizes(workload: Workload, partitions: Grouping) -> Grouping:
    """Within each partition, jobs with GPUs are classed by those, and the others by their processors."""
    gpus, codes, names = workload.amounts("gpus"), np.zeros(len(workload), np.int64), list[str]()
    unit = "core" if workload.machine and workload.machine.nodes else "processor"
    key = 2 * partitions.codes + (gpus > 0)
    order = np.argsort(key, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(key[order])) + 1) if len(order) else ():
        has_gpus, partition = gpus[rows[0]] > 0, partitions.names[partitions.codes[rows[0]]]
        sizes = (gpus if has_gpus else workload.size)[rows]
        place = f" in {partition}" if len(partitions.names) > 1 else ""
        for members in _classes(sizes):
            codes[rows[members]] = len(names)
            names.append(_range(sizes[members].min(), sizes[members].max(), "GPU" if has_gpus else unit) + place)
    return Grouping(SIZE, names, codes)


def _classes(sizes: Floats | Ints) -> Iterator[Ints]:
    """Powers of two divide the range of the sizes about evenly on a logarithmic scale."""
    steps = np.linspace(math.log2(sizes.min()), math.log2(sizes.max()), _SIZE_CLASSES + 1)[1:-1]
    place = np.searchsorted(2 ** np.floor(steps), sizes)
    return (np.flatnonzero(place == at) for at in np.unique(place))


def _range(least: float, most: float, unit: str) -> str:
    span = f"{least:,.15g}" if least == most else f"{least:,.15g} to {most:,.15g}"
    return f"{span} {unit}{'' if most == 1 else 's'}"


def submission_weights(workload: Workload) -> Floats:
    """Per job, 1 divided by the number of tasks of its array among these jobs. Any other job has 1.

    Example:
        >>> from sim_engine.workloads.arrays import with_column
        >>> jobs = Workload.from_arrays(submit=[0, 0, 2], runtime=[9] * 3, size=[1] * 3, machine_size=1)
        >>> submission_weights(with_column(jobs, "array", [7, 7, -1])).tolist()
        [0.5, 0.5, 1.0]
    """
    array = numbers(workload, "array")
    if not (array >= 0).any():
        return np.ones(len(workload))
    number, _ = alike([array])
    return np.where(array >= 0, 1 / np.bincount(number)[number], 1.0)


def weighted_mean(values: Floats, weights: Floats) -> float:
    """NaN if there are no values."""
    return float(np.average(values, weights=weights)) if weights.any() else math.nan


def weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    """The least value that at least this share of the weight does not exceed. NaN if there are no values."""
    if not weights.any():
        return math.nan
    order = np.argsort(values)
    passed = weights[order].cumsum()
    return float(values[order[np.searchsorted(passed, max(share * passed[-1] * (1 - 1e-12), 1e-300))]])
