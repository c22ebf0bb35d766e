"""The attempts of a job that Slurm has requeued. Under `sacct -D` each has a row, with a submit time of its own."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.base.units import DAY
from sim_engine.logs.rows import REPEATED_IDS, repeated_ids
from sim_engine.workloads.arrays import numbers
from sim_engine.workloads.columns import set_columns
from sim_engine.workloads.workload import Workload

PREEMPTED = ("PREEMPTED",)
INTERRUPTED = (*PREEMPTED, "REQUEUED", "NODE_FAIL", "BOOT_FAIL", "RESIZING")  # states that another row may follow
ID_LIFE = 60 * DAY  # an id that returns after a longer pause is another job's

_OF_THE_FIRST = ("submit", "eligible", "depends_on", "think_time")

_Rows = NDArray[np.int64]


def codes_of(column: pa.ChunkedArray) -> _Rows:
    """Numbers from 0 that are equal where the values are."""
    return column.combine_chunks().dictionary_encode(null_encoding="encode").indices.to_numpy().astype(np.int64)


def earlier_attempts(jobs: pa.Table, states: Collection[str]) -> _Rows:
    """Per row, the row of the same job's attempt before it, if that ended in one of `states`. Otherwise -1."""
    earlier = np.full(len(jobs), -1)
    if "state" not in jobs.column_names:
        return earlier
    ended = pc.is_in(jobs["state"].cast(pa.string()), pa.array(states))
    rows = np.flatnonzero(pc.is_in(jobs["job_id"], jobs["job_id"].filter(ended).combine_chunks()))
    if not len(rows):
        return earlier
    keys = np.array(
        [codes_of(jobs[key].take(rows)) for key in ("job_id", "user", "cluster") if key in jobs.column_names]
    )
    order = np.lexsort(keys)
    before, after = rows[order[:-1]], rows[order[1:]]
    submit, runtime = jobs["submit"].to_numpy(), jobs["runtime"].to_numpy()
    follows = (keys[:, order[:-1]] == keys[:, order[1:]]).all(axis=0) & np.asarray(ended)[before]
    follows &= submit[after] - submit[before] - runtime[before] <= ID_LIFE
    earlier[after[follows]] = before[follows]
    return earlier


def first_attempts(earlier: _Rows) -> _Rows:
    """Per row, where the links of `earlier_attempts` lead back to."""
    first = np.where(earlier < 0, np.arange(len(earlier)), earlier)
    moving = np.flatnonzero(earlier >= 0)
    while len(moving := moving[first[first[moving]] != first[moving]]):
        first[moving] = first[first[moving]]
    return first


def last_attempts(earlier: _Rows) -> _Rows:
    """Per row, the row of the attempt that no other follows."""
    later = np.full(len(earlier), -1)
    later[earlier[earlier >= 0]] = np.flatnonzero(earlier >= 0)
    return first_attempts(later)


def merge_preempted(workload: Workload) -> Workload:
    """Join the attempts that preemptions have separated, for a replay that makes its own preemptions.

    The job is submitted and becomes eligible as its first attempt did, and is otherwise its last attempt. The column
    `recorded_lost` holds the run time of the earlier attempts, which `recorded_wait` leaves out. So the last attempt
    started at `submit + recorded_wait + recorded_lost`.

    Args:
        workload: Jobs from `sacct -D`.

    Example:
        >>> jobs = Workload.from_arrays(job_id=[7, 7], submit=[0, 50], runtime=[40, 600], size=[1, 1], machine_size=1)
        >>> jobs = replace(jobs, jobs=jobs.jobs.append_column("state", [["PREEMPTED", "COMPLETED"]]))
        >>> merge_preempted(jobs).jobs.select(["submit", "runtime", "recorded_lost"]).to_pylist()
        [{'submit': 0.0, 'runtime': 600.0, 'recorded_lost': 40.0}]
    """
    earlier, names = earlier_attempts(workload.jobs, PREEMPTED), workload.column_names
    if not len(spent := earlier[earlier >= 0]):
        return workload
    first, job = np.flatnonzero(earlier < 0), first_attempts(earlier)
    last, longest = last_attempts(earlier)[first], np.zeros(len(workload))
    np.maximum.at(longest, job[spent], workload.runtime[spent])
    lost = np.bincount(job[spent], workload.runtime[spent], len(workload))[first]
    delay, runtime = workload.submit[last] - workload.submit[first], workload.runtime[last]
    columns = {name: workload.jobs[name].take(first) for name in _OF_THE_FIRST if name in names}
    columns["runtime"] = np.where(workload.flags("runtime_guessed")[last], np.maximum(runtime, longest[first]), runtime)
    columns["recorded_lost"] = lost + workload.amounts("recorded_lost")[last]
    for name, shift in {"recorded_wait": delay - lost, "cancelled_after": delay}.items():
        if name in names:
            own = numbers(workload, name)[last]
            columns[name] = np.where(own < 0, -1, np.maximum(own + shift, 0))
    jobs = set_columns(workload.jobs.take(last), columns)
    warnings = [warning for warning in workload.warnings if REPEATED_IDS not in warning]
    return replace(
        workload,
        jobs=jobs,
        set_aside=dict(Counter(workload.set_aside) + Counter(preempted_attempt=len(spent))),
        warnings=(*warnings, *repeated_ids(len(jobs) - len(jobs["job_id"].unique()))),
        warmup_jobs=int(np.count_nonzero(first < workload.measured.start)),
        cooldown_jobs=int(np.count_nonzero(first >= workload.measured.stop)),
    )
