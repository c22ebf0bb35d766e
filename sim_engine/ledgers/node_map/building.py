"""Setting up a `NodeMap` for an empty machine."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from sim_engine.core.state import Batch, Selector
from sim_engine.core.timelines import Timelines, timeline_fields
from sim_engine.ledgers import layout as planner
from sim_engine.ledgers.maintenance import period_edges, shares_of
from sim_engine.ledgers.node_map import layout
from sim_engine.ledgers.node_map.layout import END
from sim_engine.ledgers.node_map.serving import serve_map
from sim_engine.ledgers.node_map.sets import BITS
from sim_engine.ledgers.node_map.shapes import task_shapes
from sim_engine.ledgers.planner_fields import demands_of, hardware_of
from sim_engine.machine.hostlist import expand_hosts
from sim_engine.machine.node_types import MAX_SHARED_NODES, host_numbers
from sim_engine.machine.periods import Maintenance
from sim_engine.native import ROOM, Floats, Ints, address_of, floats, ints
from sim_engine.native.bits import COMPARED
from sim_engine.workloads.arrays import numbers
from sim_engine.workloads.on_machine.calendar import starts_of
from sim_engine.workloads.workload import Workload


def can_be_mapped(workload: Workload) -> bool:
    """Whether the machine's nodes are shared or named."""
    kinds = workload.requests.types.values()
    return any(kind.shared or kind.hosts for kind in kinds) and _nodes(workload) <= MAX_SHARED_NODES


def _nodes(workload: Workload) -> int:
    return int(workload.requests.counts.sum())


def _sets(members: Sequence[Sequence[int] | Ints], words: int) -> Ints:
    """A row of words for each list of nodes."""
    sets = np.zeros((len(members), words), np.int64)
    row = np.repeat(np.arange(len(members)), [len(own) for own in members])
    word, bit = np.divmod(np.concatenate([[], *members]).astype(np.int64), BITS)
    np.bitwise_or.at(sets, (row, word), 1 << bit)
    return sets


class _Occurrences(NamedTuple):
    period: Ints
    begin: Floats
    end: Floats


class _Tables:
    """All that follows from the workload alone, and is shared by its replays."""

    def __init__(self, workload: Workload) -> None:
        requests = workload.requests
        counts, kinds = requests.counts, list(requests.types.values())
        self.first = np.cumsum(counts) - counts  # per type
        self.words = _nodes(workload) // BITS + 1
        self.hardware, self.capacity = hardware_of(requests)
        kind = np.repeat(np.arange(len(kinds)), counts)
        is_shared = np.array([own.shared for own in kinds])[kind]
        of_type = _sets(np.split(np.arange(len(kind)), self.first[1:]), self.words)
        offset = (np.arange(len(kind)) - self.first[kind]) * len(requests.resources)
        weight = np.unique([own.weight for own in kinds], return_inverse=True)[1][kind]
        self.facts = layout.NodeFacts(
            kind=kind,
            weight=weight,
            cores=requests.capacity[kind, 0],
            speed=np.array([own.speed for own in kinds], float)[kind],
            is_whole=~is_shared,
            counter=self.hardware.counter[kind] + is_shared * offset,
            of_type=of_type.ravel(),
            starts_weight=_sets([1 + np.flatnonzero(np.diff(weight))], self.words)[0],
        )
        self.free = requests.capacity[kind].ravel()
        self.all_nodes = np.bitwise_or.reduce(of_type)

        members: list[list[int]] = [[] for _ in requests.machine.periods]
        for share in shares_of(requests, by_name=True):
            members[share.period].append(self.first[share.kind] + share.node)
        period_nodes = _sets(members, self.words)
        period_nodes[[not own for own in members]] = self.all_nodes
        self.period_nodes = period_nodes.ravel()
        self.announced, self.unannounced = (_occurrences(workload, announced) for announced in (True, False))
        self.last_end = np.full(len(members), -math.inf)
        np.maximum.at(self.last_end, self.announced.period, self.announced.end)
        times = [times for own in (self.announced, self.unannounced) for times in (own.begin, own.end)]
        self.edges, self.horizon = period_edges(workload, np.concatenate(times))

        reservations = members[: len(requests.machine.reservations)]
        reserved = [np.bincount(kind[own], minlength=len(kinds)) for own in reservations]
        self.shapes, self.group = task_shapes(requests, of_type, reserved)
        self.pin, self.pins = self._pins(workload)
        shapes = self.shapes
        widest = np.where(shapes.nodes > 0, shapes.nodes, np.minimum(shapes.tasks, len(kind)))[self.group]
        # Rooms for claims are at least half full, each claim has a core, and each length of room has its own peak.
        self.claims = min(4 * int(widest.sum()), 2 * workload.machine_size * (int(widest.max()).bit_length() + 1))

    def _pins(self, workload: Workload) -> tuple[Ints, Ints]:
        """The nodes of the jobs that were running in the recorded state from which the replay begins."""
        started = numbers(workload, "started_at")
        running = np.flatnonzero((started >= 0) & (started + workload.runtime > workload.submit[0]))
        if not (len(running) and "recorded_hosts" in workload.column_names):
            return ints(0), ints(0)
        known = {
            host: first + number
            for first, kind in zip(self.first, workload.requests.types.values(), strict=True)
            for host, number in host_numbers(kind.hosts).items()
            if number < kind.count
        }
        texts = workload.jobs["recorded_hosts"].take(running).fill_null("").to_pylist()
        pin = np.full(len(workload), -1)
        pin[running] = np.arange(len(running)) * self.words
        members = [[known[host] for host in expand_hosts(text) if host in known] for text in texts]
        return pin, _sets(members, self.words).ravel()

    def periods(self, occurrences: _Occurrences) -> layout.Periods:
        arrays = {name: values.copy() for name, values in occurrences._asdict().items()}
        return layout.Periods(nodes=self.period_nodes, last_end=self.last_end, **arrays)


