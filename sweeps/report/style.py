"""What all figures share. They are drawn without pyplot, so they need no screen and keep no global state."""

import io
import itertools
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from sim_engine.base.units import DAY, HOUR, MINUTE
from sim_engine.effects.registry import BUILT_IN_METRICS
from sim_engine.metrics.definitions import Metric
from sim_engine.native import Floats
from sweeps.study.metrics import metric_named

# Okabe and Ito's colours, which stay apart under colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY, RED)
PICK_COLOURS = (GREEN, PURPLE, RED, SKY, "#000000")  # apart from the front's blue and the baselines' orange
GREY = "#BBBBBB"
MARKERS = "sD^vP*X<>h"

_SETTINGS: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "grid.color": "#EEEEEE",
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # labels come from users
}


def house_style() -> AbstractContextManager[None]:
    """The context in which figures must be drawn and saved."""
    return matplotlib.rc_context(_SETTINGS)


def panels(count: int, columns: int = 3, width: float = 3.6, height: float = 3.2) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure(figsize=(max(6.0, width * columns), height * rows + 0.4), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def add_legend(figure: Figure, columns: int = 5, longest: int = 32) -> None:
    """One legend below all panels."""
    entries = {
        text: handle for axes in figure.axes for handle, text in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    texts = [text if len(text) <= longest else text[: longest - 3] + "..." for text in entries]
    figure.legend(entries.values(), texts, loc="outside lower center", ncols=columns)


def time_unit(seconds: float) -> tuple[float, str]:
    """The size and the name of the largest unit that fits three times into this duration."""
    units = (DAY, "days"), (HOUR, "hours"), (MINUTE, "minutes")
    return next(((size, name) for size, name in units if seconds >= 3 * size), (1.0, "s"))


def metric_axis(
    axes: Axes, side: str, metric: Metric | str, values: Floats, prefix: str = "", ratio: bool = False
) -> float:
    """Label an axis for a metric and return the unit to divide by. A wide range of values gets a log scale."""
    values = values[np.isfinite(values)]
    metric = metric_named(metric) if isinstance(metric, str) else metric
    unit, name = time_unit(np.median(values) if len(values) else 0) if metric.unit == "s" else (1.0, "")
    name = name if metric.name in BUILT_IN_METRICS else name or metric.unit
    unit, name = (1.0, "ratio") if ratio else (unit, name)
    axis = axes.xaxis if side == "x" else axes.yaxis
    axis.set_label_text(f"{prefix}{metric.name} ({name})" if name else f"{prefix}{metric.name}")
    if len(values) and values.min() > 0 and (ratio or values.max() > 6 * values.min()):
        axes.set(**{f"{side}scale": "log"})
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if values.max() < 300 * values.min() else (1,)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axis.set_minor_formatter(NullFormatter())
    return unit


def metric_axes(axes: Axes, metrics: Sequence[Metric], points: Floats) -> Floats:
    """Like `metric_axis`, for the x and the y axis. `points` has a column for each."""
    return np.array([metric_axis(axes, side, metrics[at], points[:, at]) for at, side in enumerate("xy")])


def offsets(count: int) -> Floats:
    """The centres of this many bars that stand side by side around 0."""
    return (np.arange(count) - (count - 1) / 2) * 0.8 / count


def grouped_bars(axes: Axes, names: Sequence[str], series: Mapping[str, Any], colours: Sequence[str]) -> None:
    """Draw a group of horizontal bars for each name, from the top down. Each series has a value for each name."""
    rows = np.arange(len(names))
    for (label, values), offset, colour in zip(series.items(), offsets(len(series)), itertools.cycle(colours)):
        axes.barh(rows + offset, values, 0.8 / len(series), color=colour, label=label)
    axes.set_yticks(rows, names)
    axes.set_ylim(len(names) - 0.5, -0.5)


def render(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=150, metadata={"CreationDate": None} if kind == "pdf" else None)
    return buffer.getvalue()
