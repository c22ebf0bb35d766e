"""Pareto fronts. Points are rows, and every column is minimised."""

import moocore
import numpy as np

from sim_engine.native import Floats


def front_of(points: Floats) -> list[int]:
    """The rows that no other beats, ascending in the first column. Of equal rows, the first stands for all."""
    if not len(points):
        return []
    distinct = np.unique(points, axis=0, return_index=True)[1]
    if points.shape[1] == 1:
        return [int(distinct[0])]
    return distinct[moocore.is_nondominated(points[distinct])].tolist()


def picks_of(front: Floats) -> list[int]:
    """Rows worth a closer look: the balanced one, whose worst rank is best, then the best in each column."""
    ranks = front.argsort(axis=0, kind="stable").argsort(axis=0)
    return list(dict.fromkeys([int(ranks.max(axis=1).argmin()), *front.argmin(axis=0).tolist()]))


def hypervolume(points: Floats, best: Floats, worst: Floats) -> float:
    """The share of the box from `best` to `worst` that the points beat."""
    scaled = (points - best) / np.where(worst > best, worst - best, 1)
    scaled = scaled[(scaled < 1).all(axis=1)]
    if not len(scaled):
        return 0.0
    return float(1 - scaled.min() if len(best) == 1 else moocore.hypervolume(scaled, ref=np.ones(len(best))))
