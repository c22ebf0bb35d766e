"""Scores at each point of a study's axes. Candidates are ranked and judged only against others at the same point."""

from collections.abc import Mapping, Sequence

import numpy as np

from sim_engine.native import Floats
from sweeps.evaluation.scores import Pooling, violations
from sweeps.search.front import front_of, picks_of
from sweeps.study.plan import Plan
from sweeps.study.schema import Study


class PointPooling:
    """Pools the values of some scenarios into a row of scores for each point."""

    def __init__(self, plan: Plan, scenarios: Sequence[int]) -> None:
        points = np.array([plan.point_of(number) for number in scenarios])
        places = [np.flatnonzero(points == point) for point in np.unique(points)]
        series = ([plan.scenarios[scenarios[at]].series for at in own.tolist()] for own in places)
        self._parts = [(own, Pooling(some, plan.study.metrics)) for own, some in zip(places, series, strict=True)]

    def __call__(self, rows: Floats, overall: Floats) -> Floats:
        """`overall` is the score over all these scenarios, which is that of the only point if there are no axes."""
        return np.array([pooling(rows[own]) for own, pooling in self._parts]) if self._parts[1:] else overall[None]


def worst_violations(study: Study, scores: Floats, baselines: Mapping[str, Floats]) -> list[float]:
    """Per bound, the largest share by which a score breaks it at any point. All scores have a row for each point."""
    shares = [
        violations(study, row, {name: own[at] for name, own in baselines.items()}) for at, row in enumerate(scores)
    ]
    return shares[0] if len(shares) == 1 else np.fmax.reduce(shares).tolist()


def front_and_picks(costs: Floats) -> tuple[list[int], list[int]]:
    """The rows on the front at one point, and the picks among them. A row that lacks a value there is neither."""
    known = np.flatnonzero(np.isfinite(costs).all(axis=1))
    front = known[front_of(costs[known])]
    return front.tolist(), front[picks_of(costs[front])].tolist() if len(front) else []
