"""The picks against the baselines, job for job, on the held-out period of one workload."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine.metrics.breakdown import UNCLASSED, by_group
from sim_engine.metrics.definitions import SIZE_CLASSES, SLOWDOWN_BOUND
from sim_engine.metrics.measure import bounded_slowdown, size_classes
from sim_engine.native import Floats, Ints
from sim_engine.workloads.job_table import ON_DEMAND
from sweeps.report.accounts import DIFFERENT_WORK, LONGER_RUNS, no_verdict, trusted
from sweeps.report.entries import Entry, Results, successful
from sweeps.report.statistics import (
    LEVEL,
    Interval,
    left_out_ratio,
    mean_ratio,
    quantile_ratio,
    time_blocks,
    widened_by_seeds,
)
from sweeps.report.table import printable
from sweeps.stored import folder as layout

USERS_SHOWN = 15
JOB_MEANS = ("mean_bounded_slowdown", "mean_wait", "mean_response")  # that every table of jobs gives
QUANTILES = {"median_wait": 0.5, "p99_wait": 0.99, "p99_eligible_wait": 0.99, "p99_interference_slowdown": 0.99}

_COLUMNS = {  # of the jobs, by the metric that is its mean or a quantile
    **dict.fromkeys(("mean_wait", "median_wait", "p99_wait"), "wait"),
    **dict.fromkeys(("mean_interference_slowdown", "p99_interference_slowdown"), "interference_slowdown"),
    "mean_neighbor_slowdown": "neighbor_slowdown",
    "mean_groups": "groups",
}
_WITH_HOLDS = {
    "mean_eligible_wait": "mean_wait",
    "p99_eligible_wait": "p99_wait",
    "mean_eligible_slowdown": "mean_bounded_slowdown",
}
_STANDARD = ("mean_bounded_slowdown", "mean_wait", "p99_wait")


class Contrast(NamedTuple):
    trial: str
    baseline: str
    metric: str
    theirs: float  # the baseline's value
    interval: Interval  # of the trial's value over that
    doubt: str = ""  # why there is no verdict, and no interval
    maximize: bool = False

    @property
    def verdict(self) -> str:
        return no_verdict(self.doubt) if self.doubt else self.interval.verdict(1, self.maximize)


class Group(NamedTuple):
    name: str
    jobs: int
    mean_wait: dict[str, float]  # by policy, for the peers only


def per_job(jobs: pa.Table, metric: str) -> Floats:
    """The values of which a metric is the mean or a quantile. They may be a column of its name."""
    if metric in _WITH_HOLDS:
        if "eligible" in jobs.column_names:
            held = jobs["eligible"].to_numpy() - jobs["submit"].to_numpy()
            jobs = pa.table({"submit": jobs["eligible"], "end": jobs["end"], "wait": jobs["wait"].to_numpy() - held})
        return per_job(jobs, _WITH_HOLDS[metric])
    if metric == "mean_response":
        return jobs["end"].to_numpy() - jobs["submit"].to_numpy()
    if metric == "mean_bounded_slowdown":
        return bounded_slowdown(per_job(jobs, "mean_response"), jobs["wait"].to_numpy())
    return jobs[_COLUMNS.get(metric, metric)].to_numpy().astype(float, copy=False)


def _has_per_job(jobs: pa.Table, metric: str) -> bool:
    return metric in (*JOB_MEANS, *_WITH_HOLDS) or _COLUMNS.get(metric) in jobs.column_names


def in_common(runs: Mapping[str, list[pa.Table]]) -> dict[str, pa.Table]:
    """Each policy's simulations as one table, without the jobs that an effect refused to any of the policies.

    Simulations are ordered by segment and then by seed. A policy with one seed is repeated to match the others.
    """
    kept: dict[str, list[pa.Table]] = {label: [] for label in runs}
    most = max(map(len, runs.values()))
    for tables in zip(*([jobs for jobs in own for _ in range(most // len(own))] for own in runs.values()), strict=True):
        if any(table["job_id"] != tables[0]["job_id"] for table in tables):
            rows = [{job: row for row, job in enumerate(_identities(table))} for table in tables]
            common = [job for job in rows[0] if all(job in own for own in rows)]
            places = (np.array([own[job] for job in common], np.int64) for own in rows)
            tables = tuple(map(pa.Table.take, tables, places))
        for label, table in zip(runs, tables, strict=True):
            kept[label].append(table)
    return {label: pa.concat_tables(tables) for label, tables in kept.items()}


def _identities(jobs: pa.Table) -> Iterator[tuple[object, ...]]:
    """Identify each job by its id and submit time. An effect may change its size under one policy only."""
    seen: Counter[tuple[object, ...]] = Counter()
    for job in zip(*(jobs[name].to_pylist() for name in ("job_id", "submit")), strict=True):
        seen[job] += 1
        yield *job, seen[job]


def _run_times(jobs: pa.Table) -> Floats:
    return per_job(jobs, "mean_response") - per_job(jobs, "mean_wait")


def _on_equal_run_times(tables: Sequence[pa.Table]) -> list[Floats]:
    """Bounded slowdowns that all divide by the shortest time for which any of the policies ran the job."""
    divisor = np.maximum(np.min([_run_times(table) for table in tables], axis=0), SLOWDOWN_BOUND)
    return [np.maximum(1, per_job(table, "mean_response") / divisor) for table in tables]


def _classes(jobs: pa.Table) -> NDArray[np.str_]:
    return np.array([name or UNCLASSED for name in jobs["job_class"].to_pylist()])


class JobComparison:
    """The `peers` are the policies that ran the same work as the first baseline. Groups hold the jobs they all ran."""

    def __init__(self, results: Results, workload: int, others: Sequence[Entry] = ()) -> None:
        entry = results.folder.manifest["workloads"][workload]
        self.name: str = entry["name"]
        self.picks = successful(results.picks)
        self.baselines = sorted(successful(results.baselines), key=lambda item: item != results.reference)
        self._results, self._workload, self._machine_size = results, workload, entry["machine_size"]
        entries = list({item.label: item for item in (*self.picks, *self.baselines, *successful(others))}.values())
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

    def side_by_side(self, entries: Sequence[Entry]) -> list[pa.Table]:
        """The jobs that all of these ran, whatever became of them under other policies."""
        return list(in_common({str(at): self.runs[entry.label] for at, entry in enumerate(entries)}).values())

    def _metric_and_members(self, name: str, jobs: pa.Table) -> tuple[str, NDArray[np.bool_]]:
        """A metric's name without the suffix of a class, and the jobs that it covers."""
        if size_class := self._results.study.metrics[name].size_class:
            place = list(SIZE_CLASSES).index(size_class)
            members = size_classes(jobs["size"].to_numpy(), self._machine_size) == place
            return name.removesuffix(f"_{size_class}"), members
        if name.endswith("_on_demand"):
            return name.removesuffix("_on_demand"), _classes(jobs) == ON_DEMAND
        return name, np.ones(len(jobs), bool)

    @cached_property
    def _resampled(self) -> dict[tuple[str, str, str], dict[str, Any]]:
        rows = self._results.folder.read(layout.RESAMPLED).to_pylist()
        return {(row["metric"], row["policy"], row["against"]): row for row in rows if row["workload"] == self.name}

    def custom_ratio(
        self, metric: str, ours: Sequence[Entry], theirs: Entry, level: float = LEVEL
    ) -> tuple[float, Interval]:
        """A user's metric: its value under `theirs`, and the ratio to that of a policy, or of an agent's seeds."""
        rows = [row for entry in ours if (row := self._resampled.get((metric, entry.label, theirs.label)))]
        if len(rows) < len(ours) or len({len(row["jobs"]) for row in rows}) > 1:
            return np.nan, Interval(np.nan, np.nan, np.nan)
        own, other, jobs = (np.array([row[key] for row in rows]) for key in ("ours", "theirs", "jobs"))
        interval = left_out_ratio(own.mean(axis=0), other.mean(axis=0), jobs.sum(axis=0), level)
        return float(other[:, 0].mean()), widened_by_seeds(interval, own[:, 0], other[:, 0])

    def _custom_contrast(self, name: str, pick: Entry, baseline: Entry, doubt: str, level: float) -> Contrast:
        study = self._results.study
        value, interval = self.custom_ratio(name, [pick], baseline, level)
        value = np.nan if doubt == DIFFERENT_WORK else value  # it is of the jobs in common only
        return Contrast(pick.label, baseline.label, name, value, trusted(interval, doubt), doubt, study.maximizes(name))

    def contrasts(self, level: float = LEVEL) -> Iterator[Contrast]:
        """For the standard metrics, the user's, and each objective that is a mean or a quantile of what jobs store."""
        names = [*self._results.objectives, *self._results.study.custom_metrics, *_STANDARD]
        return self.between(itertools.product(self.picks, self.baselines), names, level)

    def between(
        self, policies: Iterable[tuple[Entry, Entry]], names: Sequence[str], level: float = LEVEL
    ) -> Iterator[Contrast]:
        """For each of these metrics that has intervals, the first of each pair against the second."""
        study = self._results.study
        pairs = []
        for pick, baseline in policies:
            doubt = self._results.doubt(pick, baseline, self.name)
            # Between different work only the baseline's own value is shown, and that is of all its jobs.
            tables = self.side_by_side([baseline if doubt == DIFFERENT_WORK else pick, baseline])
            pairs.append((pick, baseline, doubt, tables))
        runs_differ = not all(np.allclose(_run_times(a), _run_times(b), atol=1e-3) for *_, (a, b) in pairs)
        for name in dict.fromkeys([*names, "mean_response"] if runs_differ else names):
            for pick, baseline, doubt, tables in pairs:
                if study.metrics[name].is_custom:
                    if study.metrics[name].pooling != "max":
                        yield self._custom_contrast(name, pick, baseline, doubt, level)
                    continue
                metric, members = self._metric_and_members(name, tables[1])
                if not (members.any() and all(_has_per_job(table, metric) for table in tables)):
                    continue
                block = time_blocks(tables[1]["submit"].to_numpy()[members])
                ours, theirs = (per_job(table, metric)[members] for table in tables)
                if share := QUANTILES.get(metric):
                    value, interval = np.quantile(theirs, share), quantile_ratio(ours, theirs, block, share, level)
                else:
                    value, interval = theirs.mean(), mean_ratio(ours, theirs, block, level)
                why = doubt
                if runs_differ and not doubt and metric == "mean_bounded_slowdown" and not interval.holds(1):
                    ours, theirs = (values[members] for values in _on_equal_run_times(tables))
                    if mean_ratio(ours, theirs, block, level).verdict(1) != interval.verdict(1):
                        why = LONGER_RUNS
                yield Contrast(pick.label, baseline.label, name, float(value), trusted(interval, why), why)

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
        names, group = np.unique(_classes(self._jobs), return_inverse=True)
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
