"""The sections of a report on headroom and on a purchase, with their figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from sweeps.kinds.whatif.capacity.answers import (
    CHOICES,
    Record,
    basket_words,
    content,
    curve_table,
    front_table,
    goal_words,
    is_purchase,
    money_words,
    title_of,
)
from sweeps.kinds.whatif.capacity.choosing import RACING, SCOUTING
from sweeps.kinds.whatif.capacity.headroom import LADDER
from sweeps.questions.words import duration_words
from sweeps.report.page import ReportSection
from sweeps.report.style import BLUE, GREEN, GREY, ORANGE, PAGE, PURPLE, RED, SKY, add_legend, panels, time_unit
from sweeps.scenarios.demand import change_words

_WIDTH, _HEIGHT = PAGE, 3.0
_BEHIND: Any = {"marker": "x", "color": RED, "s": 22, "linewidths": 1, "label": "the queue grows without end"}


def sections(record: Record, user_names: bool = False, place: int = 0) -> list[ReportSection]:
    """A record as a part of the page. `place` tells several records on headroom apart. Call it in `house_style`."""
    record = content(record, user_names)
    answer, title = " ".join(record["summary"]).replace("`", "'"), title_of(record)
    if is_purchase(record):
        text = [answer, _on_the_search(record)]
        return [ReportSection("purchase", title, text, _cost_figure(record), front_table(record), folded=True)]
    name = f"headroom-{place + 1}" if place else "headroom"
    if not record["curve"]:
        return [ReportSection(name, title, [answer])]
    method = (
        f"More demand means more users like today's, and it is measured in {record['work']}. Each of "
        f"{record['replicas']} replicas draws other users, and each dot is one of {record['replays']:,} replays. The "
        "range is a 95% interval. It allows for which users grow and, where the wait sets the limit, for how uneven "
        "this period was. It does not allow for users who submit less when they have to wait longer."
    )
    return [ReportSection(name, title, [answer, method], _demand_figure(record), curve_table(record), folded=True)]


def _on_the_search(record: Record) -> str:
    count = len(record["tried"]) - 1
    tried = f"All {count:,} purchases within the budget" if record["is_exhaustive"] else f"{count:,} purchases"
    return (
        f"{tried} were replayed on {SCOUTING} replicas each, and the contenders on {RACING}. The lowest of many waits "
        f"is partly luck, so the chosen ones were measured again on {record['replicas']} other replicas. The large "
        "marks and the sentences have those figures, with 95% intervals for the change from today. The "
        "dots, the line and the table have the search's own."
    )


def _wait_axis(axes: Axes, record: Record, waits: Sequence[float | None]) -> float:
    """Label the axis and return the unit to divide by. A wide range of waits gets a logarithmic scale."""
    known = np.array([wait for wait in waits if wait is not None] or [0.0])
    unit, name = time_unit(float(np.median(known)))
    goal = "mean wait" if record["percentile"] is None else f"percentile {record['percentile']:g} of the wait"
    axes.set(ylabel=f"{goal} ({name})", title=goal_words(record)[0].upper() + goal_words(record)[1:])
    if known.min() > 0 and known.max() > 15 * known.min():
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if known.max() < 300 * known.min() else (1,)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(0, 1.1 * max(known.max(), 1) / unit)
    return unit


def _dots(axes: Axes, points: Sequence[tuple[float, float | None, bool]], unit: float, label: str) -> None:
    """A replay that was stopped has no wait, and stands at the upper edge."""
    plain: Any = {"color": GREY, "s": 14, "label": label}
    for is_behind, style in ((False, plain), (True, _BEHIND)):
        if own := [(x, wait / unit) for x, wait, behind in points if wait is not None and behind == is_behind]:
            axes.scatter(*np.transpose(own), **style)
    if stopped := [x for x, wait, behind in points if wait is None and behind]:
        axes.scatter(stopped, np.ones(len(stopped)), transform=axes.get_xaxis_transform(), clip_on=False, **_BEHIND)


def _demand_figure(record: Record) -> Figure:
    figure, (axes,) = panels(1, width=_WIDTH, height=_HEIGHT)
    points = [
        (100 * point["reached"], wait, behind)
        for point in record["curve"]
        for wait, behind in zip(point["waits"], point["falls_behind"], strict=True)
    ]
    unit = _wait_axis(axes, record, [record["limit"], *(wait for _, wait, _ in points)])
    _dots(axes, points, unit, "one replay")
    if rungs := [own for own in record["curve"] if own["factor"] in LADDER and own["wait"] is not None]:
        line = np.transpose([(100 * own["reached"], own["wait"] / unit) for own in rungs])
        axes.plot(*line, color=BLUE, label="mean of the replays")
    limit = f"the limit, {duration_words(record['limit'])}"
    axes.axhline(record["limit"] / unit, color="black", linestyle="--", linewidth=1, label=limit)
    base = "the scenario" if record["under"] else "today"
    if record["base_wait"] is not None:
        axes.plot(100, record["base_wait"] / unit, "s", color=ORANGE, markersize=8, label=base)
    if record["outcome"] in ("wait", "backlog"):
        axes.axvline(100 * record["factor"], color=GREEN, label=f"{change_words(record['factor'])} demand")
        if record["low"] is not None:
            axes.axvspan(100 * record["low"], 100 * record["high"], color=GREEN, alpha=0.12, lw=0, label="95% interval")
    if points[-1][0] > 10 * points[0][0]:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}%"))
    whose = "all jobs" if record["demand_of"] == "jobs" else record["demand_of"]
    axes.set_xlabel(f"{record['work']} of {whose}, where {base} has 100%")
    add_legend(figure, columns=4)
    return figure


def _cost_figure(record: Record) -> Figure:
    figure, (axes,) = panels(1, width=_WIDTH, height=_HEIGHT + 0.3)
    base, best, today = record["base"], record["best"], record["today_wait"]
    points = [(own["cost"], own["wait"], own["falls_behind"]) for own in record["tried"]]
    ends = [record[own][key] for own in CHOICES if record[own] for key in ("wait", "low", "high")]
    unit = _wait_axis(axes, record, [today, base["wait"], *ends, *(wait for _, wait, _ in points)])
    _dots(axes, points, unit, "a purchase that was tried")
    if front := [
        (own["cost"], own["wait"] / unit) for own in record["tried"] if own["on_front"] and own["wait"] is not None
    ]:
        costs, waits = np.transpose([*front, (record["budget"], front[-1][1])])
        axes.step(costs, waits, where="post", color=BLUE, label="the least wait for the money")
    is_today = not (record["under"] or record["demand"])
    if base["wait"] is not None:
        axes.plot(0, base["wait"] / unit, "s", color=ORANGE, markersize=8, label="today" if is_today else "no purchase")
    if today is not None and not is_today:
        axes.axhline(today / unit, color=ORANGE, linestyle="--", linewidth=1, label="today")
    for (key, name), colour, marker in zip(CHOICES.items(), (GREEN, PURPLE, SKY), "Do^", strict=True):
        is_new = (own := record[key]) and own["nodes"] and (own is best or own["nodes"] != best["nodes"])
        if is_new and (wait := own["wait"]) is not None:
            errors = None if own["low"] is None else np.abs([[wait - own["low"]], [own["high"] - wait]]) / unit
            label = f"{name}: {basket_words(own)}"
            axes.errorbar(own["cost"], wait / unit, errors, fmt=marker, color=colour, ms=7, capsize=3, label=label)
    axes.axvline(record["budget"], color="black", linestyle=":", linewidth=1, label="the budget")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: money_words(float(f"{value:.6g}"))))
    axes.set_xlabel("Cost")
    add_legend(figure, columns=2, longest=70)
    return figure
