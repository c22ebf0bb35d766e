"""Lower bounds on the makespan and the mean response of any schedule, and a run's ratios to them."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from sim_engine.native import Block, Floats, compiled
from sim_engine.workflows.paths import earliest_starts, edges_in
from sim_engine.workflows.speedup import Curves, pool_laws
from sim_engine.workloads.on_machine.amounts import units
from sim_engine.workloads.on_machine.dependencies import Edges
from sim_engine.workloads.workload import Workload

_ROUNDING = 1e-9

_known: WeakKeyDictionary[Workload, dict[str, float]] = WeakKeyDictionary()


class BoundFactors(NamedTuple):
    """How far effects let a policy beat the bounds of rigid jobs that run alone. Several effects' factors multiply."""

    time: Floats | float = 1.0  # per job: its least time, over min(run time, limit)
    area: Floats | float = 1.0  # per job: its least processor-seconds, over size * min(run time, limit)
    jobs_per_processor: int = 1  # at once. Pools are never shared.

    def bounds(self, workload: Workload) -> dict[str, float]:
        """As `lower_bounds`, with these factors."""
        time, (processors, *pools) = least_needs(workload)
        areas = [processors * self.area / self.jobs_per_processor, *(area * self.time for area in pools)]
        return _bounds_for(workload, time * self.time, areas)


def least_needs(workload: Workload) -> tuple[Floats, list[Floats]]:
    """Each job's least time over all attempts, and its least area on processors and on each pool, without effects.

    An area is given as time on the whole of its resource. Each is a minimum by itself, perhaps at another size.
    """
    machine = workload.machine
    time = workload.replayed_runtime
    if machine and machine.nodes:
        time = time / max(kind.speed for kind in machine.nodes.values())
    held = {name: workload.amounts(name) for name in (machine.pools if machine else ())}
    if not workload.has_workflows:
        work, held = time * workload.size, {name: time * amount for name, amount in held.items()}
    else:
        curves, laws = Curves.of(workload), pool_laws(workload)
        scale = time * (1 + workload.amounts("failures") * workload.is_task) / curves.time(workload.size)
        gain = sum(law.delay(law.most) for law in laws.values())
        time = scale * (curves.time(curves.most) + gain)
        work = scale * (curves.time(curves.least) + gain) * curves.least
        held = {name: time * amount for name, amount in held.items()}
        for name, law in laws.items():
            held[name] = (time + scale * (law.delay(law.step) - law.delay(law.most))) * law.step
    return time, [work / workload.machine_size, *(held[name] / room for name, room in _pools(workload))]


def _pools(workload: Workload) -> Iterator[tuple[str, float]]:
    """Each pool's name, and its capacity as a replay counts it, which is rounded up."""
    if workload.machine:
        for name, capacity in workload.machine.pools.items():
            if capacity:
                yield name, float(units(capacity, capacity) / units(1, capacity)) or capacity


def lower_bounds(workload: Workload, *, overrun: bool | None = None) -> dict[str, float]:
    """Bounds on the metrics `makespan` and `mean_response`, for any policy and any sizes of moldable tasks.

    Args:
        workload: The jobs and their machine. Only the measured jobs count.
        overrun: Whether jobs run past their time limits, as in `simulate`.

    Returns:
        The two bounds in seconds, under the names of their metrics.

    Example:
        >>> import schedlab
        >>> jobs = schedlab.Workload.from_arrays(submit=[0, 0], runtime=[10, 30], size=[4, 4], machine_size=4)
        >>> schedlab.lower_bounds(jobs)
        {'makespan': 40.0, 'mean_response': 25.0}
    """
    workload = workload.under(overrun).released
    workload.check_has_measured_jobs()
    if workload not in _known:
        _known[workload] = _bounds_for(workload, *least_needs(workload))
    return dict(_known[workload])


def ratio_metrics(bounds: Mapping[str, float], metrics: Mapping[str, float]) -> dict[str, float]:
    values = {}
    for name, metric in (("makespan", "makespan"), ("response", "mean_response")):
        ratio = metrics[metric] / bounds[metric]
        values[f"{name}_bound"] = bounds[metric]
        values[f"{name}_ratio"] = 1.0 if abs(ratio - 1) < _ROUNDING else ratio  # the same times, in another order
    return values


def _bounds_for(workload: Workload, times: Floats, areas: list[Floats]) -> dict[str, float]:
    """The bounds count only the measured jobs, since the other jobs can only delay them."""
    measured = workload.counted
    time, release = times[measured], workload.submit[measured] - workload.submit[measured][0]
    response = time
    if workload.machine and workload.machine.dependencies:
        number = np.full(len(workload), -1)
        number[measured] = np.arange(len(time))
        before, after = number[edges_in(workload).before], number[edges_in(workload).after]
        inside = np.minimum(before, after) >= 0
        edges = Edges(before[inside], after[inside], 0)
        response = earliest_starts(edges, time, release) - release + time
    makespan, responses = (release + response).max(), response.sum()
    for area in (area[measured] for area in areas):
        one = _OneMachine(release=release, length=area, left=np.empty(len(area)))
        _shortest_remaining_first(one)
        if_all_came_first = np.sort(area).cumsum().sum() + (time.sum() - area.sum()) / 2 - release.sum()
        makespan, responses = max(makespan, one.end), max(responses, one.responses, if_all_came_first)
    if workload.held is not None:
        responses += workload.held[measured].sum()
    return {"makespan": float(makespan), "mean_response": float(responses) / len(time)}


class _OneMachine(Block):
    release: Floats  # per job
    length: Floats
    left: Floats  # a heap of what remains of the unfinished jobs
    end: float  # of the last job
    responses: float  # their sum


@compiled
def _shortest_remaining_first(one: _OneMachine) -> None:
    """With preemption, this gives both the earliest last end and the least sum of responses."""
    left, jobs, count, now = one.left, len(one.release), 0, 0.0
    for job in range(jobs + 1):
        release = one.release[job] if job < jobs else math.inf
        while count and now + left[0] <= release:
            now += left[0]
            one.responses += count * left[0]
            count -= 1
            hole = 0
            while 2 * hole + 1 < count:
                child = 2 * hole + 1
                child += left[child + 1] < left[child]
                if left[count] <= left[child]:
                    break
                left[hole], hole = left[child], child
            left[hole] = left[count]
        if job < jobs:
            if count:
                left[0] -= release - now
                one.responses += count * (release - now)
            now, hole = release, count
            while hole and one.length[job] < left[(hole - 1) >> 1]:
                left[hole], hole = left[(hole - 1) >> 1], (hole - 1) >> 1
            left[hole] = one.length[job]
            count += 1
    one.end = now
