"""The ledger for processors and pools alone, with one reservation at a time.

With nothing else booked, what is free only grows with time. So a booking is just its start and what is spare then,
which makes this ledger faster than a `Planner`.
"""

import math
from typing import Any

import numpy as np

from sim_engine.core.hooks import permitted
from sim_engine.core.ledger import BOOK, CLEAR, EARLIEST, FITS, RELEASE, REPLAN, RESTORE, SEEK, TAKE
from sim_engine.core.queue import find_within
from sim_engine.core.releases import count_below, free_at, time_when_free
from sim_engine.core.state import Ledger, State, UsageCounters, View
from sim_engine.native import Block, Floats, Ints, address_of, call_python, compiled, floats, inlined, ints, move
from sim_engine.workloads.workload import Workload


class Holders(Block):
    """The running jobs that hold any of the pools, by planned end."""

    time: Floats
    job: Ints
    count: int
    cursor: int  # where the last query stopped


class PoolLedger(Ledger):
    demand: Ints  # per job and pool
    reach: Floats  # per pool: the most processors that any job has for each unit that it takes of the pool
    until: Floats  # per job: its time in `holders`
    holders: Holders
    free: Ints  # per pool
    passed: Ints  # per pool: what the holders before the cursor hold

    shadow: float  # the reservation's start; infinite if there is none
    spare: Ints  # per pool
    spare_size: int

    def shortage(self, state: State, job: int) -> str:
        return self._limit_or_pool_shortage(state, job, self.free) or "it would delay a job that holds a reservation"


@inlined
def _add(amounts: Ints, ledger: PoolLedger, job: int, sign: int) -> None:
    for pool in range(len(amounts)):
        amounts[pool] += sign * ledger.demand[job * len(amounts) + pool]


@inlined
def _covers(amounts: Ints, ledger: PoolLedger, job: int) -> bool:
    enough = True
    for pool in range(len(amounts)):
        enough &= ledger.demand[job * len(amounts) + pool] <= amounts[pool]
    return enough


@inlined
def _holds_any(ledger: PoolLedger, job: int) -> bool:
    bits = 0
    for pool in range(len(ledger.free)):
        bits |= ledger.demand[job * len(ledger.free) + pool]
    return bits != 0


@inlined
def _count_holder(ledger: PoolLedger, job: int, at: int, sign: int) -> None:
    """Update the sums for a job that has joined the holders at this place or, with the sign -1, left it."""
    free, passed, demand, pools = ledger.free, ledger.passed, ledger.demand, len(ledger.free)
    is_passed = at < ledger.holders.cursor
    for pool in range(pools):
        amount = sign * demand[job * pools + pool]
        free[pool] -= amount
        passed[pool] += amount * is_passed
    ledger.holders.cursor += sign * is_passed


@inlined
def _hold(ledger: PoolLedger, job: int, until: float) -> None:
    holders = ledger.holders
    if holders.count == len(holders.time):
        call_python(holders, "grow")
    at = count_below(holders.time, holders.count, until)
    move(holders.time, at + 1, at, holders.count - at)
    move(holders.job, at + 1, at, holders.count - at)
    holders.time[at], holders.job[at], ledger.until[job] = until, job, until
    holders.count += 1
    _count_holder(ledger, job, at, 1)


@inlined
def _give_back(ledger: PoolLedger, job: int) -> None:
    holders = ledger.holders
    at = count_below(holders.time, holders.count, ledger.until[job])
    while holders.job[at] != job:
        at += 1
    holders.count -= 1
    move(holders.time, at, at + 1, holders.count - at)
    move(holders.job, at, at + 1, holders.count - at)
    _count_holder(ledger, job, at, -1)


