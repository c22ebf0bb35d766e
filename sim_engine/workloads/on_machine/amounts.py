"""Jobs' demands for resources, and the whole units in which they are counted."""

from typing import NamedTuple

import numpy as np

from sim_engine.machine.resources import MAX_AMOUNT, TYPED_GPUS
from sim_engine.native import Floats, Ints
from sim_engine.workloads.job_table import JobTable

_FINE = 1000  # parts into which one unit of a small resource, such as a GPU, can be divided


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
