"""The sections that compare the picks with the baselines, by groups of jobs, on one workload."""

from collections.abc import Iterator

import numpy as np

from sweeps.report import style
from sweeps.report.job_analysis import USERS_SHOWN, JobComparison
from sweeps.report.page import ReportSection
from sweeps.report.style import (
    PICK_COLOURS,
    add_legend,
    grouped_bars,
    label_axis,
    panels,
)
from sweeps.report.table import Row, Table, count_cell, metric_cell
from sweeps.report.units import unit_for
from sweeps.report.variability import variability_sections
from sweeps.report.words import Named, shown, tidied

_CLASSES_SHOWN = 12
_POLICY_COLOURS = (*PICK_COLOURS[:4], style.BLUE, style.ORANGE, style.GREY, "black")


def job_sections(jobs: JobComparison, user_names: bool) -> Iterator[ReportSection]:
    first = jobs.baselines[0].label
    apart = ", ".join(shown(label) for label in jobs.runs if label not in jobs.peers)
    left_out = f"These policies ran different work from {first}, and are left out: {apart}." if apart else ""
    if classes := jobs.by_class():
        yield _class_section(classes, left_out)
    yield from variability_sections({label: jobs.runs[label] for label in jobs.peers}, jobs.seeds)
    if trials := [pick.label for pick in jobs.picks if pick.label in jobs.peers]:
        yield _gains_section(jobs, trials, user_names, left_out)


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
