"""Jobs that the log shows as held. In a replay they arrive when they became eligible, and age from then on."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sim_engine.workloads.arrays import numbers
from sim_engine.workloads.columns import HELD, LOG_ROW, set_columns
from sim_engine.workloads.job_table import AnyJobs, JobTable


def holds_in(log: JobTable) -> NDArray[np.float64]:
    """Per job, the seconds from its submit until it was eligible. No hold outlasts the job's recorded start."""
    wait = numbers(log, "recorded_wait")
    return np.clip(numbers(log, "eligible") - log.submit, 0, np.where(wait >= 0, wait, np.inf))


def release(log: AnyJobs) -> AnyJobs | None:
    """The log with each held job moved to the time of its release, or None if there is nothing to move."""
    names = log.column_names
    if "eligible" not in names or HELD in names or not (held := holds_in(log)).any():
        return None
    arrival = log.submit + held
    columns = {"submit": arrival, "eligible": arrival, HELD: held, LOG_ROW: np.arange(len(log))}
    return replace(log, jobs=set_columns(log.jobs, columns).take(np.argsort(arrival, kind="stable")))


def without_holds(log: AnyJobs) -> AnyJobs:
    """The log as if each held job had been submitted at its release. Recorded and replayed starts do not change."""
    released = release(log) or log
    if (held := released.held) is None:
        return log
    jobs = released.jobs.drop_columns([HELD, LOG_ROW])
    if "recorded_wait" in jobs.column_names:
        wait = numbers(released, "recorded_wait")
        jobs = set_columns(jobs, {"recorded_wait": np.where(wait >= 0, wait - held, wait)})
    return replace(released, jobs=jobs)


def as_logged(released: AnyJobs) -> tuple[AnyJobs, NDArray[np.int64]]:
    """The log as it was before `release`, and for each of its rows the matching row of `released`."""
    rows = np.argsort(released.jobs[LOG_ROW].to_numpy())
    submit = np.maximum.accumulate(released.logged_submit[rows].clip(0))  # rounding must not disturb the order
    jobs = set_columns(released.jobs.take(rows), {"submit": submit}).drop_columns([HELD, LOG_ROW])
    return replace(released, jobs=jobs), rows
