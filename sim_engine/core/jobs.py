"""A job's life after its arrival: start, overrun, finish. Policies propose starts; this module checks them."""

import math

from sim_engine.core.arrivals import ENDS, STARTS, tell_dependencies
from sim_engine.core.events import COMPLETION, EXPIRY, push
from sim_engine.core.hooks import STARTED, STOPPED, UNDONE, notify, permitted
from sim_engine.core.ledger import EARLIEST, FITS, RELEASE, REPLAN, TAKE, ask, record, tell, within_limits
from sim_engine.core.listeners import CANCEL, END, START, tell_listeners
from sim_engine.core.queue import dequeue
from sim_engine.core.releases import add_release, drop_release, time_when_free
from sim_engine.core.state import FINISHED, QUEUED, RUNNING, State, View
from sim_engine.native import call_python, call_stage, cast, compiled, inlined, shared

GRACE = 60.0  # seconds that a job is first given when it outlives its limit


@inlined
def fits(view: View, job: int) -> bool:
    """Whether the job can start now."""
    if view.size[job] > view.free or permitted(view, job, view.now) != view.now:
        return False
    return not view.has_ledger or (within_limits(view, job) and ask(view, FITS, job) == 1)


@inlined
def earliest(view: View, job: int) -> float:
    """The job's earliest start if running jobs keep to their planned ends and nothing else starts."""
    if view.has_ledger:
        ask(view, EARLIEST, job)
        return view.ledger.time
    return permitted(view, job, time_when_free(view, view.size[job]))


@inlined
def end_of(view: View, job: int) -> float:
    """When a finished job ended. NaN for any other job, since no scheduler knows that."""
    return cast(view, State).end[job] if view.status[job] == FINISHED else math.nan


@inlined
def run_time(view: View, job: int) -> float:
    """The length of a finished job's last attempt, plus the work that earlier ones saved. 0 if it was given up on."""
    last = end_of(view, job) - view.start[job]
    return last + cast(view, State).done_before[job] if view.disruptions and last > 0 else last


@inlined
def plan_end(state: State, job: int, planned_end: float) -> None:
    state.planned_end[job] = planned_end
    add_release(state.releases, planned_end, state.size[job])
    if planned_end < state.end[job]:
        push(state.events, planned_end, EXPIRY, job)


@compiled
def _begin_progress(state: State, job: int) -> None:
    progress, factors = state.progress, len(state.effects) + 1
    for at in range(job * factors, (job + 1) * factors - 1):
        progress.pace[at] = 1.0
    progress.pace[(job + 1) * factors - 1], progress.resumes[job] = state.rate[job], state.now
    progress.saved[job] = 0.0
    notify(state, STARTED, job)


@inlined
def begin_attempt(state: State, job: int, is_for_good: bool) -> None:
    """Put a waiting job on the machine. Unless that `is_for_good`, it keeps its places under the limits on waiting."""
    if not (0 <= job < state.arrived and state.status[job] == QUEUED and fits(state, job)):
        call_python(state, "refuse_start", job)
    dequeue(state, job)
    state.status[job], state.start[job] = RUNNING, state.now
    state.free -= state.size[job]
    state.running[state.running_count], state.place[job] = job, state.running_count
    state.running_count += 1
    work, estimate = state.work[job], state.estimate[job]
    if state.has_ledger:
        record(state, TAKE, job)
        speed = state.rate[job] = state.ledger.speed
        work, estimate = work / speed, estimate / speed
        state.stretch[job] = state.limit[job] / speed - state.limit[job]
        if state.has_limits and state.ledger.limits.needs_timer:
            call_stage(state.ledger.limits, state)
    elif state.has_effects:
        state.rate[job], state.stretch[job] = 1.0, 0.0
    state.end[job] = state.now + work
    push(state.events, state.end[job], COMPLETION, job)
    plan_end(state, job, state.now + estimate)
    if is_for_good:
        tell_dependencies(state, STARTS, job)
    if state.has_effects:
        _begin_progress(state, job)


@shared
def start(view: View, job: int) -> None:
    """Start a waiting job, or raise a PolicyError that says why it cannot start."""
    begin_attempt(cast(view, State), job, True)
    tell_listeners(cast(view, State), START, job)


@inlined
def vacate(state: State, job: int) -> None:
    """Take a running job off the machine."""
    state.free += state.size[job]
    drop_release(state.releases, state.planned_end[job], state.size[job])
    state.running_count -= 1
    last = state.running[state.running_count]
    state.running[state.place[job]], state.place[last] = last, state.place[job]
    record(state, RELEASE, job)


@inlined
def mark_finished(state: State, job: int) -> None:
    """The job, which is neither on the machine nor in the queue, has ended."""
    news = END if state.status[job] == RUNNING else CANCEL
    state.status[job] = FINISHED
    state.finished[state.finished_count] = job
    state.finished_count += 1
    tell_dependencies(state, ENDS, job)
    tell_listeners(state, news, job)


@inlined
def finish(state: State, job: int) -> None:
    vacate(state, job)
    mark_finished(state, job)
    if state.has_effects:
        notify(state, STOPPED, job)


@shared
def replan_end(state: State, job: int, planned_end: float) -> None:
    """Give a running job another planned end, and let selectors know that their plans are void."""
    drop_release(state.releases, state.planned_end[job], state.size[job])
    plan_end(state, job, planned_end)
    tell(state, REPLAN, job)
    state.disruptions += 1


@inlined
def work_left(state: State, job: int) -> float:
    """Seconds at full speed that a running job still needs, in a run with effects."""
    return max(0.0, state.end[job] - max(state.now, state.progress.resumes[job])) * state.rate[job]


@compiled
def work_undone(state: State, job: int) -> float:
    """What stopping the job now would add to `work_left`, such as the rest of a phase of I/O."""
    state.progress.undone = 0.0
    notify(state, UNDONE, job)
    return state.progress.undone


@compiled
def expire(state: State, job: int) -> None:
    """Give a new planned end to a job that has outlived its last one.

    Up to the job's limit, the corrector chooses it. Past the limit, the expected overrun doubles each time.
    """
    deadline = state.start[job] + state.limit[job] + state.stretch[job]
    if state.progress.kills_delayed and deadline <= state.now:
        state.progress.unfinished[job], state.end[job] = work_left(state, job) + work_undone(state, job), state.now
        push(state.events, state.now, COMPLETION, job)
        return
    if state.corrector.function and deadline > state.now:
        stretched = state.estimate[job] * (1 + state.stretch[job] / state.limit[job])
        state.single.job[0], state.single.key[0] = job, stretched
        call_stage(state.corrector, state, state.single)
        if state.status[job] != RUNNING:  # it was stopped
            return
        if state.start[job] + state.single.key[0] > state.now:
            deadline = min(deadline, state.start[job] + state.single.key[0])
    replan_end(state, job, deadline if deadline > state.now else state.now + max(GRACE, state.now - deadline))
