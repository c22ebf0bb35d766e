"""The requests that a ledger answers, and the usage limits that go with it.

A run has a ledger if its machine is more than a count of processors. `sim_engine.ledgers` holds the implementations.
Selectors make no requests themselves: they use `core.plan` and `core.jobs`.
"""

from sim_engine.core.batches import score
from sim_engine.core.state import Batch, View
from sim_engine.native import call_stage, compiled, inlined

# A booking is a reservation as the ledger holds it. Each request comes with a job, unless it says otherwise.
TICK = 0  # the run begins, or a timer of the ledger's is due; no job
FITS = 1  # return 1 if the job has all that it needs from now to its planned end, beside the bookings
SEEK = 2  # given a slot of the queue, return the first from there on whose job FITS, or -1; only if the ledger `seeks`
EARLIEST = 3  # set `time` to the earliest start at which the job would fit
BOOK = 4  # as EARLIEST, and hold the resources from then on, in place of the job's previous booking
UNBOOK = 5  # give up the job's booking, if it has one
CLEAR = 6  # give up every booking; no job
HIDE = 7  # ignore the bookings until SHOW; no job
SHOW = 8  # count the bookings again, or drop them if a disruption has made them void since HIDE; no job
TAKE = 9  # the job starts, as FITS has just allowed; set `speed` to that of its slowest node
RELEASE = 10  # the job stops
RESTORE = 11  # undo RELEASE, with nothing started since
REPLAN = 12  # the running job has a new planned end
RESIZE = 13  # the job has a new size; only where each processor is a node
ROUTE = 14  # given a route of a waiting job, answer for that partition from now on; only where jobs have routes
ROUTE_OF = 15  # return the route on which the job is tried or runs; only where jobs have routes
IS_SHUT_OUT = 16  # return 1 if periods take so many named nodes that the job could not start even on an idle machine

EVERY_TYPE = -1  # as a mask of node types


@inlined
def ask(view: View, request: int, job: int) -> int:
    return call_stage(view.ledger, view, request, job)


@inlined
def restrict_types(view: View, types: int) -> None:
    """Let jobs start only on the node types in a mask, until it is called with EVERY_TYPE."""
    if view.has_ledger:
        view.ledger.usable_types = types


@inlined
def use_route(view: View, route: int) -> None:
    """For a job that lists several partitions, choose the one in which it is tried from now on."""
    ask(view, ROUTE, route)


@inlined
def score_route(view: View, route: int, single: Batch) -> None:
    """Score a batch of one job by the policy's order, as if the job were in the partition of this route."""
    view.ledger.scored_route = route
    score(view.order, view, single)
    view.ledger.scored_route = 0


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
    """Whether the usage limits let a job start. If not, it gets no reservation and delays no other job."""
    return not view.has_limits or _has_quota(view, job)


@compiled
def count_towards_limits(view: View, job: int, sign: int) -> None:
    limits = view.ledger.limits
    for column in range(len(limits.by_size)):
        counter = limits.counter[job * len(limits.by_size) + column]
        limits.left[counter] -= sign * abs(_takes(view, job, column))


@compiled
def growth_within_limits(view: View, job: int, most: int) -> int:
    """Up to `most`, the processors that the usage limits let a running job add."""
    limits = view.ledger.limits
    for column in range(len(limits.by_size)):
        if limits.by_size[column] and limits.takes[job * len(limits.by_size) + column] > 0:
            most = min(most, limits.left[limits.counter[job * len(limits.by_size) + column]])
    return most


@inlined
def tell(view: View, request: int, job: int) -> None:
    """Make a request that needs no answer, if the run has a ledger."""
    if view.has_ledger:
        ask(view, request, job)


@inlined
def record(view: View, request: int, job: int) -> None:
    """Tell the ledger of TAKE, RELEASE or RESTORE, and update the usage limits."""
    if view.has_ledger:
        ask(view, request, job)
        if view.has_limits:
            count_towards_limits(view, job, -1 if request == RELEASE else 1)
