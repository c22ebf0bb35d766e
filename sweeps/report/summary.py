"""The Pareto front beside the baselines, as a table, a sentence and a figure."""

import itertools
import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from sim_engine.base.units import format_duration
from sim_engine.native import Floats
from sweeps.evaluation.equal_work import MATERIAL, needs_equal_work, share_text
from sweeps.report.doubts import DIFFERENT_WORK
from sweeps.report.entries import Entry, Results, spread_over
from sweeps.report.page import ReportSection
from sweeps.report.scoring_words import searched
from sweeps.report.style import BLUE, GREEN, MARKERS, ORANGE, add_legend, metric_axes, panels, pick_looks
from sweeps.report.table import Cell, Row, Table, decimal_cell, format_number, metric_cell
from sweeps.report.words import Named, capital, metric_words, shown
from sweeps.study.schema import Period

RATIOS_EXPLAINED = (
    "The two ratios divide the makespan and the mean response time by lower bounds that no schedule can beat. Even the "
    "best schedule may lie well above its bound, so a ratio overstates what could still be gained."
)
_AT_EACH_POINT = (
    "Each point of the axes has a front and picks of its own. A trial must meet the constraints at every point."
)
_POOLED = (
    "With several logs, policies are ranked by the geometric means of their scores, which the figure shows, so that "
    "the most congested log does not decide. The table has the usual scores, and the geometric mean of the ratios to "
    "the first baseline."
)
_PRUNED = "Trials that were pruned have no full scores, and are not in the figure."
_MOST_PANELS = 8
_MOST_NAMED = 6  # points of a grid that are named in the figure
_NAME: Any = {"fontsize": 7, "color": "#555555", "in_layout": False}


def front_section(results: Results) -> ReportSection:
    has_standard = results.accounts.is_stored and needs_equal_work(results.study)
    same_work = "runs as much of the work as the others, " if has_standard else ""
    first = "best trade-off against today's settings" if results.folder.has_advice else "recommended one"
    text = [
        f"A trial is on the Pareto front if it {same_work}meets the constraints, and no other such trial beats it on "
        "every objective in training. The picks are the trials of the front that this report examines closely: the "
        f"{first}, the one that balances the objectives best, and the best one for each objective.",
        _POOLED if (results.points or [results])[0].pools_ratios else "",
        _PRUNED if results.counts["pruned"] else "",
        _AT_EACH_POINT if results.points else "",
        "The table has every point of the grid." if results.grid else "",
        *verdict(results).split("\n"),
        RATIOS_EXPLAINED if "response_ratio" in results.with_ratios else "",
    ]
    table = front_table(results, results.grid or results.chosen, results.folder.periods, ratios=True)
    figure = _pareto_figure(results)
    return ReportSection("pareto", "Pareto front and baselines", text, figure, table, folded=len(table.rows) > 30)


def param_cell(entry: Entry, key: str) -> str | Cell:
    value: Any = entry.params.get(key, "")
    if isinstance(value, str | bool):
        return str(value)
    unit = entry.unit_of(key)
    return Cell(value, format_duration(value) if unit == "s" else format_number(value), unit)


