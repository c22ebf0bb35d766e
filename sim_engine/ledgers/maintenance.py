"""Maintenance and advance reservations, as changes to the planner's counters."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sim_engine.ledgers.layout import OPEN, Slots, WindowChanges
from sim_engine.machine.machine import Machine
from sim_engine.machine.periods import Maintenance
from sim_engine.native import Floats, Ints
from sim_engine.workloads.on_machine.calendar import horizon_of, starts_of
from sim_engine.workloads.on_machine.requests import ResourceRequests
from sim_engine.workloads.workload import Workload


class Part(NamedTuple):
    """What one window takes of a type of whole nodes, or one shared node that it takes."""

    window: int  # its place in `Machine.windows`
    kind: int
    node: int  # -1 for whole nodes
    nodes: int


def parts_of(machine: Machine, requests: ResourceRequests) -> list[Part]:
    """Shared nodes that are only counted go from the last one down, each window the next, and named ones last."""
    named = [machine.named_by(window) for window in machine.windows]
    parts = []
    for kind, (name, own) in enumerate(requests.types.items()):
        spoken_for = {node for nodes in named for node in nodes.get(name, ())}
        downwards = range(own.count - 1, -1, -1) if own.shared and named else ()
        turns = itertools.cycle(sorted(downwards, key=spoken_for.__contains__))
        for number, window in enumerate(machine.windows):
            count, nodes = machine.taken_by(window).get(name, 0), set(named[number].get(name, ()))
            while own.shared and len(nodes) < count:
                nodes.add(next(turns))
            if own.shared:
                parts += [Part(number, kind, node, 1) for node in sorted(nodes)]
            elif count:
                parts.append(Part(number, kind, -1, count))
    return sorted(parts)


def slots_of(parts: list[Part], machine: Machine, counters: list[int], backing: list[int]) -> Slots:
    """`parts` are those of the reservations, each with its own counter and that of its nodes."""
    reservations = len(machine.reservations)
    types = [sum({1 << part.kind for part in parts if part.window == number}) for number in range(reservations)]
    return Slots(
        first=np.searchsorted([part.window for part in parts], np.arange(reservations + 1)),
        types=types,
        duration=[window.duration for window in machine.reservations.values()],
        kind=[part.kind for part in parts],
        nodes=[part.nodes for part in parts],
        counter=counters,
        backing=backing,
    )


def window_changes(workload: Workload, parts: list[Part], backing: list[int], slots: Slots) -> WindowChanges:
    """`backing` has the counter of each part's nodes. The reservations' parts come first, and are the slots."""
    machine, capacity = workload.machine, workload.requests.capacity
    assert machine
    changes: list[list[tuple[int, int]]] = [[] if machine.taken_by(own) else [(OPEN, -1)] for own in machine.windows]
    for at, part in enumerate(parts):
        amounts = [part.nodes] if part.node < 0 else capacity[part.kind]
        changes[part.window].append((backing[at], -amounts[0]))  # every job needs a core
        if at < len(slots.counter):
            changes[part.window] += [(slots.counter[at] + resource, own) for resource, own in enumerate(amounts)]

    spans = []  # per window and occurrence: when it is known, its begin and its end
    for window in machine.windows:
        begin = starts_of(window, workload)
        known_at = begin if isinstance(window, Maintenance) and not window.announced else begin - math.inf
        spans.append(np.column_stack([known_at, begin, begin + window.duration]))
    pieces = [*zip(spans, changes, strict=True), *_overlaps(workload, parts, backing, slots, spans)]
    times = np.concatenate([np.empty((0, 3)), *(np.repeat(own, len(change), axis=0) for own, change in pieces)])
    steps = np.concatenate([np.empty((0, 2), np.int64), *(np.tile(change, (len(own), 1)) for own, change in pieces)])
    order = np.lexsort((times[:, 1], times[:, 0]))
    (known_at, begin, end), (counter, amount) = times[order].T, steps[order].T
    repeats = any(window.every for window in machine.windows)
    horizon = horizon_of(workload) if repeats else math.inf
    edges = np.unique(np.concatenate([begin, end, [horizon] * repeats]))
    return WindowChanges(
        known_at=known_at, begin=begin, end=end, counter=counter, amount=amount, edges=edges, horizon=horizon
    )


def _overlaps(
    workload: Workload, parts: list[Part], backing: list[int], slots: Slots, spans: list[Floats]
) -> Iterator[tuple[Floats, list[tuple[int, int]]]]:
    """Whole nodes are counted. So where several windows name one, give back all but one, and let no job have it."""
    machine, kinds = workload.machine, list(workload.requests.types)
    assert machine
    named = [machine.named_by(window) for window in machine.windows]
    naming: dict[tuple[int, int], list[int]] = {}  # by type and node: the places of parts
    for at, part in enumerate(parts):
        for node in named[part.window].get(kinds[part.kind], ()) if part.node < 0 else ():
            naming.setdefault((part.kind, node), []).append(at)
    for places in (places for places in naming.values() if len(places) > 1):
        edges = np.unique(np.concatenate([spans[parts[at].window][:, 1:].ravel() for at in places]))
        known = np.array([_known_at(spans[parts[at].window], edges[:-1]) for at in places])  # per part and stretch
        for row, at in enumerate(places):
            others = np.delete(known, row, axis=0).min(axis=0)
            both = np.column_stack([np.maximum(known[row], others), edges[:-1], edges[1:]])
            overlaps = both[:, 0] < math.inf
            yield both[overlaps & (known.argmin(axis=0) != row)], [(backing[at], 1)]
            if at < len(slots.counter):
                yield both[overlaps], [(slots.counter[at], -1)]


def _known_at(spans: Floats, times: Floats) -> Floats:
    """When the occurrence is known that covers each time; infinite where none does."""
    spans = np.vstack([[math.inf, -math.inf, -math.inf], spans])
    latest: Ints = np.searchsorted(spans[:, 1], times, "right") - 1
    return np.where(times < spans[latest, 2], spans[latest, 0], math.inf)
