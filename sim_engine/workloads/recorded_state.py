"""Beginning a replay in the middle of a log, with the jobs that the log shows as ended, running and waiting then."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.base.errors import InputError
from sim_engine.base.units import MAX_TIME, format_duration
from sim_engine.workloads.arrays import numbers
from sim_engine.workloads.columns import set_columns
from sim_engine.workloads.holds import arriving_from
from sim_engine.workloads.job_table import RESUMED_AT, STARTED_AT, AnyJobs, JobTable

STARTED_BEFORE, CANCELLED_BEFORE = "started_before", "cancelled_before"  # in the column `background`
_ORDINARY = ("", STARTED_BEFORE, CANCELLED_BEFORE)  # once a recorded state is undone


def recorded_starts(log: JobTable) -> NDArray[np.float64]:
    """When each job started by the log, or infinity if it never did. An unknown wait counts as none."""
    wait, is_ordinary = numbers(log, "recorded_wait"), np.asarray(pc.is_in(_background(log), pa.array(_ORDINARY)))
    never_started = (wait < 0) & (~is_ordinary | (numbers(log, "cancelled_after") >= 0) | log.flags("runtime_guessed"))
    if not ((wait >= 0) | never_started).any():
        raise InputError(f"{log.name} has no recorded waits, so its state is not known. Replay it from its beginning.")
    return np.where(never_started, np.inf, log.logged_submit + np.maximum(wait, 0) + log.amounts("recorded_lost"))


def with_recorded_state(log: AnyJobs, time: float, starts: NDArray[np.float64] | None = None) -> AnyJobs:
    """See `Workload.from_recorded_state`. With `starts`, those take the place of the log's."""
    if not 0 <= time <= MAX_TIME:
        raise InputError(f"the time of the recorded state is {time}; give seconds on the log's clock, from 0 on.")
    log = without_recorded_state(log)
    submit, cancelled_after, texts = log.logged_submit, numbers(log, "cancelled_after"), _background(log)
    is_ordinary, start = np.asarray(pc.equal(texts, "")), recorded_starts(log) if starts is None else starts
    has_started = start < time
    is_gone = ~has_started & (cancelled_after >= 0) & (submit + cancelled_after < time)
    texts = pc.if_else(is_ordinary & has_started, STARTED_BEFORE, texts)
    texts = pc.if_else(is_ordinary & is_gone, CANCELLED_BEFORE, texts)
    columns = {STARTED_AT: np.where(has_started, start, -1.0), RESUMED_AT: np.full(len(log), float(time))}
    if time >= submit.max():
        texts = pc.if_else(has_started | is_gone, texts, "")
        if "cancelled_after" in log.column_names:
            columns["cancelled_after"] = np.where(has_started | is_gone, cancelled_after, -1.0)
    if not np.asarray(pc.equal(texts, ""))[log.measured].any():
        when = f"{format_duration(time - submit.min())} after its first submit"
        raise InputError(f"{log.name} has no jobs that still wait {when}, or that come later. Give an earlier time.")
    refused = log.refused.filter(log.refused["submit"].to_numpy() >= time) if log.refused else None
    log = replace(log, jobs=set_columns(log.jobs, columns | {"background": texts}), refused=refused)
    return log if log.held is None else arriving_from(log, time)


def without_recorded_state(log: AnyJobs) -> AnyJobs:
    """The log as it is replayed from its beginning."""
    if RESUMED_AT not in log.column_names:
        return log
    log, texts = log if log.held is None else arriving_from(log, 0.0), _background(log)
    texts = pc.if_else(pc.is_in(texts, pa.array([STARTED_BEFORE, CANCELLED_BEFORE])), "", texts)
    jobs = log.jobs.drop_columns([name for name in (STARTED_AT, RESUMED_AT) if name in log.column_names])
    return replace(log, jobs=set_columns(jobs, {"background": texts}))


def _background(log: JobTable) -> pa.Array:
    names, codes = log.texts("background")
    return pa.array(names, pa.string()).take(codes)
