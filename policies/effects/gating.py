"""Asking a user's gate when a job may start, and showing it the reservations that a start must not spoil."""

import math

from policies.effects.layout import GATE, MOST_REPEATS, OPENING, WorldScope
from sim_engine.core.batches import add_job
from sim_engine.core.effects import set_effect_timer
from sim_engine.core.state import QUEUED, RUNNING, State, View
from sim_engine.native import allocating, call_address, call_python, cast, compiled, inlined


@inlined
def _reserved_start(scope: WorldScope, view: View, job: int) -> float:
    at, is_current = scope.entry_of[job], scope.instant == cast(view, State).instants
    has_one = is_current and at < scope.reserved.stop and scope.reserved.job[at] == job
    return scope.reserved.key[at] if has_one and view.status[job] == QUEUED else math.inf


@inlined
def _wake(scope: WorldScope, state: State, time: float) -> None:
    """Ask for a pass when the gate opens. Each pass asks the gate again, so only the earliest time is needed."""
    if state.now < time and not state.now < scope.next_opening <= time:
        scope.next_opening = time
        set_effect_timer(scope.own, state, time, OPENING)


@compiled
def ask_gate(scope: WorldScope, state: State, job: int) -> None:
    begin = state.proposed_start
    if begin == math.inf:
        return
    scope.time = begin - state.origin
    call_address(scope.gate, scope, cast(state, View), GATE, job)
    answer = state.origin + scope.time
    if scope.time <= begin - state.origin or answer <= begin:
        return
    scope.moves = scope.moves + 1 if job == scope.moved_job and begin >= scope.moved_to > state.now else 1
    if answer != answer or scope.moves > MOST_REPEATS:
        call_python(scope, "refuse_answer", state, job, answer)
    state.proposed_start = scope.moved_to = answer
    scope.moved_job = job
    if state.in_pass and state.instants >= 0:  # an observer's questions must change nothing
        scope.held_job, scope.opens[job] = job, answer
        if answer < math.inf:
            _wake(scope, state, answer)
            if scope.idle_timers == 0 and state.running_count == 0:
                scope.idle_since = max(scope.idle_since, answer)


@compiled
def note_reservation(scope: WorldScope, state: State, job: int) -> None:
    reserved, begin = scope.reserved, state.reserved_start
    if scope.instant != state.instants:
        scope.instant, reserved.stop = state.instants, 0
    if scope.entry_of[job] < reserved.stop and reserved.job[scope.entry_of[job]] == job:
        reserved.key[scope.entry_of[job]] = begin
    else:
        scope.entry_of[job] = reserved.stop
        add_job(reserved, job, begin)
    if begin == scope.opens[job] < math.inf:  # a selector that keeps its reservations does not ask again
        _wake(scope, state, begin)


@compiled
def planned_end(scope: WorldScope, view: View, job: int) -> float:
    if view.status[job] == RUNNING:
        return view.planned_end[job] - view.origin
    begin = _reserved_start(scope, view, job)
    return (begin if begin < math.inf else view.now) + view.estimate[job] - view.origin


@allocating
def alongside(scope: WorldScope, view: View, job: int, time: float) -> list[int]:
    """A job that is asked about its own reservation meets only the earlier ones, since the later have met it."""
    reserved, end = scope.reserved, time + view.estimate[job]
    others = [view.running[at] for at in range(view.running_count)]
    count = reserved.stop if scope.instant == cast(view, State).instants else 0
    for at in range(scope.entry_of[job] if _reserved_start(scope, view, job) - view.origin == time else count):
        if view.status[reserved.job[at]] == QUEUED and reserved.key[at] - view.origin < end:
            others.append(reserved.job[at])
    return [other for other in others if other != job and planned_end(scope, view, other) > time]
