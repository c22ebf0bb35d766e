"""The file system: who is transferring, and what share of its bandwidth each gets.

A transfer is measured in the seconds that it would take with all the bandwidth that it asks for.
"""

import math
from typing import NoReturn

from sim_engine.base.errors import PolicyError
from sim_engine.core.effects import pause
from sim_engine.core.state import Sharer, State
from sim_engine.native import Block, Floats, Ints, call_python, call_stage, compiled, inlined, move, shared

TOLERANCE = 1e-9  # relative, of a sum of bandwidths


class Transfers(Block):
    """The first `count` entries, in the order of their requests. A `Sharer` sees them, and sets `share`."""

    job: Ints
    demand: Floats  # bytes per second, at most `bandwidth`
    left: Floats  # seconds at that rate
    length: Floats  # `left` when it began
    asked_at: Floats
    age: Floats  # seconds for which its job has been on the machine, and how many of those congestion added
    delay: Floats
    share: Floats  # of its demand, from 0 to 1
    count: int
    bandwidth: float

    def refuse_shares(self, state: State, total: float) -> NoReturn:
        raise PolicyError(
            f"at time {state.now:.15g} the policy gave transfers {total:.6g} bytes per second of {self.bandwidth:.6g}; "
            "it must give some, no more than there is, and to none more than it asks for."
        )


class FileSystem(Block):
    transfers: Transfers
    sharer: Sharer  # absent: max-min fair shares
    node_demand: float
    demand: Floats  # per job
    ends: Floats  # per job: when its pause is now set to end
    granted: Floats  # per job: the share from which `ends` was computed
    delay: Floats  # per job: seconds that congestion has added
    moved: Floats  # per job: bytes
    as_of: float
    changed: bool
    next_end: float  # of the transfers that move; infinite if none does


@compiled
def _catch_up(files: FileSystem, now: float) -> None:
    transfers, seconds = files.transfers, now - files.as_of
    for at in range(transfers.count if seconds > 0 else 0):
        job, done = transfers.job[at], min(transfers.left[at], seconds * transfers.share[at])
        transfers.left[at] -= done
        transfers.age[at] += seconds
        files.moved[job] += done * transfers.demand[at]
        files.delay[job] += seconds * (1 - transfers.share[at])
        transfers.delay[at] = files.delay[job]
    files.as_of = now


@compiled
def begin(files: FileSystem, state: State, job: int, seconds: float) -> None:
    """Begin the transfer of a job that has been paused for `seconds`. `share_out` must follow."""
    _catch_up(files, state.now)
    transfers, at = files.transfers, files.transfers.count
    if at == len(transfers.job):
        call_python(transfers, "grow")
    transfers.job[at], transfers.demand[at], transfers.asked_at[at] = job, files.demand[job], state.now
    transfers.left[at] = transfers.length[at] = seconds
    transfers.age[at], transfers.delay[at] = state.now - state.start[job] + state.ran_before[job], files.delay[job]
    transfers.count += 1
    files.ends[job], files.granted[job], files.changed = state.now + seconds, 1.0, True


@compiled
def drop(files: FileSystem, state: State, job: int) -> None:
    """Remove the job's transfer, if it has one. `share_out` must follow."""
    _catch_up(files, state.now)
    transfers = files.transfers
    for at in range(transfers.count):
        if transfers.job[at] == job:
            transfers.count -= 1
            later = transfers.count - at
            move(transfers.job, at, at + 1, later)
            move(transfers.demand, at, at + 1, later)
            move(transfers.left, at, at + 1, later)
            move(transfers.length, at, at + 1, later)
            move(transfers.asked_at, at, at + 1, later)
            move(transfers.age, at, at + 1, later)
            move(transfers.delay, at, at + 1, later)
            move(transfers.share, at, at + 1, later)
            files.changed = True
            return


@inlined
def seconds_left(files: FileSystem, now: float, job: int) -> float:
    transfers = files.transfers
    for at in range(transfers.count):
        if transfers.job[at] == job:
            return max(0.0, transfers.left[at] - (now - files.as_of) * transfers.share[at])
    return 0.0


@inlined
def first_finished(files: FileSystem, now: float) -> int:
    """A job whose transfer is over, or -1."""
    for at in range(files.transfers.count):
        if files.ends[files.transfers.job[at]] <= now:
            return files.transfers.job[at]
    return -1


@compiled
def fill(transfers: Transfers) -> None:
    """Max-min fairness: each gets its demand or a common level, whichever is less."""
    level, capped = 0.0, -1
    while True:  # the level only rises, and each round but the last finds more demands below it
        rest, above = transfers.bandwidth, 0
        for at in range(transfers.count):
            above += transfers.demand[at] > level
            rest -= transfers.demand[at] * (transfers.demand[at] <= level)
        if above == capped or above == 0:
            break
        level, capped = rest / above, above
    for at in range(transfers.count):
        transfers.share[at] = min(1.0, level / transfers.demand[at])


@shared
def share_out(files: FileSystem, state: State) -> None:
    """Divide the bandwidth anew, and move the end of each job's pause to match."""
    transfers, wanted, total = files.transfers, 0.0, 0.0
    files.changed, files.next_end = False, math.inf
    for at in range(transfers.count):
        wanted += transfers.demand[at]
        transfers.share[at] = 1.0
    if wanted > transfers.bandwidth * (1 + TOLERANCE):
        if files.sharer.function:
            call_stage(files.sharer, state, transfers)
        else:
            fill(transfers)
        for at in range(transfers.count):
            total += transfers.demand[at] * transfers.share[at] if 0 <= transfers.share[at] <= 1 else math.inf
        if not 0 < total <= transfers.bandwidth * (1 + 2 * TOLERANCE):
            call_python(transfers, "refuse_shares", state, total)
    for waits in (False, True):  # one that waits is expected to go on when the first of the others ends
        for at in range(transfers.count):
            job, share = transfers.job[at], transfers.share[at]
            if (share == 0) != waits:
                continue
            if waits or share != files.granted[job]:
                end = files.next_end + transfers.left[at] if waits else state.now + transfers.left[at] / share
                pause(state, job, end - files.ends[job])
                files.ends[job], files.granted[job] = end, share
            if not waits:
                files.next_end = min(files.next_end, files.ends[job])
