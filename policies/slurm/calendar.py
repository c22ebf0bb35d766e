"""A site's drains and reservations as the maintenance periods and reservations of its machine."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from policies.slurm.periods import Booking, Outage, joined
from policies.slurm.status_tables import Clock
from sim_engine.base.units import DAY, HOUR, WEEK, YEAR
from sim_engine.machine.hostlist import fold_hosts
from sim_engine.machine.machine import Machine
from sim_engine.machine.node_types import NodeType, host_numbers
from sim_engine.workloads.arrays import numbers, with_column
from sim_engine.workloads.workload import Workload

_Span = TypeVar("_Span", Outage, Booking)

_MOST_REPEATS = 10_000
_WHOLE = 0.9  # of its nodes' processors. With fewer, a reservation is one of cores.
_TAKING = {"MAINT", "OVERLAP"}  # the flags that let a reservation share nodes with another
_PERIODS = {"HOURLY": HOUR, "DAILY": DAY, "WEEKDAY": DAY, "WEEKEND": DAY, "WEEKLY": WEEK}
_DAYS = {"WEEKDAY": range(5), "WEEKEND": range(5, 7)}


def hosts_of(machine: Machine) -> dict[str, NodeType]:
    """The machine's nodes by name."""
    return {host: kind for kind in machine.nodes.values() for host in [*host_numbers(kind.hosts)][: kind.count]}


class Calendar(NamedTuple):
    """When which nodes were out of general use, on a log's clock. Every span has an end, and names its nodes."""

    clock: Clock
    outages: list[Outage]
    bookings: dict[str, Booking]  # a reservation's later rows are called NAME#2, NAME#3 and so on
    rows: NDArray[np.int64]  # per job of the log: its place among the bookings, or -1
    omissions: dict[str, int]  # with the number of jobs that each touches
    size: int  # the number of nodes that the site had

    def named_in(self, log: Workload) -> Workload:
        """The log with each job in one row of the reservation that it names."""
        if not (self.rows >= 0).any():
            return log
        names, codes = log.texts("reservation")
        places = np.where(self.rows >= 0, len(names) + self.rows, codes)
        return with_column(log, "reservation", pa.array([*names, *self.bookings]).take(places))

    def keys_for(self, machine: Machine) -> dict[str, Any]:
        """The keys `maintenance` and `reservations`, for the nodes that this machine has."""
        nodes, spans = hosts_of(machine), dict[tuple[float, float], list[str]]()
        for host, start, end in self.outages:
            spans.setdefault((start, end), []).extend([host] if host in nodes else [])
        maintenance = [
            self._period(*span, hosts) | {"announced": False} for span, hosts in sorted(spans.items()) if hosts
        ]
        reservations, used = {}, set(np.unique(self.rows).tolist())
        served = [own for place, own in enumerate(self.bookings.values()) if place in used and own.flags & _TAKING]
        for place, (name, booking) in enumerate(self.bookings.items()):
            hosts, span = [host for host in booking.hosts or () if host in nodes], (booking.start, booking.end)
            owners = {"users": booking.users, "accounts": booking.accounts} if "MAGNETIC" in booking.flags else {}
            if hosts and (place in used or any(owners.values())):
                usable = _alike(hosts, nodes)
                reservations[name] = self._period(*span, usable) | owners
                hosts = [*dict.fromkeys(hosts).keys() - usable]
            elif takers := [own for own in served if _takes_nodes_of(own, booking)]:
                maintenance += [self._period(*piece) | {"name": name} for piece in _left_by(takers, *span, hosts)]
                continue
            elif len(booking.hosts or ()) == self.size and hosts:
                maintenance.append(self._period(*span, ()) | {"name": name})
                continue
            maintenance += [self._period(*span, sorted(hosts)) | {"name": name}] if hosts else []
        return {"maintenance": maintenance, "reservations": reservations}

    def _period(self, start: float, end: float, hosts: Iterable[str]) -> dict[str, Any]:
        return {"start": self.clock.date(start), "duration": end - start, "hosts": fold_hosts(hosts)}


