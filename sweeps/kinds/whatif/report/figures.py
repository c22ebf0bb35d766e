"""The figures of the report."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from sweeps.kinds.whatif.report.comparison import Comparison, Estimate, Verdict
from sweeps.kinds.whatif.report.groups import LEAST_CHANGE, Fate, Group
from sweeps.kinds.whatif.report.tables import change_text
from sweeps.questions.breakdown import NOUNS
from sweeps.report.style import BLUE, ORANGE, PAGE, RED, SKY, add_legend, look, panels, time_unit
from sweeps.report.table import printable

_DARK = "#555555"
_COLOURS = {
    Verdict.SHORTER: BLUE,
    Verdict.SHORTER_HERE: SKY,
    Verdict.LONGER: RED,
    Verdict.LONGER_HERE: ORANGE,
    Verdict.UNCLEAR: _DARK,
    Verdict.SAME: _DARK,
}
_MOST_LINES, _MOST_COLUMNS, _MOST_OF_A_KIND = 12, 12, 10
_WIDEST = 4.0  # times today's wait; what lies beyond is drawn at the edge


def waits_figure(scenarios: Sequence[Comparison]) -> Figure:
    """Each scenario's waits with their intervals. A cross marks one whose waits do not tell the whole story."""
    figure, (left, right) = panels(2, height=0.6 + 0.22 * len(scenarios))
    _draw_estimates(left, "Mean wait", [item.mean_wait for item in scenarios], scenarios, "of_mean")
    _draw_estimates(right, "95th-percentile wait", [item.long_wait for item in scenarios], scenarios, "of_long_waits")
    labels = [printable(item.name) + ("" if item.verdict in _COLOURS else f" ({item.verdict})") for item in scenarios]
    left.set_yticks(range(len(labels)), labels)
    right.set_yticks(range(len(labels)), [""] * len(labels))
    return figure


def _draw_estimates(
    axes: Axes, what: str, estimates: Sequence[Estimate], scenarios: Sequence[Comparison], direction: str
) -> None:
    figures, today = np.array(estimates), estimates[0].today
    plain = [estimate.value for estimate, item in zip(estimates, scenarios, strict=True) if not item.falls_behind]
    edge = max(min(np.nanmax(figures), max(_WIDEST * today, 1.3 * np.nanmax([0, *plain]))), 1) * 1.05
    unit, name = time_unit(edge)
    for row, (item, (_, value, low, high)) in enumerate(zip(scenarios, figures / unit, strict=True)):
        is_plain = item.verdict in _COLOURS
        colour = _COLOURS[getattr(item, direction)] if is_plain else "black"
        axes.plot([low, high], [row, row], color=colour, linewidth=2)
        if item.own.stop or value > edge / unit:
            axes.plot(edge / unit, row, ">", color=colour, clip_on=False)
        else:
            axes.plot(value, row, "o" if is_plain else "X", color=colour, clip_on=False)
    axes.axvline(today / unit, color=_DARK, linestyle="--", linewidth=1)
    axes.annotate("today", (today / unit, 1), xycoords=("data", "axes fraction"), ha="center", va="bottom")
    axes.set(xlim=(0, edge / unit), ylim=(len(estimates) - 0.5, -0.5), xlabel=f"{what} ({name})")


def backlog_figure(today: Comparison, scenarios: Sequence[Comparison], period: float) -> Figure:
    """The waiting submissions and the waiting work over time, each as a share of all that is submitted."""
    shown = [item for item in scenarios if item.own.is_complete and not item.is_same]
    shown = sorted(shown, key=lambda item: not item.falls_behind)[:_MOST_LINES]
    names = ["submissions", "work", "GPU work"][: 3 if today.backlog[:, 2].any() else 2]
    figure, grid = panels(len(names), height=2.2)
    unit, unit_name = time_unit(period)
    times = (np.arange(len(today.backlog)) + 0.5) / len(today.backlog) * period / unit
    for column, (axes, name) in enumerate(zip(grid, names, strict=True)):
        axes.plot(times, today.backlog[:, column], color="black", linewidth=2, label="today", zorder=3)
        for number, item in enumerate(shown, 1):
            axes.plot(times, item.backlog[:, column], markevery=0.2, ms=3, label=f" {item.name}", **look(number))
        axes.set(title=f"Waiting {name}", xlabel=f"Time into the period ({unit_name})", ylim=(0, None))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(figure)
    return figure


def groups_figure(groups: Mapping[str, list[Group]]) -> Figure | None:
    """The change of the mean wait of the largest groups of each kind, under each scenario that has groups."""
    columns = dict(itertools.islice(((name, own) for name, own in groups.items() if own), _MOST_COLUMNS))
    first = next(iter(columns.values()), [])
    rows = []
    for _, places in itertools.groupby(range(len(first)), lambda at: first[at].kind):
        rows += sorted(sorted(places, key=lambda at: -first[at].submissions)[:_MOST_OF_A_KIND])
    if not rows:
        return None
    figure = Figure(figsize=(PAGE, 1.1 + 0.17 * len(rows)), layout="constrained")
    axes, shades = figure.add_subplot(), np.zeros((len(rows), len(columns)))
    for (row, at), (column, own) in itertools.product(enumerate(rows), enumerate(columns.values())):
        shades[row, column], text, style = _cell(own[at])
        axes.text(column, row, text, ha="center", va="center", fontsize=7, **style)
    colours = LinearSegmentedColormap.from_list("change", [SKY, "white", ORANGE])
    axes.imshow(shades, cmap=colours, vmin=-1, vmax=1, aspect="auto")
    axes.set_yticks(range(len(rows)), [f"{NOUNS[first[at].kind]} {first[at].name}" for at in rows])
    axes.set_xticks(range(len(columns)), [*map(printable, columns)], rotation=25, ha="left", rotation_mode="anchor")
    axes.xaxis.tick_top()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.grid(False)
    for row in (row for row in range(1, len(rows)) if first[rows[row]].kind != first[rows[row - 1]].kind):
        axes.axhline(row - 0.5, color=_DARK, linewidth=0.6)
    return figure


def _cell(group: Group) -> tuple[float, str, dict[str, Any]]:
    """The shade from -1 to 1, the text and its style."""
    if group.fate == Fate.REJECTED:
        return 1.0, "rejects", {"fontweight": "bold"}
    shade = {Fate.GAINS: -1.0, Fate.GAINS_HERE: -0.35, Fate.LOSES_HERE: 0.35, Fate.LOSES: 1.0}.get(group.fate, 0.0)
    style = {"fontweight": "bold"} if abs(shade) == 1 else {} if shade else {"color": "#888888"}
    is_slight = group.fate == Fate.TOO_FEW or abs(group.wait.value - group.wait.today) < LEAST_CHANGE
    return shade, "" if is_slight else change_text(group.wait.changes[0]), style
