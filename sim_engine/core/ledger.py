"""How the engine and selectors ask about resources other than a count of processors.

A run on a machine that has any has a ledger. Its function receives one of these requests with a job:

    TICK      the run begins, or a timer of its own is due; no job
    FITS      1 if the job has all it needs from now until its planned end, beside all that is booked
    SEEK      given a slot of the queue, the first from there on whose job passes FITS, or -1; only if it `seeks`
    EARLIEST  set `time` to the earliest start at which that holds
    BOOK      as EARLIEST, and hold the resources from then on
    UNBOOK    give up the job's booking, if it has one
    CLEAR     give up every booking; no job
    TAKE      the job starts, as FITS has just allowed; set `speed` to that of its slowest node
    RELEASE   the job stops
    RESTORE   undo RELEASE, with nothing started since
    REPLAN    the job has a new planned end
    ROUTE     given a route of a waiting job, let the job's requests be about that partition; only with routes
"""

from sim_engine.core.hooks import announce
from sim_engine.core.state import View
from sim_engine.native import call_stage, compiled, inlined

TICK, FITS, SEEK, EARLIEST, BOOK, UNBOOK, CLEAR, TAKE, RELEASE, RESTORE, REPLAN, ROUTE = range(12)

EVERY_TYPE = -1  # as a mask of node types


@inlined
def ask(view: View, request: int, job: int) -> int:
    return call_stage(view.ledger, view, request, job)


@inlined
def book(view: View, job: int) -> float:
    """Hold a waiting job's earliest slot, and return its start."""
    ask(view, BOOK, job)
    announce(view, job, view.ledger.time)
    return view.ledger.time


@inlined
def _takes(view: View, job: int, column: int) -> int:
    limits = view.ledger.limits
    return limits.takes[job * len(limits.by_size) + column] * (view.size[job] if limits.by_size[column] else 1)


@compiled
def _has_quota(view: View, job: int) -> bool:
    limits = view.ledger.limits
    for column in range(len(limits.by_size)):
        takes = _takes(view, job, column)
        if takes > 0 and limits.left[limits.counter[job * len(limits.by_size) + column]] < takes:
            return False
    return True


@inlined
def within_limits(view: View, job: int) -> bool:
    """Whether the limits on running jobs let it start. If not, it gets no reservation and holds nobody up."""
    return not view.has_limits or _has_quota(view, job)


@compiled
def count_towards_limits(view: View, job: int, sign: int) -> None:
    limits = view.ledger.limits
    for column in range(len(limits.by_size)):
        counter = limits.counter[job * len(limits.by_size) + column]
        limits.left[counter] -= sign * abs(_takes(view, job, column))


@inlined
def record(view: View, request: int, job: int) -> None:
    """Tell the ledger, with its limits, of TAKE, RELEASE or RESTORE."""
    ask(view, request, job)
    if view.has_limits:
        count_towards_limits(view, job, -1 if request == RELEASE else 1)
