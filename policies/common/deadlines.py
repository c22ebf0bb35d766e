"""Virtual deadlines, and the record of finished jobs behind them. The order and the selector `deadline` share both."""

import math
from weakref import WeakKeyDictionary

import numpy as np

from sim_engine.base.units import HOUR, MINUTE
from sim_engine.core.jobs import end_of, run_time
from sim_engine.core.state import Scorer, View
from sim_engine.metrics.definitions import SLOWDOWN_BOUND
from sim_engine.native import Block, Floats, Ints, compiled, floats, inlined
from sim_engine.workloads.arrays import applications
from sim_engine.workloads.workload import Workload

_KEPT = 0.6  # what a finished job leaves of the weights of those before it
_UNKNOWN_RUN = 4 * MINUTE  # about the harmonic mean of all run times, since many jobs fail at once

# A job with this limit, typical run time and share of the machine has no logarithmic terms.
_USUAL_LIMIT = HOUR
_USUAL_RUN = 10 * MINUTE
_USUAL_SHARE = 0.1

_applications: WeakKeyDictionary[Workload, Ints] = WeakKeyDictionary()


class Record(Block):
    """Per group of jobs, a mean of 1 / run time in which the latest jobs count most."""

    total: Floats
    weight: Floats


class Deadlines(Scorer):
    horizon: float
    bias: float  # weights
    limit: float
    history: float
    size: float
    wide: float

    due: Floats  # per job; NaN until it has a deadline
    user: Ints  # per job, numbered within the workload; -1 if unknown
    application: Ints  # per job
    by_user: Record
    by_application: Record

    # How many of the jobs that have arrived, and of those that have finished, were looked at
    arrived: int
    finished: int

    def prepare(self, workload: Workload) -> None:
        if workload not in _applications:
            _applications[workload] = applications(workload)
        self.application, self.due = _applications[workload], np.full(len(workload), math.nan)
        self.user = workload.user_number
        self.by_user = Record.zeros(self.user.max(initial=-1) + 1)
        self.by_application = Record.zeros(self.application.max(initial=-1) + 1)


def new_deadlines(**fields: float) -> Deadlines:
    """The stage with these parameters and this `function`, before it knows the workload."""
    return Deadlines.zeros(0, by_user=Record.zeros(0), by_application=Record.zeros(0), due=floats(0), **fields)


@inlined
def _add(record: Record, group: int, rate: float) -> None:
    record.total[group] = _KEPT * record.total[group] + rate
    record.weight[group] = _KEPT * record.weight[group] + 1


@inlined
def _blend(record: Record, group: int, rate: float) -> float:
    """The group's mean, in which `rate` counts as one more job."""
    return (record.total[group] + rate) / (record.weight[group] + 1)


@inlined
def typical_run(stage: Deadlines, view: View, job: int) -> float:
    """A harmonic mean of recent run times: those of the job's application, of its user, and a first guess.

    Slowdown divides by the run time, so a job's wait costs the more, the shorter this is.
    """
    rate = 1 / max(view.limit[job], SLOWDOWN_BOUND) + 1 / _UNKNOWN_RUN
    if stage.user[job] >= 0:
        rate = _blend(stage.by_user, stage.user[job], rate)
    return 1 / _blend(stage.by_application, stage.application[job], rate)


@compiled
def _learn(stage: Deadlines, view: View, until: float) -> None:
    while stage.finished < view.finished_count and end_of(view, view.finished[stage.finished]) <= until:
        job = view.finished[stage.finished]
        stage.finished += 1
        if run_time(view, job) > 0:  # a job that was cancelled in the queue has none
            rate = 1 / max(run_time(view, job), SLOWDOWN_BOUND)
            _add(stage.by_application, stage.application[job], rate)
            if stage.user[job] >= 0:
                _add(stage.by_user, stage.user[job], rate)


@compiled
def deadline_of(stage: Deadlines, view: View, job: int) -> float:
    """The job's deadline. The first call fixes it, so a job that is queued again keeps its place."""
    if math.isnan(stage.due[job]):
        share = view.size[job] / view.machine_size
        patience = (
            stage.bias
            + stage.limit * math.log(view.limit[job] / _USUAL_LIMIT)
            + stage.history * math.log(typical_run(stage, view, job) / _USUAL_RUN)
            + stage.size * math.log(share / _USUAL_SHARE)
            + stage.wide * share
        )
        stage.due[job] = view.submit[job] + stage.horizon * (1 + math.tanh(patience / 2)) / 2  # the logistic function
    return stage.due[job]


@compiled
def catch_up(stage: Deadlines, view: View) -> None:
    """Go through the arrivals and ends since the last call in the order of time.

    A run that begins from a recorded state so gives its waiting jobs the deadlines that they had on arrival.
    """
    for job in range(stage.arrived, view.arrived):
        if view.size[job]:  # a workflow's task is hidden until it is ready
            _learn(stage, view, view.submit[job])
            deadline_of(stage, view, job)
    stage.arrived = view.arrived
    _learn(stage, view, view.now)
