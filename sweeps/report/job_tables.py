"""The values of single jobs behind a metric, and the jobs that several policies have in common."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine.metrics.breakdown import UNCLASSED
from sim_engine.metrics.measure import bounded_slowdown
from sim_engine.native import Floats

JOB_MEANS = ("mean_bounded_slowdown", "mean_wait", "mean_response")  # that every table of jobs gives
QUANTILES = {"median_wait": 0.5, "p99_wait": 0.99, "p99_eligible_wait": 0.99, "p99_interference_slowdown": 0.99}
OF_ESTIMATES = ("estimate_accuracy", "underestimation_rate")  # means of columns that no stored table has

_COLUMNS = {  # of the jobs, by the metric that is its mean or a quantile
    **dict.fromkeys(("mean_wait", "median_wait", "p99_wait"), "wait"),
    **dict.fromkeys(("mean_interference_slowdown", "p99_interference_slowdown"), "interference_slowdown"),
    "mean_neighbor_slowdown": "neighbor_slowdown",
    "mean_groups": "groups",
    **{name: name for name in OF_ESTIMATES},
}
_WITH_HOLDS = {
    "mean_eligible_wait": "mean_wait",
    "p99_eligible_wait": "p99_wait",
    "mean_eligible_slowdown": "mean_bounded_slowdown",
}


def per_job(jobs: pa.Table, metric: str) -> Floats:
    """The values of which a metric is the mean or a quantile. They may be a column of its name."""
    if metric in _WITH_HOLDS:
        if "eligible" in jobs.column_names:
            held = jobs["eligible"].to_numpy() - jobs["submit"].to_numpy()
            jobs = pa.table({"submit": jobs["eligible"], "end": jobs["end"], "wait": jobs["wait"].to_numpy() - held})
        return per_job(jobs, _WITH_HOLDS[metric])
    if metric == "mean_response":
        return jobs["end"].to_numpy() - jobs["submit"].to_numpy()
    if metric == "mean_bounded_slowdown":
        return bounded_slowdown(per_job(jobs, "mean_response"), jobs["wait"].to_numpy())
    return jobs[_COLUMNS.get(metric, metric)].to_numpy().astype(float, copy=False)


def has_per_job(jobs: pa.Table, metric: str) -> bool:
    return metric in (*JOB_MEANS, *_WITH_HOLDS) or _COLUMNS.get(metric) in jobs.column_names


def in_common(runs: Mapping[str, list[pa.Table]]) -> dict[str, pa.Table]:
    """Each policy's simulations as one table, without the jobs that an effect refused to any of the policies.

    Simulations are ordered by segment and then by seed. A policy with one seed is repeated to match the others.
    """
    kept: dict[str, list[pa.Table]] = {label: [] for label in runs}
    most = max(map(len, runs.values()))
    for tables in zip(*([jobs for jobs in own for _ in range(most // len(own))] for own in runs.values()), strict=True):
        if any(table["job_id"] != tables[0]["job_id"] for table in tables):
            rows = [{job: row for row, job in enumerate(_identities(table))} for table in tables]
            common = [job for job in rows[0] if all(job in own for own in rows)]
            places = (np.array([own[job] for job in common], np.int64) for own in rows)
            tables = tuple(map(pa.Table.take, tables, places))
        for label, table in zip(runs, tables, strict=True):
            kept[label].append(table)
    return {label: pa.concat_tables(tables) for label, tables in kept.items()}


def _identities(jobs: pa.Table) -> Iterator[tuple[object, ...]]:
    """Identify each job by its id and submit time. An effect may change its size under one policy only."""
    seen: Counter[tuple[object, ...]] = Counter()
    for job in zip(*(jobs[name].to_pylist() for name in ("job_id", "submit")), strict=True):
        seen[job] += 1
        yield *job, seen[job]


def run_times(jobs: pa.Table) -> Floats:
    return per_job(jobs, "mean_response") - per_job(jobs, "mean_wait")


def classes_of(jobs: pa.Table) -> NDArray[np.str_]:
    return np.array([name or UNCLASSED for name in jobs["job_class"].to_pylist()])
