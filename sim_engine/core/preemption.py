"""Taking a running job off the machine so that another can start. The machine says what that costs the job."""

import math

from sim_engine.core.effects import requeue
from sim_engine.core.events import ELIGIBLE, push
from sim_engine.core.jobs import fits, work_left, work_undone
from sim_engine.core.ledger import RELEASE, RESTORE, record, tell
from sim_engine.core.queue import dequeue
from sim_engine.core.state import HELD, RUNNING, Batch, State, View
from sim_engine.native import cast, compiled, inlined, shared

LEAST_ESTIMATE = 1.0  # seconds

_NOTHING = 1e-9  # seconds of work that rounding may leave
_JUST_DUE = 1e-6  # seconds by which rounding, on a clock of years, may make a job seem short of a save


@compiled
def _count_as_free(view: View, job: int) -> None:
    """Treat a running job's resources as free, to see what would fit. It must be undone before anything starts."""
    view.free += view.size[job]
    record(view, RELEASE, job)


@compiled
def _count_as_held(view: View, job: int) -> None:
    view.free -= view.size[job]
    record(view, RESTORE, job)


@compiled
def count_as_free(jobs: Batch, view: View, sign: int) -> None:
    """Treat the nodes and pools of running jobs as free, or undo that if the sign is -1. Limits stay."""
    for at in range(jobs.stop):
        view.free += sign * view.size[jobs.job[at]]
        tell(view, RELEASE if sign > 0 else RESTORE, jobs.job[at])


@compiled
def work_done(state: State, job: int) -> float:
    """Seconds at full speed that a running job has done in this attempt."""
    if state.has_effects:  # the rate may have changed on the way
        return state.work[job] - work_left(state, job) - work_undone(state, job)
    return (state.now - state.start[job]) * (state.rate[job] if state.has_ledger else 1.0)


@compiled
def _progress_kept(state: State, job: int) -> float:
    """By how much a running job's work would shrink if it were preempted now. Restarting can make that negative."""
    restarting = state.restart_cost if state.ran_before[job] > 0 else 0.0
    saved = max(work_done(state, job) - restarting, 0.0)
    if state.saves_every > 0:
        saves = math.floor((saved + _JUST_DUE) / state.saves_every)
        saved = min(saved, saves * state.saves_every) if saves else 0.0
    progress = saved + restarting - state.restart_cost
    if state.has_effects and state.progress.saved[job] > 0:
        return max(progress, state.progress.saved[job])
    return progress


@inlined
def is_late_to_save(view: View, job: int) -> bool:
    """Whether a running job would gain nothing if preempted, though at full speed it would have saved work by now."""
    state = cast(view, State)
    is_at_full_speed = not (state.has_effects or state.has_ledger)
    if is_at_full_speed or state.now - state.start[job] <= state.restart_cost + state.saves_every:
        return False
    return _progress_kept(state, job) <= _NOTHING - (state.restart_cost if state.ran_before[job] == 0 else 0.0)


@compiled
def _queue_again(state: State, job: int, progress: float) -> None:
    if state.has_effects:  # so that they see how far it got
        state.end[job] += work_undone(state, job) / state.rate[job]
    requeue(state, job, progress, max(state.estimate[job] - progress, LEAST_ESTIMATE))


@compiled
def preempt(view: View, job: int) -> None:
    """Queue a running job again, with its priority and the work that it has saved. Other jobs may change slots."""
    state = cast(view, State)
    if not (0 <= job < state.arrived and state.status[job] == RUNNING):
        raise ValueError("preempt needs a running job")
    _queue_again(state, job, _progress_kept(state, job))


@compiled
def preempt_and_hold(view: View, job: int, delay: float) -> None:
    """As `preempt`, but the job joins the queue only after a delay, and ages afresh. It needs `has_dependencies`."""
    state = cast(view, State)
    preempt(state, job)
    dequeue(state, job)
    state.status[job] = HELD
    push(state.events, state.now + delay, ELIGIBLE, job)


@compiled
def suspend(view: View, job: int) -> None:
    """As `preempt`, but the job keeps all the work that it has done."""
    state = cast(view, State)
    _queue_again(state, job, work_done(state, job))


@compiled
def interrupt(state: State, job: int, saved: float) -> None:
    """As `preempt`, but the job keeps at least `saved` seconds of this attempt's work, as far as it has done them."""
    kept = _progress_kept(state, job)
    _queue_again(state, job, max(kept, min(saved, work_done(state, job))) if saved else kept)


@shared
def choose_victims(victims: Batch, view: View, job: int) -> int:
    """Choose just enough running jobs for this one to fit without them, or none. The last of `victims` go first.

    Return how many were chosen. They are then the first of `victims`, whose other entries are void.
    """
    first = victims.stop
    while first > 0 and not fits(view, job):
        first -= 1
        _count_as_free(view, victims.job[first])
    possible = fits(view, job)

    chosen = 0
    for at in range(first, victims.stop):  # spare the victims whose resources the job turns out not to need
        _count_as_held(view, victims.job[at])
        if possible and not fits(view, job):
            _count_as_free(view, victims.job[at])
            victims.job[chosen] = victims.job[at]
            chosen += 1
    for at in range(chosen):
        _count_as_held(view, victims.job[at])
    return chosen


@compiled
def make_room(victims: Batch, view: View, job: int) -> int:
    """Preempt the jobs that `choose_victims` chooses, and return their number."""
    chosen = choose_victims(victims, view, job)
    for at in range(chosen):  # only now, since an effect may answer one preemption by moving another victim's end
        preempt(view, victims.job[at])
    return chosen
