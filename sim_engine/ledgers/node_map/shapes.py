"""What each job asks of nodes, as tasks. Jobs that ask for the same form a group, and share one row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sim_engine.ledgers.node_map.layout import Shapes
from sim_engine.native import Ints
from sim_engine.workloads.arrays import groups
from sim_engine.workloads.on_machine.requests import ResourceRequests

_FIELDS = ("nodes", "tasks", "types", "exclusive", "least_loaded", "reservation", "confined")


def _rows(requests: ResourceRequests[Any]) -> Ints:
    """Per job, the values of `_FIELDS`, followed by its part of each resource."""
    workload, shapes, partitions = requests.workload, requests.shapes, requests.machine.partitions.values()
    nodes, tasks, part, types = shapes.nodes.copy(), shapes.nodes.copy(), shapes.part.copy(), shapes.types.copy()
    if len((uneven := requests.uneven).jobs):
        nodes[uneven.jobs], tasks[uneven.jobs] = uneven.nodes, uneven.tasks
        part[uneven.jobs], types[uneven.jobs] = uneven.part, uneven.types

    def of_partition(key: str) -> Ints:
        return np.array([getattr(own, key) for own in partitions] + [False], np.int64)[requests.partition]

    exclusive = of_partition("exclusive") | workload.flags("exclusive")
    confined = requests.names_reservation
    columns = nodes, tasks, types, exclusive, of_partition("least_loaded"), requests.reservation, confined
    return np.column_stack([*columns, part])


def task_shapes(requests: ResourceRequests[Any], of_type: Ints, reserved: Sequence[Ints]) -> tuple[Shapes, Ints]:
    """The shapes, and each route's group. `reserved` has the number of nodes of each type in each reservation."""
    rows = requests.per_route(lambda jobs: _rows(jobs.requests))
    pools = requests.per_route(lambda jobs: jobs.requests.pool_demand)
    group = groups(*(column for column in (*rows.T, *pools.T) if column.min() < column.max()), rows[:, 0])
    example = np.zeros(group.max() + 1, np.int64)
    example[group] = np.arange(len(group))
    fields = dict(zip(_FIELDS, rows[example].T, strict=False))
    part = rows[example, len(_FIELDS) :]

    for number, counts in enumerate(reserved):  # a job that its reservation could never hold does not wait for it
        own = np.flatnonzero(fields["reservation"] == number)
        holds = requests.can_hold(counts, fields["types"][own], fields["nodes"][own], fields["tasks"][own], part[own])
        fields["reservation"][own[~holds]], fields["confined"][own[~holds]] = -1, 0

    suits = fields["types"][:, None] >> np.arange(len(of_type)) & 1
    most_cores = (suits * requests.capacity[:, 0]).max(axis=1)
    fields["slowest"] = np.where(suits, [kind.speed for kind in requests.types.values()], np.inf).min(axis=1)
    fields["fewest"] = np.maximum(fields["nodes"], -(-fields["tasks"] // (most_cores // part[:, 0])))
    shared = sum(kind.shared << at for at, kind in enumerate(requests.types.values()))
    fields["needs_idle"] = fields["exclusive"] | (part[:, 0] == most_cores) | (fields["types"] & shared == 0)
    masks, which = np.unique(fields["types"], return_inverse=True)
    sets = [np.bitwise_or.reduce(of_type[mask >> np.arange(len(of_type)) & 1 == 1]) for mask in masks]
    return Shapes(**fields, part=part.ravel(), allowed=which * of_type.shape[1], sets=np.concatenate(sets)), group
