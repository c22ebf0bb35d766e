"""The sections that compare the picks with the baselines, job for job, on one workload."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sim_engine.metrics.definitions import Metric
from sweeps.report import style
from sweeps.report.accounts import DIFFERENT_WORK, DOUBTS, no_verdict
from sweeps.report.entries import Results
from sweeps.report.job_analysis import USERS_SHOWN, Contrast, JobComparison
from sweeps.report.page import ReportSection
from sweeps.report.statistics import BLOCKS, LEVEL, Interval
from sweeps.report.style import (
    PICK_COLOURS,
    add_legend,
    grouped_bars,
    label_axis,
    metric_axis,
    offsets,
    panels,
    pick_looks,
)
from sweeps.report.table import Cell, Row, Table, count_cell, metric_cell, percent_cell, share_cell
from sweeps.report.units import aligned, unit_for, with_unit
from sweeps.report.variability import variability_sections
from sweeps.report.words import Named, metric_words, shown, tidied

_CLASSES_SHOWN = 12
_POLICY_COLOURS = (*PICK_COLOURS[:4], style.BLUE, style.ORANGE, style.GREY, "black")
_REMARK: Any = {"ha": "center", "va": "center", "color": "#666666", "fontsize": 7, "backgroundcolor": "white"}


def job_sections(results: Results, jobs: JobComparison, user_names: bool) -> Iterator[ReportSection]:
    first = jobs.baselines[0].label
    apart = ", ".join(shown(label) for label in jobs.runs if label not in jobs.peers)
    left_out = f"These policies ran different work from {first}, and are left out: {apart}." if apart else ""
    yield _interval_section(results, jobs)
    if classes := jobs.by_class():
        yield _class_section(classes, left_out)
    yield from variability_sections({label: jobs.runs[label] for label in jobs.peers}, jobs.seeds)
    if trials := [pick.label for pick in jobs.picks if pick.label in jobs.peers]:
        yield _gains_section(jobs, trials, user_names, left_out)


def _interval_section(results: Results, jobs: JobComparison) -> ReportSection:
    contrasts, metrics = list(jobs.contrasts()), results.study.metrics
    text = (
        "Each pick's score divided by each baseline's, on the same held-out jobs. A ratio below 1 favours the pick. "
        f"The {LEVEL:.0%} intervals come from resampling {BLOCKS} blocks of time, and are not adjusted for the number "
        "of comparisons. A maximum, such as the longest wait, has no such interval."
    )
    if higher := dict.fromkeys(metric_words(metrics[item.metric]) for item in contrasts if item.maximize):
        text += f" Higher is better for {', '.join(higher)}, so there a ratio above 1 favours the pick."
    doubts = dict.fromkeys(DOUBTS[item.doubt] for item in contrasts if item.doubt)
    shares = {item.label: results.accounts_of(item)[jobs.name].not_run for item in (*jobs.picks, *jobs.baselines)}
    rows: list[Row] = []
    for item in contrasts:
        figures = [metric_cell(metrics[item.metric], item.theirs)]
        figures += [percent_cell(ratio - 1) for ratio in item.interval]
        not_run = [share_cell(shares[label].work_not_run) for label in (item.trial, item.baseline)]
        rows.append([item.trial, item.baseline, item.metric, *figures, item.verdict, *not_run])
    header = ["trial", "baseline", "metric", "baseline value", "change %", "low %", "high %", "verdict"]
    table = Table([*header, "work_not_run", "baseline work_not_run"], rows, _printed_contrasts(contrasts, metrics))
    figure = interval_figure(contrasts, metrics)
    return ReportSection("intervals", "Against each baseline", [text, *doubts], figure, table, True)


def _printed_contrasts(contrasts: list[Contrast], metrics: Mapping[str, Metric]) -> Table:
    """The rows are of different metrics, so the unit stands with the metric's name."""
    rows: list[Row] = []
    for name, group in itertools.groupby(contrasts, lambda item: item.metric):
        own = list(group)
        size, unit = unit_for(metrics[name].unit, (item.theirs for item in own))
        for item, value in zip(own, aligned([item.theirs / size for item in own]), strict=True):
            change, span = percent_cell(item.interval.estimate - 1), Cell(item.interval.low, span_text(item.interval))
            head = [with_unit(metric_words(metrics[name]), unit), item.trial, item.baseline]
            rows.append([*head, Cell(item.theirs, value), change, span, item.verdict])
    return Table(["metric", "pick", "baseline", "its value", "change", f"{LEVEL:.0%} interval", "verdict"], rows)


