"""Setting a run up in a recorded state: with the jobs that had ended, that ran and that waited at its time."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sim_engine.core.arrivals import IS_CANCELLED, JOINS, STARTS, admit, tell_dependencies
from sim_engine.core.events import ELIGIBLE, KIND_SHIFT, SUBJECT_MASK, WAKE_UP, pop, push
from sim_engine.core.jobs import expire, fits, mark_finished, replan_end, start
from sim_engine.core.ledger import count_towards_limits
from sim_engine.core.listeners import INTERRUPT, START, tell_listeners
from sim_engine.core.queue import dequeue, enqueue
from sim_engine.core.state import QUEUED, RUNNING, Scorer, State
from sim_engine.native import Block, Floats, Ints, call_stage, compiled, inlined
from sim_engine.workloads.arrays import numbers
from sim_engine.workloads.holds import cancellation_times
from sim_engine.workloads.job_table import STARTED_AT
from sim_engine.workloads.workload import Workload

_END, _ARRIVAL, _START = range(3)  # in the order that they have within an instant
_MOMENT = 1.0  # seconds


class _Record(Block):
    """What happened, earliest first."""

    time: Floats
    kind: Ints
    job: Ints


@contextlib.contextmanager
def _changed(state: State, **fields: Any) -> Iterator[None]:
    before = {name: getattr(state, name) for name in fields}
    for name, value in fields.items():
        setattr(state, name, value)
    yield
    for name, value in before.items():
        setattr(state, name, value)


@compiled
def _handle_events(state: State, until: float, is_included: bool) -> None:
    """Only dependencies and cancellations have set events so far."""
    events = state.events
    while events.count and (events.time[0] < until or (is_included and events.time[0] == until)):
        state.now, code = events.time[0], events.code[0]
        pop(events)
        tell_dependencies(state, JOINS if code >> KIND_SHIFT == ELIGIBLE else IS_CANCELLED, code & SUBJECT_MASK)
    state.now = until


@compiled
def _recall(record: _Record, state: State, until: float) -> None:
    for at in range(len(record.job)):
        kind, job = record.kind[at], record.job[at]
        _handle_events(state, record.time[at], kind != _END)
        if kind == _ARRIVAL:
            admit(state)
        elif kind == _START:
            if state.status[job] == QUEUED:
                dequeue(state, job)
            state.status[job], state.start[job] = RUNNING, state.now
            tell_dependencies(state, STARTS, job)
            tell_listeners(state, START, job)
        else:
            state.end[job] = state.planned_end[job] = state.now
            mark_finished(state, job)
    _handle_events(state, until, False)


def recall_history(state: State, workload: Workload) -> None:
    """Go through the recorded arrivals, starts and ends before the replay's beginning, without the machine.

    Estimates, dependencies and ages so come out as they were. Jobs that still run are left for `resume_running`.
    """
    time, arrival = state.now, workload.queued_at
    arrived = np.flatnonzero(arrival < time)
    started = arrived[numbers(workload, STARTED_AT)[arrived] >= 0]
    begin = np.clip(numbers(workload, STARTED_AT), arrival, time)[started]
    end = begin + workload.replayed_runtime[started]
    if (cancelled_at := cancellation_times(workload)) is not None:
        end = np.clip(cancelled_at[started], np.nextafter(begin, math.inf), end)
    jobs = started[end <= time], arrived, started
    times = np.concatenate([end[end <= time], arrival[arrived], begin])
    kinds, order = np.repeat([_END, _ARRIVAL, _START], list(map(len, jobs))), np.argsort(times, kind="stable")
    with _changed(state, order=Scorer(), has_ledger=False):  # an order must not see a past without its running jobs
        _recall(_Record(time=times[order], kind=kinds[order], job=np.concatenate(jobs)[order]), state, time)


@inlined
def _resume(state: State, job: int) -> None:
    """Start the job for what is left of it, and then move its start back."""
    begin, work, estimate = state.start[job], state.work[job], state.estimate[job]
    left = begin + estimate - state.now
    state.status[job], state.work[job] = QUEUED, max(begin + work - state.now, 0.0)
    planned = state.estimate[job] = max(left, _MOMENT)
    enqueue(state, job)
    if not fits(state, job):  # it may be planned to run into a maintenance period
        planned = state.estimate[job] = _MOMENT
    if not fits(state, job):
        state.estimate[job] = max(left, _MOMENT)
        return
    start(state, job)
    state.start[job], state.work[job], state.estimate[job] = begin, work, estimate
    if left <= 0:
        expire(state, job)
    elif planned != left:
        replan_end(state, job, state.now + left / (state.rate[job] if state.has_ledger or state.has_effects else 1.0))


@compiled
def _resume_all(record: _Record, state: State) -> None:
    limits, has_limits, needs_timer = state.ledger.limits, state.has_limits, state.ledger.limits.needs_timer
    state.has_limits = False
    for at in range(len(record.job)):
        _resume(state, record.job[at])
    state.has_limits = has_limits
    for at in range(state.running_count if has_limits else 0):
        count_towards_limits(state, state.running[at], 1)
    if needs_timer:
        call_stage(limits, state)
    push(state.events, state.now, WAKE_UP, 0)


def resume_running(state: State) -> None:
    """Put the jobs that `recall_history` left running on the machine, widest first. Effects must have begun."""
    jobs = np.flatnonzero(state.status == RUNNING)
    jobs = jobs[np.argsort(-state.size[jobs], kind="stable")]
    state.status[jobs] = QUEUED
    with _changed(state, order=Scorer(), listeners=()):  # they have heard of these starts
        _resume_all(_Record.zeros(0, job=jobs), state)
    state.displaced = jobs[state.status[jobs] == QUEUED]
    for job in state.displaced.tolist() if state.listeners else ():
        tell_listeners(state, INTERRUPT, job)
    state.queue.stale = True
