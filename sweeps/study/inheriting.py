"""Segments that begin with the running jobs, the queue and the past usage that came before them."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

import policies
from sim_engine import Simulation, Workload
from sim_engine.base.units import DAY
from sim_engine.native import Floats
from sim_engine.workloads.arrays import numbers
from sim_engine.workloads.holds import cancellation_times, in_logged_order
from sim_engine.workloads.recorded_state import recorded_starts, with_recorded_state

PAST = 30 * DAY  # whose ended jobs a state recalls at least, for fair share and for predictors
# The columns that a state reads.
RECORD = {
    "recorded_wait",
    "recorded_lost",
    "recorded_hosts",
    "runtime_guessed",
    "eligible",
}

_REFERENCE = "easy"
_KNOWN_SHARE = 0.9  # of the jobs must have a recorded wait, for the record to give the state


def has_record(log: Workload) -> bool:
    return bool(np.mean(numbers(log.foreground, "recorded_wait") >= 0) >= _KNOWN_SHARE)


class History:
    """A released log, and when each of its jobs started. That is infinity for one that never did."""

    def __init__(self, log: Workload, starts: Floats, is_recorded: bool) -> None:
        self.log, self._starts, self._is_recorded = log, starts, is_recorded

    @classmethod
    def recorded(cls, log: Workload) -> Self:
        return cls(log, recorded_starts(log), True)

    @classmethod
    def replayed(cls, log: Workload) -> Self:
        """Under EASY, without effects, so that no policy or key of the study decides it."""
        starts, cancelled = Simulation(log, policies.make(_REFERENCE)).run().state.start, cancellation_times(log)
        return cls(log, starts if cancelled is None else np.where(starts < cancelled, starts, np.inf), False)

    @cached_property
    def _gone(self) -> tuple[Floats, Floats]:
        """When each job has ended or been cancelled, and when all the jobs up to it have."""
        gone, cancelled = self._starts + self.log.replayed_runtime, cancellation_times(self.log)
        gone = gone if cancelled is None else np.where(self._starts < np.inf, gone, cancelled)
        return gone, np.maximum.accumulate(gone)

    def handed_to(self, jobs: Workload, start: float, past: float) -> Workload:
        """The jobs of a segment, behind those that ran or waited at its start, or had ended within `past` of it."""
        log, (gone, all_gone), since = self.log, self._gone, start - max(past, PAST)
        first, stop = int(np.searchsorted(all_gone, since)), int(np.searchsorted(log.submit, start))
        if not len(rows := first + np.flatnonzero(gone[first:stop] >= since)):
            return jobs
        table = pa.concat_tables([log.jobs.take(rows), jobs.jobs], promote_options="permissive")
        if log.held is not None:
            table = in_logged_order(table, np.repeat([0, 1], [len(rows), len(jobs)]))
        if not self._is_recorded and "recorded_hosts" in log.column_names:
            table = table.drop_columns("recorded_hosts")
        starts = np.concatenate([self._starts[rows], np.full(len(jobs), np.inf)])
        return with_recorded_state(replace(jobs, jobs=table), start, starts).released