def span_text(ratio: Interval) -> str:
    """The two ends of an interval as changes, such as "-31% to -8%"."""
    return "-" if np.isnan(ratio.low) else f"{ratio.low - 1:+z,.0%} to {ratio.high - 1:+z,.0%}"


def interval_figure(contrasts: list[Contrast], definitions: Mapping[str, Metric] | None = None) -> Figure:
    trials = list(dict.fromkeys(item.trial for item in contrasts))
    baselines = list(dict.fromkeys(item.baseline for item in contrasts))
    metrics = list(dict.fromkeys(item.metric for item in contrasts))
    figure, grid = panels(len(metrics), height=0.7 + 0.075 * len(baselines) * (len(trials) + 1))
    for axes, metric in zip(grid, metrics, strict=True):
        own = [item for item in contrasts if item.metric == metric]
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
        axes.set_yticks(range(len(baselines)), [f"against {name[:24]}" for name in baselines])
        axes.set_ylim(len(baselines) - 0.5, -0.5)
        axes.set_xlim(min(0.48, axes.get_xlim()[0]), max(2.1, axes.get_xlim()[1]))
        axes.tick_params(labelleft=axes.get_position().x0 == grid[0].get_position().x0)
    if any(item.doubt not in ("", DIFFERENT_WORK) for item in contrasts):
        grid[-1].scatter([], [], s=16, facecolor="white", edgecolor="black", linewidth=0.9, label="hollow: no verdict")
    add_legend(figure)
    return figure


def _class_section(by_policy: dict[str, dict[str, dict[str, float]]], left_out: str) -> ReportSection:
    first = next(iter(by_policy.values()))
    names = list(first)[:_CLASSES_SHOWN]
    figure, grid = panels(2, height=0.6 + 0.09 * len(names) * (len(by_policy) + 1))
    for axes, metric in zip(grid, ("mean_wait", "p99_wait"), strict=True):
        waits = np.array([[classes[name][metric] for name in names] for classes in by_policy.values()])
        unit, word = unit_for("s", [waits.max()])
        series = dict(zip(by_policy, waits / unit, strict=True))
        grouped_bars(axes, [name[:24] for name in names], series, _POLICY_COLOURS)
        label_axis(axes, "x", tidied(metric), word)
    add_legend(figure)
    rows: list[Row] = [
        [name, label, *(metric_cell(metric, value) for metric, value in classes[name].items())]
        for name in first
        for label, classes in by_policy.items()
    ]
    table = Table(["class", "policy", *first[names[0]]], rows)
    text = "The held-out jobs, by class. Counts are for one replay; with several seeds, they are means."
    return ReportSection("classes", "Each class of job", [text, left_out], figure, table)


def _gains_section(jobs: JobComparison, trials: list[str], user_names: bool, left_out: str) -> ReportSection:
    first, sizes, users = jobs.baselines[0].label, jobs.by_size(), jobs.by_user(user_names)
    figure, grid = panels(2 if users else 1, height=3.2 if users else 1.9)
    kinds = {"By job size": sizes, "The busiest users": users[:USERS_SHOWN]}
    for axes, (title, groups) in zip(grid, kinds.items(), strict=False):
        changes = np.array([[group.mean_wait[trial] - group.mean_wait[first] for group in groups] for trial in trials])
        unit, word = unit_for("s", [np.abs(changes).max()])
        names = [f"{group.name} ({group.jobs:,})" for group in groups]
        grouped_bars(axes, names, dict(zip(trials, changes / unit, strict=True)), PICK_COLOURS)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_title(f"{title} (jobs)")
        label_axis(axes, "x", f"change in mean wait against {first[:24]}", word)
    add_legend(figure)
    text = f"The change in mean wait of the held-out jobs against the first baseline, {first}."
    ending = "The log does not tell users apart."
    if users:
        ending = "The table gives the mean waits under the other baselines too."
        for trial in trials:
            changes = np.array([user.mean_wait[trial] - user.mean_wait[first] for user in users])
            gain, lose = (changes < 0).sum(), (changes > 0).sum()
            text += f" With {shown(trial)}, {gain} of {len(users)} users wait less and {lose} wait longer."
    rows: list[Row] = [
        [group.name, count_cell(group.jobs), *(metric_cell("mean_wait", group.mean_wait[peer]) for peer in jobs.peers)]
        for group in (*sizes, *users)
    ]
    table = Table(["group", "jobs", *(Named(peer, shown(peer)) for peer in jobs.peers)], rows, one_unit=True)
    return ReportSection("gains", "Who gains and who loses", [text, left_out, ending], figure, table, True)
