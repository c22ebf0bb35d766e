"""The Pareto front beside the baselines, as a table, a sentence and a figure."""

import itertools
import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from policies.registry import STAGES
from sim_engine.base.units import format_duration
from sim_engine.effects.settings import duration_keys
from sim_engine.native import Floats
from sweeps.evaluation.equal_work import MATERIAL, needs_equal_work, share_text
from sweeps.report.accounts import DIFFERENT_WORK
from sweeps.report.entries import Entry, Results, scores
from sweeps.report.page import ReportSection
from sweeps.report.style import BLUE, GREEN, GREY, MARKERS, ORANGE, PICK_COLOURS, add_legend, metric_axes, panels
from sweeps.report.table import Cell, Row, Table, format_number, metric_cell
from sweeps.study.schema import Period

RATIOS_EXPLAINED = (
    "The two ratios divide the makespan and the mean response time by lower bounds that no schedule can beat. Even the "
    "best schedule may lie well above its bound, so a ratio overstates what could still be gained."
)


def front_section(results: Results) -> ReportSection:
    has_standard = results.accounts.is_stored and needs_equal_work(results.study)
    same_work = "runs as much of the work as the others, " if has_standard else ""
    text = [
        f"A trial is on the Pareto front if it {same_work}meets the constraints, and no other such trial beats it on "
        "every objective in training. The picks are the trials of the front that this report examines closely: the "
        "one that balances the objectives best, and the best one for each objective.",
        "The table has every point of the grid." if results.grid else "",
        verdict(results),
        RATIOS_EXPLAINED if "response_ratio" in results.with_ratios else "",
    ]
    table = front_table(results, results.grid or results.chosen, results.folder.periods, ratios=True)
    figure = _pareto_figure(results)
    return ReportSection("pareto", "Pareto front and baselines", text, figure, table, folded=len(table.rows) > 30)


def param_cell(entry: Entry, key: str) -> str | Cell:
    value: Any = entry.params.get(key, "")
    if isinstance(value, str | bool):
        return str(value)
    owner, _, name = key.rpartition(".")
    stage = STAGES.get(owner.rpartition(".")[2], {}).get(entry.settings.get(owner, ""))
    is_duration = stage and any(item.name == name and item.kind == "duration" for item in stage.parameters)
    is_duration = is_duration or name == "max_time" or name in duration_keys(owner)
    return Cell(value, format_duration(value) if is_duration else format_number(value))


def thinned_front(results: Results, most: int) -> list[Entry]:
    """The picks, and others spread evenly along the front."""
    chosen = results.chosen
    spread = np.linspace(0, len(chosen) - 1, max(0, min(len(chosen), most - len(results.picks)))).round()
    return [entry for at, entry in enumerate(chosen) if len(chosen) <= most or at in spread or entry in results.picks]


def front_table(results: Results, trials: list[Entry], periods: list[Period], ratios: bool = False) -> Table:
    """Trials, then baselines. The last period gets every shown metric, and an earlier one the objectives.

    The points of a whole grid are known by their parameters, so there those come first.
    """
    shown = results.with_ratios if ratios else results.metrics
    columns = [(p, name) for p in periods for name in (shown if p == periods[-1] else results.objectives)]
    keys = list(results.study.space)
    header = [f"{results.study.period_names[period]} {name}" if len(periods) > 1 else name for period, name in columns]
    is_grid, rows = trials is results.grid, list[Row]()
    for entry in (*trials, *results.baselines):
        values = [metric_cell(results.study.metrics[name], entry.score(period, name)) for period, name in columns]
        params = [param_cell(entry, key) for key in keys]
        rows.append([entry.label, *([*params, _standing(results, entry), *values] if is_grid else [*values, *params])])
    keys = ["preset" if key == "policy" else key for key in keys]  # the first column has that name
    return Table(["policy", *([*keys, "standing", *header] if is_grid else [*header, *keys])], rows)


def _standing(results: Results, trial: Entry) -> str:
    """How the trial fared in training."""
    if trial.is_baseline:
        return "baseline"
    if trial.row["state"] != "complete":
        return trial.row["state"]
    if not trial.row["feasible"]:
        return "runs less work" if results.ran_less[trial.row["trial"]] else "breaks a constraint"
    return "on the front" if trial.row["on_front"] else ""


