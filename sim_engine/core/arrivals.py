"""How a job reaches the queue: the scheduler learns of it, and it waits for any jobs that it depends on."""

import math

from sim_engine.core.events import ELIGIBLE, push
from sim_engine.core.queue import enqueue, open_gaps
from sim_engine.core.state import HELD, QUEUED, State, View
from sim_engine.native import call_python, call_stage, compiled, inlined, shared

_LONG_QUEUE = 1024  # a queue longer than this gets new gaps each time that this many jobs have joined it


@inlined
def ages_from(view: View, job: int) -> float:
    """The time from which a waiting job gains priority from its age. It is infinite while a limit prevents that."""
    return view.eligible[job] if view.has_dependencies else view.submit[job]


@inlined
def _reveal(state: State, job: int) -> None:
    """Fill in the job's visible entries."""
    state.submit[job], state.size[job] = state.log_submit[job], state.log_size[job]
    state.user[job] = state.log_user[job]
    state.estimate[job] = state.limit[job] = state.log_limit[job]
    if state.estimator.function:
        state.single.job[0] = job
        call_stage(state.estimator, state, state.single)
        estimate = state.estimate[job] = state.single.key[0]
        if not 0 < estimate < math.inf:
            call_python(state, "refuse_estimate", job, estimate)


@shared
def make_eligible(state: State, job: int) -> None:
    if state.dependencies.hidden[job]:
        _reveal(state, job)
    state.status[job], state.eligible[job] = QUEUED, state.now
    state.dependencies.queued += 1
    if state.dependencies.queued % _LONG_QUEUE == 0 and state.queue.count > _LONG_QUEUE:
        open_gaps(state)
    enqueue(state, job)


@compiled
def _arrive(state: State, job: int) -> None:
    """Queue a job that has just arrived, or hold it."""
    graph = state.dependencies
    if not graph.hidden[job]:
        _reveal(state, job)
    state.status[job] = HELD
    if graph.unfinished[job] == 0:
        if state.eligible[job] > state.now:
            push(state.events, state.eligible[job], ELIGIBLE, job)
        else:
            make_eligible(state, job)


@inlined
def admit(state: State) -> None:
    """Reveal the next job of the log and queue it."""
    job = state.arrived
    state.arrived += 1
    if state.has_dependencies:
        _arrive(state, job)
    else:
        _reveal(state, job)
        state.status[job] = QUEUED
        enqueue(state, job)


@compiled
def release_successors(state: State, job: int) -> None:
    graph = state.dependencies
    for edge in range(graph.first[job], graph.first[job + 1]):
        successor = graph.successor[edge]
        graph.unfinished[successor] -= 1
        if graph.unfinished[successor] == 0:
            state.eligible[successor] = state.now + graph.think_time[successor]
            if successor < state.arrived:
                push(state.events, state.eligible[successor], ELIGIBLE, successor)
