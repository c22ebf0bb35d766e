"""How a job reaches the queue: the scheduler learns of it, and `core.holding` may keep it outside for a while."""

import math

from sim_engine.core.listeners import SUBMIT, tell_listeners
from sim_engine.core.queue import enqueue
from sim_engine.core.state import QUEUED, State, View
from sim_engine.native import call_python, call_stage, inlined

# What `State.dependencies` is told about a job
ARRIVES = 0
JOINS = 1  # its event ELIGIBLE is due; the answer is 0 if it is not held any more
STARTS = 2
ENDS = 3
IS_CANCELLED = 4  # its event CANCELLATION is due; the answer is 0 if it has ended already


@inlined
def ages_from(view: View, job: int) -> float:
    """The time from which a waiting job gains priority from its age. It is infinite while a limit prevents that."""
    return view.accrues_from[job] if view.has_dependencies else view.submit[job]


@inlined
def tell_dependencies(state: State, news: int, job: int) -> int:
    return call_stage(state.dependencies, state, news, job) if state.has_dependencies else 0


@inlined
def reveal(state: State, job: int) -> None:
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
    tell_listeners(state, SUBMIT, job)


@inlined
def admit(state: State) -> None:
    """Reveal the next job of the log and queue it."""
    job = state.arrived
    state.arrived += 1
    if state.has_dependencies:
        tell_dependencies(state, ARRIVES, job)
    else:
        reveal(state, job)
        state.status[job] = QUEUED
        enqueue(state, job)
