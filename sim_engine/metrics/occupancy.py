"""How much of the machine was in use over time, and how much stood idle while jobs waited."""

import math

import numpy as np

from sim_engine.metrics.definitions import SIZE_CLASSES
from sim_engine.metrics.schedule import Schedule, Stays
from sim_engine.native import Block, Floats, Ints, compiled
from sim_engine.workloads.nodes import node_totals
from sim_engine.workloads.workload import Workload

_CLASSES = len(SIZE_CLASSES)


class _Occupancy(Block):
    machine_size: int
    begin: float  # the measured period
    until: float
    submit: Floats  # per job
    size: Ints
    size_class: Ints
    job: Ints  # per stay; the last `len(submit)` are the jobs' final ones; -1 for a background job's
    start: Floats
    end: Floats
    held: Ints
    by_start: Ints
    by_end: Ints
    wanted: Ints  # per class: processors that queued jobs ask for
    busy: Floats  # per class: processor-seconds
    lost: Floats


@compiled
def _integrate(sums: _Occupancy) -> None:
    jobs, stays = len(sums.submit), len(sums.job)
    submitted = started = ended = wanted = 0
    idle, before = sums.machine_size, sums.begin
    while ended < stays:
        next_submit = sums.submit[submitted] if submitted < jobs else math.inf
        next_start = sums.start[sums.by_start[started]] if started < stays else math.inf
        now = min(next_submit, next_start, sums.end[sums.by_end[ended]])
        length = min(now, sums.until) - max(before, sums.begin)
        if length > 0 and wanted > 0:
            lost_per_wanted = length * min(idle, wanted) / wanted
            for size_class in range(_CLASSES):
                sums.lost[size_class] += lost_per_wanted * sums.wanted[size_class]
        before = now

        if now == next_submit:
            job = submitted
            change = sums.size[job]
            submitted += 1
        elif now == next_start:
            stay = sums.by_start[started]
            job = sums.job[stay]
            idle -= sums.held[stay]
            started += 1
            if job < 0:
                continue
            change = -sums.size[job]
            inside = min(sums.end[stay], sums.until) - max(now, sums.begin)
            sums.busy[sums.size_class[job]] += sums.held[stay] * max(inside, 0.0)
        else:
            stay = sums.by_end[ended]
            job = sums.job[stay]
            idle += sums.held[stay]
            ended += 1
            if job < 0:
                continue
            change = sums.size[job] if stay < stays - jobs else 0  # an interrupted job queues again
        wanted += change
        sums.wanted[sums.size_class[job]] += change


def occupancy(workload: Workload, size_class: Ints, schedule: Schedule) -> tuple[Floats, Floats]:
    """Utilisation and loss of capacity per class. Loss is shared out by queued processors.

    The processors that background jobs hold count as neither used nor lost.
    """
    (job, start, end, held), period = schedule.stays, schedule.period
    if (others := schedule.background) is not None:
        others = others._replace(job=np.full(len(others.job), -1))
        job, start, end, held = Stays._make(map(np.concatenate, zip(others, schedule.stays, strict=True)))
    sums = _Occupancy.zeros(
        _CLASSES,
        machine_size=workload.machine_size,
        begin=period[0],
        until=period[1],
        submit=workload.submit,
        size=workload.size,
        size_class=size_class,
        job=job,
        start=start,
        end=end,
        held=held,
        by_start=start.argsort(kind="stable"),
        by_end=end.argsort(),
    )
    _integrate(sums)
    capacity = workload.machine_size * (period[1] - period[0])
    return sums.busy / capacity, sums.lost / capacity


def stranded_share(workload: Workload, stays: Stays, period: tuple[float, float]) -> float:
    """The share of the machine's time that was idle while a job waited that was small enough for the idle part."""
    job, start, end, held = stays
    again = slice(len(job) - len(workload))  # the stays after which a job queued once more
    size = workload.size
    time = np.concatenate([workload.submit, end[again], start, end])
    wanted = np.concatenate([size, size[job[again]], -size[job], np.zeros_like(held)])
    freed = np.concatenate([np.zeros(len(job), np.int64), -held, held])
    order = np.argsort(time, kind="stable")
    wanted, idle = wanted[order], workload.machine_size + np.cumsum(freed[order])
    could_start = np.zeros(len(time), bool)
    for one in np.unique(size):
        could_start |= (np.cumsum((wanted == one).astype(np.int64) - (wanted == -one)) > 0) & (idle >= one)
    lost = np.diff(np.clip(time[order], *period)) @ (idle * could_start)[:-1]
    return float(lost / (workload.machine_size * (period[1] - period[0])))


def by_resource(workload: Workload, schedule: Schedule) -> dict[str, float]:
    """The share of each resource that jobs asked for and held, over the period of `utilization`."""
    if not (machine := workload.machine):
        return {}
    capacities = {name: total for name, total in node_totals(workload).items() if total} | machine.pools
    first, last = schedule.period
    job, start, end, _ = schedule.stays
    seconds = np.clip(end, first, last) - np.clip(start, first, last)
    return {
        name: float(workload.amounts(name)[job] @ seconds / (capacity * (last - first))) if capacity else 0.0
        for name, capacity in capacities.items()
    }


def area_until(begin: Floats, end: Floats, amount: Floats | Ints, moments: Floats) -> Floats:
    """Up to each moment, the integral of the sum of `amount` over the intervals that are open."""
    times = np.concatenate([begin, end])
    order = np.argsort(times, kind="stable")
    level = np.concatenate([amount, -amount])[order].cumsum()
    area = np.concatenate([[0], (level[:-1] * np.diff(times[order])).cumsum()])
    return np.interp(moments, times[order], area)


def mean_level(begin: Floats, end: Floats, amount: Floats, edges: Floats) -> Floats:
    """Between each two edges, the time average of the sum of `amount` over the intervals that are open."""
    return np.diff(area_until(begin, end, amount, edges)) / np.diff(edges)
