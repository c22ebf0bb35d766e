"""Jobs' demands for resources, and the whole units in which they are counted."""

from typing import NamedTuple

import numpy as np

from sim_engine.machine.resources import GRES, MAX_AMOUNT, TYPED_GPUS
from sim_engine.native import Floats, Ints
from sim_engine.workloads.job_table import JobTable

_FINE = 1000  # parts into which one unit of a small resource, such as a GPU, can be divided


_GIGABYTE = 1 << 30


class Shapes(NamedTuple):
    """Per job: `nodes` equal parts of `part` each, on nodes of the types in the mask `types`; 0 if there are none."""

    nodes: Ints
    part: Ints  # per job and resource
    types: Ints


def units(amount: Floats | float, capacity: float) -> Ints:
    """Amounts in the whole units in which a resource of this capacity is counted, rounded up."""
    scaled = np.multiply(amount, _FINE if capacity < 1e9 else 1)
    return np.ceil(np.minimum(scaled, 2 * MAX_AMOUNT) - 1e-6).astype(np.int64)


def demand_for(workload: JobTable, resource: str) -> Floats:
    """Each job's demand. `gpus:a100` stands for the GPUs of the jobs that ask for that type."""
    if not resource.startswith(TYPED_GPUS):
        return workload.amounts("size" if resource == "cores" else resource)
    kinds, codes = workload.texts("gpu_type")
    asks = np.array([TYPED_GPUS + kind.lower() == resource.lower() for kind in kinds])
    return workload.amounts("gpus") * asks[codes]


def billing_of(workload: JobTable, partition: Ints, nodes: Ints) -> Floats:
    """What each job is charged for a second in this partition and on this many nodes, before its QOS's factor."""
    assert workload.machine
    billed = workload.amounts("size")
    for at, section in enumerate(workload.machine.partitions.values()):
        if not (section.billing and (members := partition == at).any()):
            continue
        of_nodes, others = np.zeros((2, np.count_nonzero(members)))
        for name, weight in section.billing.items():
            amount = (nodes if name == "nodes" else demand_for(workload, name))[members]
            term = weight * amount / (_GIGABYTE if name in ("memory", "burst_buffer") else 1)
            is_on_nodes = name in ("cores", "memory", "nodes", "gpus") or name.startswith((TYPED_GPUS, GRES))
            if is_on_nodes and workload.machine.billing_rule == "max":
                of_nodes = np.maximum(of_nodes, term)
            else:
                others += term
        billed[members] = of_nodes + others
    return billed
