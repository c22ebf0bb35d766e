"""What all figures share. They are drawn without pyplot, so they need no screen and keep no global state."""

import io
import itertools
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from sim_engine.metrics.definitions import Metric
from sim_engine.native import Floats
from sweeps.report.units import time_unit as time_unit
from sweeps.report.units import unit_for, with_unit
from sweeps.report.words import capital, metric_words, shown
from sweeps.study.metrics import metric_named

# Okabe and Ito's colours, which stay apart under colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY, RED)
PICK_COLOURS = (GREEN, PURPLE, RED, SKY, "#000000")  # apart from the front's blue and the baselines' orange
GREY = "#BBBBBB"
MARKERS = "sD^vP*X<>h"
DASHES = ("-", "--", "-.", ":", (0, (6, 1.5)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 0.8)))
HATCHES = ("", "//////", "......", "xxxxxx", "\\\\\\\\\\\\", "||||||", "oooo")
COLUMN, PAGE = 3.3, 7.0  # the widths of one column and of two, in inches

_CHARACTER = 0.056  # its mean width in a legend, in inches

_SETTINGS: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "hatch.linewidth": 0.4,
    "grid.color": "#EEEEEE",
    "font.size": 8,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # labels come from users
}


def house_style() -> AbstractContextManager[None]:
    """The context in which figures must be drawn and saved."""
    return matplotlib.rc_context(_SETTINGS)


def panels(count: int, columns: int = 3, width: float | None = None, height: float = 2.1) -> tuple[Figure, list[Axes]]:
    """A figure to print: one column wide for a single column of panels, and else two. `width` is that of a panel."""
    columns = 2 if (count, columns) == (4, 3) else min(count, columns)
    rows = -(-count // columns)
    whole = max(6.0, width * columns) if width else COLUMN if columns == 1 else PAGE
    figure = Figure(figsize=(whole, height * rows + 0.2), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def look(number: int, **changes: Any) -> dict[str, Any]:
    """The colour, marker and dashes of a line. They differ together, so lines stay apart in grey too."""
    colours, markers = ("black", *COLOURS, "#777777"), "o" + MARKERS
    cycles = {"color": colours, "marker": markers, "linestyle": DASHES}
    return {name: cycle[number % len(cycle)] for name, cycle in cycles.items()} | changes


def pick_looks() -> Iterator[tuple[str, str]]:
    """The colour and the marker of each pick, the same in every figure."""
    return zip(itertools.cycle(PICK_COLOURS), itertools.cycle("osD^vph"))


def add_legend(figure: Figure, columns: int = 6, longest: int = 64) -> None:
    """One legend below all panels, in as many columns as fit. The figure grows to hold it."""
    entries = {
        text: handle for axes in figure.axes for handle, text in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if not entries:
        return
    width = figure.get_figwidth()
    texts = [text if len(text) <= longest else text[: longest - 3] + "..." for text in entries]
    texts = [textwrap.fill(text, int((width - 0.5) / _CHARACTER), drop_whitespace=False) for text in texts]

    def fits(count: int) -> bool:
        stacks = np.array_split(np.array(list(map(len, texts))), count)
        return bool(sum(_CHARACTER * stack.max() + 0.42 for stack in stacks) <= width)

    columns = max(filter(fits, range(1, min(columns, len(texts)) + 1)), default=1)
    figure.set_figheight(figure.get_figheight() + 0.13 * -(-len(texts) // columns))
    figure.legend(entries.values(), texts, loc="outside lower center", ncols=columns, handlelength=2.4)


def label_axis(axes: Axes, side: str, words: str, unit: str = "") -> None:
    """A label that is too long for its panel takes two lines or more."""
    figure, spec = axes.get_figure(root=True), axes.get_subplotspec()
    assert figure
    assert spec
    rows, columns = spec.get_gridspec().get_geometry()
    room = figure.get_figwidth() / columns - 0.5 if side == "x" else figure.get_figheight() / rows - 0.45
    text = with_unit(capital(words), unit.replace(" ", "\N{NO-BREAK SPACE}"))
    (axes.xaxis if side == "x" else axes.yaxis).set_label_text(textwrap.fill(text, max(14, int(room / 0.062))))


def log_scale(axes: Axes, side: str, low: float, high: float) -> None:
    """With plain numbers, since the default ones are TeX, which the house style does not parse."""
    axis = axes.xaxis if side == "x" else axes.yaxis
    axes.set(**{f"{side}scale": "log"})
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < (50 if side == "x" else 300) * low else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_locator(NullLocator())


def metric_axis(
    axes: Axes,
    side: str,
    metric: Metric | str,
    values: Floats,
    prefix: str = "",
    ratio: bool = False,
    peers: Floats | None = None,
) -> float:
    """Label an axis for a metric and return the unit to divide by. A wide range of values gets a log scale.

    Panels that are given the same `peers`, the values of them all, get the same unit.
    """
    values = values[np.isfinite(values)]
    metric = metric_named(metric) if isinstance(metric, str) else metric
    unit, name = (1.0, "ratio") if ratio else unit_for(metric.unit, (values if peers is None else peers).tolist())
    label_axis(axes, side, prefix + metric_words(metric), name)
    if len(values) and values.min() > 0 and (ratio or values.max() > 6 * values.min()):
        log_scale(axes, side, values.min(), values.max())
    return unit


def metric_axes(axes: Axes, metrics: Sequence[Metric], points: Floats, peers: Floats | None = None) -> Floats:
    """Like `metric_axis`, for the x and the y axis. `points` has a column for each, and so has `peers`."""
    others = points if peers is None else peers
    return np.array(
        [metric_axis(axes, side, metrics[at], points[:, at], peers=others[:, at]) for at, side in enumerate("xy")]
    )


def offsets(count: int) -> Floats:
    """The centres of this many bars that stand side by side around 0."""
    return (np.arange(count) - (count - 1) / 2) * 0.8 / count


def grouped_bars(axes: Axes, names: Sequence[str], series: Mapping[str, Any], colours: Sequence[str]) -> None:
    """Draw a group of horizontal bars for each name, from the top down. Each series has a value for each name."""
    rows = np.arange(len(names))
    fills = zip(itertools.cycle(colours), itertools.cycle(HATCHES))
    for (label, values), offset, (colour, hatch) in zip(series.items(), offsets(len(series)), fills, strict=False):
        axes.barh(rows + offset, values, 0.8 / len(series), color=colour, hatch=hatch, lw=0, label=shown(label))
    axes.set_yticks(rows, names)
    axes.set_ylim(len(names) - 0.5, -0.5)


def render(figure: Figure, kind: str) -> bytes:
    """The figure is laid out once. While it has any layout engine, Matplotlib draws it twice for each file."""
    buffer, dpi = io.BytesIO(), 200 if figure.get_figwidth() <= PAGE else 150
    if engine := figure.get_layout_engine():
        on_screen, figure.dpi = figure.dpi, dpi
        engine.execute(figure)
        figure.dpi = on_screen
        figure.set_layout_engine(None)
    figure.savefig(buffer, format=kind, dpi=dpi, metadata={"CreationDate": None} if kind == "pdf" else None)
    return buffer.getvalue()
