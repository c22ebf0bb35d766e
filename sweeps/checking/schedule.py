"""What a schedule, recorded or replayed, shows of its machine: how full it was, and who waited meanwhile."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sim_engine import Workload
from sim_engine.base.units import HOUR, MINUTE, WEEK
from sim_engine.native import Floats, Ints
from sim_engine.workloads.arrays import numbers
from sim_engine.workloads.holds import holds_in
from sweeps.checking.match import NEGLIGIBLE, Members

LEAST_DOWNTIME = 30 * MINUTE
USUAL_PEAK = 0.999  # the share of the time for which use stays within the usable size

_LOOKS = 4  # at each waiting job
_MOST_LOOKED_AT = 100_000  # jobs


class Downtime(NamedTuple):
    start: float
    end: float
    announced: bool


class Looks(NamedTuple):
    """Instants spread evenly over the jobs' waits, less their holds. Each stands for `seconds` of waiting."""

    job: Ints
    step: Ints
    seconds: Floats


class ObservedSchedule:
    """The jobs whose wait is known, up to the time `until`. Step i lasts from `time[i]` to `time[i + 1]`.

    `waits` has each job's wait, which is negative or NaN if unknown. By default they are the recorded ones.
    """

    def __init__(self, workload: Workload, waits: Floats | None = None, until: float = math.inf) -> None:
        lost = workload.amounts("recorded_lost") if waits is None else 0  # in attempts that were preempted
        waits = numbers(workload, "recorded_wait") if waits is None else waits
        self.workload, self.ready = workload, workload.submit + holds_in(workload)
        self.known = known = (waits >= 0) & (self.ready < until)
        self.start = np.minimum(np.where(known, workload.submit + waits + lost, self.ready), until)
        self.end = np.minimum(self.start + workload.runtime * known, until)
        self.time, steps = np.unique([self.start, self.end], return_inverse=True)
        self.first, self.stop = steps.reshape(2, -1)  # per job: its first step, and the one after its last
        self.lengths = np.diff(self.time, append=self.time[-1])
        self.use = self.in_use(workload.size)

    def in_use(self, amounts: Floats | Ints) -> Floats:
        """Per step, the sum of the running jobs' amounts."""
        taken, freed = (np.bincount(steps, amounts, len(self.time)) for steps in (self.first, self.stop))
        return (taken - freed).cumsum()

    @property
    def overfull(self) -> float:
        """The share of the time for which clearly more processors were in use than there are."""
        return float(self.lengths @ (self.use > 1.05 * self.workload.machine_size) / max(self.lengths.sum(), 1))

    @cached_property
    def looks(self) -> Looks:
        waited = self.start - self.ready
        jobs = np.flatnonzero(self.known & (waited > NEGLIGIBLE))
        stride = len(jobs) // _MOST_LOOKED_AT + 1
        job = np.repeat(jobs[::stride], _LOOKS)
        time = self.ready[job] + waited[job] * (np.arange(len(job)) % _LOOKS + 0.5) / _LOOKS
        return Looks(job, np.maximum(np.searchsorted(self.time, time, "right") - 1, 0), waited[job] * stride / _LOOKS)

    @cached_property
    def had_room(self) -> Members:
        """Per look, whether the nodes of the job's partition had as much free, in all, as the job asked for."""
        job, step, _ = self.looks
        room = np.ones(len(job), bool)
        for asks, amounts, capacity, share in self._supplies():
            own = asks[job] & (amounts[job] > 0)
            room[own] &= (self.in_use(amounts * share)[step[own]] + amounts[job[own]]) <= capacity * (1 + 1e-9)
        return room

    def _supplies(self) -> Iterator[tuple[Members, Floats, float, Floats | float]]:
        """Per resource and set of nodes: who asks there, each job's demand, the capacity, and each job's share there.

        A job counts as spread over all the nodes of its partition, since a replay does not tell on which it ran.
        """
        workload, machine = self.workload, self.workload.machine
        everyone = np.ones(len(workload), bool)
        for name, capacity in machine.pools.items() if machine else ():
            yield everyone, workload.amounts(name), capacity, 1.0
        if not (machine and machine.nodes):
            yield everyone, workload.amounts("size"), workload.machine_size, 1.0
            return
        kinds, requests = list(machine.nodes.values()), workload.requests
        masks, place = np.unique(requests.partition_types, return_inverse=True)
        includes = masks[:, None] >> np.arange(len(kinds)) & 1
        demands = {"nodes": requests.shapes.nodes.astype(np.float64)}
        if any(kind.shared for kind in kinds):
            demands = {
                "cores": workload.amounts("size"),
                **{name: workload.amounts(name) for name in ("memory", "gpus")},
            }
        for name, amounts in demands.items():
            totals = np.array([kind.count * (1 if name == "nodes" else kind.amount_of(name)) for kind in kinds])
            common = (includes * totals) @ includes.T  # between each two sets of nodes
            for at in np.flatnonzero(common.diagonal()) if amounts.any() else ():
                yield place == at, amounts, common[at, at], (common[at] / np.maximum(common.diagonal(), 1))[place]

    def downtimes(self) -> list[Downtime]:
        """The spans in which nothing ran although jobs waited.

        One was announced if the jobs before it were all due to end by some time within it: the machine was drained.
        """
        order = np.flatnonzero(self.known)[np.argsort(self.start[self.known], kind="stable")]
        start, due = self.start[order], (self.start + self.workload.limit)[order]
        busy = np.unique([self.start[order], self.end[order]])
        idle = np.flatnonzero(
            (self.use[np.searchsorted(self.time, busy[:-1])] == 0) & (np.diff(busy) >= LEAST_DOWNTIME)
        )
        late = busy[idle + 1] - LEAST_DOWNTIME
        waiting = np.searchsorted(np.sort(self.ready[order]), late, "right") - np.searchsorted(start, late, "right")
        spans = []
        for begin, end in zip(*(busy[idle[waiting >= 2] + after].tolist() for after in (0, 1)), strict=True):
            last = float(due[slice(*np.searchsorted(start, [begin - WEEK, begin]))].max(initial=begin))
            spans.append(Downtime(last, end, True) if last <= end - LEAST_DOWNTIME else Downtime(begin, end, False))
        return spans

    def usable_size(self) -> int:
        """What was in use at the busiest times, if jobs that would have fitted in the rest then waited for hours."""
        stated, size = self.workload.machine_size, self.workload.size
        order = np.argsort(self.use, kind="stable")
        passed = self.lengths[order].cumsum()
        peak = max(int(self.use[order[np.searchsorted(passed, USUAL_PEAK * passed[-1])]]), int(size.max()))
        if peak >= stated:
            return stated
        busiest = np.concatenate([[0], (self.lengths * (self.use >= 0.98 * peak)).cumsum()[:-1]])
        small = self.known & (size <= stated - peak)
        stuck = np.interp(self.start[small], self.time, busiest) - np.interp(self.ready[small], self.time, busiest)
        return peak if np.count_nonzero(stuck >= HOUR) >= 10 else stated
