"""What jobs ask of each resource that the whole machine shares: its processors first, then its pools."""

import numpy as np

from sim_engine.core.state import View
from sim_engine.native import Block, Ints, compiled, inlined, ints
from sim_engine.workloads.workload import Workload

PROCESSORS = "processors"


class Demands(Block):
    """Whole numbers, in the units that the ledger counts."""

    capacity: Ints  # per resource
    amount: Ints  # per job and resource
    used: Ints  # per resource, as of the last `count_use`


def resource_names(workload: Workload) -> tuple[str, ...]:
    return PROCESSORS, *(workload.machine.pools if workload.machine else ())


def demands_of(workload: Workload, names: tuple[str, ...] | None = None) -> Demands:
    """For the resources named, which the machine must have; by default for all."""
    capacity, amount = np.array([workload.machine_size]), workload.size[:, None]
    if workload.machine and workload.machine.pools:
        capacity = np.append(capacity, workload.requests.pool_capacity)
        amount = np.column_stack([amount, workload.requests.pool_demand])
    known = resource_names(workload)
    places = [known.index(name) for name in names or known]
    return Demands(capacity=capacity[places], amount=amount[:, places].ravel(), used=ints(len(places)))


@inlined
def amount_of(demands: Demands, job: int, resource: int) -> int:
    return demands.amount[job * len(demands.capacity) + resource]


@inlined
def share_of(demands: Demands, job: int, resource: int) -> float:
    return amount_of(demands, job, resource) / demands.capacity[resource]


@compiled
def count_use(demands: Demands, view: View) -> None:
    for resource in range(len(demands.capacity)):
        demands.used[resource] = 0
        for at in range(view.running_count):
            demands.used[resource] += amount_of(demands, view.running[at], resource)
