"""Trained agents beside the baselines and the tuned policy: one line per agent over its seeds, on each workload."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from sim_engine.metrics.definitions import Metric
from sim_engine.native import Floats
from sweeps.evaluation.equal_work import NotRun
from sweeps.report.contrasts import Contrast, contrast
from sweeps.report.doubts import explained
from sweeps.report.entries import Entry, Results
from sweeps.report.job_tables import JOB_MEANS
from sweeps.report.page import ReportSection
from sweeps.report.statistics import LEVEL
from sweeps.report.style import BLUE, COLOURS, DASHES, GREY, ORANGE, add_legend, metric_axis, panels
from sweeps.report.table import Cell, Row, Table, metric_cell, number_cell, percent_cell
from sweeps.report.verdict_words import method_sentence, span_text
from sweeps.report.words import Named, metric_heading, metric_name, tidied
from sweeps.stored import folder as layout

_AGENT: Any = {"color": BLUE}
_OTHER: Any = {"color": ORANGE, "marker": "s", "edgecolor": "black", "linewidth": 0.5}


class Standing(NamedTuple):
    name: str
    is_agent: bool
    scores: dict[str, Floats]  # by metric, one per seed
    contrasts: list[Contrast]  # on `AgentComparison.metric`, with each of its references


class AgentComparison:
    def __init__(self, results: Results) -> None:
        self._results, self.definitions = results, results.study.metrics
        has_replicas = len(results.resampled) == len(results.workloads)
        self.metric = next((name for name in results.objectives if has_replicas or name in JOB_MEANS), JOB_MEANS[0])
        self.metrics = list(dict.fromkeys([self.metric, *results.with_ratios]))
        groups: dict[str, list[Entry]] = {}
        for entry in results.agents:
            groups.setdefault(entry.row["agent"], []).append(entry)
        picks = results.picks if results.study.space else []
        tuned = {f"tuned ({pick.label})" if len(picks) > 1 else "tuned": [pick] for pick in picks}
        others = tuned | {entry.label: [entry] for entry in results.baselines}
        groups |= {f"{name} (baseline)" if name in groups else name: entries for name, entries in others.items()}
        self._groups = {name: some for name, some in groups.items() if not any(entry.row["error"] for entry in some)}
        first = [*results.baselines[:1], *picks[:1]] if results.study.has_held_out or results.resampled else []
        self.references = [name for entry in first for name, some in self._groups.items() if some[0] is entry]

    @cached_property
    def standings(self) -> dict[str, list[Standing]]:
        """The lines of each workload's table."""
        return {name: list(self._on(name)) for name in self._results.workloads}

    def _on(self, workload: str) -> Iterator[Standing]:
        results = self._results
        for name, entries in self._groups.items():
            scores = np.array([results.replays(entry, workload).scores[0] for entry in entries])
            by_metric = dict(zip(self.definitions, scores.T, strict=True))
            if not (results.accounts.is_stored or workload in results.accounts.unrecorded):
                shares = np.array([results.accounts_of(entry)[workload].not_run for entry in entries])
                by_metric |= dict(zip(NotRun._fields, shares.T, strict=True))
            against = [contrast(results, entries, self._groups[it], self.metric, workload) for it in self.references]
            yield Standing(name, bool(entries[0].row.get("agent")), by_metric, against)

    @cached_property
    def by_objective(self) -> list[Contrast]:
        """Each agent against each reference on every objective and the longest wait, pooled over any several logs."""
        results = self._results
        return [
            contrast(results, entries, self._groups[other], metric)._replace(trial=name, baseline=other)
            for name, entries in self._groups.items()
            if entries[0].row.get("agent") and not results.points
            for other in self.references
            for metric in dict.fromkeys([*results.objectives, "max_wait"])
        ]

    def verdict_table(self) -> Table:
        rows: list[Row] = []
        for item in self.by_objective:
            change, span = percent_cell(item.interval.estimate - 1), Cell(item.interval.low, span_text(item.interval))
            rows.append(
                [item.trial, item.baseline, metric_name(self.definitions[item.metric]), change, span, item.verdict]
            )
        exact: list[Row] = [
            [*row[:3], *(percent_cell(end - 1) for end in item.interval), item.verdict]
            for row, item in zip(rows, self.by_objective, strict=True)
        ]
        head = ["agent", "against", "metric"]
        printed = Table([*head, "change", f"{LEVEL:.0%} interval", "verdict"], rows)
        return Table([*head, "change %", "low %", "high %", "verdict"], exact, printed)

    def table(self, workload: str, intervals: bool = True) -> Table:
        rows: list[Row] = []
        for name, _, scores, against in self.standings[workload]:
            own = scores[self.metric]
            ends = (own.min(), own.max()) if len(own) > 1 else ()
            spread = " to ".join(metric_cell(self.definitions[self.metric], end).text for end in ends)
            shown = (self.definitions[metric] for metric in self.metrics)
            first, *rest = (metric_cell(metric, _pooled(metric, scores[metric.name])) for metric in shown)
            changes: Row = []
            for reference, item in zip(self.references, against, strict=True):
                changes += [percent_cell(ratio - 1) for ratio in item.interval[: 3 if intervals else 1]]
                changes.append("" if name == reference else item.verdict)
            rows.append([name, first, spread, *rest, *changes])
        parts = (" %", " low %", " high %", ": verdict") if intervals else (" %", ": verdict")
        headings = [f"against {name}{part}" for name in self.references for part in parts]
        judged, *others = (metric_heading(self.definitions[name]) for name in self.metrics)
        return Table(["policy", judged, "over seeds", *others, *headings], rows)


