"""A policy's scores on the real history of the reported period, and on each of its verdict replicas."""

import functools
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim_engine.native import Floats
from sweeps.evaluation.scores import Pooling, Series
from sweeps.report.doubts import FAILED_REPLICA, GROWING_BACKLOG, LONG_SPELLS, LONG_WAITS
from sweeps.report.replica_statistics import (
    FEWEST_REPLICAS,
    Resampling,
    backlog_rises,
    is_short,
    is_unlike_replicas,
    waits_outlast,
)
from sweeps.stored.columns import score_matrix
from sweeps.stored.folder import StudyFolder


class Replays(NamedTuple):
    """One policy on one workload."""

    scores: Floats  # row 0 is the real history, and row r is replica r; a column for each metric of the study
    column: Mapping[str, int]
    error: str  # of the first replica that failed

    def of(self, metric: str) -> Floats:
        return self.scores[:, self.column[metric]]

    @property
    def has_replicas(self) -> bool:
        return len(self.scores) > FEWEST_REPLICAS

    @property
    def mean_run_time(self) -> float:
        """On the real history."""
        return float(self.of("mean_response")[0] - self.of("mean_wait")[0])

    def doubt(self, period: float, segment: float) -> str:
        """Why these replays of a period allow no verdict, or nothing. In each simulation, jobs arrive for `segment`."""
        if self.error:
            return FAILED_REPLICA
        midway, end = self.of("backlog_midway"), self.of("backlog")
        rises = segment >= period and backlog_rises(midway, end, period)  # a short segment always begins with less
        if waits_outlast(self.of("max_eligible_wait"), period, segment):
            if not rises and is_short(period, self.mean_run_time):
                return LONG_WAITS
            return GROWING_BACKLOG if np.nansum(end) > np.nansum(midway) else LONG_SPELLS
        if rises:
            return GROWING_BACKLOG
        return LONG_SPELLS if is_unlike_replicas(self.of("mean_eligible_wait")) else ""


def resampling_of(workload: Mapping[str, Any]) -> Resampling | None:
    """From a workload's record in the manifest. It is None without enough verdict replicas for an interval."""
    record = workload.get("ensemble", {}).get("verdict", {})
    return Resampling(*map(record.get, Resampling._fields)) if record.get("replicas", 0) >= FEWEST_REPLICAS else None


class StoredReplays:
    """Methods take a policy as its row in the table of trials or of baselines."""

    def __init__(self, folder: StudyFolder, simulations: pa.Table) -> None:
        self._study, self._period = folder.study, folder.periods[-1]
        self._table = simulations.filter(pc.field("period").isin([self._period, "replicas"]))
        self._pooling = functools.cache(lambda series: Pooling(series, self._study.metrics))
        self._known: dict[tuple[Any, ...], Replays] = {}

    @cached_property
    def _values(self) -> Floats:
        return score_matrix(self._table, "", self._study.metrics)

    @cached_property
    def _rows(self) -> dict[tuple[Any, ...], list[tuple[int, Series, str | None]]]:
        table, found = self._table, dict[tuple[Any, ...], list[tuple[int, Series, str | None]]]()
        replicas = table["replica"].to_pylist() if "replica" in table.column_names else [0] * len(table)
        columns = (table[name].to_pylist() for name in ("trial", "baseline", "workload", "seed", "error"))
        for place, (replica, *key, seed, error) in enumerate(zip(replicas, *columns, strict=True)):
            found.setdefault(tuple(key), []).append((place, Series(None, replica, seed), error))
        return found

    def of(self, policy: Mapping[str, Any], workload: str) -> Replays:
        """A score that was not measured is NaN."""
        if (key := (policy.get("trial"), policy.get("baseline"), workload)) not in self._known:
            rows = self._rows.get(key, [])
            scores = np.full(
                (1 + max((own.replica for _, own, _ in rows), default=0), len(self._study.metrics)), np.nan
            )
            if rows:
                pooling = self._pooling(tuple(own for _, own, _ in rows))
                numbers = [replica for _, replica in pooling.replicas]
                scores[numbers] = pooling.by_replica(self._values[[place for place, _, _ in rows]])
            errors = (error for _, own, error in rows if error and own.replica)
            self._known[key] = Replays(scores, self._study.metric_index, next(errors, ""))
        return self._known[key]