def _count_wins(results: Results, baseline: Entry, wins: NDArray[np.bool_]) -> str:
    """How many trials of the front beat the baseline. Long waits cast doubt only if a period is held out."""
    doubts = [results.doubt(entry, baseline) for entry in results.front]
    unsure = np.array([own == DIFFERENT_WORK or bool(own and results.study.has_held_out) for own in doubts], bool)
    if unsure.all():
        return "no verdict"
    return f"{wins[~unsure].sum()}" + (f" (no verdict on {unsure.sum()})" if unsure.any() else "")


def verdict(results: Results) -> str:
    """One sentence on how the front fares against the baselines in the reported period, if there are both."""
    ours, theirs = (results.costs(some, results.period) for some in (results.front, results.baselines))
    wins = np.asarray((ours[:, None] <= theirs).all(axis=2) & (ours[:, None] < theirs).any(axis=2))
    counts = [
        f"{baseline.label}: {_count_wins(results, baseline, won)}"
        for baseline, won, point in zip(results.baselines, wins.T, theirs, strict=True)
        if not math.isnan(point.sum())
    ]
    if not len(ours) or not counts:
        return ""
    return (
        f"The front has {len(ours)} {'trial' if len(ours) == 1 else 'trials'}. For each baseline, this is how many "
        f"of them beat it on every objective in the {results.phrase(results.period)}: {', '.join(counts)}."
    )


def metric_pairs(results: Results) -> list[tuple[str, str]]:
    """Up to three pairs to plot. A lone objective is set against a metric that is always shown."""
    metrics = results.objectives
    if len(metrics) == 1:
        metrics = list(dict.fromkeys([*metrics, *reversed(results.study.always_shown)]))[:2]
    return list(itertools.combinations(metrics, 2))[:3]


def draw_baselines(axes: Axes, baselines: list[Entry], period: Period, points: Floats) -> None:
    for baseline, marker, point in zip(baselines, itertools.cycle(MARKERS), points):
        share = baseline.score(period, "work_not_run")
        label = f"{baseline.label[:16]} ({share_text(share)} not run)" if share > MATERIAL else baseline.label
        axes.scatter(point[0], point[1], 42, ORANGE, marker=marker, edgecolor="black", lw=0.6, label=label, zorder=4)


def _pareto_figure(results: Results) -> Figure:
    cases = list(itertools.product(metric_pairs(results), results.folder.periods))
    figure, grid = panels(len(cases), columns=2, width=4.8, height=3.7)
    for axes, (pair, period) in zip(grid, cases, strict=True):
        _draw_front(axes, results, pair, period)
    add_legend(figure)
    return figure


def _draw_front(axes: Axes, results: Results, pair: tuple[str, str], period: Period) -> None:
    trials = results.trial_scores(period, pair)
    front, baselines, agents = (
        scores(some, period, pair) for some in (results.chosen, results.baselines, results.agents)
    )
    units = metric_axes(
        axes, [results.study.metrics[name] for name in pair], np.vstack([trials, front, baselines, agents])
    )
    others = ~results.folder.trials["on_front"].to_numpy(zero_copy_only=False) & np.isfinite(trials[:, 0])
    for members, label, colour in (
        (results.ran_less, "runs less work", "#C9B6E4"),
        (~results.feasible & ~results.ran_less, "breaks a constraint", "#EBCFC4"),
        (results.feasible, "other trials", GREY),
    ):
        if (some := others & members).any():
            x, y = (trials[some] / units).T
            axes.scatter(x, y, s=7, color=colour, lw=0, label=label, rasterized=True)
    label = f"front of the {results.phrase('train')}" if results.front else "closest to the constraints"
    x, y = (front / units).T
    axes.scatter(x, y, s=20, color=BLUE, label=label, zorder=3)
    draw_baselines(axes, results.baselines, results.period, baselines / units)
    names = np.array([entry.row["agent"].partition("@")[0] for entry in results.agents])
    for name, marker in zip(dict.fromkeys(names), itertools.cycle(MARKERS)):
        x, y = (agents[names == name] / units).T
        axes.scatter(x, y, marker=marker, s=30, color=GREEN, edgecolor="black", lw=0.6, label=name, zorder=4)
    for pick, colour in zip(results.picks, itertools.cycle(PICK_COLOURS)):
        x, y = front[results.chosen.index(pick)] / units
        axes.scatter(x, y, s=90, facecolor="none", edgecolor=colour, lw=1.6, label=f"pick: {pick.label}", zorder=5)
    axes.set_title(results.phrase(period).capitalize())
