"""An observation on log scales that also shows how long similar jobs ran, going by those that have finished."""

import math
from typing import Any

import numpy as np

from policies.common.waiting import waited
from policies.learning.choices import Choices
from policies.learning.observations.observer import Encoding, Observer, clear_rest
from sim_engine.base.units import DAY
from sim_engine.core.jobs import fits, run_time
from sim_engine.core.queue import GAP
from sim_engine.core.releases import time_when_free
from sim_engine.core.state import View
from sim_engine.metrics.definitions import SLOWDOWN_BOUND
from sim_engine.native import Floats, Ints, compiled, floats, inlined
from sim_engine.workloads.arrays import applications
from sim_engine.workloads.workload import Workload

PER_JOB, CONTEXT = 12, 5

_LOG_RANGE = 12.0  # 1 on the log scale is 19 days
_SMOOTHING = 0.3  # the weight of the latest job in a moving average
_QUEUE_SCALE = 20.0


class HistoryObserver(Observer):
    group: Ints  # per job, two groups of similar jobs: those of its application, and those of its user
    mean_rate: Floats  # per group: a moving average of 1 / run time, which a second's wait adds to slowdown
    typical: Floats  # per group: 1 / mean_rate on the log scale, or 1 until a job has finished
    last: Floats  # per group: the latest run time, likewise
    width: Floats  # per job: its size on a log scale
    seen: int  # how many finished jobs have been counted


def history_fields(workload: Workload, resources: tuple[str, ...]) -> dict[str, Any]:
    application = applications(workload)
    group = np.column_stack([application, application.max() + 2 + workload.user_number]).ravel()
    width = np.log(workload.size) / math.log(workload.machine_size + 1)
    unknown = {name: np.ones(group.max() + 1) for name in ("typical", "last")}
    return {"group": group, "mean_rate": floats(group.max() + 1), **unknown, "width": width}


@inlined
def _log_scale(seconds: float) -> float:
    return min(1.0, math.log(1 + seconds / SLOWDOWN_BOUND) / _LOG_RANGE)


@inlined
def _count_finished_jobs(observer: HistoryObserver, view: View) -> None:
    for at in range(observer.seen, view.finished_count):
        job = view.finished[at]
        seconds = max(run_time(view, job), SLOWDOWN_BOUND)
        for side in range(2 if run_time(view, job) > 0 else 0):  # a job may be cancelled before it starts
            group = observer.group[2 * job + side]
            rate = observer.mean_rate[group]
            observer.mean_rate[group] = rate + (_SMOOTHING if rate else 1.0) * (1 / seconds - rate)
            observer.typical[group] = _log_scale(1 / observer.mean_rate[group])
            observer.last[group] = _log_scale(seconds)
    observer.seen = view.finished_count


@compiled
def observe_history(observer: HistoryObserver, choices: Choices, view: View) -> int:
    _count_finished_jobs(observer, view)
    values, queue, longest, work = observer.values, view.queue, 0.0, 0.0
    for slot in range(queue.first, queue.stop):
        if queue.size[slot] != GAP:
            longest = max(longest, waited(view, queue.job[slot], view.now))
            work += queue.size[slot] * queue.estimate[slot]
    for at in range(choices.offered):
        job, row = choices.offer[at], observer.per_job * at
        wait, size, application = waited(view, job, view.now), view.size[job], observer.group[2 * job]
        values[row], values[row + 1], values[row + 2] = _log_scale(wait), wait / (wait + DAY), wait / max(longest, 1.0)
        values[row + 3], values[row + 4] = observer.width[job], size / view.machine_size
        values[row + 5], values[row + 6] = fits(view, job), _log_scale(time_when_free(view, size) - view.now)
        length, user = _log_scale(view.estimate[job]), observer.group[2 * job + 1]
        known = observer.mean_rate[application] > 0
        nearest = application if known else user
        values[row + 7], values[row + 8], values[row + 9] = length, known, min(length, observer.last[nearest])
        values[row + 10], values[row + 11] = min(length, observer.typical[nearest]), min(length, observer.typical[user])
    first = clear_rest(observer, choices)
    values[first], values[first + 1] = choices.backfilling, view.free / view.machine_size
    values[first + 2], values[first + 3] = queue.count / (queue.count + _QUEUE_SCALE), longest / (longest + DAY)
    values[first + 4] = _log_scale(work / view.machine_size)
    return 0


HISTORY = Encoding(lambda *_: (PER_JOB, CONTEXT), observe_history, HistoryObserver, history_fields)
