"""The columns that tie a scenario's jobs to today's, and each job's wait when some jobs run in pieces."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim_engine import Result
from sim_engine.native import Floats, Ints
from sim_engine.workloads.arrays import alike, numbers
from sim_engine.workloads.columns import PIECE_OF

ROW = "today_row"  # the job's row among those that today's result has; -1 for a background job
PIECE = "piece"  # which piece of a split job it is, from 0
SOURCE = PIECE_OF
COPY = "copy"  # which copy of today's job it is under more demand; 0 for the job itself


class JobWaits(NamedTuple):
    """An entry for each job that a result measures. A job that ran in pieces has one, and a rejected job has none."""

    row: Ints  # among today's jobs; -1 if the workload does not say
    copy: Ints
    place: Ints  # the row of its first piece in the result's `jobs` and `workload`
    wait: Floats  # all the time from its submission to its end in which it did not run
    turnaround: Floats  # from its submission to its end
    killed: NDArray[np.bool_]  # whether the replay cut some of its work off

    def by_row(self, rows: int) -> Floats:
        """The wait of each of today's jobs, as the mean over its copies; NaN if it did not run."""
        known = self.row >= 0
        with np.errstate(invalid="ignore"):
            return np.bincount(self.row[known], self.wait[known], rows) / np.bincount(self.row[known], minlength=rows)


def job_waits(result: Result) -> JobWaits:
    """Each job's wait. A split job waits for its first piece, and from the end of each piece to the start of the next.

    Args:
        result: The replay of a scenario's workload, or of any other.

    Example:
        >>> import schedlab
        >>> jobs = schedlab.Workload.from_arrays(submit=[0, 5], runtime=[10, 30], size=[4, 4], machine_size=4)
        >>> job_waits(schedlab.simulate(jobs, schedlab.make("fcfs"))).wait.tolist()
        [0.0, 5.0]
    """
    log, places = result.workload, np.flatnonzero(result.jobs["measured"].to_numpy())
    submit, end, wait, killed = (result.jobs[name].to_numpy()[places] for name in ("submit", "end", "wait", "killed"))
    row, copy = (numbers(log, name, blank)[places].astype(np.int64) for name, blank in ((ROW, -1), (COPY, 0)))
    if SOURCE not in log.column_names or not len(places):
        return JobWaits(row, copy, places, wait, end - submit, killed)
    job, first = alike([numbers(log, SOURCE)[places], copy])
    last_end = np.full(len(first), -np.inf)
    np.maximum.at(last_end, job, end)
    turnaround = last_end - submit[first]
    folded = np.maximum(turnaround - np.bincount(job, end - submit - wait), 0)
    waits = np.where(np.bincount(job) > 1, folded, wait[first])
    return JobWaits(row[first], copy[first], places[first], waits, turnaround, np.bincount(job, killed) > 0)