def _pooled(metric: Metric, by_seed: Floats) -> float:
    """A maximum is that of the worst seed, and every other score is the mean over seeds."""
    return float(by_seed.max() if metric.pooling == "max" else by_seed.mean())


def own_objective_table(results: Results) -> Table:
    """Each agent's score on the reward that it was trained for, as a mean over seeds."""
    groups: dict[tuple[str, str, str, str], list[dict[str, Any]]] = {}
    for row in results.folder.read(layout.OWN_OBJECTIVES).to_pylist():
        span = f"{row['episode_jobs']:,} jobs" if row["episode_jobs"] else "the period"
        groups.setdefault((row["agent"], row["workload"], row["reward"], span), []).append(row)
    players, rows = ("untrained", "random", "trained"), []
    for key, own in groups.items():
        means = [float(np.mean([row[player] for row in own])) for player in players]
        metric = results.study.metrics.get(key[2])
        cells = [metric_cell(metric, mean) if metric else number_cell(mean) for mean in means]
        rows.append(
            [
                *key[:2],
                Named(key[2], tidied(key[2])),
                key[3],
                *cells,
                f"{sum(row['beats_random'] for row in own)} of {len(own)}",
            ]
        )
    return Table(["agent", "workload", "objective", "episodes of", *players, "seeds that beat random"], rows)  # type: ignore[arg-type]


def _run_table(results: Results) -> Table:
    numbers = ("parameters", "updates", "decisions", "seconds", "best_update", "untrained_validation", "validation")
    rows = []
    for run in results.runs:
        searched = run["searched"].strip("{}").replace('"', "")
        rows.append([run["run"], *(number_cell(run[name]) for name in numbers), searched, run["weights"] or ""])
    return Table(["run", *numbers, "searched", "weights"], rows)


def _on_intervals(found: list[Contrast]) -> str:
    return (sentence := method_sentence(found)) and f"{sentence} An agent's also include the spread between its seeds."


