"""The results of a study, with the jobs of any simulation. Those that the folder lacks are replayed."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from sweeps.evaluation.tasks import Evaluator
from sweeps.report.entries import Entry, Results
from sweeps.stored import folder as layout
from sweeps.study.plan import Plan


class ReplayingResults(Results):
    """With `needs_estimates`, every table is replayed, since no stored one says how good the estimates were."""

    def __init__(self, folder: layout.StudyFolder, plan: Plan, needs_estimates: bool) -> None:
        super().__init__(folder)
        self._plan, self._needs_estimates, self._replayed = plan, needs_estimates, dict[str, pa.Table]()

    def has_jobs(self, entry: Entry) -> bool:
        return True

    def jobs_of(self, entry: Entry, workload: str) -> list[pa.Table]:
        return [self.jobs_in(row) for row in self.accounts.simulations(entry.row, self.period, workload)]

    def jobs_in(self, simulation: Mapping[str, Any]) -> pa.Table:
        """The jobs behind a row of the table of simulations."""
        name = layout.table_file(layout.JOBS, task := simulation["task_id"])
        if (self.folder.path / name).exists() and not self._needs_estimates:
            return self.folder.read(name)
        if task not in self._replayed:
            self._replayed[task] = self._replay(simulation)
        return self._replayed[task]

    def _replay(self, simulation: Mapping[str, Any]) -> pa.Table:
        plan, entries = self._plan, (*self.baselines, *self.agents, *self.trials)
        entry = next(entry for entry in entries if entry.row[entry.column] == simulation[entry.column])
        _held = entry.open_weights(self.folder)  # the settings find them as long as they are held
        number = next(n for n in plan.in_period(simulation["period"]) if plan.keys_of(n).items() <= simulation.items())
        return plan.job_table(Evaluator(plan).replay(plan.study.restored(entry.settings), number))
