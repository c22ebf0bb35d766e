"""Jobs that join the queue only when others have finished."""

from sim_engine.core.events import ELIGIBLE, push
from sim_engine.core.queue import enqueue
from sim_engine.core.state import HELD, QUEUED, State
from sim_engine.native import compiled


@compiled
def make_eligible(state: State, job: int) -> None:
    state.status[job], state.dependencies.eligible[job] = QUEUED, state.now
    enqueue(state, job)


@compiled
def arrive(state: State, job: int) -> None:
    """Queue a job that has just arrived, or hold it."""
    graph = state.dependencies
    state.status[job] = HELD
    if graph.unfinished[job] == 0:
        if graph.eligible[job] > state.now:
            push(state.events, graph.eligible[job], ELIGIBLE, job)
        else:
            make_eligible(state, job)


@compiled
def release_successors(state: State, job: int) -> None:
    graph = state.dependencies
    for edge in range(graph.first[job], graph.first[job + 1]):
        successor = graph.successor[edge]
        graph.unfinished[successor] -= 1
        if graph.unfinished[successor] == 0:
            graph.eligible[successor] = state.now + graph.think_time[successor]
            if successor < state.arrived:
                push(state.events, graph.eligible[successor], ELIGIBLE, successor)
