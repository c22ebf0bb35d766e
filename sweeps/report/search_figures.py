"""Figures of the trials' scores."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sim_engine.native import Floats, Ints
from sweeps.evaluation.equal_work import MATERIAL, share_text
from sweeps.report.entries import Entry, Results
from sweeps.report.style import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    MARKERS,
    ORANGE,
    PICK_COLOURS,
    add_legend,
    metric_axis,
    panels,
)
from sweeps.study.schema import Period


def metric_pairs(results: Results) -> list[tuple[str, str]]:
    """Up to three pairs to plot. A lone objective is set against one that is always shown."""
    metrics = (
        results.objectives
        if len(results.objectives) > 1
        else list(dict.fromkeys([*results.objectives, *reversed(results.study.always_shown)]))[:2]
    )
    return list(itertools.combinations(metrics, 2))[:3]


def scores(entries: list[Entry], period: Period, metric: str) -> Floats:
    return np.array([entry.score(period, metric) for entry in entries])


def draw_baselines(axes: Axes, baselines: list[Entry], period: Period, x: Floats, y: Floats) -> None:
    for baseline, marker, across, up in zip(baselines, itertools.cycle(MARKERS), x, y, strict=False):
        share = baseline.score(period, "work_not_run")
        label = f"{baseline.label[:16]} ({share_text(share)} not run)" if share > MATERIAL else baseline.label
        axes.scatter(across, up, marker=marker, s=42, color=ORANGE, edgecolor="black", lw=0.6, label=label, zorder=4)


def pareto_figure(results: Results) -> Figure:
    periods = results.folder.periods
    cases = list(itertools.product(metric_pairs(results), periods))
    figure, grid = panels(len(cases), columns=2, width=4.8, height=3.7)
    for axes, (pair, period) in zip(grid, cases, strict=True):
        every = [results.folder.trials[f"{period}_{metric}"].to_numpy() for metric in pair]
        shown = [scores([*results.chosen, *results.baselines, *results.agents], period, metric) for metric in pair]
        for side, metric, all_values, values in zip("xy", pair, every, shown, strict=True):
            unit = metric_axis(axes, side, metric, np.concatenate([all_values, values]))
            values /= unit
            every["xy".index(side)] = all_values / unit
        count = len(results.chosen)
        others = ~results.folder.trials["on_front"].to_numpy(zero_copy_only=False) & np.isfinite(every[0])
        for members, label, colour in (
            (results.ran_less, "runs less work", "#C9B6E4"),
            (~results.feasible & ~results.ran_less, "breaks a constraint", "#EBCFC4"),
            (results.feasible, "other trials", GREY),
        ):
            if (some := others & members).any():
                axes.scatter(every[0][some], every[1][some], s=7, color=colour, lw=0, label=label, rasterized=True)
        label = f"front of the {results.phrase('train')}" if results.front else "closest to the constraints"
        axes.scatter(shown[0][:count], shown[1][:count], s=20, color=BLUE, label=label, zorder=3)
        draw_baselines(axes, results.baselines, results.period, shown[0][count:], shown[1][count:])
        agents = np.array([entry.row["agent"].partition("@")[0] for entry in results.agents])
        for agent, marker in zip(dict.fromkeys(agents), itertools.cycle(MARKERS)):
            x, y = (values[-len(agents) :][agents == agent] for values in shown)
            axes.scatter(x, y, marker=marker, s=30, color=GREEN, edgecolor="black", lw=0.6, label=agent, zorder=4)
        for pick, colour in zip(results.picks, itertools.cycle(PICK_COLOURS)):
            at = results.chosen.index(pick)
            ring: Any = {"s": 90, "facecolor": "none", "edgecolor": colour, "lw": 1.6, "zorder": 5}
            axes.scatter(shown[0][at], shown[1][at], label=f"pick: {pick.label}", **ring)
        axes.set_title(results.phrase(period).capitalize())
    add_legend(figure)
    return figure


def hypervolume_figure(counts: Ints, volumes: Floats) -> Figure:
    figure, (axes,) = panels(1, height=2.4)
    axes.plot(counts, volumes, color=BLUE, marker="o" if len(counts) < 3 else "", drawstyle="steps-post")
    axes.set(xlabel="trials", ylabel="hypervolume (share of the box)", xlim=(0, None))
    return figure


def importance_figure(shares: Mapping[str, Mapping[str, float]]) -> Figure:
    keys = list(next(iter(shares.values())))
    figure, (axes,) = panels(1, height=0.8 + 0.17 * len(keys) * (len(shares) + 0.5))
    height = 0.8 / len(shares)
    for place, ((objective, own), colour) in enumerate(zip(shares.items(), itertools.cycle(COLOURS))):
        rows = np.arange(len(keys)) - 0.4 + (place + 0.5) * height
        axes.barh(rows, list(own.values()), height, color=colour, label=objective)
    axes.set_yticks(range(len(keys)), keys)
    axes.set(xlabel="share of importance", ylim=(len(keys) - 0.5, -0.5))
    add_legend(figure, 3)
    return figure


def generalization_figure(results: Results) -> Figure:
    figure, grid = panels(len(results.objectives))
    count, names = len(results.chosen), results.study.period_names
    for axes, metric in zip(grid, results.objectives, strict=True):
        entries = [*results.chosen, *results.baselines]
        x, y = scores(entries, "train", metric), scores(entries, "held_out", metric)
        unit = metric_axis(axes, "x", metric, np.concatenate([x, y]), f"{names['train']} ")
        metric_axis(axes, "y", metric, np.concatenate([x, y]), f"{names['held_out']} ")
        axes.scatter(x[:count] / unit, y[:count] / unit, s=20, color=BLUE, label="front", zorder=3)
        draw_baselines(axes, results.baselines, results.period, x[count:] / unit, y[count:] / unit)
        ends = np.array([np.nanmin([x, y]), np.nanmax([x, y])]) / unit
        axes.plot(ends, ends, color=GREY, linestyle="--", label="equal")
    add_legend(figure)
    return figure
