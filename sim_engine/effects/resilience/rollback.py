"""Taking a job back to a checkpoint, and giving up on one that never gets anywhere."""

from sim_engine.core.dependencies import release_successors
from sim_engine.core.effects import requeue
from sim_engine.core.jobs import fits, start
from sim_engine.core.ledger import UNBOOK, tell
from sim_engine.core.preemption import LEAST_ESTIMATE
from sim_engine.core.queue import dequeue
from sim_engine.core.state import FINISHED, QUEUED, State
from sim_engine.effects.resilience.activities import SAVING, SAVING_LOCALLY, Activities
from sim_engine.native import compiled


@compiled
def abandon(jobs: Activities, state: State, job: int) -> None:
    """End a waiting job now. None of its work counts as done, and its last attempt has no length."""
    tell(state, UNBOOK, job)
    dequeue(state, job)
    state.status[job], state.progress.unfinished[job] = FINISHED, max(jobs.whole[job], state.work[job])
    state.start[job] = state.end[job] = state.planned_end[job] = state.now
    state.finished[state.finished_count] = job
    state.finished_count += 1
    state.disruptions += 1
    if state.has_dependencies:
        release_successors(state, job)


@compiled
def roll_back(jobs: Activities, state: State, job: int, loses_local: bool) -> None:
    """Queue a running job again, with its priority, to go on from its last checkpoint."""
    is_local = not loses_local and jobs.local.left[job] < jobs.shared.left[job]
    left = jobs.local.left[job] if is_local else jobs.shared.left[job]
    progress = state.work[job] - left
    requeue(state, job, progress, min(max(state.estimate[job] - progress, LEAST_ESTIMATE), state.limit[job]))
    state.work[job] = jobs.local.left[job] = left  # free of rounding
    jobs.recovery[job] = SAVING_LOCALLY if is_local else SAVING
    jobs.fruitless[job] = 0 if left < jobs.furthest[job] else jobs.fruitless[job] + 1
    jobs.furthest[job] = min(jobs.furthest[job], left)
    if jobs.fruitless[job] >= jobs.give_up:
        abandon(jobs, state, job)


@compiled
def restart(state: State, job: int) -> None:
    """Start a job that was just rolled back, ahead of the queue, if it still may."""
    if state.status[job] == QUEUED and fits(state, job):
        start(state, job)
