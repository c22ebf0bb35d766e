"""What an effect can do to a run. `core.hooks` lists the events at which an effect is called."""

import math

import numpy as np

from sim_engine.core.events import COMPLETION, EFFECT_TIMER, push, set_timer
from sim_engine.core.hooks import RETIMED, STOPPED, notify
from sim_engine.core.jobs import replan_end, vacate
from sim_engine.core.ledger import RESIZE, tell
from sim_engine.core.listeners import INTERRUPT, tell_listeners
from sim_engine.core.queue import enqueue
from sim_engine.core.state import QUEUED, RUNNING, Effect, State
from sim_engine.native import call_python, compiled, inlined, shared


@compiled
def set_effect_timer(effect: Effect, state: State, time: float, subject: int) -> None:
    """Have the effect called with TIMER and `subject` (0 to 2**40 - 1) at a later time."""
    set_timer(state, time, EFFECT_TIMER + effect.number, subject)


@shared
def _retime(state: State, job: int, factor: float, seconds: float) -> None:
    """Multiply the time that a job has left by `factor`, and add `seconds` of pause. Its plan and limit move too."""
    progress, deadline = state.progress, state.start[job] + state.limit[job] + state.stretch[job]
    origin, planned_end = max(state.now, progress.resumes[job]), state.planned_end[job]
    resumes = progress.resumes[job] = max(state.now, origin + seconds)
    state.end[job] = resumes + max(0.0, state.end[job] - origin) * factor
    if planned_end >= origin:
        planned_end = resumes + (planned_end - origin) * factor
    if progress.kills_delayed:
        planned_end = min(planned_end, deadline)
    else:
        state.stretch[job] += max(0.0, deadline - origin) * (factor - 1) + (resumes - origin)
    push(state.events, state.end[job], COMPLETION, job)
    replan_end(state, job, max(planned_end, np.nextafter(state.now, math.inf)))
    notify(state, RETIMED, job)


@compiled
def set_rate(state: State, job: int, rate: float) -> None:
    """Let a running job do `rate` seconds of work per second from now on, whatever effects had made of its rate."""
    if state.status[job] != RUNNING or not 0 < rate < math.inf:
        raise ValueError("set_rate needs a running job and a positive, finite rate")
    factor = state.rate[job] / rate
    if factor != 1:
        state.rate[job] = rate
        _retime(state, job, factor, 0.0)


@compiled
def set_pace(effect: Effect, state: State, job: int, pace: float) -> None:
    """Set this effect's factor of a running job's rate. Each attempt begins with 1."""
    paces, factors, rate = state.progress.pace, len(state.effects) + 1, 1.0
    paces[job * factors + effect.number] = pace
    for at in range(job * factors, (job + 1) * factors):
        rate *= paces[at]
    set_rate(state, job, rate)


@compiled
def pause(state: State, job: int, seconds: float) -> None:
    """Halt a running job for `seconds`, after any pause that it is in. A negative time shortens that pause."""
    if state.status[job] != RUNNING or not abs(seconds) < math.inf:
        raise ValueError("pause needs a running job and a finite time")
    if seconds != 0:
        _retime(state, job, 1.0, seconds)


@inlined
def end_attempt(state: State, job: int, progress: float, estimate: float) -> None:
    """Take a running job off the machine, to be queued. Its work shrinks by `progress`, which may be negative."""
    tell_listeners(state, INTERRUPT, job)
    record, rate = state.interruptions, state.rate[job] if state.has_effects or state.has_ledger else 1.0
    if record.count == len(record.job):
        call_python(record, "grow")
    record.job[record.count], record.start[record.count], record.end[record.count] = job, state.start[job], state.now
    record.size[record.count], record.estimate[record.count] = state.size[job], state.estimate[job]
    record.lost[record.count] = (state.now - state.start[job] - progress / rate) * state.size[job]
    record.count += 1
    vacate(state, job)
    state.status[job] = QUEUED
    if state.has_effects and state.progress.asked[job]:
        state.size[job], state.progress.asked[job] = state.progress.asked[job], 0
        tell(state, RESIZE, job)
    state.work[job] -= progress
    state.done_before[job] += progress
    state.estimate[job] = estimate
    state.disruptions += 1


@shared
def requeue(state: State, job: int, progress: float, estimate: float) -> None:
    """End a running job's attempt, which counts as service, and queue it again."""
    end_attempt(state, job, progress, estimate)
    state.ran_before[job] += state.now - state.start[job]
    enqueue(state, job)
    notify(state, STOPPED, job)
