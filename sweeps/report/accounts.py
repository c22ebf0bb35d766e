"""What became of each workload's jobs under each policy."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sweeps.evaluation.equal_work import NotRun
from sweeps.report.statistics import BLOCKS, outlasts_blocks
from sweeps.stored import folder as layout
from sweeps.study.schema import Period

StoredRow = Mapping[str, Any]

_KEYS = ("trial", "baseline", "period", "workload", "window", "seed", "window_start", "window_end", "task_id", "error")
_METRICS = (
    *("jobs", "jobs_submitted", "jobs_refused", "jobs_killed", "work_submitted", "unfinished_work", *NotRun._fields),
    *("mean_wait", "mean_response", "max_wait", "max_eligible_wait"),
)
# The reasons for which a machine set jobs aside in the folders that lack `jobs_not_run`
_BY_THE_MACHINE = (
    *("larger_than_machine", "no_such_nodes", "no_partition"),
    *("larger_than_pool", "larger_than_limit", "between_windows"),
)


class Account(NamedTuple):
    """What became of the jobs under one policy, in one period. Shares are means over seeds, and counts are maxima."""

    seeds: int  # that gave different results
    jobs: int  # replayed, or set aside
    set_aside: int
    cut: int
    not_run: NotRun
    longest_wait: float  # since the job was eligible
    length: float  # of the period
    arrivals: float  # for how long jobs arrive in one simulation: its segment and the cool-down

    @property
    def has_long_waits(self) -> bool:
        """If a segment is shorter than a block, its length counts instead, since no job can starve for longer."""
        return outlasts_blocks(self.longest_wait, min(self.length, BLOCKS * self.arrivals))


def without_repeats(simulations: Sequence[StoredRow]) -> list[StoredRow]:
    """One policy's simulations; only those of the first seed, if every seed gave the same results."""
    results = {repr([value for key, value in row.items() if key not in ("seed", "task_id")]) for row in simulations}
    first = [row for row in simulations if row["seed"] == simulations[0]["seed"]]
    return first if len(results) == len(first) else list(simulations)


class Accounts:
    """The accounts of a study. Methods take a policy as its row in the table of trials or of baselines."""

    def __init__(self, folder: layout.StudyFolder, metrics: Iterable[str]) -> None:
        self._folder, self._metrics = folder, metrics
        self._workloads = {entry["name"]: entry for entry in folder.manifest["workloads"]}
        self._logged: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self._known: dict[tuple[Any, ...], dict[str, Account]] = {}

    @cached_property
    def _table(self) -> pa.Table:
        stored = [name for name in (*_METRICS, *self._metrics) if f"train_{name}" in self._folder.trials.column_names]
        return self._folder.read(layout.SIMULATIONS, list(dict.fromkeys([*_KEYS, *stored])))

    @cached_property
    def _places(self) -> dict[tuple[Any, ...], list[int]]:
        places: dict[tuple[Any, ...], list[int]] = {}
        for place, key in enumerate(zip(*(self._table[name].to_pylist() for name in _KEYS[:3]), strict=True)):
            places.setdefault(key, []).append(place)
        return places

    def simulations(self, policy: StoredRow, period: Period, workload: str) -> list[StoredRow]:
        """A policy's simulations of one workload, ordered by segment and then by seed."""
        places = self._places.get((policy.get("trial"), policy.get("baseline"), period), [])
        rows = self._table.take(pa.array(places, pa.int64())).to_pylist()
        return without_repeats([row for row in rows if row["workload"] == workload])

    def of(self, policy: StoredRow, period: Period) -> dict[str, Account]:
        """The account of each workload. There is none if the policy did not finish the period or there are no jobs."""
        key = policy.get("trial"), policy.get("baseline"), period
        if key not in self._known:
            has_scores = self._workloads and policy.get(f"{period}_jobs") is not None
            found = {name: self.simulations(policy, period, name) for name in (self._workloads if has_scores else ())}
            self._known[key] = {name: self._account(rows) for name, rows in found.items() if rows}
        return self._known[key]

    def _account(self, rows: list[StoredRow]) -> Account:
        seeds = np.unique([row["seed"] for row in rows], return_inverse=True)[1]
        amounts = np.array([self._amounts(row) for row in rows], float)
        jobs, set_aside, cut, work, lost = (np.bincount(seeds, column) for column in amounts.T)
        return Account(
            len(jobs),
            round(jobs.max()),
            round(set_aside.max()),
            round(cut.max()),
            NotRun(float(np.mean(lost / work)), float(np.mean(set_aside / jobs))),
            max(row.get("max_eligible_wait", row["max_wait"]) for row in rows),
            rows[-1]["window_end"] - rows[0]["window_start"],
            rows[0]["window_end"] - rows[0]["window_start"] + self._folder.manifest["study"]["periods"]["cooldown"],
        )

    def _amounts(self, row: StoredRow) -> tuple[float, float, float, float, float]:
        """The jobs, those set aside, those cut, the work, and the work not run."""
        if "work_not_run" in row:
            jobs, work = row["jobs_submitted"], row["work_submitted"]
            return jobs, jobs - row["jobs"], row["jobs_killed"], work, work * row["work_not_run"]
        refused, lost = row.get("jobs_refused") or 0, row.get("unfinished_work", math.nan)
        return row["jobs"] + refused, refused, row["jobs_killed"], self._logged_work(row), lost

    def _logged_work(self, row: StoredRow) -> float:
        if (name := row["workload"]) not in self._logged:
            log = self._folder.read(layout.workload_file(list(self._workloads).index(name)))
            work = log["size"].to_numpy() * log["runtime"].to_numpy()
            self._logged[name] = log["submit"].to_numpy(), np.concatenate([[0], work.cumsum()])
        submit, before = self._logged[name]
        return float(np.diff(before[np.searchsorted(submit, [row["window_start"], row["window_end"]])])[0])

    @cached_property
    def is_stored(self) -> bool:
        """Whether the tables have the shares. Those of earlier versions do not."""
        return "train_work_not_run" in self._folder.trials.column_names

    @cached_property
    def unrecorded(self) -> dict[str, int]:
        """By workload, the jobs that its machine set aside and the accounts lack. Only their number was stored."""
        counts = {
            name: sum(entry["set_aside"].get(reason, 0) for reason in _BY_THE_MACHINE)
            for name, entry in self._workloads.items()
        }
        return {} if self.is_stored else {name: count for name, count in counts.items() if count}

    def with_shares(self, policy: dict[str, Any]) -> dict[str, Any]:
        """The policy's row. For a folder of an earlier version, the shares not run are added as far as known."""
        for period in () if self.is_stored else self._folder.periods:
            if shares := [self._of_the_log(name, own.not_run) for name, own in self.of(policy, period).items()]:
                means = zip(NotRun._fields, np.mean(shares, axis=0).tolist(), strict=True)
                policy = policy | {f"{period}_{name}": share for name, share in means}
        return policy

    def _of_the_log(self, workload: str, replayed: NotRun) -> NotRun:
        if not (count := self.unrecorded.get(workload)):
            return replayed
        share = count / (count + self._workloads[workload]["jobs_simulated"])
        return NotRun(math.nan, share + (1 - share) * replayed.jobs_not_run)
