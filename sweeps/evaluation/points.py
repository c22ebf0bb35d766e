"""Scores over a whole study and at each point of its axes. Constraints are judged at each point by itself."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from sim_engine.native import Floats
from sweeps.evaluation.scores import Pooling, Series
from sweeps.study.plan import Plan
from sweeps.study.schema import Study


class Scores(NamedTuple):
    """A candidate's scores on some scenarios, with a column for each metric. With one workload all four are equal."""

    pooled: Floats  # means over the workloads, as the tables have them
    ranking: Floats  # geometric means over the workloads, by which candidates are compared
    pooled_at: Floats  # the same two, with a row for each point
    ranking_at: Floats

    @classmethod
    def at_one_point(cls, pooled: Floats, ranking: Floats) -> Self:
        rows = pooled[None]
        return cls(pooled, ranking, rows, rows if ranking is pooled else ranking[None])


class Scoring:
    """Turns the values of some scenarios, in the order given, into `Scores`."""

    def __init__(self, plan: Plan, scenarios: Sequence[int]) -> None:
        self.scenarios, metrics = scenarios, plan.study.metrics
        items = [plan.scenarios[number] for number in scenarios]
        series = [Series(getattr(item, "workload", None), item.replica, item.series) for item in items]
        points = np.array([plan.point_of(number) for number in scenarios])
        places = [np.flatnonzero(points == point) for point in np.unique(points)]
        self._whole = Pooling(series, metrics)
        self._parts = [(own, Pooling([series[at] for at in own], metrics)) for own in places] if places[1:] else []

    def __call__(self, rows: Floats) -> Scores:
        pooled, ranking = self._whole.with_ranking(rows)
        if not self._parts:
            return Scores.at_one_point(pooled, ranking)
        at_points = np.array([pooling.with_ranking(rows[own]) for own, pooling in self._parts])
        return Scores(pooled, ranking, at_points[:, 0], at_points[:, 1])


def worst_violations(study: Study, scores: Scores, baselines: Mapping[str, Scores]) -> list[float]:
    """Per bound, the largest share of it by which a score breaks it at any point; zero or less where it holds.

    A bound in the metric's unit applies to the pooled score, and a multiple of a baseline's to the ranking score.
    """
    shares = []
    for constraint in study.constraints:
        column, other = study.metric_index[constraint.metric], constraint.relative_to
        own = (scores.pooled_at if other is None else scores.ranking_at)[:, column].tolist()
        scales = [1.0] * len(own) if other is None else baselines[other].ranking_at[:, column].tolist()
        for sign, bound in ((-1, constraint.min), (1, constraint.max)):
            if bound is not None:
                at_points = [sign * (x - bound * s) / (abs(bound * s) or 1) for x, s in zip(own, scales, strict=True)]
                shares.append(float(np.fmax.reduce(at_points)) if at_points[1:] else at_points[0])
    return shares
