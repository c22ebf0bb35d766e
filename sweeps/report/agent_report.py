"""The sections of a report that are about trained agents."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from sweeps.report.accounts import DOUBTS
from sweeps.report.agents import AgentComparison, own_objective_table, run_table
from sweeps.report.entries import Results
from sweeps.report.page import ReportSection
from sweeps.report.statistics import BLOCKS, LEVEL
from sweeps.report.style import BLUE, COLOURS, GREY, ORANGE, add_legend, metric_axis, panels
from sweeps.stored import folder as layout


def agent_sections(results: Results) -> Iterator[ReportSection]:
    comparison = AgentComparison(results)
    several = len(comparison.standings) > 1
    for number, workload in enumerate(comparison.standings):
        text = (
            f"Scores in the {results.phrase(results.period)}. Each dot is one training seed. In the table, a maximum "
            f"is that of the worst seed, and other scores are means over seeds. The {LEVEL:.0%} intervals combine "
            f"{BLOCKS} resampled blocks of time with the spread between seeds, and are not adjusted for the number of "
            "comparisons."
        )
        figure, table = _standing_figure(comparison, workload, results.objectives), comparison.table(workload)
        doubts = dict.fromkeys(DOUBTS[own] for item in comparison.standings[workload] for own in item.doubts if own)
        name = f"agents-{number}" if several else "agents"
        yield ReportSection(name, f"Agents and baselines on {workload}", [text, *doubts], figure, table)
    text = (
        "Each agent's score on the reward that it was trained for, in the "
        f"{'held-out' if results.study.has_held_out else 'validation'} "
        "period. The period is scored once in episodes, as in training, and once as a whole. The random agent has the "
        "same window, starvation guard and backfilling. A reward that is paid per action is given as its mean."
    )
    yield ReportSection("objectives", "Each agent's own objective", [text], table=own_objective_table(results))
    text = (
        "Fitness on the validation period; higher is better. The dot marks the checkpoint that was kept, and grey "
        "lines are trials of hyperparameters. Seconds are the CPU time of the rollouts and the learner together."
    )
    yield ReportSection("curves", "Training", [text], _curve_figure(results), run_table(results), folded=True)


def _standing_figure(comparison: AgentComparison, workload: str, objectives: list[str]) -> Figure:
    standings = comparison.standings[workload]
    metrics = list(dict.fromkeys([comparison.metric, "max_wait", *objectives]))
    figure, grid = panels(len(metrics), columns=2, width=4.6, height=0.9 + 0.24 * len(standings))
    for place, (axes, metric) in enumerate(zip(grid, metrics, strict=True)):
        values = [standing.scores[metric] for standing in standings]
        unit = metric_axis(axes, "x", metric, np.concatenate(values))
        for row, (standing, own) in enumerate(zip(standings, values, strict=True)):
            axes.scatter(own / unit, np.full(len(own), row), s=18, color=BLUE if standing.is_agent else ORANGE)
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
    figure, grid = panels(len(agents), columns=4, width=2.7, height=2.3)
    for row in results.runs:
        axes, is_trial = grid[agents.index(row["agent"])], row["trial"] is not None
        colour = GREY if is_trial else COLOURS[(row["seed"] - results.study.seed) % len(COLOURS)]
        axes.plot(
            *zip(*curves[row["run"]], strict=True),
            color=colour,
            linewidth=1,
            label=None if is_trial else f"seed {row['seed']}",
        )
        axes.scatter(row["best_update"], row["validation"], s=14, color=colour, zorder=3)
        axes.set(title=row["agent"], xlabel="update")
    add_legend(figure)
    return figure