def agent_sections(results: Results) -> Iterator[ReportSection]:
    comparison = AgentComparison(results)
    for number, (workload, standings) in enumerate(comparison.standings.items()):
        found = [item for standing in standings for item in standing.contrasts]
        text = (
            f"Scores in the {results.phrase(results.period)}. Each dot is one training seed. In the table, a maximum "
            f"is that of the worst seed, and other scores are means over seeds. {_on_intervals(found)}"
        )
        figure, table = _standing_figure(comparison, workload, results.objectives), comparison.table(workload)
        doubts = explained(item.doubt for item in found)
        name = f"agents-{number}" if len(comparison.standings) > 1 else "agents"
        yield ReportSection(name, f"Agents and baselines on {workload}", [text, *doubts], figure, table)
    if found := comparison.by_objective:
        pooled = ", as the geometric mean over the logs" if len(results.workloads) > 1 else ""
        text = f"The change of each agent's mean over its seeds{pooled}. {_on_intervals(found)}"
        paragraphs = [text, *explained(item.doubt for item in found)]
        yield ReportSection("agent-verdicts", "Agents on each objective", paragraphs, table=comparison.verdict_table())
    period = "held-out" if results.study.has_held_out else "validation"
    text = (
        f"Each agent's score on the reward that it was trained for, in the {period} period. The period is scored once "
        "in episodes, as in training, and once as a whole. The random agent has the same window, horizon, starvation "
        "guard and backfilling. A reward that is paid per action is given as its mean."
    )
    yield ReportSection("objectives", "Each agent's own objective", [text], table=own_objective_table(results))
    text = (
        "Fitness on the validation period; higher is better. The dot marks the checkpoint that was kept, and grey "
        "lines are trials of hyperparameters. Seconds are the CPU time of the rollouts and the learner together."
    )
    yield ReportSection("curves", "Training", [text], _curve_figure(results), _run_table(results), folded=True)


def _standing_figure(comparison: AgentComparison, workload: str, objectives: list[str]) -> Figure:
    standings = comparison.standings[workload]
    metrics = list(dict.fromkeys([comparison.metric, "max_wait", *objectives]))
    figure, grid = panels(len(metrics), columns=2, height=0.6 + 0.17 * len(standings))
    for place, (axes, metric) in enumerate(zip(grid, metrics, strict=True)):
        values = [standing.scores[metric] for standing in standings]
        unit = metric_axis(axes, "x", comparison.definitions[metric], np.concatenate(values))
        for row, (standing, own) in enumerate(zip(standings, values, strict=True)):
            axes.scatter(own / unit, np.full(len(own), row), s=14, **(_AGENT if standing.is_agent else _OTHER))
            if standing.name in comparison.references:
                axes.axvline(own[0] / unit, color=GREY, linewidth=1, zorder=0)
        axes.set_yticks(range(len(standings)), ["" if place % 2 else standing.name[:32] for standing in standings])
        axes.invert_yaxis()
    return figure


def _curve_figure(results: Results) -> Figure:
    curves: dict[str, list[tuple[int, float]]] = {}
    for point in results.folder.read(layout.CURVES, ["run", "update", "validation"]).drop_null().to_pylist():
        curves.setdefault(point["run"], []).append((point["update"], point["validation"]))
    agents = list(dict.fromkeys(row["agent"] for row in results.runs))
    figure, grid = panels(len(agents), columns=3, height=1.7)
    for row in results.runs:
        axes, is_trial = grid[agents.index(row["agent"])], row["trial"] is not None
        colour = GREY if is_trial else COLOURS[(row["seed"] - results.study.seed) % len(COLOURS)]
        dashes = "-" if is_trial else DASHES[(row["seed"] - results.study.seed) % len(DASHES)]
        label = None if is_trial else f"seed {row['seed']}"
        axes.plot(*zip(*curves[row["run"]], strict=True), color=colour, linestyle=dashes, linewidth=1, label=label)
        axes.scatter(row["best_update"], row["validation"], s=14, color=colour, zorder=3)
        axes.set(title=row["agent"], xlabel="Update", ylabel="Validation fitness")
    add_legend(figure)
    return figure