def make_calendar(
    outages: Iterable[Outage], bookings: Collection[Booking], log: Workload, machine: Machine, clock: Clock, time: float
) -> Calendar:
    """`machine` is the site's as it was recorded, and `time` is that of the dump."""
    nodes, omissions = hosts_of(machine), Counter[str]()
    first, last = float(log.submit[0]), max(time, float(log.submit[-1])) + float(log.limit.max())
    current = [own for own in _during(joined(outages), first, last) if not nodes or own.host in nodes]
    if (current or bookings) and not nodes:
        omissions["node events and reservations, since no slurm.conf names the nodes"] = len(log)
        return Calendar(clock, [], {}, np.full(len(log), -1), omissions, 0)

    series: dict[str, list[Booking]] = {}
    for booking in bookings:
        series.setdefault(booking.name, []).append(booking)
    naming, (partitions, partition_codes) = _jobs_by_reservation(log), log.texts("partition")
    eligible, rows, kept = np.fmax(log.submit, numbers(log, "eligible")), np.full(len(log), -1), dict[str, Booking]()
    for name, own in series.items():
        jobs, placed = naming.get(name, rows[:0]), []
        partition = partitions[partition_codes[jobs[0]]] if len(jobs) else ""
        for row in _during(_all_rows(own, eligible[jobs].min(initial=time), last, clock), first, last):
            hosts, problem = _nodes_of(row, machine, nodes, partition)
            placed += [row._replace(hosts=hosts)] if hosts else []
            if problem:  # it touches the jobs that arrive while it lasts
                begin, stop = np.searchsorted(log.submit, [row.start, row.end])
                omissions[f"reservation {name}: {problem}"] += int(stop - begin)
        if placed := _stretches(placed):
            rows[jobs] = len(kept) + _row_of_each(placed, eligible[jobs], log.limit[jobs])
            if any("FLEX" in row.flags for row in placed):
                omissions[f"reservation {name}: the flag FLEX, which lets its jobs start outside it too"] = len(jobs)
            kept |= {f"{name}#{number}" if number > 1 else name: row for number, row in enumerate(placed, 1)}
    counts = np.bincount(rows[rows >= 0], minlength=len(kept))
    served = [(row, int(count)) for row, count in zip(kept.values(), counts, strict=True) if count]
    for row, count in served:
        if row.flags & _TAKING and any(_takes_nodes_of(row, other) for other, _ in served):
            omissions[f"reservation {row.name}: its jobs cannot use the nodes that it shares with another"] += count
    lacking = sum(np.count_nonzero(rows[jobs] < 0) for jobs in naming.values())
    omissions["the reservations that jobs name and no dump of reservations places"] = int(lacking)
    return Calendar(clock, current, kept, rows, omissions, len(nodes))


def _row_of_each(rows: list[Booking], eligible: NDArray[np.float64], limit: NDArray[np.float64]) -> NDArray[np.int64]:
    """Per job, the first row of its reservation that ends after it became eligible.

    If the reservation then grows, the next row holds all those nodes, so a job that would run into it belongs there.
    """
    places = np.searchsorted([row.end for row in rows], eligible, "right").clip(max=len(rows) - 1)
    for place, (row, following) in enumerate(pairwise(rows)):
        if following.start == row.end and set(row.hosts or ()) <= set(following.hosts or ()):
            places[(places == place) & (np.maximum(eligible, row.start) + limit > row.end)] += 1
    return places


def _takes_nodes_of(own: Booking, other: Booking) -> bool:
    """Whether the jobs of one reservation may use some nodes that another holds at the same time."""
    may = "MAINT" in own.flags or ("OVERLAP" in own.flags and "MAINT" not in other.flags)
    meet = own.name != other.name and own.start < other.end and other.start < own.end
    return may and meet and not set(own.hosts or ()).isdisjoint(other.hosts or ())


def _left_by(
    takers: list[Booking], start: float, end: float, hosts: list[str]
) -> Iterator[tuple[float, float, list[str]]]:
    """The pieces of a span of time, each with those of its nodes that none of the takers has then."""
    times = {start, end, *(time for own in takers for time in (own.start, own.end) if start < time < end)}
    for begin, stop in pairwise(sorted(times)):
        taken = {host for own in takers if own.start <= begin < own.end for host in own.hosts or ()}
        if left := sorted(set(hosts) - taken):
            yield begin, stop, left


def _during(spans: Iterable[_Span], first: float, last: float) -> Iterator[_Span]:
    """The spans that bear on the time from `first` to `last`. One that has no end gets `last`."""
    for span in spans:
        start, end = max(span.start, first - WEEK), last if span.end == math.inf else min(span.end, last + YEAR)
        if end > max(start, first):
            yield span._replace(start=start, end=end)


