"""A site's jobs, machine and policy, and their replays with the submit times as logged or shaken."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

import policies
from sim_engine import Result, Workload, simulate
from sim_engine.native import Floats
from sim_engine.workloads.arrays import with_column
from sim_engine.workloads.shaking import shaken

NamedPolicy = tuple[str, Mapping[str, Any]]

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
