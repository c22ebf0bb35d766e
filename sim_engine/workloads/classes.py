"""Classes of job, told apart by what is requested at submission.

These are rules and not clusters: clustering finds as many groups as it is asked for in any log, and a group's meaning
changes from log to log. A rule can be checked by eye, and finds nothing where there is nothing.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine.base.units import format_bytes
from sim_engine.machine.resources import IN_BYTES
from sim_engine.workloads.arrays import demand_names
from sim_engine.workloads.workload import Workload

CLASSES = ("gpu", "capability", "data-heavy", "capacity")  # a job is in the first whose rule it meets

_CAPABILITY_PARTS = 5  # a fifth of the machine
_HEAVY_FACTOR = 4
_HEAVY_FLOOR = 4.0 * 2**30  # bytes per processor; less is not heavy, however little the others ask for


class Classification(NamedTuple):
    place: NDArray[np.int64]  # per job, in CLASSES
    rules: dict[str, str]  # per class that can be told, in words and with this log's numbers
    missing: dict[str, tuple[str, ...]]  # per class that cannot be told: the columns of which it needs one

    @property
    def names(self) -> pa.Array:
        return pa.array(CLASSES).take(self.place)


def classify(workload: Workload) -> Classification:
    """Each job's class. Run times, waits and outcomes play no part."""
    rules, missing = {}, dict[str, tuple[str, ...]]()
    if "gpus" in workload.jobs.column_names:
        rules["gpu"] = "asks for a GPU"
    else:
        missing["gpu"] = ("gpus",)

    wide = max(2, math.ceil(workload.machine_size / _CAPABILITY_PARTS))
    rules["capability"] = f"{wide:,} processors or more"

    heavy = np.zeros(len(workload), bool)
    thresholds = {name: _heavy_threshold(workload, name) for name in demand_names(workload) if name in IN_BYTES}
    for name, threshold in thresholds.items():
        heavy |= workload.amounts(name) >= threshold * workload.size
    if thresholds:
        amounts = " or ".join(f"{format_bytes(threshold)} of {name}" for name, threshold in thresholds.items())
        rules["data-heavy"] = f"at least {amounts} per processor"
    else:
        missing["data-heavy"] = IN_BYTES

    rules["capacity"] = "all other jobs"
    place = np.select([workload.amounts("gpus") > 0, workload.size >= wide, heavy], [0, 1, 2], 3)
    return Classification(place, rules, missing)


def either(columns: Sequence[str]) -> str:
    """Words for a choice of columns, such as "the column memory or ssd"."""
    return f"the column {' or '.join(filter(None, (', '.join(columns[:-1]), columns[-1])))}"


def _heavy_threshold(workload: Workload, name: str) -> float:
    """The demand per processor above which a job is data-heavy: a multiple of the median. Memory of 0 is unstated."""
    amount = workload.amounts(name) / workload.size
    stated = amount > 0 if name == "memory" else np.ones(len(amount), bool)
    usual = np.quantile(amount[stated], 0.5, weights=workload.size[stated], method="inverted_cdf")
    return max(_HEAVY_FLOOR, _HEAVY_FACTOR * float(usual))