def _jobs_by_reservation(log: Workload) -> dict[str, NDArray[np.int64]]:
    names, codes = log.texts("reservation")
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return {name: jobs for name, jobs in zip(names, groups, strict=True) if name}


def _all_rows(rows: list[Booking], since: float, until: float, clock: Clock) -> Iterator[Booking]:
    """The rows of one reservation. What scontrol shows completes the accounting's rows, and says how it repeats."""
    live = next((row for row in reversed(rows) if row.is_live), None)
    recorded = [row for row in rows if not row.is_live]
    for row in recorded:
        if live and row.hosts is None and row.cpus == live.cpus:
            row = row._replace(hosts=live.hosts, flags=live.flags)
        yield row._replace(users=live.users, accounts=live.accounts) if live else row
    if not live:
        return
    flag = next((flag for flag in _PERIODS if flag in live.flags), None)
    if flag is None or live.end == math.inf:
        yield live
        return
    step = _PERIODS[flag]
    earliest = 0 if recorded else max(-_MOST_REPEATS, min(0, math.floor((since - live.end) / step) + 1))
    for turn in range(earliest, max(1, min(_MOST_REPEATS, math.ceil((until - live.start) / step) + 1))):
        start = live.start + turn * step
        if not turn or flag not in _DAYS or (start + clock.epoch) // DAY % 7 in [(day - 3) % 7 for day in _DAYS[flag]]:
            yield live._replace(start=start, end=live.end + turn * step)


def _nodes_of(
    row: Booking, machine: Machine, nodes: dict[str, NodeType], partition: str
) -> tuple[tuple[str, ...], str]:
    """The whole nodes that stand for a row, and how that differs from what Slurm did."""
    if "TIME_FLOAT" in row.flags:
        return (), "it keeps moving ahead in time"
    if row.hosts is None and row.cpus > 0:
        if row.cpus >= (machine.processors or 0):
            return tuple(nodes), ""
        chosen = machine.partitions.get(partition) or next(iter(machine.partitions.values()), None)
        kinds = [machine.nodes[name] for name in (*(chosen.nodes if chosen else ()), *machine.nodes)]
        ranked = dict.fromkeys(host for kind in kinds for host in host_numbers(kind.hosts) if host in nodes)
        return _first(ranked, nodes, row.cpus), "the dump does not name its nodes, so it takes the first that suffice"
    if not row.hosts:
        return (), "it holds no nodes, but licences or other resources"
    hosts = tuple(nodes if row.hosts == ("ALL",) else (host for host in dict.fromkeys(row.hosts) if host in nodes))
    if row.cpus < _WHOLE * sum(nodes[host].cores for host in hosts):
        return _first(hosts, nodes, row.cpus), "it holds some cores of its nodes, and is rounded to whole nodes"
    return hosts, ""


def _first(hosts: Iterable[str], nodes: dict[str, NodeType], cpus: float) -> tuple[str, ...]:
    """The first nodes, as many as come closest to that number of processors."""
    taken = []
    for host in hosts:
        if 2 * cpus < nodes[host].cores:
            break
        taken.append(host)
        cpus -= nodes[host].cores
    return tuple(taken)


def _stretches(rows: list[Booking]) -> list[Booking]:
    """Join the rows that follow each other without a gap on as many nodes, so that a job can run through a change.

    If nodes were swapped, the joined row has those of the longest.
    """
    stretches: list[Booking] = []
    longest = 0.0
    for row in sorted(rows, key=lambda row: (row.start, row.end)):
        last, length = stretches[-1] if stretches else None, row.end - row.start
        if last and row.start <= last.end and len(row.hosts or ()) == len(last.hosts or ()):
            stretches[-1] = (row if length > longest else last)._replace(start=last.start, end=max(last.end, row.end))
            longest = max(longest, length)
            continue
        if last and row.start < last.end:
            stretches[-1:] = [last._replace(end=row.start)] if last.start < row.start else []
        stretches.append(row)
        longest = length
    return stretches


def _alike(hosts: list[str], nodes: dict[str, NodeType]) -> list[str]:
    """The largest group that one reservation can hold: nodes of one speed that are all shared or all whole."""
    commonest = Counter((nodes[host].shared, nodes[host].speed) for host in hosts).most_common(1)[0][0]
    return [host for host in hosts if (nodes[host].shared, nodes[host].speed) == commonest]
