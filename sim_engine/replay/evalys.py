"""A replay as the per-job table that Batsim writes and evalys reads."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim_engine.replay.processors import lay_out
from sim_engine.replay.result import Result
from sim_engine.tables.spellings import escape_column


def evalys_table(result: Result) -> pa.Table:
    """One row per attempt, to be saved as CSV for `evalys.jobset.JobSet.from_csv`.

    A job's later attempts are called ID#1, ID#2 and so on, and count as submitted when the one before was interrupted.
    Processors are handed out here, lowest first.

    Args:
        result: The outcome of a replay.

    Example:
        >>> import schedlab
        >>> jobs = schedlab.Workload.from_arrays(submit=[0, 5], runtime=[10, 30], size=[4, 4], machine_size=4)
        >>> table = schedlab.evalys_table(schedlab.simulate(jobs, schedlab.make("easy")))
        >>> table["allocated_resources"].to_pylist()
        ['0-3', '0-3']
    """
    workload, job = result.workload, result.attempt_rows
    order = np.lexsort((result.attempts["start"].to_numpy(), job))
    attempts, job = result.attempts.take(order), job[order]
    start, end, size, finished = (attempts[name].to_numpy() for name in ("start", "end", "size", "finished"))
    retry = np.arange(len(job)) - np.searchsorted(job, job)
    submit = np.where(retry > 0, np.roll(end, 1), workload.submit[job])

    intervals: list[list[str]] = [[] for _ in job]
    for row, low, high in lay_out(start, end, size, int(size.sum())):
        intervals[row].append(f"{low}-{high - 1}" if high - low > 1 else str(low))
    suffixes = pa.array([f"#{number}" if number else "" for number in retry.tolist()])
    name = f"{workload.name} (synthetic)" if workload.synthetic else workload.name
    name_cell = escape_column(pa.array([name.encode(errors="replace")], pa.string()))
    with np.errstate(divide="ignore", invalid="ignore"):
        stretch = (end - submit) / (end - start)
    return pa.table(
        {
            "job_id": escape_column(pc.binary_join_element_wise(attempts["job_id"].cast(pa.string()), suffixes, "")),
            "workload_name": name_cell.take(np.zeros_like(job)),
            "submission_time": submit,
            "requested_number_of_resources": size,
            "requested_time": workload.limit[job],
            "success": (finished & ~result.jobs["killed"].to_numpy()[job]).astype(np.int64),
            "starting_time": start,
            "execution_time": end - start,
            "finish_time": end,
            "waiting_time": start - submit,
            "turnaround_time": end - submit,
            "stretch": stretch,
            "allocated_resources": [" ".join(parts) for parts in intervals],
        }
    )
