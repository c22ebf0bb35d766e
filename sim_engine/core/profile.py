"""The availability profile: free processors over future time, for a machine that has no ledger.

Only `core.plan` uses it. It is reached by address, so selectors that hold a single reservation never compile it.
"""

import math

from sim_engine.core.hooks import permitted
from sim_engine.core.state import View
from sim_engine.core.timelines import Timelines, add, first_room, forget_past, has_room_from, restart, step_at
from sim_engine.native import Stage, compiled, inlined

# The requests
REBUILD = 0  # start again from the running jobs alone
CATCH_UP = 1  # keep the reservations, and give back what the jobs that have finished since had planned to use
HAS_ROOM = 2  # return 1 if the job can run from now on beside the reservations
OCCUPY = 3  # the job has started without a reservation
PLACE = 4  # reserve the job's earliest slot, in place of the one at `held`, and set `last_start` to its start
REMOVE = 5  # give up the job's reservation at `held`


class Profile(Stage):
    """`function(profile, view, request, job, held)`. `held` is the start that the job has reserved, or infinity."""

    free: Timelines
    finished: int  # the finished jobs that `free` accounts for

    # The job placed last. Arrays of like jobs are common, and one no smaller and no shorter cannot start earlier.
    last_size: int
    last_estimate: float  # infinite if the profile has gained processors since
    last_start: float


@inlined
def _rebuild(free: Timelines, view: View) -> None:
    releases, total = view.releases, view.free
    restart(free, releases.count + 1, 0)
    free.value[0] = total
    for at in range(releases.count):
        total += releases.size[at]
        free.time[at + 1], free.value[at + 1] = releases.time[at], total


@inlined
def _place(profile: Profile, view: View, job: int, held: float) -> None:
    free, size, estimate, begin = profile.free, view.size[job], view.estimate[job], view.now
    if size >= profile.last_size and estimate >= profile.last_estimate and not view.is_gated:
        begin = profile.last_start
        if held < math.inf:  # the exception: the job may slide forward into a gap just before its own reservation
            step = step_at(free, 0, held)
            step += free.time[step] < held
            while step > free.first[0] and free.value[step - 1] >= size:
                step -= 1
            begin = min(begin, held, free.time[step])
    while True:  # until the profile and the effects agree on a start
        slot = first_room(free, 0, begin, estimate, size, held)
        begin = permitted(view, job, slot)
        if begin == slot or slot == held:
            break
        if begin == math.inf:
            slot = held
            break

    if slot < held:
        add(free, 0, view.now, slot, min(slot + estimate, held), -size)
        if held < math.inf:
            add(free, 0, view.now, max(slot + estimate, held), held + estimate, size)
    profile.last_size, profile.last_estimate, profile.last_start = size, estimate, slot


@compiled
def serve_profile(profile: Profile, view: View, request: int, job: int, held: float) -> int:
    free, now = profile.free, view.now
    if request == PLACE:
        _place(profile, view, job, held)
    elif request == HAS_ROOM:
        return has_room_from(free, free.first[0], now + view.estimate[job], view.size[job])
    elif request == OCCUPY:
        add(free, 0, now, now, now + view.estimate[job], -view.size[job])
    elif request == REMOVE:
        add(free, 0, now, held, held + view.estimate[job], view.size[job])
    else:
        if request == REBUILD:
            _rebuild(free, view)
        else:
            for at in range(profile.finished, view.finished_count):
                add(free, 0, now, now, view.planned_end[view.finished[at]], view.size[view.finished[at]])
        forget_past(free, 0, now)
        profile.finished, profile.last_estimate = view.finished_count, math.inf
    return 0
