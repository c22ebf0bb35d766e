"""A metric of fairness: the Gini coefficient of the users' mean bounded slowdowns."""

import numpy as np
import pyarrow as pa

from schedlab import metric


@metric(better="lower")
def gini(jobs: pa.Table) -> float:
    """The Gini coefficient of the users' mean bounded slowdowns: 0 if all fare alike, and near 1 if one suffers."""
    users = jobs.group_by("user").aggregate([("bounded_slowdown", "mean")])
    slowdowns = np.sort(users["bounded_slowdown_mean"].to_numpy())
    ranks = np.arange(1, len(slowdowns) + 1)
    return (2 * ranks - len(slowdowns) - 1) @ slowdowns / (len(slowdowns) * slowdowns.sum())
