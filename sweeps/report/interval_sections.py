"""The sections that judge the picks against the baselines: on each log, over all logs, and on the replicas."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sim_engine.metrics.definitions import Metric
from sweeps.report.contrasts import REPLICAS, STORED_JOBS, Contrast, against_baselines, contrast
from sweeps.report.doubts import DIFFERENT_WORK, explained, no_verdict
from sweeps.report.entries import Results, spread_over, successful
from sweeps.report.page import ReportSection
from sweeps.report.statistics import LEVEL
from sweeps.report.style import BLUE, add_legend, metric_axis, offsets, panels, pick_looks
from sweeps.report.table import Cell, Row, Table, metric_cell, percent_cell, share_cell
from sweeps.report.units import aligned, unit_for, with_unit
from sweeps.report.verdict_words import method_sentence, span_text
from sweeps.report.words import Named, metric_words, shown

_MOST_PANELS = 9
_MOST_STRIPS = 12
_REMARK: Any = {"ha": "center", "va": "center", "color": "#666666", "fontsize": 7, "backgroundcolor": "white"}


def interval_sections(results: Results, workload: str | None) -> Iterator[ReportSection]:
    """Each pick against each baseline on one workload, or else pooled over those of `results`."""
    if not (found := against_baselines(results, workload)):
        return
    metrics = results.study.metrics
    text = f"Each pick's score divided by each baseline's, on the real history of the {results.phrase(results.period)}"
    if workload is None:
        text += ", as the geometric mean over the logs. The intervals are for these logs, not for others"
    text += f". A ratio below 1 favours the pick. {method_sentence(found)}"
    if any(item.method == STORED_JOBS and item.doubt != DIFFERENT_WORK for item in found):
        text += " Without replicas, only means and quantiles of the jobs' waits and slowdowns have an interval."
    if higher := dict.fromkeys(metric_words(metrics[item.metric]) for item in found if item.maximize):
        text += f" Higher is better for {', '.join(higher)}, so there a ratio above 1 favours the pick."
    shares = {
        entry.label: (results.accounts_of(entry)[workload].not_run if workload else results.not_run(entry)).work_not_run
        for entry in successful([*results.picks, *results.baselines])
    }
    rows: list[Row] = []
    for item in found:
        figures = [metric_cell(metrics[item.metric], item.theirs), *(percent_cell(end - 1) for end in item.interval)]
        not_run = [share_cell(shares[label]) for label in (item.trial, item.baseline)]
        rows.append([item.trial, item.baseline, item.metric, *figures, item.verdict, *not_run, item.method])
    header = ["trial", "baseline", "metric", "baseline value", "change %", "low %", "high %", "verdict"]
    table = Table([*header, "work_not_run", "baseline work_not_run", "method"], rows, _printed(found, metrics))
    name, title = ("intervals", "") if workload else ("pooled", " over all logs")
    paragraphs = [text, *explained(item.doubt for item in found)]
    yield ReportSection(name, f"Against each baseline{title}", paragraphs, interval_figure(found, metrics), table, True)


def _printed(found: list[Contrast], metrics: Mapping[str, Metric]) -> Table:
    """The rows are of different metrics, so the unit stands with the metric's name."""
    rows: list[Row] = []
    for name, group in itertools.groupby(found, lambda item: item.metric):
        own = list(group)
        size, unit = unit_for(metrics[name].unit, (item.theirs for item in own))
        for item, value in zip(own, aligned([item.theirs / size for item in own]), strict=True):
            change, span = percent_cell(item.interval.estimate - 1), Cell(item.interval.low, span_text(item.interval))
            head = [with_unit(metric_words(metrics[name]), unit), item.trial, item.baseline]
            rows.append([*head, Cell(item.theirs, value), change, span, item.verdict])
    return Table(["metric", "pick", "baseline", "its value", "change", f"{LEVEL:.0%} interval", "verdict"], rows)


