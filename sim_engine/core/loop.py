"""The event loop. At each instant: all completions, then timers, then all arrivals, then one scheduling pass."""

import math

from sim_engine.core.arrivals import IS_CANCELLED, JOINS, admit, tell_dependencies
from sim_engine.core.events import (
    CANCELLATION,
    COMPLETION,
    EFFECT_TIMER,
    ELIGIBLE,
    EXPIRY,
    KIND_SHIFT,
    LEDGER_TIMER,
    MINUTES_TIMER,
    SUBJECT_MASK,
    WAKE_UP,
    pop,
)
from sim_engine.core.hooks import QUIET, TIMER
from sim_engine.core.jobs import expire, finish
from sim_engine.core.ledger import TICK, ask
from sim_engine.core.state import RUNNING, State
from sim_engine.native import call_address, call_stage, compiled, inlined

# What a selector returns
PASS_OVER = 0  # the pass is complete
NEED_DECISION = 1  # the run pauses for whoever drives it, and then the selector is called again to finish its pass

# Why `advance` returns, besides NEED_DECISION
DONE = 2  # every job has finished
REACHED = 3  # the next instant lies after `until`
STALLED = 4  # jobs wait, but nothing more will happen
OUT_OF_STEPS = 5  # it has handled `steps` instants


@inlined
def _next_event(state: State) -> float:
    """The time of the next event. Events of a job that has since changed pace or stopped are dropped."""
    events = state.events
    while events.count:
        time, kind, job = events.time[0], events.code[0] >> KIND_SHIFT, events.code[0] & SUBJECT_MASK
        if not state.disruptions or kind > EXPIRY:
            return time
        if state.status[job] == RUNNING and time == (state.end[job] if kind == COMPLETION else state.planned_end[job]):
            return time
        pop(events)
    return math.inf


@inlined
def _handle_event(state: State) -> bool:
    """Handle the next event, and return whether a scheduling pass must follow."""
    kind, subject = state.events.code[0] >> KIND_SHIFT, state.events.code[0] & SUBJECT_MASK
    pop(state.events)
    if kind == COMPLETION:
        if not (state.rerun_if_failed and call_address(state.rerun_if_failed, state, subject)):
            finish(state, subject)
        return True
    if kind >= EFFECT_TIMER and call_stage(state.effects[kind - EFFECT_TIMER], state, TIMER, subject) == QUIET:
        return False
    if kind == ELIGIBLE or kind == CANCELLATION:
        if not tell_dependencies(state, JOINS if kind == ELIGIBLE else IS_CANCELLED, subject):
            return False
    elif kind == MINUTES_TIMER and not call_stage(state.ledger.limits, state):
        return False
    state.timers += kind != WAKE_UP
    if kind == EXPIRY:
        if state.tester.function and state.tester.began[subject] == state.start[subject]:
            call_address(state.tester.stop, state, subject)
            return True
        expire(state, subject)
    elif kind == LEDGER_TIMER:
        ask(state, TICK, 0)
    return kind != EXPIRY or not state.corrector.quiet


@compiled
def _control(state: State, after: bool) -> None:
    state.in_control = not after
    for number in range(len(state.controllers)):
        call_stage(state.controllers[number], state, after)


@compiled
def advance(state: State, until: float, steps: int) -> int:
    """Handle at most `steps` instants, none later than `until`."""
    jobs = len(state.log_submit)
    while True:
        if state.in_pass and call_stage(state.selector, state) == NEED_DECISION:
            return NEED_DECISION
        state.in_pass = False
        if state.in_control:
            _control(state, True)
        if state.finished_count == jobs:
            return DONE

        now = min(_next_event(state), state.log_submit[state.arrived] if state.arrived < jobs else math.inf)
        if now > until:
            return REACHED
        if now == math.inf:
            return STALLED
        if steps == 0:
            return OUT_OF_STEPS
        steps -= 1
        state.instants += 1
        state.now = now
        if state.order.changes_with_time and now >= state.order.valid_until:
            state.queue.stale = True

        calls_for_pass = False
        while _next_event(state) == now:
            calls_for_pass |= _handle_event(state)
        while state.arrived < jobs and state.log_submit[state.arrived] == now:
            admit(state)
            calls_for_pass = True
        if len(state.controllers) and calls_for_pass:
            _control(state, False)
        if state.queue.outdated:
            state.queue.stale, state.queue.outdated = True, False
        state.in_pass = calls_for_pass and state.queue.count > 0
