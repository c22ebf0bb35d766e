"""Changing the number of processors that a job holds or waits for.

An effect says what a new size does to a running job's pace. Each processor must be a node of its own.
"""

from sim_engine.core.hooks import RESIZED, notify
from sim_engine.core.jobs import fits, start
from sim_engine.core.ledger import HIDE, RESIZE, SHOW, count_towards_limits, tell
from sim_engine.core.queue import dequeue, enqueue
from sim_engine.core.releases import add_release, drop_release
from sim_engine.core.state import QUEUED, RUNNING, State, View
from sim_engine.native import call_python, cast, compiled, inlined, shared


@inlined
def _set_size(state: State, job: int, size: int) -> None:
    if state.progress.asked[job] == 0:
        state.progress.asked[job] = state.size[job]
    state.size[job], state.resized = size, True
    tell(state, RESIZE, job)


@inlined
def hide_reservations(view: View) -> None:
    """A controller that resizes jobs calls this first. Like a `Profile`, the ledger's bookings then do not bind it."""
    tell(view, HIDE, 0)


@inlined
def show_reservations(view: View) -> None:
    """The controller calls this last. If it has resized or started a job, the selector must plan afresh."""
    tell(view, SHOW, 0)


@compiled
def would_fit(view: View, job: int, size: int, freed: int) -> bool:
    """Whether a waiting job could start now on `size` processors, if running jobs gave up `freed` of those."""
    asked, view.size[job] = view.size[job], size - freed
    tell(view, RESIZE, job)  # the ledger need find nodes only for the processors that are free already
    view.size[job] = size
    view.free += freed
    answer = fits(view, job)
    view.size[job] = asked
    view.free -= freed
    tell(view, RESIZE, job)
    return answer


@compiled
def start_with(view: View, job: int, size: int) -> None:
    """Start a waiting job with another number of processors, possibly none, in a run with effects."""
    state = cast(view, State)
    if 0 <= job < state.arrived and state.status[job] == QUEUED and size >= 0:
        _set_size(state, job, size)
        start(state, job)
    else:
        call_python(state, "refuse_start", job)


@shared
def resize(view: View, job: int, size: int) -> None:
    """Let a running job hold `size` processors from now on, in a run with effects."""
    state, record, before = cast(view, State), cast(view, State).resizes, view.size[job]
    if state.status[job] != RUNNING or not 0 <= size <= before + state.free:
        call_python(state, "refuse_size", job, size)
    if size == before:
        return
    if record.count == len(record.job):
        call_python(record, "grow")
    at = record.count
    record.job[at], record.start[at], record.time[at] = job, state.start[job], state.now
    record.size[at], record.released[at] = before, before - size
    record.count += 1
    if state.has_limits:
        count_towards_limits(state, job, -1)
    drop_release(state.releases, state.planned_end[job], before)
    _set_size(state, job, size)
    add_release(state.releases, state.planned_end[job], size)
    if state.has_limits:
        count_towards_limits(state, job, 1)
    state.free += before - size
    state.disruptions += 1
    notify(state, RESIZED, job)


@compiled
def reshape(view: View, job: int, size: int, factor: float) -> None:
    """Give a waiting job another size, at which it takes `factor` times as long. Other jobs may change slots."""
    state = cast(view, State)
    if state.status[job] != QUEUED or not (1 <= size <= state.machine_size and factor > 0):
        raise ValueError("reshape needs a waiting job, a size within the machine and a positive factor")
    dequeue(state, job)
    state.size[job], state.resized, state.reshaped = size, True, True
    state.work[job] *= factor
    state.done_before[job] *= factor
    state.limit[job] *= factor
    state.estimate[job] *= factor
    if state.rerun_if_failed:
        state.dependencies.whole_work[job] *= factor
    state.disruptions += 1
    enqueue(state, job)
