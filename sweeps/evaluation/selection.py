"""The front, the picks and the recommended trial. A running study and a stored one use these same functions.

Costs are the objectives' ranking scores in training, signed so that lower is better, with a row for each candidate.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sim_engine.native import Floats
from sweeps.evaluation.means import floors_of, to_log, weighted_mean
from sweeps.search.front import front_of, picks_of
from sweeps.study.schema import Study

_MEAN_WEIGHT = 0.1  # so that an objective which hardly moves, as utilisation often does, cannot decide alone


class Selection(NamedTuple):
    """Trials, each as its row among the costs."""

    front: list[int]  # ascending in the first objective
    best: list[int]  # for each objective
    balanced: int | None
    recommended: int | None = None

    @property
    def picks(self) -> list[int]:
        return [row for row in dict.fromkeys([self.recommended, self.balanced, *self.best]) if row is not None]


def select(costs: Floats, rows: Sequence[int]) -> Selection:
    """The front of some rows at one point of the axes, and its picks. A row that lacks a value there is in neither.

    Args:
        costs: Those of all trials.
        rows: The feasible trials.

    Example:
        >>> select(np.array([[3.0, 0], [1, 1], [0, 3], [2, 2], [0, 0]]), range(4))
        Selection(front=[2, 1, 0], best=[2, 0], balanced=1, recommended=None)
    """
    known = np.asarray(rows, np.int64)
    known = known[np.isfinite(costs[known]).all(axis=1)]
    if not len(front := known[front_of(costs[known])]):
        return Selection([], [], None)
    return Selection(front.tolist(), front[costs[front].argmin(axis=0)].tolist(), int(front[picks_of(costs[front])[0]]))


def recommend(study: Study, costs: Floats, baselines: Floats, feasible: Sequence[bool]) -> int:
    """The row whose gains over the best baselines are the most even. Without baselines, it is the balanced one.

    If the objectives have weights, it is the row with their least weighted geometric mean.

    Args:
        study: It gives the objectives.
        costs: Those of the trials to choose from. Of equal trials the first wins.
        baselines: Those of the baselines that trials can be compared with.
        feasible: Which of these meet the constraints. If any does, the others do not count.

    Example:
        >>> from sweeps.kinds.replay.schema import ReplayStudy
        >>> trials, easy_and_wfp = np.array([[10.0, 120], [40, 80], [70, 50]]), np.array([[90.0, 100], [60, 300]])
        >>> recommend(ReplayStudy(), trials, easy_and_wfp, [True, True])
        1
    """
    floors = floors_of(study.metrics[objective.metric] for objective in study.objectives)
    if weights := study.objective_weights:
        return int(weighted_mean(costs, floors, weights).argmin())
    baselines = baselines[np.asarray(feasible)] if any(feasible) else baselines
    if not np.isfinite(baselines).any():
        return picks_of(costs)[0]
    best = np.fmin.reduce(baselines)
    best = np.where(np.isfinite(best), best, np.median(costs, axis=0))
    logs = to_log(costs, floors) - to_log(best, floors)
    beats, dominates = (costs < best).all(axis=1), (costs <= best).all(axis=1) & (costs < best).any(axis=1)
    return int(np.lexsort([logs.max(axis=1) + _MEAN_WEIGHT * logs.mean(axis=1), ~dominates, ~beats])[0])
