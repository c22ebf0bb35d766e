"""The requests that a ledger answers, and the usage limits that go with it.

A run has a ledger if its machine is more than a count of processors. `sim_engine.ledgers` holds the implementations.
Selectors make no requests themselves: they use `core.plan` and `core.jobs`.
"""

from sim_engine.core.batches import score
from sim_engine.core.state import RUNNING, Batch, UsageCounters, View
from sim_engine.native import call_stage, compiled, inlined
from sim_engine.workloads.on_machine.limits import (
    AMOUNTS,
    COUNTS,
    GROUP,
    HOLDING_MINUTES,
    MOST_SECONDS,
    OTHER_MINUTES,
    OTHERS,
    SECTIONS,
    SIZE,
    THROTTLE,
)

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
def _list_of(limits: UsageCounters, row: int) -> int:
    """Where the bounds of the sections of the row's list of counters begin in `limits.first`."""
    return limits.rows[row + GROUP] * SECTIONS


@inlined
def _takes(view: View, job: int, row: int, entry: int) -> int:
    limits = view.ledger.limits
    return view.size[job] if limits.field[entry] == SIZE else limits.rows[row + limits.field[entry]]


@inlined
def _unit_seconds(limits: UsageCounters, row: int, entry: int, seconds: float) -> int:
    return int(min(limits.rows[row + limits.field[entry]] * seconds, 4 * MOST_SECONDS))


@inlined
def _has_count(limits: UsageCounters, row: int) -> bool:
    at = _list_of(limits, row)
    for entry in range(limits.first[at + COUNTS], limits.first[at + AMOUNTS]):
        if limits.left[limits.counter[entry]] <= 0:
            return False
    return limits.left[limits.rows[row + THROTTLE]] > 0


@compiled
def _has_quota(view: View, job: int) -> bool:
    limits = view.ledger.limits
    row = limits.row[job]
    if not _has_count(limits, row):
        return False
    at = _list_of(limits, row)
    for entry in range(limits.first[at + AMOUNTS], limits.first[at + HOLDING_MINUTES]):
        if _takes(view, job, row, entry) > max(limits.left[limits.counter[entry]], 0):
            return False
    for entry in range(limits.first[at + HOLDING_MINUTES], limits.first[at + OTHER_MINUTES]):
        # As in Slurm, the usage factor weighs what running jobs hold, but not the request that is tested.
        if _unit_seconds(limits, row, entry, view.limit[job]) > max(limits.left[limits.counter[entry]], 0):
            return False
    return True


@inlined
def within_limits(view: View, job: int) -> bool:
    """Whether the usage limits let a job start. If not, it gets no reservation and delays no other job."""
    return not view.has_limits or _has_quota(view, job)


@inlined
def within_job_counts(view: View, job: int) -> bool:
    """As `within_limits`, for the limits on numbers of jobs and the throttles alone. Slurm checks these first."""
    return not view.has_limits or _has_count(view.ledger.limits, view.ledger.limits.row[job])


@inlined
def count_minutes(view: View, job: int, sign: int) -> None:
    """Take, or with the sign -1 give back, what was left of the job's time limit at the last update."""
    limits = view.ledger.limits
    row = limits.row[job]
    at = _list_of(limits, row)
    for entry in range(limits.first[at + HOLDING_MINUTES], limits.first[at + OTHERS]):
        passed = max(limits.updated - view.start[job], 0.0) if view.status[job] == RUNNING else 0.0
        seconds = max(view.limit[job] - passed, 0.0) * limits.factor[limits.rows[row + GROUP]]
        limits.left[limits.counter[entry]] -= sign * _unit_seconds(limits, row, entry, seconds)


@compiled
def count_towards_limits(view: View, job: int, sign: int) -> None:
    limits = view.ledger.limits
    row = limits.row[job]
    at = _list_of(limits, row)
    limits.left[limits.rows[row + THROTTLE]] -= sign
    for entry in range(limits.first[at], limits.first[at + SECTIONS]):
        if not limits.first[at + HOLDING_MINUTES] <= entry < limits.first[at + OTHERS]:
            limits.left[limits.counter[entry]] -= sign * _takes(view, job, row, entry)
    count_minutes(view, job, sign)


@compiled
def growth_within_limits(view: View, job: int, most: int) -> int:
    """Up to `most`, the processors that the usage limits let a running job add."""
    if view.has_limits:
        limits = view.ledger.limits
        at = _list_of(limits, limits.row[job])
        for entry in range(limits.first[at + AMOUNTS], limits.first[at + HOLDING_MINUTES]):
            most = min(most, limits.left[limits.counter[entry]]) if limits.field[entry] == SIZE else most
    return most


@inlined
def copy_limits(view: View, job: int, copy: UsageCounters, as_job: int) -> None:
    """Give a job of a look-ahead copy the limits of a live job, and what those have left."""
    limits = view.ledger.limits
    row = copy.row[as_job] = limits.row[job]
    at, throttle = _list_of(limits, row), limits.rows[row + THROTTLE]
    copy.left[throttle], copy.updated = limits.left[throttle], limits.updated
    for entry in range(limits.first[at], limits.first[at + SECTIONS]):
        copy.left[limits.counter[entry]] = limits.left[limits.counter[entry]]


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
