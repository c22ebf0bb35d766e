"""The features of machines and workloads that a rule can name. A stage's file may add one that only it needs."""

from collections.abc import Callable
from typing import Any

from sim_engine.workloads.nodes import has_shared_nodes, node_count
from sim_engine.workloads.workload import Workload

FEATURES: dict[str, Callable[[Workload], Any]] = {}


def feature(phrase: str, is_present: Callable[[Workload], Any]) -> str:
    """Register a feature under a phrase of several words, and return that phrase for use in rules."""
    FEATURES[phrase] = is_present
    return phrase


def machine_feature(phrase: str, is_present: Callable[[Any], Any]) -> str:
    """As `feature`, for a function of the described machine. A plain count of processors never has the feature."""
    return feature(phrase, lambda workload: workload.machine and is_present(workload.machine))


def column_feature(column: str) -> str:
    return feature(f"the column '{column}'", lambda workload: column in workload.jobs.column_names)


def needs_node_plan(workload: Workload) -> bool:
    """Whether anything but pools, usage limits and dependencies can keep a job from free processors."""
    if not (machine := workload.machine):
        return False
    kind, *others = workload.requests.types.values()
    if machine.periods or workload.requests.routes or others or kind.shared or kind.speed != 1 or kind.cores > 1:
        return True
    return bool(machine.nodes) and not workload.requests.one_node_per_processor


SHARED_NODES = feature("shared nodes", has_shared_nodes)
MULTICORE_NODES = feature("nodes of several cores", lambda workload: node_count(workload) != workload.machine_size)
NODE_TYPES = machine_feature("several types of node", lambda machine: len(machine.nodes) > 1)
DESCRIBED_NODES = machine_feature("described nodes", lambda machine: machine.nodes)
POOLS = machine_feature("pools of resources", lambda machine: machine.pools)
PARTITIONS = machine_feature("described partitions", lambda machine: machine.partitions)
QOS = machine_feature("described QOS", lambda machine: machine.qos)
MAINTENANCE = machine_feature("maintenance periods", lambda machine: machine.maintenance)
RESERVATIONS = machine_feature("advance reservations", lambda machine: machine.reservations)
USAGE_LIMITS = feature("usage limits", lambda workload: workload.machine and len(workload.requests.counters.by_size))
NODE_PLAN = feature(
    "a machine with maintenance, reservations, jobs that list several partitions, or nodes that are shared, unequal "
    "or have several cores",
    needs_node_plan,
)

USERS = feature("the column 'user'", lambda workload: workload.has_users)
JOB_CLASSES = column_feature("job_class")
ON_DEMAND_JOBS = feature("on-demand jobs", lambda workload: workload.on_demand.any())
WORKFLOWS = feature("the column 'workflow'", lambda workload: workload.has_workflows)
MOLDABLE_TASKS = column_feature("parallelism")
