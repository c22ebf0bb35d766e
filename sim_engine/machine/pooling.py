"""A quicker model of a machine with shared nodes."""

from dataclasses import replace

import numpy as np

from sim_engine.machine.model import read_machine
from sim_engine.machine.nodes import has_shared_nodes, node_totals
from sim_engine.workloads.workload import Workload


def pooled(workload: Workload) -> Workload:
    """The same jobs, where each type of node is a pool of cores, and memory and GPUs are pools of the whole machine.

    That leaves out how jobs pack onto nodes. A workload whose machine shares no node is returned as it is.
    """
    machine = workload.machine
    if machine is None or not has_shared_nodes(workload):
        return workload
    keys = machine.model_dump(exclude_defaults=True)
    for name, total in node_totals(workload).items():
        if total and workload.amounts(name).any():
            keys["pools"] = {name: total} | keys.get("pools", {})
    keys["nodes"] = {
        name: {"count": kind.count * kind.cores, "speed": kind.speed} for name, kind in machine.nodes.items()
    }
    for window in (*keys.get("maintenance", ()), *keys.get("reservations", {}).values()):
        window["nodes"] = {name: count * machine.nodes[name].cores for name, count in window.get("nodes", {}).items()}

    jobs = workload.jobs.select([name for name in workload.jobs.column_names if name not in ("nodes", "partition")])
    if machine.partitions:  # as routed by the real nodes
        jobs = jobs.append_column("partition", [np.array(list(machine.partitions))[workload.requests.partition]])
    return replace(workload, jobs=jobs, machine=read_machine(keys))
