"""The latest few of a series of numbers, kept in ascending order, for each of several series."""

from sim_engine.core.releases import place_among
from sim_engine.native import Block, Floats, Ints, inlined, ints, move


class Latest(Block):
    memory: int  # numbers kept per series
    count: Ints  # per series: numbers so far
    ring: Floats  # per series: the kept ones, each in the place of the one that it pushed out
    ascending: Floats  # the same, sorted


def new_latest(series: int, memory: int) -> Latest:
    return Latest.zeros(series * memory, memory=memory, count=ints(series))


@inlined
def kept(latest: Latest, series: int) -> int:
    return min(latest.count[series], latest.memory)


@inlined
def ranked(latest: Latest, series: int, rank: int) -> float:
    """The least of the kept numbers has rank 0."""
    return latest.ascending[series * latest.memory + rank]


@inlined
def remember(latest: Latest, series: int, value: float) -> None:
    ascending, first, count = latest.ascending, series * latest.memory, kept(latest, series)
    oldest = first + latest.count[series] % latest.memory
    if count == latest.memory:
        count -= 1
        at = place_among(ascending, first, count, latest.ring[oldest])
        move(ascending, at, at + 1, first + count - at)
    at = place_among(ascending, first, count, value)
    move(ascending, at + 1, at, first + count - at)
    ascending[at] = latest.ring[oldest] = value
    latest.count[series] += 1
