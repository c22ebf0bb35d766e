"""What is free over future time, for many counters at once. Each is a step function in a shared pair of arrays."""

import math

import numpy as np

from sim_engine.native import Block, Floats, Ints, call_python, compiled, inlined, move

_FIRST_ROOM = 8


class StepStore(Block):
    """`free[i]` holds from `time[i]` to `time[i + 1]`."""

    time: Floats
    free: Ints
    used: int


class Timelines(Block):
    """Counter c has the steps from `first[c]` to `stop[c]`, whose time is infinite, within `base[c]` to `top[c]`."""

    steps: StepStore
    first: Ints
    stop: Ints
    base: Ints
    top: Ints
    turn: float  # set by `least`: before this time, no later window of that length has more


def new_timelines(capacity: Ints) -> Timelines:
    base = np.arange(len(capacity)) * _FIRST_ROOM
    time, free = np.zeros(2 * _FIRST_ROOM * len(capacity)), np.zeros(2 * _FIRST_ROOM * len(capacity), np.int64)
    time[base], time[base + 1], free[base] = -math.inf, math.inf, capacity
    steps = StepStore(time=time, free=free, used=_FIRST_ROOM * len(capacity))
    return Timelines(steps=steps, first=base.copy(), stop=base + 1, base=base, top=base + _FIRST_ROOM)


@inlined
def _step_at(lines: Timelines, counter: int, time: float) -> int:
    step, count, times = lines.first[counter], lines.stop[counter] - lines.first[counter], lines.steps.time
    while count > 1:
        half = count >> 1
        step += half * (times[step + half] <= time)
        count -= half
    return step


@compiled
def _make_room(lines: Timelines, counter: int) -> None:
    """Move a counter's steps back to its base or, if they would fill half its room, to a room twice as large."""
    steps, first, count = lines.steps, lines.first[counter], lines.stop[counter] - lines.first[counter] + 1
    room = lines.top[counter] - lines.base[counter]
    if 2 * count > room:
        while steps.used + 2 * room > len(steps.time):
            call_python(steps, "grow")
        lines.base[counter], lines.top[counter] = steps.used, steps.used + 2 * room
        steps.used += 2 * room
    move(steps.time, lines.base[counter], first, count)
    move(steps.free, lines.base[counter], first, count)
    lines.first[counter], lines.stop[counter] = lines.base[counter], lines.base[counter] + count - 1


@inlined
def _split(lines: Timelines, counter: int, step: int, time: float) -> int:
    """The step that begins at `time`, which lies in `step`."""
    steps = lines.steps
    if steps.time[step] == time:
        return step
    move(steps.time, step + 2, step + 1, lines.stop[counter] - step)
    move(steps.free, step + 1, step, lines.stop[counter] - step)
    steps.time[step + 1] = time
    lines.stop[counter] += 1
    return step + 1


@inlined
def _join(lines: Timelines, counter: int, step: int) -> None:
    """Merge a step into the one before it, if they are level."""
    steps = lines.steps
    if step > lines.first[counter] and steps.free[step] == steps.free[step - 1]:
        move(steps.time, step, step + 1, lines.stop[counter] - step)
        move(steps.free, step, step + 1, lines.stop[counter] - step)
        lines.stop[counter] -= 1


@compiled
def change(lines: Timelines, counter: int, now: float, begin: float, end: float, amount: int) -> None:
    """Add an amount, or take it if it is negative, over [begin, end). All that lies before `now` is forgotten."""
    begin = max(begin, now)
    if amount == 0 or end <= begin:
        return
    while lines.steps.time[lines.first[counter] + 1] <= now:
        lines.first[counter] += 1
    if lines.stop[counter] + 3 > lines.top[counter]:
        _make_room(lines, counter)
    steps = lines.steps
    steps.time[lines.first[counter]] = now
    first = step = _split(lines, counter, _step_at(lines, counter, begin), begin)
    while steps.time[step + 1] < end:
        steps.free[step] += amount
        step += 1
    if steps.time[step + 1] > end:
        _split(lines, counter, step, end)
    steps.free[step] += amount
    if end < math.inf:
        _join(lines, counter, step + 1)
    _join(lines, counter, first)


@inlined
def has_room(lines: Timelines, counter: int, begin: float, end: float, amount: int) -> bool:
    steps, step = lines.steps, _step_at(lines, counter, begin)
    while steps.free[step] >= amount:
        step += 1
        if steps.time[step] >= end:
            return True
    return False


@inlined
def least(lines: Timelines, counter: int, begin: float, end: float) -> int:
    """The amount that is free throughout [begin, end)."""
    steps, step = lines.steps, _step_at(lines, counter, begin)
    lowest = step
    while steps.time[step + 1] < end:
        step += 1
        if steps.free[step] <= steps.free[lowest]:
            lowest = step
    lines.turn = steps.time[lowest + 1]
    return steps.free[lowest]


@inlined
def first_room(lines: Timelines, counter: int, begin: float, length: float, amount: int) -> float:
    """The earliest time from `begin` on that has an amount free for so long; infinite if none has."""
    steps, step = lines.steps, _step_at(lines, counter, begin)
    while begin < math.inf:
        step += 1
        if steps.free[step - 1] < amount:
            begin = steps.time[step]
        elif steps.time[step] >= begin + length:
            break
    return begin
