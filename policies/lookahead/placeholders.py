"""Jobs that are expected to arrive, for the look-ahead copy: from a forecast, or for an oracle from the log."""

import math

from policies.forecasting.clusters import Clusters, draw_job, join
from policies.forecasting.holt_winters import HoltWinters, observe, predict
from sim_engine.base.units import HOUR
from sim_engine.core.jobs import end_of, run_time
from sim_engine.core.queue import GAP
from sim_engine.core.state import State, View
from sim_engine.native import Stage, cast, compiled, inlined
from sim_engine.replay.lookahead import Lookahead, expect
from sim_engine.streams import uniform

MOST_PLACEHOLDERS = 1024  # per scenario

_LONGEST_GAP = 64  # periods without a pass that are observed hour by hour; further whole periods are skipped


class Placeholders(Stage):
    """`function(stage, view, copy, scenario)` adds the jobs of one scenario to a copy that expects none yet."""

    horizon: float


class Forecaster(Placeholders):
    weight: float  # multiplies the forecast
    arrivals: HoltWinters  # of the jobs that join the queue
    clusters: Clusters
    this_hour: int  # jobs so far
    arrived: int  # as of the last pass
    finished: int


@inlined
def _newcomers(stage: Forecaster, view: View) -> int:
    """The jobs that have joined the queue at this instant. Those that still wait for others may be hidden tasks."""
    if not view.has_dependencies:
        return view.arrived - stage.arrived
    queue, count = view.queue, 0
    for slot in range(queue.first, queue.stop):
        count += queue.size[slot] != GAP and view.eligible[queue.job[slot]] == view.now
    return count


@compiled
def learn(stage: Forecaster, view: View) -> int:
    """Take in what has happened since the last pass. Call it at every pass, before any job starts."""
    model, hour = stage.arrivals, int((view.now - view.origin) // HOUR)
    period = len(model.season)
    while model.hours < hour:
        observe(model, stage.this_hour)
        stage.this_hour = 0
        if model.hours >= period:
            model.hours += max(0, (hour - model.hours) // period - _LONGEST_GAP) * period
    stage.this_hour += _newcomers(stage, view)
    for at in range(stage.finished, view.finished_count):
        job = view.finished[at]
        if run_time(view, job) > 0:  # a job may be cancelled before it starts
            join(stage.clusters, job, end_of(view, job), view.size[job], run_time(view, job), 0.0)
    stage.arrived, stage.finished = view.arrived, view.finished_count
    return 0


@compiled
def draw_forecast(stage: Forecaster, view: View, copy: Lookahead, scenario: int) -> int:
    """A Poisson stream at each hour's forecast rate. Each job copies a finished one, drawn from the clusters."""
    stream, draw = copy.policy_stream, (1 + scenario) << 32  # below lie the draws of the copy's jobs
    time, until = view.now, view.now + stage.horizon
    for ahead in range(1, int(stage.horizon // HOUR) + 3 if stage.clusters.time else 0):
        rate = stage.weight * predict(stage.arrivals, ahead) / HOUR
        end = min(view.origin + (stage.arrivals.hours + ahead) * HOUR, until)
        while rate > 0 and copy.expected < MOST_PLACEHOLDERS:
            time -= math.log(1 - uniform(stream, draw)) / rate
            draw += 3
            if time >= end:
                break
            like = draw_job(stage.clusters, uniform(stream, draw - 2), uniform(stream, draw - 1))
            expect(copy, like, time, view.size[like], view.user[like], view.estimate[like], run_time(view, like))
        time = end
    return 0


@compiled
def read_log(stage: Placeholders, view: View, copy: Lookahead, scenario: int) -> int:
    """The jobs that will truly arrive, with their limits and their true run times."""
    log = cast(view, State)
    for job in range(view.arrived, min(len(log.log_submit), view.arrived + MOST_PLACEHOLDERS)):
        if log.log_submit[job] >= view.now + stage.horizon:
            break
        expect(copy, job, log.log_submit[job], log.log_size[job], log.log_user[job], log.log_limit[job], log.work[job])
    return 0
