"""Ending a job before its work is done."""

from sim_engine.core.jobs import finish, mark_finished, work_left, work_undone
from sim_engine.core.ledger import UNBOOK, tell
from sim_engine.core.queue import dequeue
from sim_engine.core.state import HELD, QUEUED, RUNNING, State
from sim_engine.native import shared


@shared
def end_now(state: State, job: int) -> None:
    """End a job that runs, waits or is held, in a run with effects or dependencies. The rest of its work is unfinished.

    If the job does not run, its last attempt has no length.
    """
    status, unfinished = state.status[job], state.progress.unfinished
    state.disruptions += status != HELD
    if status == RUNNING:
        if state.has_effects:
            unfinished[job] = work_left(state, job) + work_undone(state, job)
        else:
            unfinished[job] = (state.end[job] - state.now) * state.rate[job]
        state.end[job] = state.now
        finish(state, job)
        return
    if status == QUEUED:
        tell(state, UNBOOK, job)
        dequeue(state, job)
    unfinished[job] = state.work[job]
    state.start[job] = state.end[job] = state.planned_end[job] = state.now
    mark_finished(state, job)
