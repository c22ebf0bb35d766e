"""When processors come free, going by the planned ends of the running jobs."""

from sim_engine.core.state import Releases, View
from sim_engine.native import Floats, call_python, inlined, move


@inlined
def place_among(times: Floats, first: int, count: int, time: float) -> int:
    """Where `time` belongs among `count` ascending times from `first` on. No branch depends on the data."""
    base = first
    while count > 1:
        half = count >> 1
        base += half * (times[base + half - 1] < time)
        count -= half
    return base + (count == 1 and times[base] < time)


@inlined
def count_below(times: Floats, count: int, time: float) -> int:
    """How many of the first `count` ascending times lie before `time`."""
    return place_among(times, 0, count, time)


@inlined
def add_release(releases: Releases, time: float, size: int) -> None:
    if size == 0:  # a job on processors that another holds
        return
    count = releases.count
    at = count_below(releases.time, count, time)
    if at < releases.cursor:
        releases.passed += size
    if at < count and releases.time[at] == time:
        releases.size[at] += size
        return
    if count == len(releases.time):
        call_python(releases, "grow")
    move(releases.time, at + 1, at, count - at)
    move(releases.size, at + 1, at, count - at)
    releases.time[at], releases.size[at] = time, size
    releases.count += 1
    releases.cursor += at < releases.cursor


@inlined
def drop_release(releases: Releases, time: float, size: int) -> None:
    if size == 0:
        return
    at = count_below(releases.time, releases.count, time)
    if at < releases.cursor:
        releases.passed -= size
    releases.size[at] -= size
    if releases.size[at] == 0:
        releases.count -= 1
        move(releases.time, at, at + 1, releases.count - at)
        move(releases.size, at, at + 1, releases.count - at)
        releases.cursor -= at < releases.cursor


@inlined
def time_when_free(view: View, size: int) -> float:
    """The earliest time at which `size` processors are free, if nothing else starts."""
    missing = size - view.free
    if missing <= 0:
        return view.now
    releases = view.releases
    while releases.passed < missing:
        releases.passed += releases.size[releases.cursor]
        releases.cursor += 1
    while releases.passed - releases.size[releases.cursor - 1] >= missing:
        releases.cursor -= 1
        releases.passed -= releases.size[releases.cursor]
    return releases.time[releases.cursor - 1]


@inlined
def free_at(view: View, time: float) -> int:
    """The processors that are free at `time`, if nothing else starts."""
    releases = view.releases
    while releases.cursor < releases.count and releases.time[releases.cursor] <= time:
        releases.passed += releases.size[releases.cursor]
        releases.cursor += 1
    while releases.cursor > 0 and releases.time[releases.cursor - 1] > time:
        releases.cursor -= 1
        releases.passed -= releases.size[releases.cursor]
    return view.free + releases.passed
