"""What an effect can do to a run. `core.hooks` says when it is called."""

import math

from sim_engine.core.events import COMPLETION, EFFECT_TIMER, push, set_timer
from sim_engine.core.hooks import STOPPED, notify
from sim_engine.core.jobs import replan_end, vacate
from sim_engine.core.queue import enqueue
from sim_engine.core.state import QUEUED, RUNNING, Effect, State
from sim_engine.native import call_python, compiled


@compiled
def set_effect_timer(effect: Effect, state: State, time: float, subject: int) -> None:
    """Have the effect called with TIMER and `subject` (0 to 2**40 - 1) at a later time."""
    set_timer(state, time, EFFECT_TIMER + effect.number, subject)


@compiled
def set_rate(state: State, job: int, rate: float) -> None:
    """Let a running job do `rate` seconds of work per second from now on. Its plan and limit stretch alike."""
    if state.status[job] != RUNNING or not 0 < rate < math.inf:
        raise ValueError("set_rate needs a running job and a positive, finite rate")
    now, factor = state.now, state.rate[job] / rate
    if factor == 1:
        return
    allowed = max(0.0, state.start[job] + state.limit[job] + state.stretch[job] - now)
    state.stretch[job] += allowed * (factor - 1)
    state.rate[job] = rate
    state.end[job] = now + (state.end[job] - now) * factor
    push(state.events, state.end[job], COMPLETION, job)
    replan_end(state, job, now + (state.planned_end[job] - now) * factor)


@compiled
def interrupt(state: State, job: int, saved_work: float) -> None:
    """End a running job's attempt and queue it again, with its priority and `saved_work` seconds less to do."""
    if state.status[job] != RUNNING or not 0 <= saved_work < state.work[job]:
        raise ValueError("interrupt needs a running job, and less saved work than its attempt had to do")
    requeue(state, job, saved_work, state.rate[job])


@compiled
def requeue(state: State, job: int, progress: float, rate: float) -> None:
    """As `interrupt`, unchecked. `progress` is negative if the job has more to do than before this attempt."""
    record = state.interruptions
    if record.count == len(record.job):
        call_python(record, "grow")
    record.job[record.count], record.start[record.count], record.end[record.count] = job, state.start[job], state.now
    record.lost[record.count] = state.now - state.start[job] - progress / rate
    record.count += 1
    vacate(state, job)
    state.work[job] -= progress
    state.ran_before[job] += state.now - state.start[job]
    state.status[job] = QUEUED
    state.upsets += 1
    enqueue(state, job)
    notify(state, STOPPED, job)
