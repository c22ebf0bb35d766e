"""A grid's objectives against one numeric parameter, with a line for each choice of the others."""

import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from sweeps.report.entries import Entry, Results, scores
from sweeps.report.page import ReportSection
from sweeps.report.style import COLOURS, MARKERS, add_legend, metric_axis, panels
from sweeps.report.summary import front_table
from sweeps.study.schema import Period

_LEAST_POINTS = 3
_MOST_POINTS = 200
_MOST_LINES = 12
_DASHES = ("--", ":", "-.", (0, (8, 2)), (0, (3, 1, 1, 1, 1, 1)))


def grid_sections(results: Results) -> Iterator[ReportSection]:
    """At most one section: for the first key that is a number in every trial and leaves few enough lines."""
    study, trials = results.study, results.folder.trials
    if not study.search.is_grid or len(trials) > _MOST_POINTS * _MOST_LINES:
        return
    entries = results.grid
    for key in study.space:
        column, lines = trials[f"param_{key}"], dict[str, list[Entry]]()
        for entry in entries:
            lines.setdefault(_label(entry, key), []).append(entry)
        is_number = (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)) and not column.null_count
        if is_number and len(column.unique()) >= _LEAST_POINTS and len(lines) <= _MOST_LINES:
            period: Period = results.period if study.search.held_out == "all" else "train"
            text = f"Every trial's score in the {results.phrase(period)}. The black horizontal lines are baselines."
            if any(_runs_less(results, entry, period) for entry in entries):
                text += " A hollow point ran less work than another, so their scores cannot be compared."
            figure = _figure(results, lines, key, period)
            yield ReportSection("grid", f"Against {key}", [text], figure, front_table(results, entries, [period]), True)
            return


def _runs_less(results: Results, trial: Entry, period: Period) -> bool:
    return trial.not_run(period).excess(results.least_not_run[period]) > 0


def _label(trial: Entry, key: str) -> str:
    return ", ".join(f"{name} = {value}" for name, value in trial.params.items() if name != key) or "trials"


def _figure(results: Results, lines: dict[str, list[Entry]], key: str, period: Period) -> Figure:
    trials = [trial for line in lines.values() for trial in line]
    figure, grid = panels(len(results.objectives), columns=2, width=4.8, height=3.7)
    for axes, metric in zip(grid, results.objectives, strict=True):
        values = scores([*trials, *results.baselines], period, [metric])
        unit = metric_axis(axes, "y", results.study.metrics[metric], values)
        axes.set_xlabel(key)
        if results.study.space[key].log:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:,g}")  # the default labels are TeX, which the house style does not parse
            axes.tick_params(axis="x", which="minor", labelbottom=False)
        for (label, line), colour, marker in zip(lines.items(), itertools.cycle(COLOURS), itertools.cycle(MARKERS)):
            x = np.array([trial.params[key] for trial in line])
            y = np.array([trial.score(period, metric) for trial in line]) / unit
            axes.plot(np.sort(x), y[np.argsort(x)], color=colour, marker=marker, markersize=4, label=label)
            if any(less := [_runs_less(results, trial, period) for trial in line]):
                axes.plot(x[less], y[less], ls="", color=colour, marker=marker, markersize=4, mfc="white")
        for baseline, dashes in zip(results.baselines, itertools.cycle(_DASHES)):
            axes.axhline(baseline.score(period, metric) / unit, color="black", ls=dashes, lw=1, label=baseline.label)
    add_legend(figure, 4 if max(map(len, lines)) <= 24 else min(2, len(grid)), longest=80)
    return figure
