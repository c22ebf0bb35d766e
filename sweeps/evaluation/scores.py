"""From the metrics of many simulations to one score per metric, and from scores to objectives and constraints."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from sim_engine.metrics.definitions import BOUNDS, Metric
from sim_engine.native import Floats
from sweeps.study.schema import Study


class Pooling:
    """Pools the segments of each workload and seed by the metric's rule, then takes the mean of those.

    A maximum stays a maximum throughout. A segment in which a metric has no value does not count for that metric.
    If any segment was stored without lower bounds, the score has none.
    """

    def __init__(self, series: Sequence[Hashable], metrics: Mapping[str, Metric]) -> None:
        """`series` has a value for each simulation, which those of one workload and seed share."""
        column, every = {name: place for place, name in enumerate(metrics)}, metrics.values()
        self._weight = np.array([column.get(metric.weight, 0) for metric in every])
        self._summed = np.array([metric.pooling == "sum" for metric in every])
        self._unweighted = self._summed | [metric.weight not in column for metric in every]
        self._largest = np.array([metric.pooling == "max" for metric in every])
        self._bounds = [column[metric.name] for metric in BOUNDS if metric.name in column]
        ratios = [(column[metric.name], column[metric.over]) for metric in every if metric.over]
        self._ratios, self._divisors = np.array(ratios, np.int64).reshape(-1, 2).T
        numbers = {item: number for number, item in enumerate(dict.fromkeys(series))}
        self._order = np.argsort([numbers[item] for item in series], kind="stable")
        self._starts = np.searchsorted([numbers[series[at]] for at in self._order], range(len(numbers)))

    def __call__(self, rows: Floats) -> Floats:
        rows = rows[self._order]
        known = ~np.isnan(rows)
        weights = np.where(known, np.where(self._unweighted, 1, rows[:, self._weight]), 0)
        ratios, divisors = self._ratios, self._divisors
        weights[:, ratios] = np.where(known[:, ratios], (weights[:, divisors] * rows[:, divisors]), 0)
        totals = np.add.reduceat(np.where(known, rows, 0) * weights, self._starts)
        weight = np.add.reduceat(weights, self._starts)
        with np.errstate(invalid="ignore"):
            pooled = np.where(weight > 0, totals / np.where(self._summed, 1, weight), 0)
            scores = np.where(self._largest, np.fmax.reduce(rows), pooled.sum(axis=0) / (weight > 0).sum(axis=0))
        if self._bounds and not known[:, self._bounds[0]].all():
            scores[self._bounds] = np.nan
        return scores


def stored_scores(simulations: Sequence[Mapping[str, Any]], metrics: Mapping[str, Metric]) -> Floats:
    """Pool rows of a folder's table of simulations. An agent's training seeds, each a baseline, count as seeds."""
    series = [(row["baseline"], row.get("workload"), row["seed"]) for row in simulations]
    return Pooling(series, metrics)(np.array([[row.get(name) for name in metrics] for row in simulations], float))


def objective_values(study: Study, scores: Floats) -> Floats:
    """The objectives, each signed so that lower is better."""
    column = study.metric_index
    return np.array([objective.sign * scores[column[objective.metric]] for objective in study.objectives])


def violations(study: Study, scores: Floats, baselines: Mapping[str, Floats]) -> list[float]:
    """Per bound, the share of the bound by which the score breaks it; zero or less where it holds."""
    shares = []
    for constraint in study.constraints:
        column = study.metric_index[constraint.metric]
        scale = 1.0 if constraint.relative_to is None else baselines[constraint.relative_to][column]
        for sign, bound in ((-1, constraint.min), (1, constraint.max)):
            if bound is not None:
                shares.append(float(sign * (scores[column] - bound * scale) / (abs(bound * scale) or 1)))
    return shares
