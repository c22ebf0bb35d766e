"""Jobs that the log shows as held. In a replay they arrive when they became eligible, and age from then on."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine.workloads.arrays import numbers
from sim_engine.workloads.columns import HELD, LOG_ROW, set_columns
from sim_engine.workloads.job_table import STARTED_AT, AnyJobs, JobTable


def holds_in(log: JobTable) -> NDArray[np.float64]:
    """Per job, the seconds from its submit until it was eligible. No hold outlasts the job's cancellation or start.

    In Slurm's accounting the reader has judged each hold, and the recorded start must not influence a replay.
    """
    start = numbers(log, STARTED_AT) - log.submit if log.from_slurm else numbers(log, "recorded_wait")
    longest = np.minimum(*(np.where(end >= 0, end, np.inf) for end in (start, numbers(log, "cancelled_after"))))
    return np.clip(numbers(log, "eligible") - log.submit, 0, longest)


def cancellation_times(log: JobTable) -> NDArray[np.float64] | None:
    """Per job, when it is cancelled, or infinity. None if no job is. A recorded start overrules an earlier time."""
    if "cancelled_after" not in log.column_names or not ((life := numbers(log, "cancelled_after")) >= 0).any():
        return None
    time = log.logged_submit + life
    return np.where((life >= 0) & (time > numbers(log, STARTED_AT)), time, np.inf)


def release(log: AnyJobs) -> AnyJobs | None:
    """The log with each job moved to the time at which it arrives in a replay, or None if there is nothing to move.

    That is the end of its hold, or the time of the recorded state from which the replay begins.
    """
    if log.resumed_at <= log.submit[0] or log.held is not None:
        return _after_holds(log)
    return arriving_from(_after_holds(log) or _moved(log, np.zeros(len(log))), log.resumed_at)


def _after_holds(log: AnyJobs) -> AnyJobs | None:
    names = log.column_names
    if "eligible" not in names or HELD in names or not (held := holds_in(log)).any():
        return None
    return _moved(log, held)


def _moved(log: AnyJobs, held: NDArray[np.float64]) -> AnyJobs:
    arrival = log.submit + held
    columns = {"submit": arrival, "eligible": arrival, HELD: held, LOG_ROW: np.arange(len(log))}
    jobs = set_columns(log.jobs, columns)
    return replace(log, jobs=jobs.take(np.argsort(arrival, kind="stable")) if held.any() else jobs)


def arriving_from(released: AnyJobs, time: float) -> AnyJobs:
    """A released log in which the jobs that were queued before `time` arrive then. `eligible` keeps the real times."""
    submit = np.maximum(released.queued_at, time)
    held = released.amounts(HELD) + (submit - released.submit)
    return replace(released, jobs=set_columns(released.jobs, {"submit": submit, HELD: held}))


def without_holds(log: AnyJobs) -> AnyJobs:
    """The log as if each held job had been submitted at its release. Recorded and replayed starts do not change."""
    released = _after_holds(log) or log
    if released.held is None:
        return log
    released = arriving_from(released, 0.0) if released.resumed_at else released
    held = released.amounts(HELD)
    jobs = released.jobs.drop_columns([HELD, LOG_ROW])
    if "recorded_wait" in jobs.column_names:
        wait = numbers(released, "recorded_wait")
        jobs = set_columns(jobs, {"recorded_wait": np.where(wait >= 0, np.maximum(wait - held, 0), wait)})
    return replace(released, jobs=jobs)


def as_logged(released: AnyJobs) -> tuple[AnyJobs, NDArray[np.int64]]:
    """The log as it was before `release`, and for each of its rows the matching row of `released`."""
    rows = np.argsort(released.jobs[LOG_ROW].to_numpy())
    submit = np.maximum.accumulate(released.logged_submit[rows].clip(0))  # rounding must not disturb the order
    jobs = set_columns(released.jobs.take(rows), {"submit": submit}).drop_columns([HELD, LOG_ROW])
    return replace(released, jobs=jobs), rows


def in_logged_order(jobs: pa.Table, part: NDArray[np.int64]) -> pa.Table:
    """Number the jobs of several parts of released logs as one log. Those that came together keep their order."""
    submit = np.round(jobs["submit"].to_numpy() - jobs[HELD].to_numpy(), 5)  # rounding must not part them
    rows = np.empty(len(jobs), np.int64)
    rows[np.lexsort((jobs[LOG_ROW].to_numpy(), part, submit))] = np.arange(len(jobs))
    return set_columns(jobs, {LOG_ROW: rows})
