"""Maintenance periods and advance reservations, as changes to the planner's counters. Both are periods here."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sim_engine.ledgers.layout import OPEN, DowntimeChanges, ReservedSlots
from sim_engine.machine.machine import Machine
from sim_engine.machine.periods import Maintenance
from sim_engine.native import Floats
from sim_engine.workloads.on_machine.calendar import horizon_of, starts_of
from sim_engine.workloads.on_machine.requests import ResourceRequests
from sim_engine.workloads.workload import Workload


class DowntimeShare(NamedTuple):
    """The whole nodes of one type that a period takes, or one shared node that it takes."""

    period: int  # its place in `Machine.periods`
    kind: int
    node: int  # -1 for whole nodes
    nodes: int


def shares_of(requests: ResourceRequests[Any], by_name: bool = False) -> list[DowntimeShare]:
    """What each period takes. With `by_name`, whole nodes are listed one by one, as shared nodes always are.

    Where periods give only a number of such nodes, they take them in turn from the last node down. Nodes that some
    period names are taken last.
    """
    machine, shares = requests.machine, []
    named = [machine.named_by(period) for period in machine.periods]
    places = {name: kind for kind, name in enumerate(requests.types)}

    @functools.cache
    def turns(name: str) -> Iterator[int]:
        named_nodes = {node for nodes in named for node in nodes.get(name, ())}
        return itertools.cycle(sorted(range(requests.types[name].count - 1, -1, -1), key=named_nodes.__contains__))

    for number, period in enumerate(machine.periods):
        for name, count in machine.taken_by(period).items():
            if by_name or requests.types[name].shared:
                nodes = set(named[number].get(name, ()))
                while len(nodes) < count:
                    nodes.add(next(turns(name)))
                shares += [DowntimeShare(number, places[name], node, 1) for node in nodes]
            else:
                shares.append(DowntimeShare(number, places[name], -1, count))
    return sorted(shares)


def period_edges(workload: Workload, times: Floats) -> tuple[Floats, float]:
    """The times at which a ledger must act, and the last for which repeating periods are laid out, or infinity."""
    repeats = any(period.every for period in workload.requests.machine.periods)
    horizon = horizon_of(workload) if repeats else math.inf
    return np.unique(np.append(times, [horizon] if repeats else [])), horizon


def slots_of(shares: list[DowntimeShare], machine: Machine, counters: list[int], backing: list[int]) -> ReservedSlots:
    """One slot for each share of a reservation. `counters` are the slots' own, and `backing` those of their nodes."""
    reservations = len(machine.reservations)
    types = [sum({1 << share.kind for share in shares if share.period == number}) for number in range(reservations)]
    return ReservedSlots(
        first=np.searchsorted([share.period for share in shares], np.arange(reservations + 1)),
        types=types,
        duration=[period.duration for period in machine.reservations.values()],
        kind=[share.kind for share in shares],
        nodes=[share.nodes for share in shares],
        counter=counters,
        backing=backing,
    )


def downtime_changes(
    workload: Workload, shares: list[DowntimeShare], backing: list[int], slots: ReservedSlots
) -> DowntimeChanges:
    """`backing` has the counter of each share's nodes. The reservations' shares come first, and are the slots."""
    machine, capacity = workload.requests.machine, workload.requests.capacity
    changes: list[list[tuple[int, int]]] = [[] if machine.taken_by(own) else [(OPEN, -1)] for own in machine.periods]
    for at, share in enumerate(shares):
        amounts = [share.nodes] if share.node < 0 else capacity[share.kind]
        changes[share.period].append((backing[at], -amounts[0]))  # every job needs a core
        if at < len(slots.counter):
            changes[share.period] += [(slots.counter[at] + resource, own) for resource, own in enumerate(amounts)]

    spans = []  # per period and occurrence: when it is known, its begin and its end
    for period in machine.periods:
        begin = starts_of(period, workload)
        known_at = begin if isinstance(period, Maintenance) and not period.announced else begin - math.inf
        spans.append(np.column_stack([known_at, begin, begin + period.duration]))
    pieces = [*zip(spans, changes, strict=True), *_overlaps(workload, shares, backing, slots, spans)]
    times = np.concatenate([np.empty((0, 3)), *(np.repeat(own, len(change), axis=0) for own, change in pieces)])
    steps = np.concatenate([np.empty((0, 2), np.int64), *(np.tile(change, (len(own), 1)) for own, change in pieces)])
    order = np.lexsort((times[:, 1], times[:, 0]))
    (known_at, begin, end), (counter, amount) = times[order].T, steps[order].T
    edges, horizon = period_edges(workload, np.concatenate([begin, end]))
    return DowntimeChanges(
        known_at=known_at, begin=begin, end=end, counter=counter, amount=amount, edges=edges, horizon=horizon
    )


def _overlaps(
    workload: Workload, shares: list[DowntimeShare], backing: list[int], slots: ReservedSlots, spans: list[Floats]
) -> Iterator[tuple[Floats, list[tuple[int, int]]]]:
    """Corrections for a whole node that several periods name at the same time.

    Whole nodes are only counted, so each period has taken one. All but one give it back, and no reservation offers it.
    """
    machine, kinds = workload.requests.machine, list(workload.requests.types)
    named = [machine.named_by(period) for period in machine.periods]
    naming: dict[tuple[int, int], list[int]] = {}  # by type and node: the places of shares
    for at, share in enumerate(shares):
        for node in named[share.period].get(kinds[share.kind], ()) if share.node < 0 else ():
            naming.setdefault((share.kind, node), []).append(at)
    for places in (places for places in naming.values() if len(places) > 1):
        edges = np.unique(np.concatenate([spans[shares[at].period][:, 1:].ravel() for at in places]))
        known = np.array([_known_at(spans[shares[at].period], edges[:-1]) for at in places])  # per share and stretch
        for row, at in enumerate(places):
            others = np.delete(known, row, axis=0).min(axis=0)
            both = np.column_stack([np.maximum(known[row], others), edges[:-1], edges[1:]])
            overlaps = both[:, 0] < math.inf
            yield both[overlaps & (known.argmin(axis=0) != row)], [(backing[at], 1)]
            if at < len(slots.counter):
                yield both[overlaps], [(slots.counter[at], -1)]


def _known_at(spans: Floats, times: Floats) -> Floats:
    """For each time, when the scheduler learns of the occurrence that covers it; infinite if none covers it."""
    spans = np.vstack([[math.inf, -math.inf, -math.inf], spans])
    latest = np.searchsorted(spans[:, 1], times, "right") - 1
    return np.where(times < spans[latest, 2], spans[latest, 0], math.inf)
