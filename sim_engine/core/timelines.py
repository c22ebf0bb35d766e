"""Step functions of future time. Every plan in the engine is made of these: processors, pools, nodes and watts."""

import math
from typing import Any

import numpy as np

from sim_engine.native import Block, Floats, Ints, call_python, compiled, inlined, move, shared, specialize


class StepTimes(Block):
    """The steps of several timelines, which share one array. Step `i` lasts from `time[i]` to `time[i + 1]`."""

    time: Floats
    used: int  # the entries of `time` that some timeline has been given

    # Per timeline
    first: Ints  # its first step
    stop: Ints  # one past its last step; the time there is infinite
    base: Ints  # it may use the entries from `base` to `top`
    top: Ints


class Timelines(StepTimes):
    value: Ints  # per step
    next_rise: float  # set by `least`: a span of the same length that begins before this time has no higher minimum


class RealTimelines(StepTimes):
    value: Floats


def timeline_fields(values: Ints | Floats | list[Any], room: int) -> dict[str, Any]:
    """The fields of a block with one constant timeline for each value. Each has `room` entries to begin with."""
    used, values = room * len(values), np.asarray(values)
    base, time, value = np.arange(0, used, room), np.zeros(2 * used), np.zeros(2 * used, values.dtype)
    time[:used:room], time[1:used:room], value[:used:room] = -math.inf, math.inf, values
    places = {"first": base.copy(), "stop": base + 1, "base": base, "top": base + room}
    return {"time": time, "value": value, "used": used, **places}


@inlined
def restart(lines: StepTimes, steps: int, spare: int) -> None:
    """Give a block's only timeline the steps 0 to `steps`, which the caller fills, and room for `spare` more."""
    while len(lines.time) <= steps + spare:
        call_python(lines, "grow")
    lines.first[0], lines.stop[0], lines.base[0], lines.top[0] = 0, steps, 0, len(lines.time)
    lines.used, lines.time[steps] = len(lines.time), math.inf


@inlined
def forget_past(lines: StepTimes, line: int, now: float) -> None:
    while lines.time[lines.first[line] + 1] <= now:
        lines.first[line] += 1
    lines.time[lines.first[line]] = now


@inlined
def step_at(lines: StepTimes, line: int, time: float) -> int:
    """The step that contains a time. This binary search has no branch that depends on the data."""
    step, count, times = lines.first[line], lines.stop[line] - lines.first[line], lines.time
    while count > 1:
        half = count >> 1
        step += half * (times[step + half] <= time)
        count -= half
    return step


@inlined
def split(lines: Timelines, line: int, step: int, time: float, width: int) -> None:
    """Divide a step in two at a time inside it. Each step has `width` values, which is 1 in all other functions."""
    later = lines.stop[line] - step
    move(lines.time, step + 2, step + 1, later)
    move(lines.value, (step + 1) * width, step * width, later * width)
    lines.time[step + 1] = time
    lines.stop[line] += 1


@inlined
def _join(lines: Timelines, line: int, step: int) -> None:
    """Merge a step into the one before it, if their values are equal."""
    if step > lines.first[line] and lines.value[step] == lines.value[step - 1]:
        move(lines.time, step, step + 1, lines.stop[line] - step)
        move(lines.value, step, step + 1, lines.stop[line] - step)
        lines.stop[line] -= 1


@compiled
def _make_room(lines: Timelines, line: int) -> None:
    """Move a timeline back to its base or, if it would fill half its room there, to a room twice as large."""
    first, count, room = lines.first[line], lines.stop[line] - lines.first[line] + 1, lines.top[line] - lines.base[line]
    if 2 * count > room:
        while lines.used + 2 * room > len(lines.time):
            call_python(lines, "grow")
        lines.base[line], lines.top[line] = lines.used, lines.used + 2 * room
        lines.used += 2 * room
    move(lines.time, lines.base[line], first, count)
    move(lines.value, lines.base[line], first, count)
    lines.first[line], lines.stop[line] = lines.base[line], lines.base[line] + count - 1


@shared
def add(lines: Timelines, line: int, now: float, begin: float, end: float, amount: int) -> None:
    """Add an amount, which may be negative, over [begin, end). All that lies before `now` is forgotten."""
    begin = max(begin, now)
    if amount == 0 or end <= begin:
        return
    forget_past(lines, line, now)
    if lines.stop[line] + 3 > lines.top[line]:
        _make_room(lines, line)
    time, value, first = lines.time, lines.value, step_at(lines, line, begin)
    if time[first] < begin:
        split(lines, line, first, begin, 1)
        first += 1
    step = first
    while time[step + 1] < end:
        value[step] += amount
        step += 1
    if time[step + 1] > end:
        split(lines, line, step, end, 1)
    value[step] += amount
    if end < math.inf:
        _join(lines, line, step + 1)
    _join(lines, line, first)


@inlined
def _never_join(lines: StepTimes, line: int, step: int) -> None:
    """In place of `_join`, so that every time at which an amount was added stays the edge of a step."""


def _for_reals(kernel: Any, callees: dict[str, Any], **kinds: type) -> Any:
    return specialize(kernel.py_func, "real", callees, cache=True, lines=RealTimelines, **kinds)


# `add` for `RealTimelines`, compiled from the same source. It never merges steps.
add_real = _for_reals(
    add, {"split": _for_reals(split, {}), "_make_room": _for_reals(_make_room, {}), "_join": _never_join}, amount=float
)


@inlined
def has_room_from(lines: Timelines, step: int, end: float, amount: int) -> bool:
    """Whether the value is at least `amount` from a step until the time `end`."""
    while lines.value[step] >= amount:
        step += 1
        if lines.time[step] >= end:
            return True
    return False


@inlined
def has_room(lines: Timelines, line: int, begin: float, end: float, amount: int) -> bool:
    return has_room_from(lines, step_at(lines, line, begin), end, amount)


@inlined
def least(lines: Timelines, line: int, begin: float, end: float) -> int:
    """The lowest value in [begin, end)."""
    step = lowest = step_at(lines, line, begin)
    while lines.time[step + 1] < end:
        step += 1
        if lines.value[step] <= lines.value[lowest]:
            lowest = step
    lines.next_rise = lines.time[lowest + 1]
    return lines.value[lowest]


@inlined
def first_room(lines: Timelines, line: int, begin: float, length: float, amount: int, until: float) -> float:
    """The earliest time from `begin` on at which the value stays at least `amount` for `length` seconds.

    From the time `until` on, there is taken to be enough. So that is the result if no earlier time serves.
    """
    step, end = step_at(lines, line, begin), min(begin + length, until)
    while begin < until:
        step += 1
        if lines.value[step - 1] < amount:
            begin = lines.time[step]
            end = min(begin + length, until)
        elif lines.time[step] >= end:
            return begin
    return until
