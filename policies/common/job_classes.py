"""The classes of job that policies tell apart, from the column `job_class`."""

from collections.abc import Mapping

import numpy as np

from sim_engine.combinations.features import JOB_CLASSES
from sim_engine.combinations.rules import Needs
from sim_engine.native import Floats
from sim_engine.workloads.job_table import ON_DEMAND
from sim_engine.workloads.workload import Workload

BATCH_CLASSES = ("capability", "capacity", "gpu", "data_heavy", "other")
"""As parameters spell them. `other` is every job of no such class that is not on-demand."""

NEEDS_CLASSES = Needs(
    JOB_CLASSES,
    "it treats each class of job differently",
    "Map a column of the log to it, or have the classes identified with add.classes=true.",
)


def by_class(workload: Workload, values: Mapping[str, float], on_demand: float) -> Floats:
    """Each job's value, from one per batch class."""
    names, codes = workload.texts("job_class")
    own = [on_demand if name == ON_DEMAND else values.get(name.replace("-", "_"), values["other"]) for name in names]
    return np.array(own, np.float64)[codes]
