"""What each job asks of a machine, as whole numbers: its partition, its nodes and its share of each pool."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, Generic, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine.machine.limits import Partition
from sim_engine.machine.node_types import NodeType
from sim_engine.machine.resources import BESIDE_CORES, GRES, TYPED_GPUS
from sim_engine.native import Floats, Ints
from sim_engine.workloads.arrays import groups, numbers, places_in, user_column
from sim_engine.workloads.columns import set_columns
from sim_engine.workloads.job_table import STARTED_AT, AnyJobs
from sim_engine.workloads.on_machine.amounts import Shapes, demand_for, units
from sim_engine.workloads.on_machine.constraints import types_meeting_constraints
from sim_engine.workloads.on_machine.dependencies import Edges, edges_of
from sim_engine.workloads.on_machine.limits import JobCounters, counters_of, max_time_of
from sim_engine.workloads.on_machine.uneven import UnevenJobs, is_enough, tasks_per_node


class PartitionRoutes(NamedTuple):
    """A route is one job in one partition. Route j is job j in its own partition, and any further routes follow."""

    requests: "ResourceRequests[Any]"  # of a table with a row for each job and each partition that it lists
    row: Ints  # per route: its row in that table
    job: Ints  # per route


class ResourceRequests(Generic[AnyJobs]):
    """What a table's jobs ask of its machine. A machine without `nodes` counts as one type of node with one core."""

    def __init__(self, workload: AnyJobs, is_own: NDArray[np.bool_] | bool = True) -> None:
        """In a table with a row for each partition that a job lists, `is_own` marks the one that the log gives it."""
        assert workload.machine
        self._is_own = is_own
        self.workload, self.machine = workload, workload.machine
        self.types = self.machine.nodes or {"": NodeType(count=workload.machine_size)}
        self.counts = np.array([kind.count for kind in self.types.values()])
        kinds = self.types.values()
        self.gpu_types = sorted({name.lower() for kind in kinds for name in kind.gpu_types})
        typed = [TYPED_GPUS + name for name in self.gpu_types if "gpu_type" in workload.jobs.column_names]
        # Where a node's GPUs are all of one type, the type only decides which nodes suit a job, and needs no count.
        alone = [name for name in typed if all(kind.amount_of(name) in (0, kind.gpus) for kind in kinds)]
        gres = sorted({GRES + name.lower() for kind in kinds for name in kind.gres} & workload.column_names)
        names = ("cores", *BESIDE_CORES, *gres, *(name for name in typed if name not in alone), *alone)
        self._largest = {name: most for name in names if (most := max(kind.amount_of(name) for kind in kinds))}
        self._capacity = np.array(
            [[self._count(name, kind.amount_of(name)) for name in self._largest] for kind in kinds]
        )
        self.resources = {name: amount for name, amount in self._largest.items() if name not in alone}
        self.capacity = self._capacity[:, : len(self.resources)].copy()  # per type and resource

    def _count(self, resource: str, amount: Floats | float) -> Ints:
        return units(amount, np.inf if resource == "cores" else self._largest[resource])

    @cached_property
    def routes(self) -> PartitionRoutes | None:
        """None if no job lists several partitions.

        A job's own partition is the one in the column `partition` if the job can run there, else the first that can.
        """
        if not (listed := _listed_partitions(self.workload)):
            return None
        table, job, is_named = listed
        apart = ResourceRequests(table, is_named)
        can_run = (apart.partition >= 0) & (apart.shapes.types > 0) & ~apart.counters.too_large(table.size)
        own = np.lexsort((~is_named, ~can_run, job))[np.searchsorted(job, np.arange(len(self.workload)))]
        can_run[own] = False
        row = np.concatenate([own, np.flatnonzero(can_run)])
        return PartitionRoutes(apart, row, job[row])

    def per_route(self, per_job: Callable[[AnyJobs], NDArray[Any]]) -> NDArray[Any]:
        """The values of the jobs in their own partitions, followed by those in any further ones that they list."""
        return per_job(self.routes.requests.workload)[self.routes.row] if self.routes else per_job(self.workload)

    def mask_of(self, partition: Partition) -> int:
        return sum(1 << at for at, name in enumerate(self.types) if name in (partition.nodes or self.types))

    @cached_property
    def named_partition(self) -> Ints:
        if self.routes:
            return self.routes.requests.named_partition[self.routes.row[: len(self.workload)]]
        return places_in(self.workload, "partition", self.machine.partitions)

    @cached_property
    def has_started(self) -> NDArray[np.bool_]:
        """Per job, whether a recorded state shows that it has started."""
        return numbers(self.workload, STARTED_AT) >= 0

    @cached_property
    def partition(self) -> Ints:
        """Per job, the partition that it names, else the first that accepts it; -1 if none does, or there are none.

        A job that has started is never refused for its size or its time.
        """
        workload, named = self.workload, self.named_partition
        chosen = np.full(len(workload), -1)

        def offer(at: int, partition: Partition, allowed: NDArray[np.bool_]) -> None:
            chosen[allowed & (named == at)] = at
            if len(open_ := np.flatnonzero(allowed & (named < 0) & (chosen < 0))):
                shapes = self._shapes(open_, np.full(len(open_), self.mask_of(partition)))
                chosen[open_[shapes.types > 0]] = at

        for at, partition in enumerate(self.machine.partitions.values()):
            allowed = (workload.size >= partition.min_size) & (workload.size <= (partition.max_size or np.inf))
            offer(at, partition, allowed & ((workload.limit <= (partition.max_time or np.inf)) | self.lifts_max_time))
        if (is_past := self.has_started & self._is_own & (chosen < 0)).any():
            for at, partition in enumerate(self.machine.partitions.values()):
                offer(at, partition, is_past)
        return chosen

    @cached_property
    def max_time(self) -> Floats:
        """Per job, the longest limit that its named partition, QOS and account allow; infinite if none is set."""
        own = max_time_of(self.workload, self.named_partition)
        times = np.array([partition.max_time or np.inf for partition in self.machine.partitions.values()] + [np.inf])
        return np.where(self.lifts_max_time & (own < np.inf), own, np.minimum(own, times[self.named_partition]))

    @cached_property
    def lifts_max_time(self) -> NDArray[np.bool_]:
        return np.array([qos.lifts_max_time for qos in self.machine.qos.values()] + [False])[self.qos]

    @cached_property
    def partition_types(self) -> Ints:
        masks = [*map(self.mask_of, self.machine.partitions.values()), self.mask_of(Partition())]
        return np.array(masks)[self.partition]

    @cached_property
    def qos(self) -> Ints:
        return places_in(self.workload, "qos", self.machine.qos)

    @cached_property
    def names_reservation(self) -> NDArray[np.bool_]:
        return places_in(self.workload, "reservation", self.machine.reservations) >= 0

    @cached_property
    def reservation(self) -> Ints:
        """Per job, the reservation that it names, else the first for its user or account; -1 if there is none."""
        chosen = places_in(self.workload, "reservation", self.machine.reservations)
        for at, reservation in enumerate(self.machine.reservations.values()):
            owns = places_in(self.workload, user_column(self.workload), reservation.users) >= 0
            owns |= places_in(self.workload, "account", reservation.accounts) >= 0
            chosen[owns & (chosen < 0)] = at
        return chosen

    @cached_property
    def pool_capacity(self) -> Ints:
        return np.array([units(capacity, capacity) for capacity in self.machine.pools.values()], np.int64)

    @cached_property
    def pool_demand(self) -> Ints:
        """Per job and pool."""
        columns = [units(self.workload.amounts(name), capacity) for name, capacity in self.machine.pools.items()]
        return np.array(columns, np.int64).reshape(len(columns), len(self.workload)).T.copy()

    @cached_property
    def pool_reach(self) -> Floats:
        """Per pool, the most processors that any job has for each unit of it, with a margin for rounding."""
        with np.errstate(divide="ignore"):
            return (self.workload.size[:, None] / self.pool_demand).max(axis=0) * (1 + 1e-9)

    @cached_property
    def shapes(self) -> Shapes:
        return self._shapes(np.arange(len(self.workload)), self.partition_types)

    @cached_property
    def _constrained_types(self) -> Ints:
        return types_meeting_constraints(self.workload, self.types)

    @cached_property
    def uneven(self) -> UnevenJobs:
        """The jobs whose tasks may be spread unevenly, and that an idle machine can hold in that way."""
        workload, task = self.workload, self.workload.amounts("task_cores").astype(np.int64)
        jobs = np.flatnonzero((task > 0) & (workload.size > task))
        size = workload.size[jobs]
        tasks = np.where(size % task[jobs] == 0, size // task[jobs], size)
        nodes = np.where(workload.flags("any_nodes")[jobs], 0, self.shapes.nodes[jobs])
        totals, scaled = self._totals(jobs), self._scaled
        nodes = np.where(totals[:, scaled:].any(axis=1), self.shapes.nodes[jobs], nodes)  # GPUs come by the node
        is_scaled = np.arange(totals.shape[1]) < scaled
        part = -(-totals // np.where(is_scaled, tasks[:, None], np.maximum(nodes, 1)[:, None]))

        allowed = (self.partition_types & self._constrained_types)[jobs]
        _, example, alike = np.unique(groups(allowed, nodes, tasks, *part.T), return_index=True, return_inverse=True)
        room = self._room(allowed[example], part[example], self._capacity)
        types = (room > 0) @ (1 << np.arange(len(self.types)))
        kept = is_enough(room, self.counts, nodes[example], tasks[example])[alike] & (nodes < tasks)
        return UnevenJobs(jobs[kept], nodes[kept], tasks[kept], part[kept, : len(self.resources)], types[alike][kept])

    @property
    def _scaled(self) -> int:
        """How many of the first resources a job needs for each task, and not for each node."""
        return 1 + ("memory" in self.resources)

    def _room(self, types: Ints, part: Ints, capacity: Ints) -> Ints:
        return tasks_per_node(part, capacity, self._scaled) * (types[:, None] >> np.arange(len(self.types)) & 1)

    def can_hold(self, counts: Ints, types: Ints, nodes: Ints, tasks: Ints, part: Ints) -> NDArray[np.bool_]:
        """Per row, whether `counts` idle nodes of each type hold a job that is described as in `UnevenJobs`."""
        return is_enough(self._room(types, part, self.capacity), counts, nodes, tasks)

    @cached_property
    def group(self) -> Ints:
        """A number that jobs share if they ask for the same, whatever their limits."""
        shapes = self.shapes
        return groups(shapes.nodes, shapes.types, self.reservation, *shapes.part.T, *self.pool_demand.T)

    @cached_property
    def top_speed(self) -> Floats:
        """Per job, the speed of the slowest node that it needs on an empty machine; 0 if no nodes can hold it."""
        speeds, shapes = np.zeros(len(self.workload)), self.shapes
        for speed in sorted({kind.speed for kind in self.types.values()}):
            fast = sum(1 << at for at, kind in enumerate(self.types.values()) if kind.speed >= speed)
            speeds[self.hosts(shapes.types & fast, shapes.nodes, self.counts) > 0] = speed
        return speeds

    @cached_property
    def one_node_per_processor(self) -> bool:
        return bool((self.shapes.nodes == self.workload.size).all())

    @cached_property
    def counters(self) -> JobCounters:
        """The limits on running jobs, with a row for each route."""
        if not self.routes:
            return counters_of(self.workload, self.partition, self.shapes)
        return self.routes.requests.counters.of_rows(self.routes.row)

    @cached_property
    def edges(self) -> Edges:
        return edges_of(self.workload)

    def hosts(self, types: Ints, nodes: Ints, counts: Ints) -> Ints:
        """Narrow the masks `types`: drop the whole or the shared types where `counts` has under `nodes` of them."""
        kept = np.zeros_like(types)
        for shared in (False, True):
            places = [at for at, kind in enumerate(self.types.values()) if kind.shared == shared]
            enough = sum((types >> at & 1) * counts[at] for at in places) >= nodes
            kept |= np.where(enough, types & sum(1 << at for at in places), 0)
        return kept

    def _totals(self, jobs: Ints) -> Ints:
        return np.column_stack([self._count(name, demand_for(self.workload, name)[jobs]) for name in self._largest])

    def _shapes(self, jobs: Ints, allowed: Ints) -> Shapes:
        """Split each job over the nodes that it states or, if it does not, over the fewest that can hold it.

        A job whose tasks may be spread unevenly gets the fewest nodes too, if equal parts would fit nowhere.
        """
        workload = self.workload
        is_free = workload.flags("any_nodes") | (not self.machine.nodes)
        stated = np.where(is_free, 0, workload.amounts("nodes"))[jobs].astype(np.int64)
        totals, allowed = self._totals(jobs), allowed & self._constrained_types[jobs]
        _, example, alike = np.unique(groups(allowed, stated, *totals.T), return_index=True, return_inverse=True)
        shapes = Shapes(*(own[alike] for own in self._split(totals[example], stated[example], allowed[example])))
        if len(again := np.flatnonzero((shapes.types == 0) & (workload.amounts("task_cores")[jobs] > 0))):
            for own, other in zip(shapes, self._split(totals[again], 0 * again, allowed[again]), strict=True):
                own[again] = other
        return shapes

    def _split(self, totals: Ints, stated: Ints, allowed: Ints) -> Shapes:
        best = Shapes(np.zeros(len(totals), np.int64), np.zeros_like(totals), np.zeros(len(totals), np.int64))
        for capacity in np.unique(self._capacity, axis=0):
            nodes = np.where(stated > 0, stated, (-(-totals // np.maximum(capacity, 1))).max(axis=1))
            part = -(-totals // nodes[:, None])
            holds = sum((part <= own).all(axis=1).astype(np.int64) << at for at, own in enumerate(self._capacity))
            types = self.hosts(allowed & holds, nodes, self.counts)
            better = (types > 0) & ((best.types == 0) | (nodes < best.nodes))
            best.nodes[better], best.part[better], best.types[better] = nodes[better], part[better], types[better]
        return best._replace(part=np.ascontiguousarray(best.part[:, : len(self.resources)]))


def _listed_partitions(workload: AnyJobs) -> tuple[AnyJobs, Ints, NDArray[np.bool_]] | None:
    """A table with a row for each job and each partition that it lists, or None if no job lists several.

    With it come each row's job, and whether the row's partition is the one in the job's column `partition`.
    """
    assert workload.machine
    known = workload.machine.partitions
    (names, name_codes), (lists, list_codes) = workload.texts("partition"), workload.texts("partitions")
    if not (known and any("," in text and text not in known for text in (*names, *lists))):
        return None
    pairs, codes = np.unique(name_codes * len(lists) + list_codes, return_inverse=True)
    offers = []
    for pair in pairs:
        name, listed = names[pair // len(lists)], lists[pair % len(lists)].split(",")
        listed = listed if name in listed or not name else name.split(",")  # the site has moved a job that is elsewhere
        usable = [own for own in dict.fromkeys(listed) if own in known]
        offers.append([(own, own == name) for own in usable or [name]])
    offered, is_named = zip(*(offer for own in offers for offer in own), strict=True)
    widths = np.array([len(own) for own in offers])
    job = np.repeat(np.arange(len(workload)), widths[codes])
    first = np.cumsum(widths[codes]) - widths[codes]
    offer = (np.cumsum(widths) - widths)[codes][job] + np.arange(len(job)) - first[job]

    jobs = workload.jobs.select([name for name in workload.jobs.column_names if name != "partitions"]).take(job)
    partition = pa.array([name if name in known else "" for name in offered]).take(offer)
    return replace(workload, jobs=set_columns(jobs, {"partition": partition})), job, np.array(is_named)[offer]
