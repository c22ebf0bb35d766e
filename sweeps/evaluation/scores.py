"""From the metrics of many simulations to one score per metric. docs/reference/comparisons.md gives the rules."""

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sim_engine.metrics.definitions import BOUNDS, Metric
from sim_engine.native import Floats
from sweeps.evaluation.means import arithmetic_mean, floors_of, geometric_mean, weighted_mean
from sweeps.study.schema import Study

_LEAST_PART = 0.01  # of the mean over the replicas. It is their floor, so that an idle replica cannot decide a score.


class Series(NamedTuple):
    """What the simulations have in common that are segments of one replay."""

    workload: Hashable = None
    replica: int = 0
    run: Hashable = None  # such as the seed


def _slices(keys: Iterable[Hashable]) -> list[slice]:
    """The stretches of equal keys."""
    edges = [0, *itertools.accumulate(len(list(equal)) for _, equal in itertools.groupby(keys))]
    return list(itertools.starmap(slice, itertools.pairwise(edges)))


class Pooling:
    """Pools segments by each metric's rule, seeds by their mean, and replicas by their geometric mean.

    A maximum stays a maximum, except over replicas. A simulation in which a metric has no value does not count for
    that metric. If any was stored without lower bounds, the score has none.
    """

    def __init__(self, series: Sequence[Series], metrics: Mapping[str, Metric]) -> None:
        """`series` has an item for each simulation."""
        column, every = {name: place for place, name in enumerate(metrics)}, metrics.values()
        self._weight = np.array([column.get(metric.weight, 0) for metric in every])
        self._summed = np.array([metric.pooling == "sum" for metric in every])
        self._unweighted = self._summed | [metric.weight not in column for metric in every]
        self._largest = np.array([metric.pooling == "max" for metric in every])
        self._bounds = [column[metric.name] for metric in BOUNDS if metric.name in column]
        ratios = [(column[metric.name], column[metric.over]) for metric in every if metric.over]
        self._ratios, self._divisors = np.array(ratios, np.int64).reshape(-1, 2).T
        self._floors = floors_of(every)

        first: dict[Hashable, int] = {}
        for item in series:
            first.setdefault(item[:1], len(first))
            first.setdefault(item, len(first))
        order = sorted(range(len(series)), key=lambda at: (first[series[at][:1]], series[at][1], first[series[at]]))
        self._order = np.array(order, np.int64)
        self._starts = np.array([own.start for own in _slices(series[at] for at in order)], np.int64)
        distinct = [series[order[at]] for at in self._starts]
        self._seeds = _slices(item[:2] for item in distinct)
        self.replicas: list[tuple[Hashable, int]] = [distinct[own.start][:2] for own in self._seeds]
        self._workloads = _slices(workload for workload, _ in self.replicas)

    def __call__(self, rows: Floats) -> Floats:
        """The scores, from a row of metrics for each simulation."""
        return self.with_ranking(rows)[0]

    def with_ranking(self, rows: Floats) -> tuple[Floats, Floats]:
        """The scores, which are means over the workloads, and the ranking scores, which are geometric means over them.

        The ratio of two policies' ranking scores is the geometric mean of their ratios on each workload.
        """
        series = self._by_series(rows)
        replicas = self._by_replica(series)
        if has_replicas := len(replicas) > len(self._workloads):
            replicas = np.array([self._over_replicas(replicas[own]) for own in self._workloads])
        if len(replicas) == 1:
            return (only := replicas[0].copy()), only
        return self._mean(replicas if has_replicas else series), geometric_mean(replicas, self._floors)

    def by_replica(self, rows: Floats) -> Floats:
        """A row of scores for each pair of a workload and a replica in `replicas`."""
        return self._by_replica(self._by_series(rows))

    def _by_series(self, rows: Floats) -> Floats:
        rows = rows[self._order]
        known = ~np.isnan(rows)
        weights = np.where(known, np.where(self._unweighted, 1, rows[:, self._weight]), 0)
        ratios, divisors = self._ratios, self._divisors
        weights[:, ratios] = np.where(known[:, ratios], (weights[:, divisors] * rows[:, divisors]), 0)
        with np.errstate(invalid="ignore"):
            totals, largest = np.where(known, rows, 0) * weights, rows
            if len(self._starts) < len(rows):
                totals, weights = np.add.reduceat(totals, self._starts), np.add.reduceat(weights, self._starts)
                largest = np.fmax.reduceat(rows, self._starts)
            pooled = np.where(weights > 0, totals / np.where(self._summed, 1, weights), np.nan)
        pooled = np.where(self._largest, largest, pooled)
        if self._bounds and not known[:, self._bounds[0]].all():
            pooled[:, self._bounds] = np.nan
        return pooled

    def _by_replica(self, series: Floats) -> Floats:
        return series if len(self._seeds) == len(series) else np.array([self._mean(series[own]) for own in self._seeds])

    def _mean(self, values: Floats) -> Floats:
        return np.where(self._largest, np.fmax.reduce(values), arithmetic_mean(values))

    def _over_replicas(self, values: Floats) -> Floats:
        """Sums, and shares since no floor is below 1, get their arithmetic mean. So no rare loss is hidden."""
        sizes = np.where(np.isfinite(values), np.abs(values), 0)
        floors = np.maximum(sizes.sum(axis=0) * (_LEAST_PART / len(values)), 1)
        return np.where(self._summed, arithmetic_mean(values), geometric_mean(values, floors))


def series_of_rows(simulations: Iterable[Mapping[str, Any]]) -> list[Series]:
    """For rows of a folder's table of simulations. An agent's training seeds, each a baseline, count as seeds."""
    return [Series(row.get("workload"), row.get("replica") or 0, (row["baseline"], row["seed"])) for row in simulations]


def stored_scores(simulations: Sequence[Mapping[str, Any]], metrics: Mapping[str, Metric]) -> Floats:
    """Pool rows of a folder's table of simulations."""
    values = np.array([[row.get(name) for name in metrics] for row in simulations], float)
    return Pooling(series_of_rows(simulations), metrics)(values)


def objective_values(study: Study, scores: Floats) -> Floats:
    """The objectives among the scores on the last axis, each signed so that lower is better."""
    columns = [study.metric_index[objective.metric] for objective in study.objectives]
    return scores[..., columns] * [objective.sign for objective in study.objectives]


def search_values(study: Study, scores: Floats) -> Floats:
    """What the sampler and the race minimise for one candidate: its objectives, or their mean if they have weights."""
    values = objective_values(study, scores)
    if not (weights := study.objective_weights):
        return values
    return weighted_mean(values[None], floors_of(study.metrics[item.metric] for item in study.objectives), weights)
