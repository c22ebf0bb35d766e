"""What each job asks of a machine, as whole numbers: its partition, its nodes and its share of each pool."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim_engine.machine.amounts import demand_for, units
from sim_engine.machine.graph import Edges, edges_of
from sim_engine.machine.limits import Counters, counters_of, max_time_of, user_column
from sim_engine.machine.model import TYPED_GPUS, NodeType, Partition
from sim_engine.machine.nodes import BESIDE_CORES
from sim_engine.machine.routes import Routes, routes_of
from sim_engine.native import Floats, Ints
from sim_engine.workloads.workload import Workload


class Shapes(NamedTuple):
    """Per job: `nodes` equal parts of `part` each, on nodes of the types in the mask `types`; 0 if there are none."""

    nodes: Ints
    part: Ints  # per job and resource
    types: Ints


class Requests:
    """Of one workload on its machine. A machine without nodes counts as one type of node with one core."""

    def __init__(self, workload: Workload) -> None:
        assert workload.machine
        self._workload, self._machine = workload, workload.machine
        self.types = self._machine.nodes or {"": NodeType(count=workload.machine_size)}
        self.counts = np.array([kind.count for kind in self.types.values()])
        kinds = self.types.values()
        self.gpu_types = sorted({name.lower() for kind in kinds for name in kind.gpu_types})
        typed = [TYPED_GPUS + name for name in self.gpu_types if "gpu_type" in workload.jobs.column_names]
        # Where a node's GPUs are all of one type, the type only decides which nodes suit a job, and needs no count.
        alone = [name for name in typed if all(kind.amount_of(name) in (0, kind.gpus) for kind in kinds)]
        names = ("cores", *BESIDE_CORES, *(name for name in typed if name not in alone), *alone)
        self._largest = {name: most for name in names if (most := max(kind.amount_of(name) for kind in kinds))}
        self._capacity = np.array(
            [[self._count(name, kind.amount_of(name)) for name in self._largest] for kind in kinds]
        )
        self.resources = {name: amount for name, amount in self._largest.items() if name not in alone}
        self.capacity = self._capacity[:, : len(self.resources)].copy()  # per type and resource

    def _count(self, resource: str, amount: Floats | float) -> Ints:
        return units(amount, np.inf if resource == "cores" else self._largest[resource])

    @cached_property
    def routes(self) -> Routes | None:
        return routes_of(self._workload)

    def per_route(self, per_job: Callable[[Workload], NDArray[Any]]) -> NDArray[Any]:
        """The values of the jobs in their own partitions, followed by those in any further ones that they list."""
        return per_job(self.routes.workload)[self.routes.row] if self.routes else per_job(self._workload)

    def mask_of(self, partition: Partition) -> int:
        return sum(1 << at for at, name in enumerate(self.types) if name in (partition.nodes or self.types))

    def places_in(self, column: str, names: list[str]) -> Ints:
        """Each job's place among `names`, going by a column; -1 if it is not there."""
        values, codes = self._workload.texts(column)
        places = {name: at for at, name in enumerate(names)}
        return np.array([places.get(value, -1) for value in values])[codes]

    @cached_property
    def named_partition(self) -> Ints:
        if self.routes:
            return self.routes.workload.requests.named_partition[self.routes.row[: len(self._workload)]]
        return self.places_in("partition", list(self._machine.partitions))

    @cached_property
    def partition(self) -> Ints:
        """The one that the job names, else the first that takes it; -1 if it is refused, or there are none."""
        workload, named = self._workload, self.named_partition
        chosen = np.full(len(workload), -1)
        for at, partition in enumerate(self._machine.partitions.values()):
            allowed = (workload.size >= partition.min_size) & (workload.size <= (partition.max_size or np.inf))
            allowed &= (workload.limit <= (partition.max_time or np.inf)) | self.lifts_max_time
            chosen[allowed & (named == at)] = at
            if len(open_ := np.flatnonzero(allowed & (named < 0) & (chosen < 0))):
                shapes = self._shapes(open_, np.full(len(open_), self.mask_of(partition)))
                chosen[open_[shapes.types > 0]] = at
        return chosen

    @cached_property
    def max_time(self) -> Floats:
        """Per job, the longest limit that its named partition, QOS and account allow; infinite if none is set."""
        own = max_time_of(self._workload, self.named_partition)
        times = np.array([partition.max_time or np.inf for partition in self._machine.partitions.values()] + [np.inf])
        return np.where(self.lifts_max_time & (own < np.inf), own, np.minimum(own, times[self.named_partition]))

    @cached_property
    def lifts_max_time(self) -> NDArray[np.bool_]:
        return np.array([qos.lifts_max_time for qos in self._machine.qos.values()] + [False])[self.qos]

    @cached_property
    def partition_types(self) -> Ints:
        masks = [*map(self.mask_of, self._machine.partitions.values()), self.mask_of(Partition())]
        return np.array(masks)[self.partition]

    @cached_property
    def qos(self) -> Ints:
        return self.places_in("qos", list(self._machine.qos))

    @cached_property
    def reservation(self) -> Ints:
        """The one that the job names, else the first that is for its user or account; -1 if there is none."""
        chosen = self.places_in("reservation", list(self._machine.reservations))
        for at, reservation in enumerate(self._machine.reservations.values()):
            owns = self.places_in(user_column(self._workload), list(reservation.users)) >= 0
            owns |= self.places_in("account", list(reservation.accounts)) >= 0
            chosen[owns & (chosen < 0)] = at
        return chosen

    @cached_property
    def pool_capacity(self) -> Ints:
        return np.array([units(capacity, capacity) for capacity in self._machine.pools.values()], np.int64)

    @cached_property
    def pool_demand(self) -> Ints:
        """Per job and pool."""
        columns = [units(self._workload.amounts(name), capacity) for name, capacity in self._machine.pools.items()]
        return np.array(columns, np.int64).reshape(len(columns), len(self._workload)).T.copy()

    @cached_property
    def pool_reach(self) -> Floats:
        """Per pool, the most processors that any job has for each unit of it, with a margin for rounding."""
        with np.errstate(divide="ignore"):
            return (self._workload.size[:, None] / self.pool_demand).max(axis=0) * (1 + 1e-9)

    @cached_property
    def shapes(self) -> Shapes:
        return self._shapes(np.arange(len(self._workload)), self.partition_types)

    @cached_property
    def group(self) -> Ints:
        """A number that jobs share if they ask for the same, whatever their limits."""
        group = np.zeros(len(self._workload), np.int64)
        for column in (
            self.shapes.nodes,
            self.shapes.types,
            self.reservation,
            *self.shapes.part.T,
            *self.pool_demand.T,
        ):
            if column.min() < column.max():
                values, codes = np.unique(column, return_inverse=True)
                group = np.unique(group * len(values) + codes, return_inverse=True)[1]
        return group

    @cached_property
    def top_speed(self) -> Floats:
        """Per job, that of the slowest node that it needs on an empty machine; 0 if no nodes can hold it."""
        speeds, shapes = np.zeros(len(self._workload)), self.shapes
        for speed in sorted({kind.speed for kind in self.types.values()}):
            fast = sum(1 << at for at, kind in enumerate(self.types.values()) if kind.speed >= speed)
            speeds[self.hosts(shapes.types & fast, shapes.nodes, self.counts) > 0] = speed
        return speeds

    @cached_property
    def one_node_per_processor(self) -> bool:
        return bool((self.shapes.nodes == self._workload.size).all())

    @cached_property
    def counters(self) -> Counters:
        """With a row for each route."""
        if not self.routes:
            return counters_of(self._workload)
        apart = self.routes.workload.requests.counters
        return apart._replace(counter=apart.counter[self.routes.row], takes=apart.takes[self.routes.row])

    @cached_property
    def edges(self) -> Edges:
        return edges_of(self._workload)

    def hosts(self, types: Ints, nodes: Ints, counts: Ints) -> Ints:
        """The masks `types` without the whole or the shared types, where `counts` has fewer than `nodes` of those."""
        kept = np.zeros_like(types)
        for shared in (False, True):
            places = [at for at, kind in enumerate(self.types.values()) if kind.shared == shared]
            enough = sum((types >> at & 1) * counts[at] for at in places) >= nodes
            kept |= np.where(enough, types & sum(1 << at for at in places), 0)
        return kept

    def _shapes(self, jobs: Ints, allowed: Ints) -> Shapes:
        """Split each job over the nodes that it states or, if it does not, over the fewest that can hold it."""
        workload = self._workload
        totals = np.column_stack([self._count(name, demand_for(workload, name)[jobs]) for name in self._largest])
        stated = workload.amounts("nodes")[jobs].astype(np.int64) * bool(self._machine.nodes)
        best = Shapes(np.zeros(len(jobs), np.int64), np.zeros_like(totals), np.zeros(len(jobs), np.int64))
        for capacity in np.unique(self._capacity, axis=0):
            nodes = np.where(stated > 0, stated, (-(-totals // np.maximum(capacity, 1))).max(axis=1))
            part = -(-totals // nodes[:, None])
            holds = sum((part <= own).all(axis=1).astype(np.int64) << at for at, own in enumerate(self._capacity))
            types = self.hosts(allowed & holds, nodes, self.counts)
            better = (types > 0) & ((best.types == 0) | (nodes < best.nodes))
            best.nodes[better], best.part[better], best.types[better] = nodes[better], part[better], types[better]
        return best._replace(part=np.ascontiguousarray(best.part[:, : len(self.resources)]))
