"""The waits against which `group_harm` is measured. They hold only for the history in which they were replayed."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from sim_engine import Result, Workload
from sim_engine.metrics.harm import REFERENCE_WAIT
from sim_engine.workloads.arrays import with_column


def with_reference_waits(jobs: Workload, replay: Callable[[Workload], Iterable[Result]]) -> Workload:
    """Add each job's mean wait in the results that measure it. `replay` gives those results, for all or parts of it."""
    total, count = np.zeros((2, len(jobs)))
    for result in replay(with_column(jobs, REFERENCE_WAIT, np.arange(len(jobs), dtype=float))):
        measured = result.workload.measured
        rows = result.workload.amounts(REFERENCE_WAIT)[measured].astype(int)  # an effect may have refused some
        total[rows] += result.jobs["wait"].to_numpy()[measured]
        count[rows] += 1
    return with_column(jobs, REFERENCE_WAIT, total / np.maximum(count, 1))


def without_reference_waits(jobs: Workload) -> Workload:
    return replace(jobs, jobs=jobs.jobs.drop_columns(REFERENCE_WAIT))
