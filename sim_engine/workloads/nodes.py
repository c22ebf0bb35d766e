"""The nodes of a workload's machine. Where none are described, each processor is one."""

from sim_engine.machine.resources import BESIDE_CORES
from sim_engine.native import Ints
from sim_engine.workloads.workload import Workload


def node_totals(workload: Workload) -> dict[str, float]:
    """The memory, GPUs and local storage of all nodes together."""
    kinds = workload.machine.nodes.values() if workload.machine else ()
    return {name: sum(kind.count * getattr(kind, name) for kind in kinds) for name in BESIDE_CORES}


def node_count(workload: Workload) -> int:
    nodes = workload.machine.nodes if workload.machine else {}
    return sum(kind.count for kind in nodes.values()) or workload.machine_size


def nodes_per_job(workload: Workload) -> Ints:
    return workload.requests.shapes.nodes if workload.machine else workload.size


def has_shared_nodes(workload: Workload) -> bool:
    return bool(workload.machine and any(kind.shared for kind in workload.machine.nodes.values()))
