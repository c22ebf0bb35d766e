"""What a scheduler has seen of a replay by some moment. Characterisation and forecasts read nothing else."""

from functools import cached_property

import numpy as np

from policies.parameters import Duration, checked
from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.units import HOUR, YEAR
from sim_engine.metrics.occupancy import mean_level
from sim_engine.native import Floats
from sim_engine.replay.result import Result
from sim_engine.workloads.arrays import has_limit

IO_FRACTION = "io_fraction"

_LONGEST = 30 * YEAR


def _run_times(result: Result) -> Floats:
    """Each job's run time in the replay. An interrupted job has its logged one, since an attempt is only a part."""
    workload = result.workload
    start, end, wait, killed = (result.jobs[name].to_numpy() for name in ("start", "end", "wait", "killed"))
    logged = np.where(killed, workload.replayed_runtime, workload.runtime)
    return np.where(wait < start - workload.submit, logged, end - start)


class History:
    """Times count from the first submit. `until` defaults to the last submit."""

    def __init__(self, result: Result, until: float | str | None = None) -> None:
        if not isinstance(result, Result):
            raise InputError(f"forecasts need the result of `simulate`, and were given a {type(result).__name__}.")
        self.workload = workload = result.workload
        if workload.has_workflows:
            raise InputError(f"{workload.name} has workflows, whose tasks are unknown on submission. Give a plain log.")
        self._result, self._origin = result, workload.submit[0]
        submit = workload.submit - self._origin
        self.until = float(submit[-1]) if until is None else checked("until", Duration, until)
        if self.until > submit[-1]:
            raise InputError(f"until is {excerpt(until)}; it must be at most {submit[-1]:.15g}, the last submit.")
        if self.until > _LONGEST:
            raise InputError(f"{workload.name} spans {self.until / YEAR:,.0f} years; forecasts take at most 30.")
        self.submit = submit[submit <= self.until]
        self.size = workload.size[: len(self.submit)].astype(np.float64)

        end = result.jobs["end"].to_numpy()
        self._end = end - self._origin
        self.finished = np.argsort(end, kind="stable")[: np.count_nonzero(self._end <= self.until)]  # earliest first
        self.end, self.runtime = self._end[self.finished], _run_times(result)[self.finished]

    @cached_property
    def io_fraction(self) -> Floats | None:
        """Per finished job, if the log has that column."""
        if IO_FRACTION not in self.workload.jobs.column_names:
            return None
        shares = self.workload.amounts(IO_FRACTION)[self.finished]
        if (shares > 1).any():
            raise InputError(f"{self.workload.name}: {IO_FRACTION} holds {shares.max():g}; give shares from 0 to 1.")
        return shares

    def _requested_time(self) -> Floats:
        """A missing limit is the run time in a replay. Here it is the mean of the jobs that had finished by then."""
        means = np.concatenate([[0], self.runtime.cumsum() / np.arange(1, len(self.end) + 1)])
        guess, jobs = means[np.searchsorted(self.end, self.submit, "right")], slice(len(self.submit))
        return np.where(has_limit(self.workload)[jobs], self.workload.limit[jobs], guess)

    def hourly(self) -> dict[str, Floats]:
        """Each series, for the hours that are over."""
        hours, machine = int(self.until // HOUR), self.workload.machine_size
        edges, hour = np.arange(hours + 1, dtype=np.float64) * HOUR, (self.submit // HOUR).astype(np.int64)
        attempts = self._result.attempts
        start, end = (attempts[name].to_numpy() - self._origin for name in ("start", "end"))

        def level(begin: Floats, end: Floats, amount: Floats) -> Floats:
            return mean_level(np.minimum(begin, self.until), np.minimum(end, self.until), amount, edges)

        present = level(self.submit, self._end[: len(hour)], np.ones(len(hour)))
        return {
            "jobs": np.bincount(hour, minlength=hours)[:hours].astype(np.float64),
            "work": np.bincount(hour, self.size * self._requested_time(), hours)[:hours] / (machine * HOUR),
            "utilization": np.clip(level(start, end, attempts["size"].to_numpy() * 1.0) / machine, 0, 1),
            "queue": np.maximum(present - level(start, end, np.ones(len(start))), 0),
        }
