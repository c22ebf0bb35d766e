"""What test runs have cost, and what became of each job's test."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine.core.state import TEST_STOPPED, State
from sim_engine.native import Floats, Ints

_OUTCOMES = ("", "ended", "went on", "stopped")


class ShortRunTable(NamedTuple):
    """The test runs of a finished replay. It has a row for each job or, once pieces are joined, for each piece."""

    job: Ints
    outcome: Ints  # a place in _OUTCOMES
    start: Floats  # NaN without a test
    lost_end: Floats  # the end of a stopped test; else NaN, as are the next two
    restart_start: Floats  # the time in which the job made up for that stop, if restarts have a cost
    restart_end: Floats

    @classmethod
    def of(cls, state: State) -> "ShortRunTable":
        record, tester, jobs = state.interruptions, state.tester, len(state.start)
        stopped, lost_end = np.flatnonzero(record.test[: record.count] == TEST_STOPPED), np.full(jobs, np.nan)
        lost_end[record.job[stopped]] = record.end[stopped]
        was_tested, was_stopped = np.isfinite(tester.began), np.isfinite(lost_end)
        restart = np.where(was_stopped, state.start, np.nan)
        cost = state.restart_cost / np.where(state.rate > 0, state.rate, 1.0)  # a plain replay keeps no rates
        outcome = np.select([was_stopped, tester.went_on > 0, was_tested], [3, 2, 1])
        began = np.where(was_tested, tester.began, np.nan)
        return cls(np.arange(jobs), outcome, began, lost_end, restart, np.minimum(restart + cost, state.end))

    def of_jobs(self, keep: NDArray[np.bool_]) -> "ShortRunTable":
        """The table of some jobs, which are numbered anew."""
        return ShortRunTable._make(column[keep] for column in self)._replace(job=np.arange(keep.sum()))

    def lost_seconds(self, period: tuple[float, float]) -> Floats:
        """Per job, the time within the period for which it held its resources in vain."""
        start, end, restart_start, restart_end = (np.clip(times, *period) for times in self[2:])
        return np.bincount(self.job, np.nan_to_num(end - start + restart_end - restart_start)).astype(float)

    def lost_at(self, time: float) -> Ints:
        """The jobs that are in a test at this time which will be stopped."""
        return self.job[(self.start <= time) & (time < self.lost_end)]

    def columns(self) -> dict[str, pa.Array | Floats]:
        """For the table of jobs. A job of several pieces gets those of its first."""
        first = np.flatnonzero(np.diff(self.job, prepend=-1))
        return {"test_run": pa.array(_OUTCOMES).take(self.outcome[first]), "test_start": self.start[first]}
