"""The metrics of waiting, for all measured jobs and for each size class, from one pass over the jobs."""

import math

import numpy as np

from sim_engine.metrics.definitions import SIZE_CLASSES, SLOWDOWN_BOUND
from sim_engine.metrics.schedule import Schedule
from sim_engine.native import Block, Floats, Ints, compiled
from sim_engine.workloads.workload import Workload

_CLASSES = len(SIZE_CLASSES)
_WAIT, _RESPONSE, _SLOWDOWN, _UNFINISHED, _KILLED, _SUMS = range(6)
_CHUNK = 1024  # jobs that are summed apart, which keeps rounding errors as small as NumPy's


class _Totals(Block):
    submit: Floats  # per job
    arrival: Floats  # later than its submit if it was held
    end: Floats
    wait: Floats
    cut: Floats
    size: Ints
    size_class: Ints
    user: Ints
    slot: Ints  # per class: where its next wait goes
    waits: Floats
    partial: Floats  # per class and sum
    sums: Floats
    first_submit: Floats  # per class
    last_end: Floats
    user_jobs: Floats  # per user, the unknown one first, and class
    user_slowdown: Floats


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
            partial[kind * _SUMS + _UNFINISHED] += totals.cut[job] * totals.size[job]
            partial[kind * _SUMS + _KILLED] += totals.cut[job] != 0
            totals.first_submit[kind] = min(totals.first_submit[kind], totals.arrival[job])
            totals.last_end[kind] = max(totals.last_end[kind], totals.end[job])
            totals.waits[totals.slot[kind]] = wait
            totals.slot[kind] += 1
            totals.user_jobs[(totals.user[job] + 1) * _CLASSES + kind] += 1
            totals.user_slowdown[(totals.user[job] + 1) * _CLASSES + kind] += slowdown
        for at in range(len(partial)):
            totals.sums[at] += partial[at]
            partial[at] = 0


def job_metrics(workload: Workload, schedule: Schedule, size_class: Ints) -> list[dict[str, float]]:
    """The metrics of each size class, followed by those of all jobs."""
    measured = workload.measured
    user, counts = workload.user_number[measured], np.bincount(size_class[measured], minlength=_CLASSES)
    stops, cells = counts.cumsum(), (user.max() + 2) * _CLASSES
    totals = _Totals.zeros(
        _CLASSES * _SUMS,
        submit=workload.logged_submit[measured],
        arrival=workload.submit[measured],
        end=schedule.end[measured],
        wait=schedule.wait[measured],
        cut=schedule.cut[measured],
        size=workload.size[measured],
        size_class=size_class[measured],
        user=user,
        slot=stops - counts,
        waits=np.empty(len(user)),
        first_submit=[math.inf] * _CLASSES,
        last_end=np.zeros(_CLASSES),
        user_jobs=np.zeros(cells),
        user_slowdown=np.zeros(cells),
    )
    _add_up(totals)
    sums, first, last = totals.sums.reshape(_CLASSES, _SUMS), totals.first_submit.tolist(), totals.last_end.tolist()
    waits = [totals.waits[stop - count : stop] for stop, count in zip(stops.tolist(), counts.tolist(), strict=True)]
    spans = [end - submit for submit, end in zip([*first, min(first)], [*last, max(last)], strict=True)]
    rows = zip(
        [*waits, totals.waits], [*sums.tolist(), sums.sum(axis=0).tolist()], spans, _fairness(totals), strict=True
    )
    return [_named(*row) for row in rows]


def _named(waits: Floats, sums: list[float], makespan: float, fairness: float) -> dict[str, float]:
    jobs = len(waits)
    waits.sort()
    divisor = jobs or math.nan  # an empty size class has counts, but no means
    return {
        "jobs": jobs,
        "jobs_killed": int(sums[_KILLED]),
        "unfinished_work": sums[_UNFINISHED],
        "mean_wait": sums[_WAIT] / divisor,
        "median_wait": quantile(waits, 0.5),
        "p99_wait": quantile(waits, 0.99),
        "max_wait": waits.item(-1) if jobs else math.nan,
        "mean_response": sums[_RESPONSE] / divisor,
        "mean_bounded_slowdown": sums[_SLOWDOWN] / divisor,
        "makespan": makespan if jobs else math.nan,
        "user_fairness": fairness,
    }


def quantile(ordered: Floats, share: float) -> float:
    """As `np.quantile`, whose fixed cost would exceed the replay of a short segment. NaN if there are no values."""
    if not len(ordered):
        return math.nan
    place = share * (len(ordered) - 1)
    below, above = ordered.item(math.floor(place)), ordered.item(math.ceil(place))
    return below + (above - below) * (place % 1)


def _fairness(totals: _Totals) -> list[float]:
    """Jain's index of the known users' mean slowdowns."""
    both = np.array([totals.user_jobs, totals.user_slowdown])[:, _CLASSES:].reshape(2, -1, _CLASSES)
    jobs, slowdown = np.concatenate([both, both.sum(axis=2, keepdims=True)], axis=2)
    means = slowdown / np.maximum(jobs, 1)
    columns = np.array([jobs > 0, means, means**2]).sum(axis=1).tolist()
    return [total**2 / (users * squares) if users else math.nan for users, total, squares in zip(*columns, strict=True)]
