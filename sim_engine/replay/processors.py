"""Numbered processors for the jobs of a schedule, since a replay only counts processors."""

import bisect
import heapq
from collections.abc import Iterator

import numpy as np

from sim_engine.native import Floats, Ints


def lay_out(start: Floats, end: Floats, size: Ints, machine_size: int) -> Iterator[tuple[int, int, int]]:
    """Give each job the lowest free processors, and yield each range of them as (job, first, past the last)."""
    free: list[tuple[int, int]] = [(0, machine_size)]
    running: list[tuple[float, int, int]] = []
    for job in np.argsort(start, kind="stable").tolist():
        while running and running[0][0] <= start[job]:
            _, low, high = heapq.heappop(running)
            at = bisect.bisect(free, (low, high))
            if at < len(free) and free[at][0] == high:
                high = free.pop(at)[1]
            if at and free[at - 1][1] == low:
                at -= 1
                low = free.pop(at)[0]
            free.insert(at, (low, high))
        missing = int(size[job])
        while missing:
            low, stop = free.pop(0)
            high = min(stop, low + missing)
            if high < stop:
                free.insert(0, (high, stop))
            missing -= high - low
            heapq.heappush(running, (end[job], low, high))
            yield job, low, high