@inlined
def _spare_at(ledger: PoolLedger, job: int, time: float, books: bool) -> bool:
    """Whether the pools let the job start at a time. If it `books`, set `spare` to what they then have left."""
    holders, enough = ledger.holders, True
    while holders.cursor < holders.count and holders.time[holders.cursor] <= time:
        _add(ledger.passed, ledger, holders.job[holders.cursor], 1)
        holders.cursor += 1
    while holders.cursor > 0 and holders.time[holders.cursor - 1] > time:
        holders.cursor -= 1
        _add(ledger.passed, ledger, holders.job[holders.cursor], -1)
    for pool in range(len(ledger.free)):
        left = ledger.free[pool] + ledger.passed[pool] - ledger.demand[job * len(ledger.free) + pool]
        ledger.spare[pool] = left if books else ledger.spare[pool]
        enough &= left >= 0
    return enough


@compiled
def _find_earliest(ledger: PoolLedger, view: View, job: int, books: bool) -> None:
    time = time_when_free(view, view.size[job])
    while not _spare_at(ledger, job, time, books):
        time = ledger.holders.time[ledger.holders.cursor]
    ledger.time = permitted(view, job, time)
    if ledger.time > time:
        _spare_at(ledger, job, ledger.time, books)


@inlined
def _fits(ledger: PoolLedger, view: View, job: int) -> bool:
    if not _covers(ledger.free, ledger, job):
        return False
    if view.now + view.estimate[job] <= ledger.shadow:
        return True
    return view.size[job] <= ledger.spare_size and _covers(ledger.spare, ledger, job)


@inlined
def _widest(ledger: PoolLedger, amounts: Ints, size: int) -> int:
    """A bound on the size of a job that these amounts can serve, which lets the queue's index skip the others."""
    bound = 1.0 * size
    for pool in range(len(amounts)):
        bound = min(bound, (amounts[pool] + 0.5) * ledger.reach[pool])
    return int(bound)


@inlined
def _seek(ledger: PoolLedger, view: View, slot: int) -> int:
    free, spare = _widest(ledger, ledger.free, view.free), _widest(ledger, ledger.spare, ledger.spare_size)
    slot = find_within(view, slot, free, ledger.shadow, spare)
    while slot >= 0 and not _fits(ledger, view, view.queue.job[slot]):
        slot = find_within(view, slot + 1, free, ledger.shadow, spare)
    return slot


@compiled
def serve_pools(ledger: PoolLedger, view: View, request: int, job: int) -> int:
    if request == FITS:
        return _fits(ledger, view, job)
    if request == SEEK:
        return _seek(ledger, view, job)
    if request == TAKE:
        end = view.now + view.estimate[job]
        if end > ledger.shadow:
            ledger.spare_size -= view.size[job]
            _add(ledger.spare, ledger, job, -1)
        if _holds_any(ledger, job):
            _hold(ledger, job, end)
    elif request == CLEAR:
        ledger.shadow = math.inf
    elif request == BOOK or request == EARLIEST:
        _find_earliest(ledger, view, job, request == BOOK)
        if request == BOOK:
            ledger.shadow, ledger.spare_size = ledger.time, free_at(view, ledger.time) - view.size[job]
    elif (request == RELEASE or request == RESTORE or request == REPLAN) and _holds_any(ledger, job):
        if request != RESTORE:
            _give_back(ledger, job)
        if request != RELEASE:
            _hold(ledger, job, view.planned_end[job])
    return 0


def pool_ledger_fields(workload: Workload, limits: UsageCounters) -> dict[str, Any]:
    """The fields of a `PoolLedger` for an empty machine."""
    requests = workload.requests
    return {
        "function": address_of(serve_pools),
        "speed": 1.0,
        "top_speed": 1.0,
        "seeks": True,
        "limits": limits,
        "demand": requests.pool_demand.ravel(),
        "reach": requests.pool_reach,
        "until": np.empty(len(workload)),
        "holders": Holders(time=floats(), job=ints()),
        "free": requests.pool_capacity.copy(),
        "passed": ints(len(requests.pool_capacity)),
        "shadow": math.inf,
        "spare": ints(len(requests.pool_capacity)),
    }
