"""A value that changes in steps over the log's clock, such as a cap or a price."""

import math
import re
from typing import Annotated, Self

import numpy as np

from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.units import DAY, HOUR, MINUTE
from sim_engine.core.releases import count_below
from sim_engine.effects.section import must_parse
from sim_engine.native import Block, Floats, compiled, inlined, shared
from sim_engine.workloads.cycles import MONDAY
from sim_engine.workloads.workload import Workload

MAX_STEPS = 20_000_000
NOON_TO_MIDNIGHT = "12-24"
NO_CALENDAR = "the log has no calendar, so its time 0 is taken as the midnight before Monday, 5 January 1970"

_HOURS = re.compile(r"(\d\d?)(?::([0-5]\d))?\s*-\s*(\d\d?)(?::([0-5]\d))?", re.ASCII)


def _seconds_of_day(hours: str) -> tuple[float, float]:
    match = _HOURS.fullmatch(hours.strip())
    begin, end = (int(match[at]) * HOUR + int(match[at + 1] or 0) * MINUTE if match else 0 for at in (1, 3))
    if max(begin, end) > DAY or (end - begin) % DAY == 0:
        raise ValueError(f"{excerpt(hours)} is not a part of the day. Write it as 12-24, or as 22:30-06:00.")
    return begin, end


Hours = Annotated[str, must_parse(_seconds_of_day)]


def epoch_of(workload: Workload) -> float:
    """Seconds by which the wall clock is ahead of the log's."""
    return MONDAY if workload.local_epoch is None else workload.local_epoch


class Steps(Block):
    """`value[i]` from `time[i]` on. With a `period` they repeat in both directions; without, `time[0]` is -inf."""

    time: Floats
    value: Floats
    period: float

    @classmethod
    def flat(cls, value: float) -> Self:
        return cls(time=[-math.inf], value=[value])

    @classmethod
    def of(cls, time: Floats, value: Floats, period: float = 0.0) -> Self:
        return cls(time=time if period else np.r_[-math.inf, time[1:]], value=value, period=period)

    @classmethod
    def daily(cls, usual: float, peak: float | None, hours: str, epoch: float) -> Self:
        """`peak`, if there is one, during `hours` by the wall clock, which is `epoch` ahead of the log's."""
        if peak is None or peak == usual:
            return cls.flat(usual)
        first, last = _seconds_of_day(hours)
        begin = (first - epoch) % DAY
        return cls(time=[begin, begin + (last - first) % DAY], value=[peak, usual], period=DAY)

    def between(self, begin: float, end: float) -> tuple[Floats, Floats]:
        """The edges of the steps, from `begin` to `end`, and the value between each two."""
        time, value = self.time, self.value
        if self.period:
            first, last = (math.floor((moment - time[0]) / self.period) for moment in (begin, end))
            if (last - first) * len(time) > MAX_STEPS:
                raise InputError(
                    f"the replay spans over {MAX_STEPS:,} changes of a price or cap. Check the log's units."
                )
            laps = np.arange(first - 1, last + 2)
            time, value = (time + laps[:, None] * self.period).ravel(), np.tile(value, len(laps))
        at, stop = np.searchsorted(time, begin, "right"), np.searchsorted(time, end)
        return np.concatenate([[begin], time[at:stop], [end]]), value[at - 1 : max(at, stop)]


@inlined
def start_of(steps: Steps, step: int) -> float:
    """Step numbers continue through the repeats. Without repeats, the step after the last begins at infinity."""
    count = len(steps.time)
    if steps.period:
        return steps.time[step % count] + step // count * steps.period
    return steps.time[step] if step < count else math.inf


@inlined
def value_of(steps: Steps, step: int) -> float:
    return steps.value[step % len(steps.value)]


@shared
def step_at(steps: Steps, time: float) -> int:
    lap = math.floor((time - steps.time[0]) / steps.period) if steps.period else 0
    step = lap * len(steps.time) + count_below(steps.time, len(steps.time), time - lap * steps.period)
    while start_of(steps, step + 1) <= time:  # whatever rounding has done
        step += 1
    while start_of(steps, step) > time:
        step -= 1
    return step


@compiled
def integral(steps: Steps, begin: float, end: float) -> float:
    step, area = step_at(steps, begin), 0.0
    while begin < end:
        edge = min(end, start_of(steps, step + 1))
        area += value_of(steps, step) * (edge - begin)
        step, begin = step + 1, edge
    return area


@shared
def highest_for(steps: Steps, time: float, length: float, enough: float) -> float:
    """The highest value that ever holds for `length` seconds from `time` on, or `enough` if that is lower."""
    first, count, best = step_at(steps, time), len(steps.time), -math.inf
    for step in range(first, first + count + 1 if steps.period else count):
        end, least, later = max(time, start_of(steps, step)) + length, value_of(steps, step), step + 1
        while least > best and start_of(steps, later) < end and later < step + count:
            least, later = min(least, value_of(steps, later)), later + 1
        best = max(best, least)
        if best >= enough:
            return enough
    return best
