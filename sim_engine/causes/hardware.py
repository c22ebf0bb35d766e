"""Setting up the observer's picture of the machine: its places, its calendar and the shapes of its jobs."""

import math
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from sim_engine.causes.picture import END, ROOMS, Calendar, Claims, Occupancy, Shapes, Upcoming
from sim_engine.core.state import Effect, State
from sim_engine.effects.resilience.outages import FailureEffect, Outages
from sim_engine.ledgers.layout import Planner
from sim_engine.ledgers.maintenance import shares_of
from sim_engine.ledgers.node_map.layout import NodeMap
from sim_engine.machine.machine import Machine
from sim_engine.machine.node_types import NodeType
from sim_engine.machine.periods import Maintenance
from sim_engine.machine.resources import GRES, TYPED_GPUS
from sim_engine.native import ROOM, Floats, Ints, ints
from sim_engine.workloads.arrays import alike
from sim_engine.workloads.on_machine.calendar import starts_of
from sim_engine.workloads.workload import Workload


def _rarity(resource: str) -> int:
    """Of the resources that are short, a job is said to wait for the one that comes first here."""
    return next(
        at for at, name in enumerate((TYPED_GPUS, "gpus", GRES, "ssd", "cores", "")) if resource.startswith(name)
    )


class Hardware:
    """A run's machine, as arrays per type of node. A plain count of processors is one type, with nodes of one core."""

    def __init__(self, workload: Workload, state: State) -> None:
        self._workload, self._ledger = workload, state.ledger
        self.machine = workload.machine or Machine()
        self.types = self.machine.nodes or {"": NodeType(count=workload.machine_size)}
        self.resources, self.capacity, self.pools = {"cores": 1.0}, np.ones((1, 1), np.int64), ints(0)
        if workload.machine:
            requests = workload.requests
            self.resources, self.capacity, self.pools = requests.resources, requests.capacity, requests.pool_capacity
        self.counts_nodes, self.is_mapped = state.ledger.counts_nodes, isinstance(state.ledger, NodeMap)
        self.counts = np.array([kind.count for kind in self.types.values()])
        self.is_shared = np.array([kind.shared for kind in self.types.values()])
        self.is_counted = ~self.is_shared & (not self.is_mapped)
        self.first = np.append(0, np.where(self.is_counted, 1, self.counts).cumsum())
        self.kind = np.repeat(np.arange(len(self.counts)), np.diff(self.first))
        self.nodes = np.where(self.is_counted, self.counts, 1)[self.kind]  # per place
        self.unit = np.array([*self.resources.values()]) / self.capacity.max(axis=0)  # per resource

    def members_of(self, masks: Ints) -> Ints:
        """Per mask and type, 1 if the type is in the mask."""
        return masks[:, None] >> np.arange(len(self.types)) & 1

    def occupancy(self) -> Occupancy:
        """Of the empty machine."""
        resources, of_counter = len(self.resources), ints(0)
        if self.counts_nodes and not self.is_mapped:
            counters = cast(Planner, self._ledger).hardware.counter[self.kind]
            counters = counters + (np.arange(len(self.kind)) - self.first[self.kind]) * resources
            of_counter = ints(counters.max() + 1)
            of_counter[counters] = np.arange(len(self.kind))
        return Occupancy.zeros(
            self.capacity.size,
            counts_nodes=self.counts_nodes,
            is_mapped=self.is_mapped,
            memory=int("memory" in self.resources),
            pool_free=self.pools.copy(),
            claims=Claims.zeros(ROOM, amount=ints(ROOM * resources), vacant=END),
            of_counter=of_counter,
            by_room=ints(2 + (self.capacity[:, 0].max() if self.is_mapped else 0)),
            kind=self.kind,
            count=self.nodes,
            idle=self.nodes.copy(),
            out=ints(len(self.kind)),
            free=self.capacity[self.kind].ravel(),
            first=self.first,
            is_counted=self.is_counted,
            is_shared=self.is_shared,
            capacity=self.capacity.ravel(),
            total=(self.capacity * self.counts[:, None]).ravel(),
        )

    def _requests(self) -> tuple[Ints, dict[str, Any]]:
        """Each route's shape, and the fields that differ between ledgers."""
        workload, ledger = self._workload, cast(Planner, self._ledger)
        if not workload.machine:
            one = np.ones(1, np.int64)
            return ints(len(workload)), {"types": one, "nodes": one, "part": one[:, None], "pool": ints(0)[None]}
        requests = workload.requests
        pools = requests.per_route(lambda jobs: jobs.requests.pool_demand)
        if not self.counts_nodes:
            part = np.minimum(requests.shapes.part, 1)
            shape, example = alike([*part.T, *pools.T])
            one = np.ones(len(example), np.int64)
            return shape, {"types": one, "nodes": one, "part": part[example], "pool": pools[example]}
        shape, example = alike([ledger.demands.group])
        if isinstance(ledger, NodeMap):
            group, names = ledger.demands.group[example], ("types", "nodes", "tasks", "fewest", "needs_idle")
            fields = {name: getattr(ledger.shapes, name)[group] for name in (*names, "reservation", "confined")}
            fields["takes_whole"] = ledger.shapes.exclusive[group]
            part = ledger.shapes.part.reshape(-1, len(self.resources))[group]
        else:
            fields = {name: getattr(ledger.demands, name)[example] for name in ("types", "nodes", "reservation")}
            part = ledger.demands.part.reshape(-1, len(self.resources))[example]
        return shape, fields | {"part": part, "pool": pools[example]}

    def shapes(self) -> tuple[Shapes, Ints]:
        """The shapes, and each route's."""
        of_route, given = self._requests()
        nodes, part, count = given["nodes"], given["part"], len(given["nodes"])
        tasks, fewest, scaled = given.get("tasks", nodes), given.get("fewest", nodes), 1 + ("memory" in self.resources)
        part[nodes == 1, :scaled] *= tasks[nodes == 1, None]  # the tasks on a single node are as one
        tasks = np.where(nodes == 1, 1, tasks)
        masks, mask = np.unique(given["types"], return_inverse=True)
        members = self.members_of(masks)
        has_shared, has_whole = (members @ self.is_shared > 0)[mask], (members @ ~self.is_shared > 0)[mask]
        takes_whole = given.get("takes_whole", 0) | ~has_shared

        need = part * np.where(np.arange(part.shape[1]) < scaled, tasks[:, None], fewest[:, None]).astype(np.float64)
        smallest = np.where(members[:, :, None] > 0, self.capacity, math.inf).min(axis=1)[mask]
        need = np.maximum(need, smallest * fewest[:, None] * (part > 0) * takes_whole[:, None])
        precedence = np.argsort([*map(_rarity, self.resources)], kind="stable")
        is_simple = (nodes == 0) | (nodes == tasks) if self.is_mapped else (nodes == 1) | ~(has_shared & has_whole)
        return Shapes.zeros(
            count,
            resources=len(self.resources),
            scaled=scaled,
            precedence=precedence,
            types=masks,
            mask=mask,
            nodes=nodes,
            fewest=fewest,
            tasks=tasks,
            part=part.ravel(),
            pool=given["pool"].ravel(),
            need=need.ravel(),
            leading=precedence[(part[:, precedence] > 0).argmax(axis=1)],
            needs_idle=given.get("needs_idle", ints(count)),
            takes_whole=takes_whole,
            is_simple=is_simple,
            reservation=given.get("reservation", np.full(count, -1)),
            confined=given.get("confined", ints(count)),
            room=ints(count * ROOMS),
        ), of_route

    def _shares(self) -> Ints:
        """Three rows: the period, the place and the number of nodes of each share, by period."""
        periods, shares = self.machine.periods, ints(0).reshape(0, 3)
        if periods:
            listed = shares_of(self._workload.requests, by_name=self.is_mapped)
            period, kind, node, nodes = np.array(listed, np.int64).reshape(-1, 4).T
            shares = np.column_stack([period, self.first[kind] + np.maximum(node, 0), nodes])
        closing, places = np.setdiff1d(np.arange(len(periods)), shares[:, 0]), np.arange(len(self.kind))
        whole = np.repeat(closing, len(places)), np.tile(places, len(closing)), np.tile(self.nodes, len(closing))
        shares = np.concatenate([shares, np.column_stack(whole)])
        return shares[np.argsort(shares[:, 0], kind="stable")].T

    def calendar(self, masks: Ints, effects: Mapping[str, Effect]) -> Calendar:
        periods, types, places = self.machine.periods, len(self.types), len(self.kind)
        of_share, share_place, share_nodes = self._shares()
        takes = np.zeros((len(periods) + 1, types), np.int64)
        np.add.at(takes, (of_share, self.kind[share_place]), share_nodes)
        starts: list[Floats] = [starts_of(own, self._workload) for own in periods]
        period, begin = np.repeat(np.arange(len(periods)), [*map(len, starts)]), np.concatenate([[], *starts])
        order = np.argsort(begin, kind="stable")
        period, begin = period[order], begin[order]
        end, last_end = begin + np.array([own.duration for own in periods])[period], np.full(len(periods), -math.inf)
        np.maximum.at(last_end, period, end)
        is_announced = np.array([not isinstance(own, Maintenance) or own.announced for own in periods], bool)

        failures = next((effect for effect in effects.values() if isinstance(effect, FailureEffect)), None)
        failures, place_of_node = failures if self.counts_nodes else None, ints(0)
        if failures:
            kind = failures.nodes.kind
            place_of_node = self.first[kind] + ~self.is_counted[kind] * (
                np.arange(len(kind)) - failures.nodes.first[kind]
            )
        members, speeds = self.members_of(masks), np.array([kind.speed for kind in self.types.values()])
        nodes = members @ self.counts
        return Calendar.zeros(
            places,
            is_used=bool(periods or failures),
            is_stale=True,
            upcoming=Upcoming.zeros(8, gain=ints(8 * len(masks))),
            first_share=np.searchsorted(of_share, np.arange(len(periods) + 1)),
            share_place=share_place,
            share_nodes=share_nodes,
            takes=takes.ravel(),
            last_end=last_end,
            period=period,
            begin=begin,
            end=end,
            announced=np.flatnonzero(is_announced[period]),
            live=ints(len(period)),
            live_later=ints(len(period)),
            closed=ints(types),
            largest=ints(types),
            nodes=nodes,
            open_now=nodes.copy(),
            next_begin=np.full(len(masks), math.inf),
            slowest=np.append(np.where(members, speeds, math.inf).min(axis=1), speeds.min()),
            outages=failures.outages if failures else Outages.zeros(0),
            condition=failures.condition if failures else ints(0),
            place_of_node=place_of_node,
            failed_seen=ints(cast(NodeMap, self._ledger).words if self.is_mapped else 0),
        )