def interval_figure(found: list[Contrast], definitions: Mapping[str, Metric] | None = None) -> Figure:
    trials = list(dict.fromkeys(item.trial for item in found))
    baselines = list(dict.fromkeys(item.baseline for item in found))
    metrics = list(dict.fromkeys(item.metric for item in found))[:_MOST_PANELS]
    figure, grid = panels(len(metrics), height=0.7 + 0.075 * len(baselines) * (len(trials) + 1))
    for axes, metric in zip(grid, metrics, strict=True):
        own = [item for item in found if item.metric == metric]
        ends = np.array([0.5, 2, *np.ravel([item.interval for item in own])])
        metric_axis(axes, "x", (definitions or {}).get(metric, metric), ends, ratio=True)
        for trial, offset, (colour, marker) in zip(trials, offsets(len(trials)), pick_looks(), strict=False):
            drawn = [item for item in own if item.trial == trial]
            estimate, low, high = np.reshape([item.interval for item in drawn], (-1, 3)).T
            rows = [baselines.index(item.baseline) + offset for item in drawn]
            axes.hlines(rows, low, high, color=colour)
            axes.scatter([], [], s=12, color=colour, marker=marker, label=shown(trial))
            faces = ["white" if item.doubt else colour for item in drawn]
            axes.scatter(
                estimate, rows, s=12, marker=marker, facecolor=faces, edgecolor=colour, linewidth=0.8, zorder=3
            )
        for row, baseline in enumerate(baselines):
            if all(item.doubt == DIFFERENT_WORK for item in own if item.baseline == baseline):
                axes.annotate(no_verdict(DIFFERENT_WORK), (0.5, row), xycoords=axes.get_yaxis_transform(), **_REMARK)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_yticks(range(len(baselines)), [f"against {shown(name)[:24]}" for name in baselines])
        axes.set_ylim(len(baselines) - 0.5, -0.5)
        axes.set_xlim(min(0.48, axes.get_xlim()[0]), max(2.1, axes.get_xlim()[1]))
        axes.tick_params(labelleft=axes.get_position().x0 == grid[0].get_position().x0)
    if any(item.doubt not in ("", DIFFERENT_WORK) for item in found):
        grid[-1].scatter([], [], s=16, facecolor="white", edgecolor="black", linewidth=0.9, label="hollow: no verdict")
    add_legend(figure)
    return figure


def replica_sections(results: Results) -> Iterator[ReportSection]:
    """The recommended trial on each replica: against each baseline, or with several workloads against the first."""
    trial, has_one = results.recommended, len(results.workloads) == 1
    if not trial or trial.row["error"] or not results.reference:
        return
    rivals = successful(results.baselines) if has_one else [results.reference]
    strips = {
        f"against {shown(rival.label)}" if has_one else name: [
            contrast(results, trial, rival, metric, name) for metric in results.objectives
        ]
        for name in results.workloads
        if name in results.resampled
        for rival in rivals
    }
    strips = {name: own for name, own in strips.items() if own[0].method == REPLICAS and own[0].doubt != DIFFERENT_WORK}
    if not strips:
        return
    text = (
        f"The scores of {shown(trial.label)} divided by {'each baseline' if has_one else shown(rivals[0].label)}'s. "
        f"A replica is another history that the {results.phrase(results.period)} might have had, made of blocks of its "
        "time that are drawn at random. The spread of the replicas shows how far another period of this length could "
        "differ from the real one. More replicas do not narrow it."
    )
    drawn = {name: strips[name] for name in spread_over(list(strips), _MOST_STRIPS)}
    figure, table = _spread_figure(drawn, results.study.metrics), _spread_table(strips, results, has_one)
    yield ReportSection("replicas", "The real history among its replicas", [text], figure, table, True)


def _spread_table(strips: Mapping[str, Sequence[Contrast]], results: Results, has_one: bool) -> Table:
    rows: list[Row] = []
    for name, own in strips.items():
        for item in own:
            ratios = np.array(item.on_replicas)
            known = np.sort(ratios[~np.isnan(ratios)])
            spread = known[[0, len(known) // 2, -1]] if len(known) else np.full(3, np.nan)
            gains = int(np.count_nonzero(known > 1 if item.maximize else known < 1))
            metric = Named(item.metric, metric_words(results.study.metrics[item.metric]))
            cells = [percent_cell(ratio - 1) for ratio in (item.interval.estimate, *spread)]
            rows.append([item.baseline if has_one else name, metric, *cells, f"{gains} of {len(known)}"])
    changes = ["real history %", "lowest replica %", "median replica %", "highest replica %"]
    return Table(["baseline" if has_one else "workload", "metric", *changes, "replicas with a gain"], rows)


def _spread_figure(strips: Mapping[str, Sequence[Contrast]], definitions: Mapping[str, Metric]) -> Figure:
    by_metric = list(zip(*strips.values(), strict=True))
    figure, grid = panels(len(by_metric), columns=2, height=0.6 + 0.26 * len(strips))
    for place, (axes, own) in enumerate(zip(grid, by_metric, strict=True)):
        ratios = np.concatenate([item.on_replicas for item in own])
        rows = np.concatenate([row + 0.6 * offsets(len(item.on_replicas)) for row, item in enumerate(own)])
        estimate, low, high = np.array([item.interval for item in own]).T
        metric_axis(axes, "x", definitions[own[0].metric], np.array([0.5, 2, *ratios, *estimate, *low]), ratio=True)
        axes.scatter(ratios, rows, s=6, color=BLUE, alpha=0.5, linewidth=0, label="a replica")
        axes.scatter(estimate, range(len(own)), s=18, marker="D", color="black", zorder=3, label="the real history")
        axes.hlines(range(len(own)), low, high, color="black", label=f"its {LEVEL:.0%} interval, if it has a verdict")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_yticks(range(len(own)), ["" if place % 2 else name[-32:] for name in strips])
        axes.set_ylim(len(own) - 0.5, -0.5)
        axes.set_xlim(min(0.48, axes.get_xlim()[0]), max(2.1, axes.get_xlim()[1]))
    add_legend(figure)
    return figure