def _occurrences(workload: Workload, announced: bool) -> _Occurrences:
    periods = workload.requests.machine.periods
    wanted = [at for at, own in enumerate(periods) if announced == (not isinstance(own, Maintenance) or own.announced)]
    starts = [starts_of(periods[at], workload) for at in wanted]
    period, begin = np.repeat(np.array(wanted, np.int64), [len(own) for own in starts]), np.concatenate([[], *starts])
    order = np.argsort(begin, kind="stable")
    end = begin + np.array([own.duration for own in periods])[period]
    return _Occurrences(period[order], begin[order], end[order])


_tables: WeakKeyDictionary[Workload, _Tables] = WeakKeyDictionary()


def node_map_fields(workload: Workload, selector: Selector) -> dict[str, Any]:
    """The fields of a `NodeMap`, except those that every planner gets in the same way."""
    if workload not in _tables:
        _tables[workload] = _Tables(workload)
    tables, requests = _tables[workload], workload.requests
    nodes, words, resources = _nodes(workload), tables.words, len(requests.resources)
    padded = words * BITS + COMPARED
    table = layout.BookingTable.zeros(ROOM, booked=ints(ROOM * words), bound=ints(ROOM * words), steps=1)
    table.time[:2] = -math.inf, math.inf
    per_claim = {"counter": ints(tables.claims), "charged": ints(0), "nodes": ints(tables.claims)}
    return {
        "function": address_of(serve_map),
        "lines": Timelines(**timeline_fields(tables.capacity, room=4)),
        "hardware": tables.hardware,
        "slots": planner.ReservedSlots.zeros(0),
        "demands": demands_of(requests, selector, tables.group),
        "claims": planner.NodeClaims.zeros(len(tables.group), **per_claim),
        "memo": planner.SearchMemo.zeros(len(tables.shapes.nodes), version=1),
        "downtime": planner.DowntimeChanges.zeros(0, edges=tables.edges, horizon=tables.horizon),
        "candidates": Batch.zeros(0),
        "ready": floats(len(tables.capacity)),
        "ranked": floats(0),
        "words": words,
        "scaled": 1 + ("memory" in requests.resources),
        "resolution": selector.booking_resolution,
        "window": selector.booking_window,
        "facts": tables.facts,
        "shapes": tables.shapes,
        "tenancies": layout.Tenancies.zeros(
            tables.claims,
            free=tables.free.copy(),
            head=np.full(nodes, END),
            free_cores=np.pad(tables.facts.cores, (0, padded - nodes)),
            times=np.full(2 * padded, -math.inf),
            is_idle=tables.all_nodes.copy(),
            is_crowded=ints(words),
            has_free_core=tables.all_nodes.copy(),
            amount=ints(tables.claims * resources),
            vacant=np.full(nodes.bit_length() + 1, END),
        ),
        "table": table,
        "pool_bookings": layout.PoolBookings.zeros(ROOM),
        "announced": tables.periods(tables.announced),
        "unannounced": tables.periods(tables.unannounced),
        "pin": tables.pin,
        "pins": tables.pins,
        "request": layout.Request(group=-1, part=ints(resources)),
        "future": ints(resources),
        "choice": layout.Choice.zeros(nodes, chosen=ints(words), ranked=Batch.zeros(nodes)),
        "ready_group": -1,
        "planned": -1,
        **{name: ints(words) for name in ("drained", "failed", "usable", "room")},
    }
