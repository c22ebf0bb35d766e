"""Free processors over future time, as a step function from which reservations are cut."""

import math

from sim_engine.core.hooks import announce, permitted
from sim_engine.core.releases import count_below
from sim_engine.core.state import View
from sim_engine.native import Block, Floats, Ints, call_python, compiled, floats, inlined, ints, move, shared


class Profile(Block):
    """`free[i]` processors from `time[i]` to `time[i + 1]`. `time[0]` is now, and `time[count]` is infinite."""

    time: Floats
    free: Ints
    count: int

    # The job placed last. Arrays of like jobs are common, and one no smaller and no shorter cannot start earlier.
    last_size: int
    last_estimate: float
    last_start: float


def new_profile() -> Profile:
    return Profile(time=floats(), free=ints())


@inlined
def forget_last(profile: Profile) -> None:
    """To be called whenever the profile gains processors, other than by moving a job with `place`."""
    profile.last_estimate = math.inf


@compiled
def reset(profile: Profile, view: View) -> None:
    """Start from the running jobs alone."""
    releases = view.releases
    while releases.count + 2 > len(profile.time):
        call_python(profile, "grow")
    profile.time[0], profile.free[0], step, free = view.now, view.free, 0, view.free
    for at in range(releases.count):
        step += releases.time[at] > view.now
        free += releases.size[at]
        profile.time[step], profile.free[step] = max(releases.time[at], view.now), free
    profile.count = step + 1
    profile.time[step + 1] = math.inf
    forget_last(profile)


@inlined
def step_at(profile: Profile, time: float) -> int:
    step = count_below(profile.time, profile.count, time)
    return step if profile.time[step] == time else step - 1


@inlined
def _drop_steps(profile: Profile, first: int, count: int) -> None:
    profile.count -= count
    move(profile.time, first, first + count, profile.count + 1 - first)
    move(profile.free, first, first + count, profile.count - first)


@compiled
def forget_past(profile: Profile, now: float) -> None:
    _drop_steps(profile, 0, step_at(profile, now))
    profile.time[0] = now


@inlined
def _split(profile: Profile, time: float) -> int:
    """The step that begins at `time`, made if there is none."""
    step = count_below(profile.time, profile.count, time)
    if profile.time[step] != time:
        move(profile.time, step + 1, step, profile.count + 1 - step)
        move(profile.free, step + 1, step, profile.count - step)
        profile.time[step], profile.free[step] = time, profile.free[step - 1]
        profile.count += 1
    return step


@shared
def change(profile: Profile, begin: float, end: float, size: int) -> None:
    """Add `size` processors, or take them if it is negative, over [begin, end)."""
    if end <= begin:
        return
    if profile.count + 3 > len(profile.time):
        call_python(profile, "grow")
    first = _split(profile, begin)
    stop = _split(profile, end)
    for step in range(first, stop):
        profile.free[step] += size
    if profile.free[stop] == profile.free[stop - 1]:
        _drop_steps(profile, stop, 1)
    if first > 0 and profile.free[first] == profile.free[first - 1]:
        _drop_steps(profile, first, 1)


@inlined
def has_room_now(profile: Profile, size: int, end: float) -> bool:
    step = 0
    while profile.free[step] >= size:
        step += 1
        if profile.time[step] >= end:
            return True
    return False


@inlined
def _first_room(profile: Profile, begin: float, size: int, estimate: float, held: float) -> float:
    """The earliest start from `begin` on with room until its end, or until `held`, where the job has room already."""
    step = step_at(profile, begin)
    end = min(begin + estimate, held)
    while begin < held:
        step += 1
        if profile.free[step - 1] < size:
            begin = profile.time[step]
            end = min(begin + estimate, held)
        elif profile.time[step] >= end:
            return begin
    return held


@shared
def place(profile: Profile, view: View, job: int, held: float) -> float:
    """Reserve a job's earliest slot and return its start. `held` is the start that it has reserved, or infinity."""
    size, estimate, begin = view.size[job], view.estimate[job], view.now
    if size >= profile.last_size and estimate >= profile.last_estimate and not view.is_gated:
        begin = profile.last_start
        if held < math.inf:  # the exception: sliding forward into a gap just before its own reservation
            step = count_below(profile.time, profile.count, held)
            while step > 0 and profile.free[step - 1] >= size:
                step -= 1
            begin = min(begin, held, profile.time[step])
    while True:
        slot = _first_room(profile, begin, size, estimate, held)
        begin = permitted(view, job, slot)
        if begin == slot or slot == held:
            break
        if begin == math.inf:
            slot = held
            break

    if slot < held:
        change(profile, slot, min(slot + estimate, held), -size)
        if held < math.inf:
            change(profile, max(slot + estimate, held), held + estimate, size)
    profile.last_size, profile.last_estimate, profile.last_start = size, estimate, slot
    announce(view, job, slot)
    return slot
