"""A site's jobs, machine and policy, and their replays with the submit times as logged or shaken."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

import policies
from sim_engine import Result, Workload, simulate
from sim_engine.base.units import MINUTE
from sim_engine.native import Floats
from sim_engine.streams import stream
from sim_engine.workloads.arrays import numbers, with_column
from sim_engine.workloads.columns import set_columns

NamedPolicy = tuple[str, Mapping[str, Any]]

MOST_SHIFT = int(MINUTE)

_ROW = "checked_row"  # a column, since results leave some jobs out and ids may repeat


@dataclass(frozen=True, eq=False)
class Model:
    """Make one with `of`. A model that `replace` derives from it gives its waits for the same rows."""

    numbered: Workload
    rows: int
    policy: NamedPolicy
    options: Mapping[str, Any]  # keyword arguments of `simulate`
    _waits: dict[int, Floats] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, workload: Workload, policy: NamedPolicy, **options: Any) -> Self:
        return cls(with_column(workload, _ROW, np.arange(len(workload))), len(workload), policy, options)

    @property
    def workload(self) -> Workload:
        return replace(self.numbered, jobs=self.numbered.jobs.drop_columns(_ROW))

    def waits(self, shake: int = 0) -> Floats:
        """Each job's wait from its submission, or NaN if results leave it out. Shake 0 moves no submit time."""
        if shake not in self._waits:
            workload = shaken(self.numbered, shake) if shake else self.numbered
            result = simulate(workload, policies.make(*self.policy), **self.options)
            measured, waits = result.jobs["measured"].to_numpy(), np.full(self.rows, np.nan)
            waits[result.workload.jobs[_ROW].to_numpy()[measured]] = _waits_as_recorded(result)[measured]
            self._waits[shake] = waits
        return self._waits[shake]

    def replays(self, shakes: int) -> list[Floats]:
        """The waits of the plain replay, followed by those of this many shaken ones."""
        return [self.waits(shake) for shake in range(shakes + 1)]


def _waits_as_recorded(result: Result) -> Floats:
    """A log ends the wait of a suspended job at its first start. Such a job is one that stopped and lost no work."""
    waits, machine = result.jobs["wait"].to_numpy(), result.workload.machine
    if not (machine and machine.preemption.by):
        return waits
    rows, first_start = result.attempt_rows, np.full(len(waits), np.inf)
    start, end = (result.attempts[name].to_numpy() for name in ("start", "end"))
    np.minimum.at(first_start, rows, start)
    lost_no_work = np.isclose(np.bincount(rows, end - start), result.workload.runtime, rtol=0, atol=1e-3)
    return np.where(lost_no_work, first_start - result.jobs["submit"].to_numpy(), waits)


def shaken(workload: Workload, seed: int) -> Workload:
    """Move each submit time by up to a minute, in either direction.

    The jobs keep their order, and those that came together stay together, so arrays and dependencies stay intact. A
    hold keeps its length. The jobs of a recorded state stay where they are.

    Args:
        workload: The jobs.
        seed: The same seed gives the same times.

    Example:
        >>> jobs = Workload.from_arrays(submit=[500, 500, 900], runtime=[9] * 3, size=[1] * 3, machine_size=1)
        >>> first, second, third = shaken(jobs, 1).submit.tolist()
        >>> first == second, abs(third - 900) <= 60
        (True, True)
    """
    times, place = np.unique(workload.submit, return_inverse=True)
    shifts = np.random.default_rng(stream(seed, "shaking")).integers(-MOST_SHIFT, MOST_SHIFT, len(times), endpoint=True)
    begin = workload.resumed_at
    moved = np.sort(np.where(times < begin, times, np.maximum(times + shifts, begin)))[place]
    columns = {"submit": moved}
    if "eligible" in workload.column_names:
        eligible = numbers(workload, "eligible")
        columns["eligible"] = np.where(eligible >= 0, np.maximum(eligible + moved - workload.submit, 0), -1)
    return replace(workload, jobs=set_columns(workload.jobs, columns))
