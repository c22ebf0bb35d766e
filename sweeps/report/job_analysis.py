"""The picks against the baselines by groups of jobs, on the held-out period of one workload."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sim_engine.metrics.breakdown import by_group
from sim_engine.metrics.definitions import SIZE_CLASSES
from sim_engine.metrics.totals import size_classes
from sim_engine.native import Ints
from sweeps.report.doubts import DIFFERENT_WORK
from sweeps.report.entries import Results, successful
from sweeps.report.job_tables import classes_of, in_common, per_job
from sweeps.report.table import printable
from sweeps.stored import folder as layout

USERS_SHOWN = 15


class Group(NamedTuple):
    name: str
    jobs: int
    mean_wait: dict[str, float]  # by policy, for the peers only


class JobComparison:
    """The `peers` are the policies that ran the same work as the first baseline. Groups hold the jobs they all ran."""

    def __init__(self, results: Results, workload: int) -> None:
        entry = results.folder.manifest["workloads"][workload]
        self.name: str = entry["name"]
        self.picks = successful(results.picks)
        self.baselines = sorted(successful(results.baselines), key=lambda item: item != results.reference)
        self._results, self._workload, self._machine_size = results, workload, entry["machine_size"]
        entries = list({item.label: item for item in (*self.picks, *self.baselines)}.values())
        self.runs = {item.label: results.jobs_of(item, self.name) for item in entries}  # the jobs of each simulation
        self.seeds = {item.label: results.accounts_of(item)[self.name].seeds for item in entries}
        first = (self.baselines or entries)[0]
        self.peers = [item.label for item in entries if results.doubt(item, first, self.name) != DIFFERENT_WORK]
        self._repeats = max(self.seeds[label] for label in self.peers)  # of each job in `_tables`
        self._first = first.label

    @cached_property
    def _tables(self) -> dict[str, pa.Table]:
        return in_common({label: self.runs[label] for label in self.peers})

    @property
    def _jobs(self) -> pa.Table:
        return self._tables[self._first]

    def _groups(self, names: list[str], group: Ints) -> list[Group]:
        counts = np.bincount(group, minlength=len(names))
        sums = {label: np.bincount(group, per_job(own, "mean_wait"), len(names)) for label, own in self._tables.items()}
        return [
            Group(name, round(count / self._repeats), {label: float(own[at] / count) for label, own in sums.items()})
            for at, (name, count) in enumerate(zip(names, counts.tolist(), strict=True))
            if count
        ]

    def by_class(self) -> dict[str, dict[str, dict[str, float]]]:
        """Figures by peer, then by class of job; nothing if the workload has no classes. Counts are of one replay."""
        if "job_class" not in self._jobs.column_names:
            return {}
        names, group = np.unique(classes_of(self._jobs), return_inverse=True)
        found = {}
        for label, table in self._tables.items():
            waits, slowdowns = per_job(table, "mean_wait"), per_job(table, "mean_bounded_slowdown")
            found[label] = by_group(names.tolist(), group, waits, slowdowns, table["interruptions"].to_numpy())
            for figures in found[label].values():
                figures |= {name: round(figures[name] / self._repeats) for name in ("jobs", "interruptions")}
        return found

    def by_size(self) -> list[Group]:
        return self._groups(list(SIZE_CLASSES), size_classes(self._jobs["size"].to_numpy(), self._machine_size))

    def by_user(self, real_names: bool) -> list[Group]:
        """The users, busiest first. They are named by rank unless `real_names`. A log without users gives none."""
        users, first, group, counts = np.unique(
            self._jobs["user"].to_numpy(), return_index=True, return_inverse=True, return_counts=True
        )
        if (users >= 0).sum() < 2:
            return []
        order, logged = np.lexsort((first, -counts)), self._user_names() if real_names else {}
        names = [
            "unknown" if user < 0 else f"user {logged.get(user, user) if real_names else f'#{rank + 1}'}"
            for rank, user in enumerate(users[order].tolist())
        ]
        return self._groups(names, np.argsort(order)[group])

    def _user_names(self) -> dict[int, str]:
        """The name of each code in the column `user`, if the log has names rather than numbers."""
        log = self._results.folder.read(layout.workload_file(self._workload))
        if "user_name" not in log.column_names:
            return {}
        pairs = log.group_by(["user", "user_name"]).aggregate([]).to_pylist()
        return {pair["user"]: printable(pair["user_name"]) for pair in pairs if pair["user_name"]}
