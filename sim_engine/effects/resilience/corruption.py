"""Silent corruption. It strikes at points of a job's work, and if noticed takes the job back to a checkpoint."""

import math

from sim_engine.core.effects import set_pace
from sim_engine.core.hooks import QUIET, RETIMED, STARTED, STOPPED, TIMER
from sim_engine.core.jobs import work_left
from sim_engine.core.state import QUEUED, RUNNING, State
from sim_engine.effects.reporting import ReportingEffect
from sim_engine.effects.resilience.activities import Activities, restart, roll_back
from sim_engine.effects.resilience.phases import time_of, timer_at
from sim_engine.metrics.schedule import Schedule
from sim_engine.native import Floats, Ints, compiled, inlined
from sim_engine.streams import uniform
from sim_engine.workloads.workload import Workload


class Corruptions(ReportingEffect):
    jobs: Activities
    pace: float  # with the detector running

    # Per job. An incident is a corruption or a false alarm.
    rate: Floats  # of incidents, per second of work
    missed: Floats  # the share of those that go unnoticed
    stream: Ints
    draws: Ints  # so far
    next: Floats  # the work that is left at the next incident
    due: Floats
    tainted: Floats  # the work that was left at the first unnoticed corruption that still stands; 0 if there is none

    def metrics(self, workload: Workload, schedule: Schedule) -> dict[str, float]:
        wrong = (self.tainted > 0) & (schedule.end > schedule.start)
        return {"wrong_results": int(wrong[workload.counted].sum())}


@inlined
def _draw(corruptions: Corruptions, job: int) -> float:
    corruptions.draws[job] += 1
    return uniform(corruptions.stream[job], corruptions.draws[job])


@compiled
def _await(corruptions: Corruptions, state: State, job: int) -> None:
    corruptions.due[job] = timer_at(corruptions, state, time_of(state, job, corruptions.next[job]), job)


@compiled
def _draw_next(corruptions: Corruptions, state: State, job: int, left: float) -> None:
    corruptions.next[job] = left + math.log1p(-_draw(corruptions, job)) / corruptions.rate[job]
    _await(corruptions, state, job)


@compiled
def follow(corruptions: Corruptions, state: State, event: int, job: int) -> int:
    if event == STARTED:
        set_pace(corruptions, state, job, corruptions.pace)
        _draw_next(corruptions, state, job, state.work[job])
    elif event == RETIMED:
        _await(corruptions, state, job)
    elif event == STOPPED:
        corruptions.next[job] = 0.0
        if state.status[job] == QUEUED and state.work[job] >= corruptions.tainted[job]:
            corruptions.tainted[job] = 0.0
    elif event == TIMER and state.status[job] == RUNNING and corruptions.due[job] == state.now:
        if _draw(corruptions, job) >= corruptions.missed[job]:
            roll_back(corruptions.jobs, state, job, False)
            restart(state, job)
            return 0
        corruptions.tainted[job] = max(corruptions.tainted[job], corruptions.next[job], work_left(state, job))
        _draw_next(corruptions, state, job, corruptions.next[job])
    return QUIET
