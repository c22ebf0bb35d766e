"""How much of the machine was in use over time, and how much stood idle while jobs waited."""

import math

import numpy as np

from sim_engine.metrics.definitions import SIZE_CLASSES
from sim_engine.metrics.schedule import Schedule, Stays
from sim_engine.native import Block, Floats, Ints, compiled, inlined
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
    by_start: Ints  # the stays, less the final ones that began as their job arrived
    by_end: Ints
    time: Floats  # per change: the arrivals, the starts and the ends, each in order and followed by infinity
    rank: Ints  # the same memory. Times are not negative, so their bits compare as they do, and sooner.
    freed: Ints  # processors
    asked: Ints  # processors, by jobs of the class `asker`
    asker: Ints
    wanted: Ints  # per class: processors that queued jobs ask for
    busy: Floats  # per class: processor-seconds
    lost: Floats


@inlined
def _note(sums: _Occupancy, at: int, time: float, job: int, freed: int, queued: int) -> None:
    own = max(job, 0)
    sums.time[at], sums.freed[at] = abs(min(max(time, sums.begin), sums.until)), freed
    sums.asked[at], sums.asker[at] = queued * sums.size[own] * (job >= 0), sums.size_class[own]


@compiled
def _list_changes(sums: _Occupancy) -> bool:
    """Returns whether `by_end` is in order."""
    jobs, starts, stays = len(sums.submit), len(sums.by_start), len(sums.job)
    for job in range(jobs):
        final = stays - jobs + job
        waits = int(sums.start[final] != sums.submit[job])
        _note(sums, job, sums.submit[job], job, (waits - 1) * sums.held[final], waits)
    for place in range(starts):
        stay = sums.by_start[place]
        _note(sums, jobs + 1 + place, sums.start[stay], sums.job[stay], -sums.held[stay], -1)
    first, before, is_in_order = jobs + starts + 2, -math.inf, True
    for place in range(stays):
        stay = sums.by_end[place]
        queues_again = int(stay < stays - jobs)
        _note(sums, first + place, sums.end[stay], sums.job[stay], sums.held[stay], queues_again)
        is_in_order &= before <= sums.end[stay]
        before = sums.end[stay]
    sums.time[jobs] = sums.time[first - 1] = sums.time[first + stays] = math.inf
    return is_in_order


@compiled
def _integrate(sums: _Occupancy) -> None:
    """Merge the three lists. No processor can guess which is next, so arithmetic stands in for branches."""
    jobs, starts, stays = len(sums.submit), len(sums.by_start), len(sums.job)
    arrival, start, end = 0, jobs + 1, jobs + starts + 2
    idle, wanted, before = sums.machine_size, 0, sums.begin
    for _ in range(jobs + starts + stays):
        one, two, three = sums.rank[arrival], sums.rank[start], sums.rank[end]
        is_arrival, is_start = int((one <= two) & (one <= three)), int((two < one) & (two <= three))
        is_end = int((three < one) & (three < two))
        at = end + (arrival - end) * is_arrival + (start - end) * is_start
        arrival, start, end = arrival + is_arrival, start + is_start, end + is_end
        lost_per_wanted = (sums.time[at] - before) * min(idle, wanted) / max(wanted, 1)
        for size_class in range(_CLASSES):
            sums.lost[size_class] += lost_per_wanted * sums.wanted[size_class]
        idle, wanted, before = idle + sums.freed[at], wanted + sums.asked[at], sums.time[at]
        sums.wanted[sums.asker[at]] += sums.asked[at]
    for stay in range(stays):
        if sums.job[stay] >= 0:
            inside = min(sums.end[stay], sums.until) - max(sums.start[stay], sums.begin)
            sums.busy[sums.size_class[sums.job[stay]]] += sums.held[stay] * max(inside, 0.0)


def occupancy(workload: Workload, size_class: Ints, schedule: Schedule) -> tuple[Floats, Floats]:
    """Utilisation and loss of capacity per class. Loss is shared out by queued processors.

    The processors that background jobs hold count as neither used nor lost, as do those of stopped test runs.
    """
    (job, start, end, held), period, jobs = schedule.stays, schedule.period, len(workload)
    if (others := schedule.background) is not None:
        others = others._replace(job=np.full(len(others.job), -1))
        job, start, end, held = Stays._make(map(np.concatenate, zip(others, schedule.stays, strict=True)))
    is_listed = np.ones(len(job), bool)
    np.not_equal(start[-jobs:], workload.submit, out=is_listed[-jobs:])
    listed = is_listed.nonzero()[0]
    rank, freed, asked, asker = np.empty((4, jobs + len(listed) + len(job) + 3), np.int64)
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
        by_start=listed[start[listed].argsort(kind="stable")],
        by_end=schedule.by_end if len(schedule.by_end) == len(job) else end.argsort(),
        time=rank.view(np.float64),
        rank=rank,
        freed=freed,
        asked=asked,
        asker=asker,
    )
    if not _list_changes(sums):
        sums.by_end = end.argsort()
        _list_changes(sums)
    _integrate(sums)
    capacity = workload.machine_size * (period[1] - period[0])
    if schedule.tests:
        sums.busy -= np.bincount(size_class, workload.size * schedule.tests.lost_seconds(period), _CLASSES)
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
    if schedule.tests:
        seconds[-len(workload) :] -= schedule.tests.lost_seconds(schedule.period)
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
