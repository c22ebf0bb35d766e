"""What holds a job outside the queue or takes it out: predecessors, limits on submitted jobs, and cancellations.

The limits on jobs that gain age are here too. The loop reaches this module by address, so that a plain replay never
compiles it.

A job is submitted only after its predecessors, as at a real site, where it must name them. Some submitted job can
therefore always run, and a limit on submitted jobs cannot cause a deadlock.
"""

import math

from sim_engine.core.arrivals import ARRIVES, ENDS, JOINS, STARTS, reveal
from sim_engine.core.cancellation import end_now
from sim_engine.core.events import CANCELLATION, ELIGIBLE, push
from sim_engine.core.places import HOLDS, NOBODY, ask_for_place, give_up_place, next_placed, take_place
from sim_engine.core.queue import enqueue, open_gaps
from sim_engine.core.state import FINISHED, HELD, QUEUED, Dependencies, State
from sim_engine.native import compiled, inlined

_LONG_QUEUE = 1024  # a queue longer than this gets new gaps each time that this many jobs have joined it


@compiled
def _reveal_once(state: State, job: int) -> None:
    if state.limit[job] == 0:
        reveal(state, job)


@compiled
def _let_jobs_age(state: State) -> None:
    job = next_placed(state.dependencies.accruing)
    while job != NOBODY:
        state.accrues_from[job] = state.now
        job = next_placed(state.dependencies.accruing)


@compiled
def make_eligible(state: State, job: int) -> None:
    """Queue a held job, which may have run before. It ages afresh."""
    graph = state.dependencies
    _reveal_once(state, job)
    state.status[job], state.eligible[job], state.accrues_from[job] = QUEUED, state.now, state.now
    if len(graph.accruing.group):
        state.accrues_from[job] = math.inf
        ask_for_place(graph.accruing, job)
        _let_jobs_age(state)
    if len(graph.joined):
        graph.joined[graph.queued % len(graph.joined)] = job
    graph.queued += 1
    if graph.queued % _LONG_QUEUE == 0 and state.queue.count > _LONG_QUEUE:
        open_gaps(state)
    enqueue(state, job)


@compiled
def _meet_condition(state: State, job: int, ready: float) -> None:
    """One of the things that a job waits for lets it join the queue from the time `ready` on."""
    state.dependencies.unfinished[job] -= 1
    state.eligible[job] = max(state.eligible[job], ready)
    if state.dependencies.unfinished[job] == 0 and state.status[job] == HELD:
        push(state.events, state.eligible[job], ELIGIBLE, job)


@inlined
def _near_submission(graph: Dependencies, job: int) -> None:
    graph.unsubmitted[job] -= 1
    if graph.unsubmitted[job] == 0:
        ask_for_place(graph.submitted, job)


@compiled
def _tell_successors(state: State, job: int, has_ended: bool) -> None:
    """The job has ended, or has been submitted."""
    graph, node = state.dependencies, job
    missing = graph.unfinished if has_ended else graph.unsubmitted
    while node != NOBODY:
        first, stop, node = graph.first[node], graph.first[node + 1], NOBODY
        for edge in range(first, stop):
            successor = graph.successor[edge]
            if successor >= len(state.status):  # a node precedes at most one node that stands for an array
                missing[successor] -= 1
                node = successor if missing[successor] == 0 else NOBODY
            elif has_ended:
                _meet_condition(state, successor, state.now + graph.think_time[successor])
            else:
                _near_submission(graph, successor)


@inlined
def _count_as_submitted(state: State, job: int) -> None:
    if state.dependencies.unsubmitted[job] >= 0:
        state.dependencies.unsubmitted[job] = -1
        _tell_successors(state, job, False)


@compiled
def _submit_jobs(state: State) -> None:
    job = next_placed(state.dependencies.submitted)
    while job != NOBODY:
        _count_as_submitted(state, job)
        _meet_condition(state, job, state.now)
        job = next_placed(state.dependencies.submitted)


@inlined
def _arrive(graph: Dependencies, state: State, job: int) -> None:
    cancelled_at = graph.cancelled_at[job] if len(graph.cancelled_at) else math.inf
    if not graph.hidden[job]:
        _reveal_once(state, job)
    if cancelled_at <= state.now:
        state.status[job] = HELD
        end_now(state, job)
        return
    if cancelled_at < math.inf:
        push(state.events, cancelled_at, CANCELLATION, job)
    if len(graph.submitted.group):
        _near_submission(graph, job)
        _submit_jobs(state)
    state.status[job] = HELD
    if graph.unfinished[job] == 0:
        if state.eligible[job] > state.now:
            push(state.events, state.eligible[job], ELIGIBLE, job)
        else:
            make_eligible(state, job)


@inlined
def _leave_queue(graph: Dependencies, state: State, job: int, has_ended: bool) -> None:
    if len(graph.accruing.group):
        state.accrues_from[job] = min(state.accrues_from[job], state.now)
        give_up_place(graph.accruing, job)
        _let_jobs_age(state)
    if len(graph.submitted.group):
        if has_ended:
            give_up_place(graph.submitted, job)
        elif graph.submitted.standing[job] != HOLDS:  # a recorded start has overruled the limit
            take_place(graph.submitted, job)
        _count_as_submitted(state, job)
        _submit_jobs(state)
    if has_ended:
        _tell_successors(state, job, True)


@compiled
def serve_dependencies(graph: Dependencies, state: State, news: int, job: int) -> int:
    if news == ARRIVES:
        _arrive(graph, state, job)
    elif news == STARTS or news == ENDS:
        _reveal_once(state, job)  # a task may be cancelled, or have a recorded start, before it is ready
        _leave_queue(graph, state, job, news == ENDS)
    elif state.status[job] == FINISHED or (news == JOINS and state.status[job] != HELD):
        return 0
    elif news == JOINS:
        make_eligible(state, job)
    else:
        end_now(state, job)
    return 1
