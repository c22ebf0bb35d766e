"""From the engine's events to the methods of a user's effect."""

import math

from policies.effects import layout
from policies.effects.gating import ask_gate, note_reservation
from policies.effects.layout import IDLE_SECONDS, IDLE_TIMERS, KINDS, MOST_REPEATS, WorldScope
from sim_engine.core.cancellation import end_now
from sim_engine.core.hooks import BEGIN, PERMIT, QUIET, RESERVED, RESIZED, STARTED, STOPPED, TIMER
from sim_engine.core.listeners import CANCEL, SUBMIT
from sim_engine.core.preemption import interrupt
from sim_engine.core.state import FINISHED, RUNNING, State, View
from sim_engine.native import call_address, call_python, cast, compiled, inlined


@compiled
def call_method(scope: WorldScope, state: State, method: int, subject: int) -> None:
    if scope.methods >> method & 1:
        call_address(scope.entry, scope, cast(state, View), method, subject)
        state.disruptions += scope.own.gates  # the gate may answer differently now, so plans are void


@compiled
def hear_news(scope: WorldScope, view: View, news: int, job: int) -> int:
    """Effects have no events for jobs that wait, so the scope listens as a stage does."""
    if scope.has_begun and (news == SUBMIT or news == CANCEL):
        call_method(scope, cast(view, State), news, job)
    return 0


@inlined
def _stop(scope: WorldScope, state: State, job: int) -> None:
    if scope.stops_by[job] == layout.KILL:
        end_now(state, job)
        return
    interrupt(state, job, scope.saved[job])
    is_further = scope.repeats[job] == 0 or state.work[job] < scope.least_work[job]
    scope.repeats[job] = 1 if is_further else scope.repeats[job] + 1
    scope.least_work[job] = state.work[job] if is_further else scope.least_work[job]
    if scope.repeats[job] >= MOST_REPEATS:
        call_python(scope, "refuse_interruptions", state, job)


@inlined
def _notice_idleness(scope: WorldScope, state: State) -> None:
    """Timers that set each other would otherwise keep a stalled replay going."""
    if state.running_count == 0 and state.queue.count:
        scope.idle_since = max(scope.idle_since, state.now) if scope.idle_timers == 0 else scope.idle_since
        scope.idle_timers += 1
        if scope.idle_timers > IDLE_TIMERS and state.now - scope.idle_since > IDLE_SECONDS:
            call_python(scope, "refuse_idleness", state)


@inlined
def _go_off(scope: WorldScope, state: State, kind: int, subject: int) -> bool:
    """Return whether a pass must follow. An effect that only watches so leaves the schedule as it is."""
    before = state.disruptions
    _notice_idleness(scope, state)
    if kind == layout.TAGGED and scope.tags.due[subject] == state.now:
        scope.tags.due[subject] = math.inf
        call_method(scope, state, layout.ON_TIMER, subject)
    elif kind == layout.OF_JOB and scope.due[subject] == state.now and scope.is_running[subject]:
        scope.due[subject] = math.inf
        call_method(scope, state, layout.ON_JOB_TIMER, subject)
    elif kind == layout.STOP and scope.stops_by[subject] and state.status[subject] == RUNNING:
        _stop(scope, state, subject)
    return kind == layout.OPENING or state.disruptions != before


@inlined
def handle_event(scope: WorldScope, state: State, event: int, subject: int) -> int:
    if event == TIMER:
        return 0 if _go_off(scope, state, subject % KINDS, subject // KINDS) else QUIET
    if event == PERMIT and scope.own.gates:
        ask_gate(scope, state, subject)
    elif event == RESERVED and scope.own.gates:
        note_reservation(scope, state, subject)
    elif event == STARTED and state.status[subject] == RUNNING:
        scope.is_running[subject], scope.idle_timers, scope.idle_since, scope.held_job = 1, 0, state.now, -1
        call_method(scope, state, layout.ON_START, subject)
    elif event == STOPPED and scope.is_running[subject]:
        scope.is_running[subject], scope.stops_by[subject], scope.due[subject] = 0, 0, math.inf
        call_method(scope, state, layout.ON_END if state.status[subject] == FINISHED else layout.ON_INTERRUPT, subject)
    elif event == RESIZED:
        call_method(scope, state, layout.ON_RESIZE, subject)
    elif event == BEGIN:
        scope.has_begun = True
        call_method(scope, state, layout.ON_BEGIN, 0)
        for job in range(state.arrived):  # those of a recorded state
            if state.status[job] != FINISHED and state.size[job]:
                call_method(scope, state, layout.ON_SUBMIT, job)
    return 0
