"""Figures of the picks against the baselines, job for job."""

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sweeps.report.accounts import DIFFERENT_WORK, no_verdict
from sweeps.report.job_analysis import USERS_SHOWN, Contrast, Group
from sweeps.report.style import BLUE, GREY, ORANGE, PICK_COLOURS, add_legend, metric_axis, panels, time_unit

_CLASSES_SHOWN = 12
_REMARK: Any = {"ha": "center", "va": "center", "color": "#666666", "backgroundcolor": "white"}


def _offsets(count: int) -> list[float]:
    return ((np.arange(count) - (count - 1) / 2) * 0.8 / count).tolist()


def interval_figure(contrasts: list[Contrast]) -> Figure:
    trials = list(dict.fromkeys(item.trial for item in contrasts))
    baselines = list(dict.fromkeys(item.baseline for item in contrasts))
    metrics = list(dict.fromkeys(item.metric for item in contrasts))
    figure, grid = panels(len(metrics), height=0.9 + 0.14 * len(baselines) * (len(trials) + 1))
    for axes, metric in zip(grid, metrics, strict=True):
        own = [item for item in contrasts if item.metric == metric]
        metric_axis(axes, "x", metric, np.array([0.5, 2, *np.ravel([item.interval for item in own])]), ratio=True)
        for trial, offset, colour in zip(trials, _offsets(len(trials)), itertools.cycle(PICK_COLOURS)):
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


def _draw_groups(axes: Axes, groups: list[Group], trials: list[str], baseline: str) -> None:
    changes = np.array([[group.mean_wait[trial] - group.mean_wait[baseline] for group in groups] for trial in trials])
    unit, name = time_unit(np.abs(changes).max())
    for trial, change, offset, colour in zip(trials, changes, _offsets(len(trials)), itertools.cycle(PICK_COLOURS)):
        axes.barh(np.arange(len(groups)) + offset, change / unit, 0.8 / len(trials), color=colour, label=trial)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(groups)), [f"{group.name} ({group.jobs:,})" for group in groups])
    axes.set(xlabel=f"change in mean wait against {baseline[:24]} ({name})", ylim=(len(groups) - 0.5, -0.5))


def gains_figure(sizes: list[Group], users: list[Group], trials: list[str], baseline: str) -> Figure:
    figure, grid = panels(1 + bool(users), width=4.8, height=4.2 if users else 2.6)
    _draw_groups(grid[0], sizes, trials, baseline)
    grid[0].set_title("By job size (jobs)")
    if users:
        _draw_groups(grid[1], users[:USERS_SHOWN], trials, baseline)
        grid[1].set_title("The busiest users (jobs)")
    add_legend(figure)
    return figure


def class_figure(by_policy: dict[str, dict[str, dict[str, float]]]) -> Figure:
    names = list(next(iter(by_policy.values())))[:_CLASSES_SHOWN]
    figure, grid = panels(2, width=4.8, height=0.9 + 0.13 * len(names) * (len(by_policy) + 1))
    for axes, metric in zip(grid, ("mean_wait", "p99_wait"), strict=True):
        waits = np.array([[classes[name][metric] for name in names] for classes in by_policy.values()])
        unit, word = time_unit(waits.max())
        colours = itertools.cycle((*PICK_COLOURS[:4], BLUE, ORANGE, GREY, "black"))
        for label, own, offset, colour in zip(by_policy, waits, _offsets(len(waits)), colours, strict=False):
            axes.barh(np.arange(len(names)) + offset, own / unit, 0.8 / len(waits), color=colour, label=label)
        axes.set_yticks(range(len(names)), [name[:24] for name in names])
        axes.set(xlabel=f"{metric} ({word})", ylim=(len(names) - 0.5, -0.5))
    add_legend(figure)
    return figure
