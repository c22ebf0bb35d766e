"""The checks of the metrics that a user's file declares."""

import math
from collections.abc import Sequence

import numpy as np

from sim_engine import Result
from sim_engine.metrics.custom import CUSTOM_METRICS
from sweeps.conformance.case import CheckError


def check_finite(names: Sequence[str], results: Sequence[Result]) -> None:
    """NaN says that a metric has no value for some jobs, but it must have one for others."""
    for name in names:
        if all(math.isnan(result.metrics[name]) for result in results):
            raise CheckError(
                f"{name} is NaN on every workload. Look for 0/0 or the mean of no jobs. If it measures jobs that only "
                "your log has, give that with --log."
            )


def check_row_order(name: str, result: Result) -> None:
    """A study computes intervals from rows that it has drawn anew, so their order must not matter."""
    jobs, value = result.measured_jobs, result.metrics[name]
    for rows in (np.arange(len(jobs))[::-1], np.random.default_rng(0).permutation(len(jobs))):
        other = CUSTOM_METRICS[name](jobs.take(rows))
        if not np.isclose(value, other, rtol=1e-6, atol=1e-9, equal_nan=True):
            raise CheckError(
                f"it is {value:.6g}, but {other:.6g} for the same jobs in another order. Sort them first, by enough "
                "columns to leave no ties, as in jobs.sort_by([('start', 'ascending'), ('job_id', 'ascending')])."
            )
