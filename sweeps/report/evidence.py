"""What a finished study stored of each policy: its simulations, jobs and replicas, and the doubts that they raise."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim_engine.native import Floats
from sweeps.evaluation.equal_work import NotRun
from sweeps.report.accounts import Account, Accounts
from sweeps.report.doubts import DIFFERENT_WORK, LONG_WAITS, gravest
from sweeps.report.entry import Entry
from sweeps.report.job_tables import in_common
from sweeps.report.replica_statistics import Resampling
from sweeps.report.replicas import Replays, StoredReplays, resampling_of
from sweeps.stored.folder import JOBS, SIMULATIONS, StudyFolder, table_file
from sweeps.study.schema import Period
from sweeps.study.schema.axes import is_axis


class Evidence:
    """Methods take any trial, baseline or agent of the study. `Results` adds which of them are shown."""

    def __init__(self, folder: StudyFolder) -> None:
        self.folder, self.study = folder, folder.study
        self.period: Period = folder.periods[-1]  # the one to report on
        self.workloads: dict[str, dict[str, Any]] = {own["name"]: own for own in folder.manifest["workloads"]}
        self._doubts: dict[tuple[str, str, str], str] = {}
        self._latest: tuple[tuple[str, ...], list[pa.Table]] = (), []

    @cached_property
    def _asked_for(self) -> list[str]:
        objectives = [objective.metric for objective in self.study.objectives]
        constrained = [constraint.metric for constraint in self.study.constraints]
        return list(dict.fromkeys([*objectives, *constrained, *self.study.shown_metrics]))

    @cached_property
    def accounts(self) -> Accounts:
        return Accounts(self.folder, self._asked_for)

    @cached_property
    def _simulations(self) -> pa.Table:
        return self.folder.read(SIMULATIONS)

    def simulations(self, entry: Entry, period: Period) -> list[dict[str, Any]]:
        """The rows of a trial's or baseline's simulations in a period."""
        is_own = (pc.field(entry.column) == entry.row[entry.column]) & (pc.field("period") == period)
        return self._simulations.filter(is_own).to_pylist()

    def values(self, entry: Entry, period: Period, metric: str) -> Floats:
        """A metric's value in each of those simulations."""
        return np.array([row[metric] for row in self.simulations(entry, period)], float)

    def tables(self, entry: Entry, period: Period, name: str) -> list[pa.Table]:
        """The stored table of that name from each of those simulations."""
        return [self.folder.read(table_file(name, row["task_id"])) for row in self.simulations(entry, period)]

    def accounts_of(self, entry: Entry) -> dict[str, Account]:
        """What became of the jobs of each workload in the reported period."""
        return self.accounts.of(entry.row, self.period)

    def not_run(self, entry: Entry) -> NotRun:
        return entry.not_run(self.period)

    def has_jobs(self, entry: Entry) -> bool:
        """Whether the folder has its table of jobs for each simulation of the reported period."""
        rows = [
            row for name in self.accounts_of(entry) for row in self.accounts.simulations(entry.row, self.period, name)
        ]
        return bool(rows) and all((self.folder.path / table_file(JOBS, row["task_id"])).exists() for row in rows)

    def jobs_of(self, entry: Entry, workload: str) -> list[pa.Table]:
        """Those tables, for one workload."""
        rows = self.accounts.simulations(entry.row, self.period, workload)
        return [self.folder.read(table_file(JOBS, row["task_id"])) for row in rows]

    def side_by_side(self, entries: Sequence[Entry], workload: str) -> list[pa.Table]:
        """For each of these, the jobs of a workload that all of them ran. The latest answer is kept."""
        key = workload, *(f"{entry.column} {entry.label}" for entry in entries)
        if key != self._latest[0]:
            runs = {str(at): self.jobs_of(entry, workload) for at, entry in enumerate(entries)}
            self._latest = key, list(in_common(runs).values())
        return self._latest[1]

    @cached_property
    def resampled(self) -> dict[str, Resampling]:
        """The workloads that have verdict replicas."""
        return {name: own for name, record in self.workloads.items() if (own := resampling_of(record))}

    @cached_property
    def _replays(self) -> StoredReplays:
        return StoredReplays(self.folder, self._simulations)

    def replays(self, entry: Entry, workload: str) -> Replays:
        """Its scores on the real history of the reported period, and on any verdict replicas."""
        return self._replays.of(entry.row, workload)

    def conditions(self, entry: Entry) -> dict[str, Any]:
        """The keys by which it ran on another workload or amount of hardware than the study's."""
        settings = entry.settings if self.study.is_default and self._changes_conditions else {}
        return {key.lower(): value for key, value in settings.items() if is_axis(key)}

    @cached_property
    def _changes_conditions(self) -> bool:
        return any(map(is_axis, getattr(self.study, "changed_keys", ())))

    def doubt(self, one: Entry, other: Entry, workload: str | None = None) -> str:
        """Why the two cannot be ranked on a workload, or on all workloads. It is empty if they can."""
        if self.conditions(one) != self.conditions(other):
            return DIFFERENT_WORK
        ours, theirs = self.accounts_of(one), self.accounts_of(other)
        names = [name for name in ours if name in theirs and workload in (None, name)]
        if any(ours[name].not_run.differs_from(theirs[name].not_run) for name in names):
            return DIFFERENT_WORK
        return gravest(self.own_doubt(entry, name) for name in names for entry in (one, other))

    def own_doubt(self, entry: Entry, workload: str) -> str:
        """Why no comparison with it on a workload gets a verdict. It is empty if one may."""
        if (key := (entry.column, entry.label, workload)) not in self._doubts:
            account = self.accounts_of(entry)[workload]
            if workload in self.resampled:
                self._doubts[key] = self.replays(entry, workload).doubt(account.length, account.arrivals)
            else:
                self._doubts[key] = LONG_WAITS if account.has_long_waits else ""
        return self._doubts[key]
