"""The metrics of waiting, for all measured jobs and for each size class, from one pass over the jobs."""

import math
from itertools import chain, pairwise, starmap
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from sim_engine.metrics.definitions import SIZE_CLASSES, SLOWDOWN_BOUND
from sim_engine.metrics.schedule import Schedule
from sim_engine.native import Block, Floats, Ints, compiled, inlined
from sim_engine.workloads.workload import Workload

_CLASSES = len(SIZE_CLASSES)
_WAIT, _RESPONSE, _SLOWDOWN, _UNFINISHED, _KILLED, _SUMS = range(6)
_CHUNK = 1024  # jobs that are summed apart, which keeps rounding errors as small as NumPy's
_NAMES = (
    *("jobs", "jobs_killed", "unfinished_work", "mean_wait", "median_wait", "p99_wait", "max_wait", "mean_response"),
    *("mean_bounded_slowdown", "makespan", "user_fairness"),
)
_ALL_NAMES = (*(f"{name}_{size}" for size in SIZE_CLASSES for name in _NAMES), *_NAMES)


class Census(NamedTuple):
    """What the metrics need of a workload, whatever its schedule."""

    size_class: Ints  # per job
    bounds: list[int]  # where each class begins, and the last ends, if the measured jobs are sorted by class
    first_arrival: list[float]  # per class, and of all measured jobs
    user_jobs: Floats  # per user, the unknown one first, and class


_censuses: WeakKeyDictionary[Workload, Census] = WeakKeyDictionary()


def census_of(workload: Workload) -> Census:
    """It is taken once, for all the policies that replay this workload."""
    if workload not in _censuses:
        size_class, measured = size_classes(workload.size, workload.machine_size), workload.measured
        own, user, arrival = size_class[measured], workload.user_number[measured], workload.submit[measured]
        cells = np.bincount((user + 1) * _CLASSES + own, minlength=(user.max() + 2) * _CLASSES)
        bounds = [0, *cells.reshape(-1, _CLASSES).sum(axis=0).cumsum().tolist()]
        first = [arrival.item((own == number).argmax()) for number in range(_CLASSES)]
        _censuses[workload] = Census(size_class, bounds, [*first, arrival.item(0)], cells.astype(float))
    return _censuses[workload]


def size_classes(size: Ints, machine_size: int) -> Ints:
    """Each job's place in SIZE_CLASSES."""
    size_class = np.zeros(len(size), np.int64)
    for share in list(SIZE_CLASSES.values())[:-1]:
        size_class += size > share * machine_size
    return size_class


class _Totals(Block):
    submit: Floats  # per job
    end: Floats
    wait: Floats
    cut: Floats
    size: Ints
    size_class: Ints
    user: Ints
    slot: Ints  # per class: where its next wait goes
    waits: Floats
    partial: Floats  # per class and sum
    sums: Floats  # the same, and then those of all jobs
    last_end: Floats  # per class, and then of all jobs
    fairness: Floats
    user_jobs: Floats  # as in `Census`
    user_slowdown: Floats


@inlined
def _fairness(totals: _Totals, first: int, stop: int) -> float:
    """Jain's index of the known users' mean slowdowns, over a range of classes. NaN if there are no such users."""
    users = total = squares = 0.0
    for row in range(_CLASSES, len(totals.user_jobs), _CLASSES):
        jobs = slowdown = 0.0
        for cell in range(row + first, row + stop):
            jobs, slowdown = jobs + totals.user_jobs[cell], slowdown + totals.user_slowdown[cell]
        mean = slowdown / max(jobs, 1.0)
        users, total, squares = users + min(jobs, 1.0), total + mean, squares + mean * mean
    return total * total / (users * squares) if users else math.nan


@compiled
def _add_up(totals: _Totals) -> None:
    partial, jobs = totals.partial, len(totals.submit)
    for first in range(0, jobs, _CHUNK):
        for job in range(first, min(first + _CHUNK, jobs)):
            kind, wait, response = totals.size_class[job], totals.wait[job], totals.end[job] - totals.submit[job]
            slowdown = max(1.0, response / max(response - wait, SLOWDOWN_BOUND))
            partial[kind * _SUMS + _WAIT] += wait
            partial[kind * _SUMS + _RESPONSE] += response
            partial[kind * _SUMS + _SLOWDOWN] += slowdown
            if totals.cut[job]:
                partial[kind * _SUMS + _UNFINISHED] += totals.cut[job] * totals.size[job]
                partial[kind * _SUMS + _KILLED] += 1
            totals.last_end[kind] = max(totals.last_end[kind], totals.end[job])
            totals.waits[totals.slot[kind]] = wait
            totals.slot[kind] += 1
            totals.user_slowdown[(totals.user[job] + 1) * _CLASSES + kind] += slowdown
        for at in range(len(partial)):
            totals.sums[at] += partial[at]
            partial[at] = 0
    for at in range(len(partial)):
        totals.sums[len(partial) + at % _SUMS] += totals.sums[at]
    for kind in range(_CLASSES):
        totals.last_end[_CLASSES] = max(totals.last_end[_CLASSES], totals.last_end[kind])
        totals.fairness[kind] = _fairness(totals, kind, kind + 1)
    totals.fairness[_CLASSES] = _fairness(totals, 0, _CLASSES)


def job_metrics(workload: Workload, schedule: Schedule) -> dict[str, float]:
    """The metrics of each size class and of all jobs, but for those of `occupancy.py`."""
    measured, (size_class, bounds, first_arrival, user_jobs) = workload.measured, census_of(workload)
    waits, sums = np.empty(bounds[-1]), np.zeros((_CLASSES + 1, _SUMS))
    totals = _Totals.zeros(
        _CLASSES + 1,
        submit=workload.logged_submit[measured],
        end=schedule.end[measured],
        wait=schedule.wait[measured],
        cut=schedule.cut[measured],
        size=workload.size[measured],
        size_class=size_class[measured],
        user=workload.user_number[measured],
        slot=bounds,
        waits=waits,
        partial=np.zeros(_CLASSES * _SUMS),
        sums=sums.ravel(),
        user_jobs=user_jobs,
        user_slowdown=np.zeros(len(user_jobs)),
    )
    _add_up(totals)
    parts = [*(waits[first:stop] for first, stop in pairwise(bounds)), waits]
    rows = zip(parts, sums.tolist(), first_arrival, totals.last_end.tolist(), totals.fairness.tolist(), strict=True)
    return dict(zip(_ALL_NAMES, chain.from_iterable(starmap(_values, rows)), strict=True))


def _values(waits: Floats, sums: list[float], first: float, last: float, fairness: float) -> tuple[float, ...]:
    """In the order of `_NAMES`. An empty size class has counts, but no means."""
    if not (jobs := len(waits)):
        return 0, 0, 0.0, *[math.nan] * (len(_NAMES) - 3)
    waits.sort()  # with vector instructions, this is quicker than selecting two quantiles
    of_waits = sums[_WAIT] / jobs, quantile(waits, 0.5), quantile(waits, 0.99), waits.item(-1)
    means = sums[_RESPONSE] / jobs, sums[_SLOWDOWN] / jobs
    return jobs, int(sums[_KILLED]), sums[_UNFINISHED], *of_waits, *means, last - first, fairness


def quantile(ordered: Floats, share: float) -> float:
    """As `np.quantile`, whose fixed cost would exceed the replay of a short segment. NaN if there are no values."""
    if not len(ordered):
        return math.nan
    place = share * (len(ordered) - 1)
    below, above = ordered.item(math.floor(place)), ordered.item(math.ceil(place))
    return below + (above - below) * (place % 1)
