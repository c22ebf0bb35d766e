"""Jobs whose tasks may be spread unevenly over nodes, as those of `sbatch -n 40` are."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim_engine.native import Ints


class UnevenJobs(NamedTuple):
    """Per such job: `tasks` of `part` each, on exactly `nodes` nodes of the types in `types`, or on any number if 0.

    A task has its share of the cores and the memory. The other resources in `part` are for each node.
    """

    jobs: Ints
    nodes: Ints
    tasks: Ints
    part: Ints
    types: Ints


def tasks_per_node(part: Ints, capacity: Ints, scaled: int) -> Ints:
    """Per job and type, how many tasks an idle node holds. The first `scaled` resources are needed for each task."""
    room = np.full((len(part), len(capacity)), np.iinfo(np.int64).max)
    for resource, (needed, held) in enumerate(zip(part.T[:, :, None], capacity.T, strict=True)):
        fitting = held // np.maximum(needed, 1) if resource < scaled else room * (held >= needed)
        room = np.where(needed > 0, np.minimum(room, fitting), room)
    return room


def is_enough(room: Ints, counts: Ints, nodes: Ints, tasks: Ints) -> NDArray[np.bool_]:
    """Per job, whether the roomiest nodes hold all of its tasks. There are `counts` nodes of each type."""
    order = np.argsort(-room, axis=1)
    room = np.take_along_axis(room, order, axis=1)
    available = counts[order] * (room > 0)
    before = available.cumsum(axis=1) - available
    used = np.where(nodes[:, None] > 0, np.clip(nodes[:, None] - before, 0, available), available)
    return np.asarray((used.sum(axis=1) >= nodes) & ((used * room).sum(axis=1) >= tasks))