def thinned_front(results: Results, most: int) -> list[Entry]:
    """The picks, and others spread evenly along the front, or along that of each point of the axes."""
    chosen = results.chosen
    if points := results.points:
        kept = {entry.label for own in points for entry in thinned_front(own, most // len(points))}
        return [entry for entry in chosen if entry.label in kept]
    spread = np.linspace(0, len(chosen) - 1, max(0, min(len(chosen), most - len(results.picks)))).round()
    return [entry for at, entry in enumerate(chosen) if len(chosen) <= most or at in spread or entry in results.picks]


def front_table(results: Results, trials: list[Entry], periods: list[Period], ratios: bool = False) -> Table:
    """Trials, then baselines. The last period gets every shown metric, and an earlier one the objectives.

    The points of a whole grid are known by their parameters, so there those come first. A study with axes has these
    rows for each point of them.
    """
    metrics, keys = results.study.metrics, list(results.study.space)
    names = results.with_ratios if ratios else results.metrics
    columns = [(p, name) for p in periods for name in (names if p == periods[-1] else results.objectives)]
    is_grid, wanted, rows = trials is results.grid, {entry.label for entry in trials}, list[Row]()
    has_ratios = results.reference is not None and any(own.pools_ratios for own in results.points or [results])
    for own in results.points or [results]:
        here = trials if own is results else own.grid if is_grid else [it for it in own.chosen if it.label in wanted]
        for entry in (*here, *own.baselines):
            values = [metric_cell(metrics[name], entry.score(period, name)) for period, name in columns]
            values += _ratio_cells(own, entry, periods[-1]) if has_ratios else []
            params = [param_cell(entry, key) for key in keys]
            cells = [*params, _standing(own, entry), *values] if is_grid else [*values, *params]
            rows.append([*([own.where] if results.points else []), own.numbered(entry), *cells])

    def heading(period: Period, name: str) -> Named:
        prefix = f"{results.study.period_names[period]} " if len(periods) > 1 else ""
        return Named(prefix + name, capital(prefix + metric_words(metrics[name])))

    scored = list(itertools.starmap(heading, columns))
    if has_ratios and results.reference:
        over = f" over {results.reference.label}"
        named = (heading(periods[-1], name) for name in results.objectives)
        scored += [Named(own + over, own.shown + over) for own in named]
    varied = [Named("preset" if key == "policy" else key, capital(results.key_words(key))) for key in keys]
    head = ["point", "policy"] if results.points else ["policy"]
    return Table([*head, *([*varied, "standing", *scored] if is_grid else [*scored, *varied])], rows)


def _ratio_cells(results: Results, entry: Entry, period: Period) -> list[Cell]:
    """For each objective, the geometric mean over the logs of its ratios to the reference."""
    ours, theirs = results.ranked([entry, results.reference or entry], period, results.objectives)
    with np.errstate(divide="ignore", invalid="ignore"):
        return [decimal_cell(ratio if math.isfinite(ratio) else math.nan, 2) for ratio in ours / theirs]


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
    """How many trials of the front beat the baseline. A backlog casts doubt only where there are verdicts."""
    doubts = [results.doubt(entry, baseline) for entry in results.front]
    unsure = np.array(
        [own == DIFFERENT_WORK or bool(own and (results.study.has_held_out or results.resampled)) for own in doubts],
        bool,
    )
    if unsure.all():
        return "no verdict"
    return f"{wins[~unsure].sum()}" + (f" (no verdict on {unsure.sum()})" if unsure.any() else "")


def verdict(results: Results) -> str:
    """One sentence on how the front fares against the baselines in the reported period, if there are both."""
    if results.points:
        return "\n".join(f"At {own.where}: {text}" for own in results.points if (text := verdict(own)))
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
        label = f"{baseline.label[:16]} ({share_text(share)} not run)" if share > MATERIAL else shown(baseline.label)
        axes.scatter(point[0], point[1], 26, ORANGE, marker=marker, edgecolor="black", lw=0.6, label=label, zorder=4)


def _pareto_figure(results: Results) -> Figure:
    """With axes, it has the first pair of metrics in the reported period, for some points or all."""
    cases = list(itertools.product([results], metric_pairs(results), results.folder.periods))
    if results.points:
        cases = [(own, metric_pairs(results)[0], results.period) for own in spread_over(results.points, _MOST_PANELS)]
    figure, grid = panels(len(cases), columns=2, height=2.3)
    names = {pick.label: shown(pick.label) for pick in results.picks}
    looks = dict(zip((pick.label for pick in results.picks), pick_looks(), strict=False))
    for axes, (own, pair, period) in zip(grid, cases, strict=True):
        peers = np.vstack([it.ranked([*it.chosen, *it.baselines], at, pair) for it, same, at in cases if same == pair])
        units = _draw_front(axes, own, pair, period, peers)
        for pick in own.picks:
            colour, marker = looks[pick.label]
            x, y = own.ranked([pick], period, pair)[0] / units
            label = names[pick.label]
            axes.scatter(x, y, s=60, marker=marker, facecolor="none", edgecolor=colour, lw=1.2, label=label, zorder=5)
    add_legend(figure)
    return figure


def _name_others(axes: Axes, results: Results, trials: Floats, marked: Floats) -> None:
    """Write the names of a small grid's other points beside them, where that covers no other name."""
    if not 0 < len(results.grid) <= _MOST_NAMED or not np.isfinite(trials).all():
        return
    everything = np.vstack([trials, marked])
    low, span = np.nanmin(everything, axis=0), np.nanmax(everything, axis=0) - np.nanmin(everything, axis=0)
    taken = [trials[pick.row["trial"]] for pick in results.picks]
    for trial, place in zip(results.grid, trials, strict=True):
        if not any((abs(place - other) <= span * (0.3, 0.07)).all() for other in taken):
            taken.append(place)
            side, shift = ("right", -5) if place[0] > low[0] + span[0] / 2 else ("left", 5)
            axes.annotate(shown(trial.label), place, (shift, -2), textcoords="offset points", ha=side, **_NAME)


def _draw_front(axes: Axes, results: Results, pair: tuple[str, str], period: Period, peers: Floats) -> Floats:
    """Draw all but the rings of the picks, and return the units of the two axes."""
    trials = results.ranked_trials(period, pair)
    front, baselines, agents = (
        results.ranked(some, period, pair) for some in (results.chosen, results.baselines, results.agents)
    )
    units = metric_axes(
        axes, [results.study.metrics[name] for name in pair], np.vstack([trials, front, baselines, agents]), peers
    )
    others = ~results.folder.trials["on_front"].to_numpy(zero_copy_only=False) & np.isfinite(trials[:, 0])
    for members, label, colour, marker in (
        (results.ran_less, "runs less work", "#C9B6E4", "+"),
        (~results.feasible & ~results.ran_less, "breaks a constraint", "#E0B8A8", "x"),
        (results.feasible, "other trials", "#A0A0A0", "."),
    ):
        if (some := others & members).any():
            x, y = (trials[some] / units).T
            axes.scatter(x, y, s=8, color=colour, marker=marker, lw=0.5, label=label, rasterized=len(x) > 2000)
    _name_others(axes, results, trials / units, np.vstack([front, baselines]) / units)
    label = f"front of the {results.phrase('train')}" if results.front else "closest to the constraints"
    x, y = (front / units).T
    axes.scatter(x, y, s=12, color=BLUE, label=label, zorder=3)
    draw_baselines(axes, results.baselines, results.period, baselines / units)
    names = np.array([entry.row["agent"].partition("@")[0] for entry in results.agents])
    for name, marker in zip(dict.fromkeys(names), itertools.cycle(MARKERS)):
        x, y = (agents[names == name] / units).T
        axes.scatter(x, y, marker=marker, s=20, color=GREEN, edgecolor="black", lw=0.6, label=name, zorder=4)
    title = (
        f"replicas of the {results.phrase(period)}"
        if period == "train" and searched(results)
        else results.phrase(period)
    )
    axes.set_title(capital(f"{results.where}, {title}" if results.where else title))
    return units
