"""The comparison of two policies by their stored jobs, which serves where a workload has no verdict replicas."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine.metrics.definitions import SIZE_CLASSES, SLOWDOWN_BOUND
from sim_engine.metrics.totals import size_classes
from sim_engine.native import Floats, Ints
from sim_engine.workloads.job_table import ON_DEMAND
from sweeps.report.entries import Entry, Results
from sweeps.report.job_tables import QUANTILES, classes_of, has_per_job, per_job, run_times
from sweeps.report.statistics import Interval, quantile_ratio, seeded_ratio, time_blocks


class PairedJobs(NamedTuple):
    """The values behind a metric of the jobs that all of some policies ran, with a row for each policy."""

    metric: str  # without the suffix of a class of jobs
    ours: Floats
    theirs: Floats
    block: Ints

    @property
    def their_value(self) -> float:
        share = QUANTILES.get(self.metric)
        return float(np.quantile(self.theirs, share) if share else self.theirs.mean())

    def ratio(self, level: float) -> Interval:
        ours, theirs = self.ours, self.theirs
        if share := QUANTILES.get(self.metric):
            paired = np.tile(ours.ravel(), len(theirs)), np.tile(theirs.ravel(), len(ours))
            return quantile_ratio(*paired, np.tile(self.block, len(ours) * len(theirs)), share, level)
        return seeded_ratio(ours, theirs if len(theirs) == len(ours) else theirs.mean(axis=0), self.block, level)


def paired_jobs(
    results: Results,
    ours: Sequence[Entry],
    theirs: Sequence[Entry],
    name: str,
    workload: str,
    equal_run_times: bool = False,
) -> PairedJobs | None:
    """None unless the jobs are stored, and the metric is a mean or a quantile of one of their columns.

    Without `theirs`, the values are paired with ones. With `equal_run_times`, all bounded slowdowns of a job divide by
    the shortest time for which any of the policies ran it.
    """
    entries = [*ours, *theirs]
    if results.study.metrics[name].is_custom or not all(map(results.has_jobs, entries)):
        return None
    tables = results.side_by_side(entries, workload)
    metric, members = _metric_and_members(results, name, tables[-1], workload)
    if not (members.any() and all(has_per_job(table, metric) for table in tables)):
        return None
    if equal_run_times:
        divisor = np.maximum(np.min([run_times(table) for table in tables], axis=0), SLOWDOWN_BOUND)
        values = [np.maximum(1, per_job(table, "mean_response") / divisor) for table in tables]
    else:
        values = [per_job(table, metric) for table in tables]
    own, other = np.split(np.array(values)[:, members], [len(ours)])
    block = time_blocks(tables[-1]["submit"].to_numpy()[members])
    return PairedJobs(metric, own, other if theirs else np.ones_like(own), block)


def _metric_and_members(results: Results, name: str, jobs: pa.Table, workload: str) -> tuple[str, NDArray[np.bool_]]:
    """A metric's name without the suffix of a class, and the jobs that it covers."""
    if size_class := results.study.metrics[name].size_class:
        classes = size_classes(jobs["size"].to_numpy(), results.workloads[workload]["machine_size"])
        return name.removesuffix(f"_{size_class}"), classes == list(SIZE_CLASSES).index(size_class)
    if name.endswith("_on_demand") and "job_class" in jobs.column_names:
        return name.removesuffix("_on_demand"), classes_of(jobs) == ON_DEMAND
    return name, np.ones(len(jobs), bool)
