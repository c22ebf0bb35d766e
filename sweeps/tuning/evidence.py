"""What the schedule that really ran reveals of its machine. Nothing here looks at a replay, so nothing is fitted."""

import math
from typing import NamedTuple

import numpy as np

from sim_engine import Workload
from sim_engine.base.units import HOUR, MINUTE, WEEK
from sim_engine.native import Block, Floats, Ints, compiled

LEAST_DOWNTIME = 30 * MINUTE
LEAST_HOLE = 10 * MINUTE  # shorter ones may pass between two cycles of a scheduler
USUAL_PEAK = 0.999  # the share of the time for which use stays within the usable size


class Downtime(NamedTuple):
    start: float
    end: float
    announced: bool


class RecordedSchedule:
    """The jobs whose start is known, and the processors in use: `use[i]` from `time[i]` to `time[i + 1]`."""

    def __init__(self, workload: Workload) -> None:
        waits = workload.jobs["recorded_wait"].to_numpy()
        self.known = known = waits >= 0
        self.submit, self.size, self.limit = workload.submit[known], workload.size[known], workload.limit[known]
        self.start = self.submit + waits[known]
        self.time, steps = np.unique([self.start, self.start + workload.runtime[known]], return_inverse=True)
        self.use = np.bincount(steps.ravel(), np.concatenate([self.size, -self.size])).cumsum().astype(np.int64)

    def overfull(self, machine_size: int) -> float:
        """The share of the time for which clearly more was in use than there is."""
        return float(np.average(self.use[:-1] > 1.05 * machine_size, weights=np.diff(self.time)))

    def waiting_at(self, times: Floats) -> Ints:
        return np.searchsorted(self.submit, times, "right") - np.searchsorted(np.sort(self.start), times, "right")

    def downtimes(self) -> list[Downtime]:
        """The spans in which nothing ran although jobs waited.

        One was announced if the jobs before it were all due to end by some time within it: the machine was drained.
        """
        idle = np.flatnonzero((self.use[:-1] == 0) & (np.diff(self.time) >= LEAST_DOWNTIME))
        idle = idle[self.waiting_at(self.time[idle + 1] - LEAST_DOWNTIME) >= 2]
        spans = []
        for begin, end in zip(self.time[idle].tolist(), self.time[idle + 1].tolist(), strict=True):
            recent = (self.start < begin) & (self.start > begin - WEEK)
            due = max(begin, (self.start + self.limit)[recent].max(initial=begin))
            spans.append(Downtime(due, end, True) if due <= end - LEAST_DOWNTIME else Downtime(begin, end, False))
        return spans

    def usable_size(self, stated: int) -> int:
        """What was in use at the busiest times, if jobs that would have fitted in the rest then waited for hours."""
        order = np.argsort(self.use[:-1], kind="stable")
        passed = np.diff(self.time)[order].cumsum()
        peak = max(int(self.use[order[np.searchsorted(passed, USUAL_PEAK * passed[-1])]]), int(self.size.max()))
        if peak >= stated:
            return stated
        busiest = np.concatenate([[0], (np.diff(self.time) * (self.use[:-1] >= 0.98 * peak)).cumsum()])
        small = self.size <= stated - peak
        stuck = np.interp(self.start[small], self.time, busiest) - np.interp(self.submit[small], self.time, busiest)
        return peak if np.count_nonzero(stuck >= HOUR) >= 10 else stated

    def releases(self, machine_size: int, downtimes: list[Downtime]) -> Floats:
        """When each job was free to start, at the earliest.

        A job that waited through a hole wide and long enough for its whole limit was held, since starting it there
        would have delayed nobody. It was held until its last chance in that hole, or until it started in it.
        """
        free = machine_size - self.use
        free[np.searchsorted(self.time, [span.end for span in downtimes]).astype(np.int64) - 1] = 0
        holes = _Holes(
            time=self.time,
            free=free,
            step=np.searchsorted(self.time, self.start),
            size=self.size,
            length=np.maximum(self.limit, LEAST_HOLE),
            release=self.submit.copy(),
        )
        _find_holes(holes)
        return holes.release


class _Holes(Block):
    time: Floats
    free: Ints
    step: Ints  # per job: the one at which it starts
    size: Ints
    length: Floats
    release: Floats


@compiled
def _find_holes(holes: _Holes) -> None:
    for job in range(len(holes.step)):
        submit, step = holes.release[job], holes.step[job]
        start = hole_end = holes.time[step]
        while step > 0 and hole_end - submit >= holes.length[job]:
            step -= 1
            if holes.free[step] < holes.size[job]:
                hole_end = holes.time[step]
            elif hole_end - max(holes.time[step], submit) >= holes.length[job]:
                holes.release[job] = start if hole_end == start else hole_end - holes.length[job]
                hole_end = -math.inf
