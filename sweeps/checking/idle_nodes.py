"""Nodes that the recorded hosts show as idle for long, while jobs waited that they could have run."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sim_engine import InputError, Workload
from sim_engine.base.units import HOUR, MINUTE
from sim_engine.machine.hostlist import expand_hosts
from sim_engine.machine.node_types import host_numbers
from sim_engine.native import Floats, Ints
from sweeps.checking.match import Members
from sweeps.checking.schedule import ObservedSchedule

LEAST_IDLE = HOUR
LEAST_WAIT = 10 * MINUTE
FEWEST_JOBS = 5

_MOST_PAIRS = 20_000_000  # of a job and a node; with more, only the latest jobs are looked at
_MOST_SPANS = 300  # that are examined job by job


class IdleSpan(NamedTuple):
    host: str
    start: float
    end: float
    is_whole_log: bool
    jobs: Ints  # those that waited in it, and would have fitted on the node and into the span


def idle_spans(schedule: ObservedSchedule, suspects: Members) -> Iterator[IdleSpan]:
    """The spans that no period of the machine explains. `suspects` are the jobs whose waits may serve as evidence."""
    workload, machine = schedule.workload, schedule.workload.machine
    if not machine or "recorded_hosts" not in workload.column_names:
        return
    hosts = {host: at for at, kind in enumerate(machine.nodes.values()) for host in host_numbers(kind.hosts)}
    if not hosts or not len((gaps := _gaps(schedule, hosts))[0]):
        return
    node, begin, end, is_whole = gaps
    shapes, kind_of, names = workload.requests.shapes, np.array(list(hosts.values())), list(hosts)
    suspects = suspects & schedule.known & (shapes.nodes == 1) & (schedule.start - schedule.ready >= LEAST_WAIT)
    suited = {at: np.flatnonzero(suspects & (shapes.types >> at & 1 > 0)) for at in set(kind_of[node].tolist())}
    waiting = np.zeros(len(node), np.int64)  # at any time in the span
    for at, jobs in suited.items():
        own = kind_of[node] == at
        waiting[own] = np.searchsorted(np.sort(schedule.ready[jobs]), end[own] - LEAST_WAIT)
        waiting[own] -= np.searchsorted(np.sort(schedule.start[jobs]), begin[own] + LEAST_WAIT)
    closed, examined = _closed(workload, hosts), 0
    for at in np.argsort(-waiting, kind="stable")[: np.count_nonzero(waiting >= FEWEST_JOBS)].tolist():
        host, jobs = names[node[at]], suited[kind_of[node[at]]]
        if any(start < end[at] and begin[at] < stop for start, stop in (*closed.get(host, ()), *closed.get("", ()))):
            continue
        since = np.maximum(schedule.ready[jobs], begin[at])
        jobs = jobs[(schedule.start[jobs] - since >= LEAST_WAIT) & (since + workload.limit[jobs] <= end[at])]
        if len(jobs) >= FEWEST_JOBS:
            yield IdleSpan(host, float(begin[at]), float(end[at]), bool(is_whole[at]), jobs)
        if (examined := examined + 1) == _MOST_SPANS:
            return


def _gaps(schedule: ObservedSchedule, hosts: dict[str, int]) -> tuple[Ints, Floats, Floats, Members]:
    """The node, start and end of each long span without a job, and whether the node never had one."""
    workload, numbers = schedule.workload, {host: at for at, host in enumerate(hosts)}
    texts, codes = workload.texts("recorded_hosts")
    jobs = np.flatnonzero(schedule.known)
    jobs = jobs[np.maximum(workload.amounts("nodes")[jobs], 1)[::-1].cumsum()[::-1] <= _MOST_PAIRS]
    used, place = np.unique(codes[jobs], return_inverse=True)
    lists = [[numbers[host] for host in _hosts_in(texts[code]) if host in numbers] for code in used.tolist()]
    widths, flat = np.array([len(own) for own in lists], np.int64), np.array([at for own in lists for at in own], int)
    if not len(jobs) or np.mean(widths[place] > 0) < 0.9:  # the log names other nodes, or too few
        return np.zeros(0, np.int64), np.zeros(0), np.zeros(0), np.zeros(0, bool)
    job, counts = np.repeat(jobs, widths[place]), widths[place]
    node = flat[np.repeat((widths.cumsum() - widths)[place] - (counts.cumsum() - counts), counts) + np.arange(len(job))]

    first, last, every = float(workload.submit[jobs[0]]), float(workload.submit[-1]), np.arange(len(hosts))
    marks = np.repeat([first, last], len(hosts))  # a job of no length at each end of the log, on every node
    start, end = (np.concatenate([marks, times[job].clip(first, last)]) for times in (schedule.start, schedule.end))
    node = np.concatenate([every, every, node])
    order = np.lexsort((start, node))
    node, start, offset = node[order], start[order], node[order] * (last - first + 1)
    free = np.maximum.accumulate(end[order] + offset) - offset
    at = np.flatnonzero((node[1:] == node[:-1]) & (start[1:] - free[:-1] >= LEAST_IDLE))
    return node[at], free[at], start[at + 1], np.bincount(node)[node[at]] == 2


def _hosts_in(text: str) -> list[str]:
    try:
        return expand_hosts(text)
    except InputError:  # as when sacct has cut the list short
        return []


def _closed(workload: Workload, hosts: dict[str, int]) -> dict[str, list[tuple[float, float]]]:
    """When the machine's periods take each node. Those that name no node stand under ""."""
    assert workload.machine
    closed: dict[str, list[tuple[float, float]]] = {}
    for period in workload.machine.periods:
        assert isinstance(period.start, float)
        start = (workload.machine.origin or 0) + period.start
        for host in [host for host in host_numbers(period.hosts) if host in hosts] or [""]:
            closed.setdefault(host, []).append((start, np.inf if period.every else start + period.duration))
    return closed
