"""The sections that compare the picks with the baselines, job for job, on one workload."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sweeps.report import style
from sweeps.report.accounts import DIFFERENT_WORK, DOUBTS, no_verdict
from sweeps.report.entries import Results
from sweeps.report.job_analysis import USERS_SHOWN, Contrast, JobComparison
from sweeps.report.page import ReportSection
from sweeps.report.statistics import BLOCKS, LEVEL
from sweeps.report.style import PICK_COLOURS, add_legend, grouped_bars, metric_axis, offsets, panels, time_unit
from sweeps.report.table import Row, Table, count_cell, metric_cell, percent_cell, share_cell
from sweeps.report.variability import variability_sections

_CLASSES_SHOWN = 12
_POLICY_COLOURS = (*PICK_COLOURS[:4], style.BLUE, style.ORANGE, style.GREY, "black")
_REMARK: Any = {"ha": "center", "va": "center", "color": "#666666", "backgroundcolor": "white"}


def job_sections(results: Results, workload: int, user_names: bool) -> Iterator[ReportSection]:
    jobs = JobComparison(results, workload)
    first = jobs.baselines[0].label
    apart = ", ".join(label for label in jobs.runs if label not in jobs.peers)
    left_out = f"These policies ran different work from {first}, and are left out: {apart}." if apart else ""
    yield _interval_section(results, jobs)
    if classes := jobs.by_class():
        yield _class_section(classes, left_out)
    yield from variability_sections({label: jobs.runs[label] for label in jobs.peers}, jobs.seeds)
    if trials := [pick.label for pick in jobs.picks if pick.label in jobs.peers]:
        yield _gains_section(jobs, trials, user_names, left_out)


def _interval_section(results: Results, jobs: JobComparison) -> ReportSection:
    contrasts = list(jobs.contrasts())
    text = (
        "Each pick's score divided by each baseline's, on the same held-out jobs. A ratio below 1 favours the pick. "
        f"The {LEVEL:.0%} intervals come from resampling {BLOCKS} blocks of time, and are not adjusted for the number "
        "of comparisons. A maximum, such as max_wait, has no such interval."
    )
    if higher := dict.fromkeys(item.metric for item in contrasts if item.maximize):
        text += f" Higher is better for {', '.join(higher)}, so there a ratio above 1 favours the pick."
    doubts = dict.fromkeys(DOUBTS[item.doubt] for item in contrasts if item.doubt)
    shares = {item.label: results.accounts_of(item)[jobs.name].not_run for item in (*jobs.picks, *jobs.baselines)}
    rows: list[Row] = []
    for item in contrasts:
        figures = [metric_cell(results.study.metrics[item.metric], item.theirs)]
        figures += [percent_cell(ratio - 1) for ratio in item.interval]
        not_run = [share_cell(shares[label].work_not_run) for label in (item.trial, item.baseline)]
        rows.append([item.trial, item.baseline, item.metric, *figures, item.verdict, *not_run])
    header = ["trial", "baseline", "metric", "baseline value", "change %", "low %", "high %", "verdict"]
    table = Table([*header, "work_not_run", "baseline work_not_run"], rows)
    return ReportSection("intervals", "Against each baseline", [text, *doubts], interval_figure(contrasts), table, True)


def interval_figure(contrasts: list[Contrast]) -> Figure:
    trials = list(dict.fromkeys(item.trial for item in contrasts))
    baselines = list(dict.fromkeys(item.baseline for item in contrasts))
    metrics = list(dict.fromkeys(item.metric for item in contrasts))
    figure, grid = panels(len(metrics), height=0.9 + 0.14 * len(baselines) * (len(trials) + 1))
    for axes, metric in zip(grid, metrics, strict=True):
        own = [item for item in contrasts if item.metric == metric]
        metric_axis(axes, "x", metric, np.array([0.5, 2, *np.ravel([item.interval for item in own])]), ratio=True)
        for trial, offset, colour in zip(trials, offsets(len(trials)), itertools.cycle(PICK_COLOURS)):
            drawn = [item for item in own if item.trial == trial]
            estimate, low, high = np.reshape([item.interval for item in drawn], (-1, 3)).T
            rows = [baselines.index(item.baseline) + offset for item in drawn]
            axes.hlines(rows, low, high, color=colour)
            axes.scatter([], [], s=16, color=colour, label=trial)
            faces = ["white" if item.doubt else colour for item in drawn]
            axes.scatter(estimate, rows, s=16, facecolor=faces, edgecolor=colour, linewidth=0.9, zorder=3)
        for row, baseline in enumerate(baselines):
            if all(item.doubt == DIFFERENT_WORK for item in own if item.baseline == baseline):
                axes.annotate(no_verdict(DIFFERENT_WORK), (0.5, row), xycoords=axes.get_yaxis_transform(), **_REMARK)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_yticks(range(len(baselines)), [f"against {name[:24]}" for name in baselines])
        axes.set_ylim(len(baselines) - 0.5, -0.5)
        axes.set_xlim(min(0.48, axes.get_xlim()[0]), max(2.1, axes.get_xlim()[1]))
        axes.tick_params(labelleft=grid.index(axes) % 3 == 0)
    if any(item.doubt not in ("", DIFFERENT_WORK) for item in contrasts):
        grid[-1].scatter([], [], s=16, facecolor="white", edgecolor="black", linewidth=0.9, label="hollow: no verdict")
    add_legend(figure)
    return figure


def _class_section(by_policy: dict[str, dict[str, dict[str, float]]], left_out: str) -> ReportSection:
    first = next(iter(by_policy.values()))
    names = list(first)[:_CLASSES_SHOWN]
    figure, grid = panels(2, width=4.8, height=0.9 + 0.13 * len(names) * (len(by_policy) + 1))
    for axes, metric in zip(grid, ("mean_wait", "p99_wait"), strict=True):
        waits = np.array([[classes[name][metric] for name in names] for classes in by_policy.values()])
        unit, word = time_unit(waits.max())
        series = dict(zip(by_policy, waits / unit, strict=True))
        grouped_bars(axes, [name[:24] for name in names], series, _POLICY_COLOURS)
        axes.set_xlabel(f"{metric} ({word})")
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
    figure, grid = panels(2 if users else 1, width=4.8, height=4.2 if users else 2.6)
    shown = {"By job size": sizes, "The busiest users": users[:USERS_SHOWN]}
    for axes, (title, groups) in zip(grid, shown.items(), strict=False):
        changes = np.array([[group.mean_wait[trial] - group.mean_wait[first] for group in groups] for trial in trials])
        unit, word = time_unit(np.abs(changes).max())
        names = [f"{group.name} ({group.jobs:,})" for group in groups]
        grouped_bars(axes, names, dict(zip(trials, changes / unit, strict=True)), PICK_COLOURS)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set(title=f"{title} (jobs)", xlabel=f"change in mean wait against {first[:24]} ({word})")
    add_legend(figure)
    text = f"The change in mean wait of the held-out jobs against the first baseline, {first}."
    ending = "The log does not tell users apart."
    if users:
        ending = "The table gives the mean waits under the other baselines too."
        for trial in trials:
            changes = np.array([user.mean_wait[trial] - user.mean_wait[first] for user in users])
            gain, lose = (changes < 0).sum(), (changes > 0).sum()
            text += f" With {trial}, {gain} of {len(users)} users wait less and {lose} wait longer."
    rows: list[Row] = [
        [group.name, count_cell(group.jobs), *(metric_cell("mean_wait", group.mean_wait[peer]) for peer in jobs.peers)]
        for group in (*sizes, *users)
    ]
    table = Table(["group", "jobs", *jobs.peers], rows)
    return ReportSection("gains", "Who gains and who loses", [text, left_out, ending], figure, table, True)
