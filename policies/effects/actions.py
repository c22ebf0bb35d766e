"""What a user's effect can do and ask. Jobs are numbers here, and times count from the replay's first submit."""

import math

import numpy as np

from policies.effects import layout
from policies.effects.layout import KINDS, MOST_REPEATS, MOST_TAGS, OF_JOB, STOP, TAGGED, WorldScope
from sim_engine.core import effects, jobs, preemption
from sim_engine.core.events import EFFECT_TIMER, push
from sim_engine.core.state import RUNNING, State, View
from sim_engine.native import call_python, cast, compiled, inlined
from sim_engine.streams import uniform


@inlined
def _check(scope: WorldScope, view: View, action: int, job: int, value: float, is_right: bool) -> None:
    if view.status[job] != RUNNING:
        call_python(scope, "refuse_idle_job", view, action, job)
    if not is_right:
        call_python(scope, "refuse_value", action, value)


@compiled
def is_running(view: View, job: int) -> bool:
    return view.status[job] == RUNNING


@compiled
def is_measured(scope: WorldScope, job: int) -> bool:
    return scope.is_measured[job] == 1


@compiled
def submitted(scope: WorldScope, view: View, job: int) -> int:
    if not (0 <= job < view.arrived and view.size[job]):
        call_python(scope, "refuse_number", view, job)
    return job


@compiled
def measure(scope: WorldScope, view: View, action: int, job: int) -> float:
    _check(scope, view, action, job, 0.0, True)
    state = cast(view, State)
    if action == layout.RATE:
        return state.rate[job]
    return jobs.work_left(state, job) if action == layout.WORK_LEFT else max(0.0, preemption.work_done(state, job))


@compiled
def set_rate(scope: WorldScope, view: View, job: int, rate: float) -> None:
    _check(scope, view, layout.SET_RATE, job, rate, 0 < rate < math.inf)
    scope.has_sped_up |= rate > 1
    effects.set_pace(scope.own, cast(view, State), job, rate)


@compiled
def pause(scope: WorldScope, view: View, job: int, seconds: float) -> None:
    _check(scope, view, layout.PAUSE, job, seconds, 0 <= seconds < math.inf)
    effects.pause(cast(view, State), job, seconds)


@compiled
def stop(scope: WorldScope, view: View, action: int, job: int, saved: float) -> None:
    """The job stops in an event of its own, since a selector or another effect may be going through the jobs now."""
    _check(scope, view, action, job, saved, saved >= 0)
    if scope.stops_by[job] != layout.KILL:
        scope.saved[job] = min(saved, scope.saved[job]) if scope.stops_by[job] else saved
        scope.stops_by[job] = action
    push(cast(view, State).events, view.now, EFFECT_TIMER + scope.own.number, KINDS * job + STOP)


@compiled
def _schedule(scope: WorldScope, view: View, kind: int, subject: int, time: float) -> float:
    """Return when the timer is due on the log's clock. One for the present goes off as soon after it as can be."""
    due = view.origin + time
    if not due > view.now:
        scope.hurried = scope.hurried + 1 if view.now < scope.hurried_at + 1 else 1
        scope.hurried_at = view.now if scope.hurried == 1 else scope.hurried_at
        if not due >= view.now - layout.ROUNDING or scope.hurried > MOST_REPEATS + view.running_count:
            call_python(scope, "refuse_time", view, kind, time)
        due = np.nextafter(view.now, math.inf)
    if due < math.inf:
        push(cast(view, State).events, due, EFFECT_TIMER + scope.own.number, KINDS * subject + kind)
    return due


@inlined
def _make_room(scope: WorldScope, tag: int) -> None:
    if not 0 <= tag < MOST_TAGS:
        call_python(scope, "refuse_tag", tag)
    while tag >= len(scope.tags.due):
        call_python(scope.tags, "grow")


@compiled
def set_timer(scope: WorldScope, view: View, time: float, tag: int) -> None:
    _make_room(scope, tag)
    scope.tags.due[tag] = _schedule(scope, view, TAGGED, tag, time)


@compiled
def set_job_timer(scope: WorldScope, view: View, job: int, time: float) -> None:
    _check(scope, view, layout.SET_JOB_TIMER, job, time, True)
    scope.due[job] = _schedule(scope, view, OF_JOB, job, time)


@inlined
def _draw(stream: int, subject: int, index: int) -> float:
    return uniform(int(uniform(stream, subject) * 2.0**53), index)


@compiled
def machine_random(scope: WorldScope, stream: int) -> float:
    _make_room(scope, stream)
    scope.tags.drawn[stream] += 1
    return _draw(scope.machine_stream, stream, scope.tags.drawn[stream])


@compiled
def job_random(scope: WorldScope, job: int) -> float:
    scope.drawn[job] += 1
    return _draw(scope.job_stream, scope.ids[job], scope.drawn[job])
