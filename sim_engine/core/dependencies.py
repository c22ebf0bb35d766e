"""Jobs that join the queue only when others have finished."""

from sim_engine.core.events import ELIGIBLE, push
from sim_engine.core.queue import enqueue, open_gaps
from sim_engine.core.state import HELD, QUEUED, State
from sim_engine.core.visibility import reveal
from sim_engine.native import compiled, shared

_LONG_QUEUE = 1024  # a queue longer than this gets new gaps each time that this many jobs have joined it


@shared
def make_eligible(state: State, job: int) -> None:
    if state.dependencies.hidden[job]:
        reveal(state, job)
    state.status[job], state.eligible[job] = QUEUED, state.now
    state.dependencies.queued += 1
    if state.dependencies.queued % _LONG_QUEUE == 0 and state.queue.count > _LONG_QUEUE:
        open_gaps(state)
    enqueue(state, job)


@compiled
def arrive(state: State, job: int) -> None:
    """Queue a job that has just arrived, or hold it."""
    graph = state.dependencies
    if not graph.hidden[job]:
        reveal(state, job)
    state.status[job] = HELD
    if graph.unfinished[job] == 0:
        if state.eligible[job] > state.now:
            push(state.events, state.eligible[job], ELIGIBLE, job)
        else:
            make_eligible(state, job)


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
