"""A grid's objectives against one numeric parameter, with a line for each choice of the others."""

import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from sweeps.report.entries import Entry, Results, scores
from sweeps.report.page import ReportSection
from sweeps.report.style import DASHES, add_legend, label_axis, log_scale, look, metric_axis, panels
from sweeps.report.summary import front_table, param_cell
from sweeps.report.units import unit_for
from sweeps.study.schema import Period

_LEAST_POINTS = 3
_MOST_POINTS = 200
_MOST_LINES = 12


def grid_sections(results: Results) -> Iterator[ReportSection]:
    """At most one section: for the first key that is a number in every trial and leaves few enough lines."""
    study, trials = results.study, results.folder.trials
    if not study.search.is_grid or len(trials) > _MOST_POINTS * _MOST_LINES:
        return
    entries = results.grid
    for key in study.space:
        column, lines = trials[f"param_{key}"], dict[str, list[Entry]]()
        for entry in entries:
            lines.setdefault(_label(results, entry, key), []).append(entry)
        is_number = (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)) and not column.null_count
        if is_number and len(column.unique()) >= _LEAST_POINTS and len(lines) <= _MOST_LINES:
            period: Period = results.period if study.search.held_out == "all" else "train"
            text = f"Every trial's score in the {results.phrase(period)}. The black horizontal lines are baselines."
            if any(_runs_less(results, entry, period) for entry in entries):
                text += " A hollow point ran less work than another, so their scores cannot be compared."
            figure = _figure(results, lines, key, period)
            yield ReportSection(
                "grid",
                f"Against {results.key_words(key)}",
                [text],
                figure,
                front_table(results, entries, [period]),
                True,
            )
            return


def _runs_less(results: Results, trial: Entry, period: Period) -> bool:
    return trial.not_run(period).excess(results.least_not_run[period]) > 0


def _label(results: Results, trial: Entry, key: str) -> str:
    others = (f"{results.key_words(name)} {_value(trial, name)}" for name in trial.params if name != key)
    return ", ".join(others) or "trials"


def _value(trial: Entry, key: str) -> str:
    cell = param_cell(trial, key)
    return cell if isinstance(cell, str) else cell.text


def _figure(results: Results, lines: dict[str, list[Entry]], key: str, period: Period) -> Figure:
    trials = [trial for line in lines.values() for trial in line]
    figure, grid = panels(len(results.objectives), columns=2)
    places = [trial.params[key] for trial in trials]
    step, name = unit_for(trials[0].unit_of(key), places)
    for axes, metric in zip(grid, results.objectives, strict=True):
        values = scores([*trials, *results.baselines], period, [metric])
        unit = metric_axis(axes, "y", results.study.metrics[metric], values)
        label_axis(axes, "x", results.key_words(key), name)
        if results.study.space[key].log:
            log_scale(axes, "x", min(places), max(places))
        for number, (label, line) in enumerate(lines.items(), 1):
            x = np.array([trial.params[key] for trial in line]) / step
            y = np.array([trial.score(period, metric) for trial in line]) / unit
            axes.plot(np.sort(x), y[np.argsort(x)], label=label, **look(number))
            if any(less := [_runs_less(results, trial, period) for trial in line]):
                axes.plot(x[less], y[less], mfc="white", **look(number, linestyle=""))
        for baseline, dashes in zip(results.baselines, itertools.cycle(DASHES[1:])):
            axes.axhline(baseline.score(period, metric) / unit, color="black", ls=dashes, lw=0.8, label=baseline.label)
    add_legend(figure, longest=80)
    return figure
