"""A quicker model of a machine with shared nodes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sim_engine.machine.machine import read_machine
from sim_engine.native import Floats
from sim_engine.workloads.columns import set_columns
from sim_engine.workloads.nodes import has_shared_nodes
from sim_engine.workloads.workload import Workload

_MOST_POOLS = 64


def pooled(workload: Workload) -> Workload:
    """The same jobs, where each type of node is a count of cores, and the nodes' other resources are pools.

    That leaves out how jobs pack onto nodes. A job keeps its real share of the nodes, for its priority. A workload is
    returned as it is if its machine shares no node, or if limits, reservations or lists of partitions need nodes.
    """
    machine = workload.machine
    if machine is None or not has_shared_nodes(workload):
        return workload
    if "nodes" in machine.limited_resources or any(map(machine.named_by, machine.periods)) or workload.requests.routes:
        return workload
    keys, requests = machine.model_dump(exclude_defaults=True), workload.requests
    columns: dict[str, object] = {"node_share": requests.shapes.nodes / requests.counts.sum()}
    pools = keys.setdefault("pools", {})
    for name, capacity, demand in _pools(workload):
        if len(pools) < _MOST_POOLS:
            pools[name], columns[name] = capacity, demand
    keys["nodes"] = {
        name: {"count": kind.count * kind.cores, "speed": kind.speed} for name, kind in machine.nodes.items()
    }
    for period in (*keys.get("maintenance", ()), *keys.get("reservations", {}).values()):
        period["nodes"] = {name: count * machine.nodes[name].cores for name, count in period.get("nodes", {}).items()}

    if machine.partitions and (requests.named_partition < 0).any():  # as routed by the real nodes
        columns["partition"] = np.array(list(machine.partitions))[requests.partition]
    jobs = workload.jobs.select([name for name in workload.jobs.column_names if name != "nodes"])
    return replace(workload, jobs=set_columns(jobs, columns), machine=read_machine(keys))


def _pools(workload: Workload) -> Iterator[tuple[str, float, Floats]]:
    """Each pool's name, its capacity and every job's demand. The pools of the busiest nodes come first.

    The types of node that some job may use have a pool of each resource. It serves the jobs that can use no other
    type, so the GPUs of one partition are not lent to another.
    """
    requests = workload.requests
    shapes = requests.shapes
    for mask, _ in Counter(shapes.types.tolist()).most_common():
        inside = shapes.types & ~mask == 0
        counts = requests.counts * (mask >> np.arange(len(requests.counts)) & 1)
        for place, resource in enumerate(requests.resources):
            is_cores = resource == "cores"
            demand = (workload.size if is_cores else shapes.part[:, place] * shapes.nodes) * inside.astype(float)
            # Cores are counted by type already, which is enough for jobs that can use all of their partition.
            if (requests.partition_types[inside] & ~mask if is_cores else demand).any():
                yield f"{resource}_of_types_{mask}", float(counts @ requests.capacity[:, place].astype(float)), demand
