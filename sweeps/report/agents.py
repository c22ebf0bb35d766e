"""Trained agents beside the baselines and the tuned policy: one line per agent over its seeds, on each workload."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sim_engine.effects.registry import METRICS
from sim_engine.native import Floats
from sweeps.evaluation.equal_work import NotRun
from sweeps.evaluation.scores import stored_scores
from sweeps.report.accounts import DIFFERENT_WORK, no_verdict, trusted
from sweeps.report.entries import Entry, Results
from sweeps.report.job_analysis import JOB_MEANS, JobComparison, per_job
from sweeps.report.statistics import Interval, seeded_ratio, time_blocks
from sweeps.report.table import Cell, Table, metric_cell, number_cell, percent_cell
from sweeps.stored import folder as layout

TUNED = "tuned"


class Standing(NamedTuple):
    name: str
    is_agent: bool
    scores: dict[str, Floats]  # by metric, one per seed
    ratios: list[Interval]  # of `AgentComparison.metric`, over each of its references
    doubts: list[str]  # for each of those, why there is no verdict


class AgentComparison:
    def __init__(self, results: Results) -> None:
        self._results = results
        self.metric = next((name for name in results.objectives if name in JOB_MEANS), JOB_MEANS[0])
        self.metrics = list(dict.fromkeys([self.metric, *results.with_ratios]))
        groups: dict[str, list[Entry]] = {}
        for entry in results.agents:
            groups.setdefault(entry.row["agent"], []).append(entry)
        picks = results.picks if results.study.space else []
        tuned = {f"{TUNED} ({pick.label})" if len(picks) > 1 else TUNED: [pick] for pick in picks}
        others = tuned | {entry.label: [entry] for entry in results.baselines}
        groups |= {f"{name} (baseline)" if name in groups else name: entries for name, entries in others.items()}
        self._groups = {name: some for name, some in groups.items() if not any(entry.row["error"] for entry in some)}
        first = [*results.baselines[:1], *picks[:1]] if results.study.has_held_out else []
        self.references = [name for entry in first for name, some in self._groups.items() if some[0] is entry]

    @cached_property
    def standings(self) -> dict[str, list[Standing]]:
        """By workload."""
        names = [workload["name"] for workload in self._results.folder.manifest["workloads"]]
        return {name: list(self._on(number, name)) for number, name in enumerate(names)}

    def _on(self, number: int, workload: str) -> Iterator[Standing]:
        results = self._results
        jobs = JobComparison(results, number, results.agents) if self.references else None
        for name, entries in self._groups.items():
            against = [self._against(jobs, entries, self._groups[other][0]) for other in self.references if jobs]
            of_all_workloads = (results.simulations(entry, results.period) for entry in entries)
            own_rows = ([row for row in rows if row["workload"] == workload] for rows in of_all_workloads)
            scores = np.array([stored_scores(rows, METRICS) for rows in own_rows])
            by_metric = dict(zip(METRICS, scores.T, strict=True))
            if not (results.accounts.is_stored or workload in results.accounts.unrecorded):
                shares = np.array([results.accounts_of(entry)[workload].not_run for entry in entries])
                by_metric |= dict(zip(NotRun._fields, shares.T, strict=True))
            ratios, doubts = [ratio for ratio, _ in against], [doubt for _, doubt in against]
            yield Standing(name, bool(entries[0].row.get("agent")), by_metric, ratios, doubts)

    def _against(self, jobs: JobComparison, entries: list[Entry], reference: Entry) -> tuple[Interval, str]:
        doubts = {self._results.doubt(entry, reference, jobs.name) for entry in entries}
        doubt = DIFFERENT_WORK if DIFFERENT_WORK in doubts else max(doubts)
        *ours, theirs = jobs.side_by_side([*([reference] if doubt == DIFFERENT_WORK else entries), reference])
        values = np.array([per_job(table, self.metric) for table in ours])
        interval = seeded_ratio(values, per_job(theirs, self.metric), time_blocks(theirs["submit"].to_numpy()))
        return trusted(interval, doubt), doubt

    def table(self, workload: str, intervals: bool = True) -> Table:
        """A maximum is that of the worst seed, and every other score the mean over seeds."""
        rows: list[list[str | Cell]] = []
        for name, _, scores, ratios, doubts in self.standings[workload]:
            own = scores[self.metric]
            spread = (
                " to ".join(metric_cell(self.metric, x).text for x in (own.min(), own.max())) if len(own) > 1 else ""
            )
            pooled = [
                (np.max if METRICS[metric].pooling == "max" else np.mean)(scores[metric]) for metric in self.metrics
            ]
            first, *rest = (
                metric_cell(metric, float(value)) for metric, value in zip(self.metrics, pooled, strict=True)
            )
            changes: list[str | Cell] = []
            for reference, interval, doubt in zip(self.references, ratios, doubts, strict=True):
                changes += [percent_cell(ratio - 1) for ratio in (interval if intervals else interval[:1])]
                changes.append("" if name == reference else no_verdict(doubt) if doubt else interval.verdict(1))
            rows.append([name, first, spread, *rest, *changes])
        parts = (" %", " low %", " high %", ": verdict") if intervals else (" %", ": verdict")
        against = [f"against {name}{part}" for name in self.references for part in parts]
        return Table(["policy", self.metric, "over seeds", *self.metrics[1:], *against], rows)


def own_objective_table(results: Results) -> Table:
    """Means over seeds."""
    groups: dict[tuple[str, str, str, str], list[dict[str, Any]]] = {}
    for row in results.folder.read(layout.OWN_OBJECTIVES).to_pylist():
        span = f"{row['episode_jobs']:,} jobs" if row["episode_jobs"] else "the period"
        groups.setdefault((row["agent"], row["workload"], row["reward"], span), []).append(row)
    players, rows = ("untrained", "random", "trained"), []
    for key, own in groups.items():
        means = [float(np.mean([row[player] for row in own])) for player in players]
        cells = [metric_cell(key[2], mean) if key[2] in METRICS else number_cell(mean) for mean in means]
        rows.append([*key, *cells, f"{sum(row['beats_random'] for row in own)} of {len(own)}"])
    return Table(["agent", "workload", "objective", "episodes of", *players, "seeds that beat random"], rows)  # type: ignore[arg-type]


def run_table(results: Results) -> Table:
    numbers = ("parameters", "updates", "decisions", "seconds", "best_update", "untrained_validation", "validation")
    rows: list[list[str | Cell]] = [
        [
            row["run"],
            *(number_cell(row[name]) for name in numbers),
            row["searched"].strip("{}").replace('"', ""),
            row["weights"] or "",
        ]
        for row in results.runs
    ]
    return Table(["run", *numbers, "searched", "weights"], rows)
