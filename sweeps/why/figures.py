"""The figures of the page. A cause has the same colour in all of them."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from sim_engine import Workload
from sim_engine.base.units import DAY
from sim_engine.causes.kinds import Use
from sim_engine.native import Floats
from sweeps.questions.labels import UNEXPLAINED, Label
from sweeps.questions.words import date_of
from sweeps.report.style import BLUE, COLOURS, GREEN, GREY, ORANGE, PURPLE, RED, SKY, add_legend, panels, time_unit
from sweeps.why.idle import USES, WHILE_WAITING, Stock
from sweeps.why.timeline import Timeline

_WIDTH = 9
_OTHERS, _USERS = "other causes", "chosen by users (holds, dependencies, throttles)"
_GREYS = {_OTHERS: "#666666", _USERS: GREY}
_COLOURS = (*COLOURS, "#F0E442", "#8C564B", "#332288", "#99DDBB")
_USE_COLOURS = ("#8C564B", RED, "#F0E442", "#000000", BLUE, PURPLE, SKY, ORANGE, GREEN, "#777777")


def _series(labels: Sequence[Label], values: Floats) -> list[tuple[str, str, Floats]]:
    """A name, a colour and a column for each of the centre's largest causes, for the others, and for the users' own."""
    own = [label for label in labels if not label.is_users_choice][: len(_COLOURS)]
    colours = {label.name: colour for label, colour in zip(own, _COLOURS, strict=False)} | _GREYS
    names = np.array([label.name if label in own else _USERS if label.is_users_choice else _OTHERS for label in labels])
    return [(name, colour, values[:, names == name].sum(axis=1)) for name, colour in colours.items() if name in names]


def _stacked_bars(axes: Axes, names: Sequence[str], series: Sequence[tuple[str, str, Floats]]) -> None:
    left = np.zeros(len(names))
    for name, colour, values in series:
        axes.barh(np.arange(len(names)), values, 0.7, left, color=colour, label=name)
        left = left + values
    axes.set_yticks(np.arange(len(names)), names)
    axes.set(xlim=(0, None), ylim=(len(names) - 0.5, -0.5))
    axes.grid(axis="y", visible=False)


def _time_axis(axes: Axes, log: Workload, edges: Floats) -> Floats:
    """Label the x axis with dates if the log has them, and return the edges in its unit."""
    if (first := date_of(log, float(edges[0]))) and date_of(log, float(edges[-1])):
        axes.xaxis.set_major_locator(locator := AutoDateLocator())
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        places = date2num(first) + (edges - edges[0]) / DAY
    else:
        unit, name = time_unit(float(np.ptp(edges)))
        axes.set_xlabel(f"{name} since the replay began")
        places = (edges - edges[0]) / unit
    axes.set_xlim(places[0], places[-1])
    return np.asarray(places)


def _stacked_steps(axes: Axes, places: Floats, series: Sequence[tuple[str, str, Floats]]) -> None:
    bottom = np.zeros(len(places) - 1)
    for name, colour, values in series:
        axes.stairs(bottom + values, places, baseline=bottom, fill=True, color=colour, label=name, linewidth=0)
        bottom = bottom + values
    axes.set_ylim(0, None)


def over_time_figure(log: Workload, edges: Floats, labels: Sequence[Label], queue: Floats) -> Figure:
    figure, (axes,) = panels(1, width=_WIDTH, height=3.6)
    _stacked_steps(axes, _time_axis(axes, log, edges), _series(labels, queue))
    axes.set_ylabel("submissions that wait")
    add_legend(figure, 2, 70)
    return figure


def group_figure(names: Sequence[str], labels: Sequence[Label], means: Floats) -> Figure:
    figure, (axes,) = panels(1, width=_WIDTH, height=1.5 + 0.26 * len(names))
    unit, name = time_unit(float(means.sum(axis=1).max()))
    _stacked_bars(axes, names, _series(labels, means / unit))
    axes.set_xlabel(f"mean wait ({name})")
    add_legend(figure, 2, 70)
    return figure


def _use_series(shares: Floats) -> list[tuple[str, str, Floats]]:
    colours = {Use.USED: "#DDDDDD"} | dict(zip(WHILE_WAITING, _USE_COLOURS, strict=True))
    colours[Use.NO_JOBS] = "#F6F1DC"
    return [(USES[use][0], colour, shares[:, use]) for use, colour in colours.items() if shares[:, use].max() > 0.002]


def idle_figure(log: Workload, edges: Floats, stocks: Sequence[Stock]) -> Figure:
    """Each stock over the whole replay, and below that the first one over time."""
    heights = 0.5 + 0.26 * len(stocks), 2.2
    figure = Figure(figsize=(_WIDTH, sum(heights) + 1.1), layout="constrained")
    bars, steps = figure.subplots(2, height_ratios=heights)
    _stacked_bars(bars, [own.name for own in stocks], _use_series(np.array([own.shares for own in stocks])))
    bars.set_xlim(0, 1)
    bars.xaxis.set_major_formatter(PercentFormatter(1))
    seconds = stocks[0].seconds
    shares = seconds / np.maximum(seconds.sum(axis=1, keepdims=True), 1e-300)
    _stacked_steps(steps, _time_axis(steps, log, edges), _use_series(shares))
    steps.set(ylim=(0, 1), ylabel=f"share of the {stocks[0].name}")
    steps.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(figure, 4)
    return figure


def timeline_figure(lanes: Mapping[str, Timeline]) -> Figure:
    """A bar for each timeline, from the job's submission on."""
    figure, (axes,) = panels(1, width=_WIDTH, height=1.3 + 0.4 * len(lanes))
    phases = [phase for own in lanes.values() for phase in own.phases]
    first, last = min(own.start for own in phases), max(own.end for own in phases)
    unit, name = time_unit(last - first)
    labels = dict.fromkeys(label for own in lanes.values() for label in own.totals)
    colours = dict(zip((label for label in labels if label != UNEXPLAINED), _COLOURS, strict=False))
    for row, own in enumerate(lanes.values()):
        for label in own.totals:
            spans = [
                ((phase.start - first) / unit, phase.seconds / unit) for phase in own.phases if phase.label == label
            ]
            text = label.name if label in colours or label == UNEXPLAINED else _OTHERS
            colour = GREY if label == UNEXPLAINED else colours.get(label, _GREYS[_OTHERS])
            axes.broken_barh(spans, (row - 0.35, 0.7), color=colour, linewidth=0, label=text)
    axes.set_yticks(range(len(lanes)), list(lanes))
    axes.set(ylim=(len(lanes) - 0.5, -0.5), xlim=(0, (last - first) / unit), xlabel=f"{name} since its submission")
    axes.grid(axis="y", visible=False)
    add_legend(figure, 2, 70)
    return figure
