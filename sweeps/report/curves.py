"""The sections that set workloads side by side: curves along each axis, and a table of policies by logs."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sim_engine.native import Floats
from sweeps.report.contrasts import Contrast, contrast
from sweeps.report.doubts import explained
from sweeps.report.entries import Results
from sweeps.report.page import ReportSection
from sweeps.report.standings import NOT_ALIKE, Standing, standing_table, standings_of
from sweeps.report.statistics import LEVEL
from sweeps.report.style import add_legend, label_axis, log_scale, look, metric_axis, panels
from sweeps.report.verdict_words import method_sentence
from sweeps.report.words import capital, key_words, metric_words, point_words, shown, value_words
from sweeps.study.schema.axes import LOAD

_MOST_CASES = 9  # in one figure
_MOST_TICKS = 7
_HOLLOW = "hollow: jobs narrowed or left out"


def workload_sections(results: Results) -> Iterator[ReportSection]:
    """For each objective and the longest wait, if the study has several workloads."""
    records = results.folder.manifest["workloads"]
    if len(records) < 2 or not results.compared:
        return
    by_metric = standings_of(results, list(dict.fromkeys([*results.objectives, "max_wait"])))
    points = [record.get("point", {}) for record in records]
    for key in dict.fromkeys(key for point in points for key in point):
        if len({point[key] for point in points if key in point}) > 1:
            for metric, standings in by_metric.items():
                yield _curve_section(results, key, metric, [item for item in standings if key in item.point])
    if len(records) > len(set(map(repr, points))):  # some point has several logs
        for metric, standings in by_metric.items():
            places = [(point_words(item.point), item.log) for item in standings]
            table = standing_table(results, metric, standings, places, "point", pooled := _pooled(results, metric))
            title = f"{capital(metric_words(results.study.metrics[metric]))} on each log"
            text = [f"Scores in the {results.phrase(results.period)}.", *_on_the_table(results, standings)]
            text[0] += " The last column is the geometric mean of the ratios to the first baseline." if pooled else ""
            yield ReportSection(f"logs-{metric}", title, text, table=table, folded=len(table.printed()[1]) > 30)


def _pooled(results: Results, metric: str) -> dict[tuple[str, str], Contrast]:
    """Each policy against the reference over the logs of each point, by the point and the policy."""
    return {
        (point_words(next(iter(own.workloads.values())).get("point", {})), entry.label): contrast(
            own, entry, results.reference, metric
        )
        for own in results.points or [results]
        if results.reference and len(own.workloads) > 1
        for entry in results.compared
        if entry != results.reference
    }


def _on_the_table(results: Results, standings: Sequence[Standing]) -> list[str]:
    text = "In the table, the best of the policies that ran the same workload is bold."
    if results.reference and any(item.contrast for item in standings):
        text += f" Below a score is the interval of its change against {results.reference.label}. "
        text += method_sentence(item.contrast for item in standings if item.contrast)
    if not all(item.is_rival for item in standings):
        text += f" A policy with {NOT_ALIKE} ran less work, or under other conditions, and is not ranked."
    return [text, *explained(item.contrast.doubt for item in standings if item.contrast)]


def _curve_section(results: Results, key: str, metric: str, standings: list[Standing]) -> ReportSection:
    cases: dict[str, list[Standing]] = {}
    for item in standings:
        others = {name: value for name, value in item.point.items() if name != key}
        cases.setdefault(f"{item.log}, {point_words(others)}" if others else item.log, []).append(item)
    for own in cases.values():
        own.sort(key=lambda item: 0 if isinstance(item.point[key], str) else item.point[key])
    places = [(case, capital(point_words({key: item.point[key]}))) for case, own in cases.items() for item in own]
    table = standing_table(results, metric, [item for own in cases.values() for item in own], places, "log")
    text = f"Scores in the {results.phrase(results.period)}. Every policy ran at every point."
    if results.reference and any(item.contrast for item in standings):
        text += f" The lower panel divides by {results.reference.label} at that point, with {LEVEL:.0%} intervals."
        text += " A point without a bar has no verdict."
    if key.lower().startswith("machine."):
        text += " Every machine gets the same jobs at the same times, so a larger one has a lower load."
    elif key == LOAD and any(name.lower().startswith("machine.") for name in standings[0].point):
        text += " The load is that on the study's own machine."
    if len(cases) > _MOST_CASES or len(results.drawn) < len(results.compared):
        text += " The figure has only some of the curves, and the table has all."
    title = f"{capital(metric_words(results.study.metrics[metric]))} against {key_words(key)}"
    figure = _figure(results, key, metric, dict(list(cases.items())[:_MOST_CASES]))
    name = "".join(mark if mark.isalnum() or mark in "._" else "_" for mark in key.removeprefix("workload."))
    paragraphs = [text, *_on_the_table(results, standings)]
    return ReportSection(f"against-{name}-{metric}", title, paragraphs, figure, table, len(table.printed()[1]) > 15)


def _figure(results: Results, key: str, metric: str, cases: dict[str, list[Standing]]) -> Figure:
    """A panel of scores for each case, and below it one of ratios if the metric has intervals."""
    has_ratios = len(cases) <= 6 and any(math.isfinite(it.ratio.estimate) for own in cases.values() for it in own)
    columns, stack = 2 if len(cases) == 4 else min(len(cases), 3), 1 + has_ratios
    count = -(-len(cases) // columns) * columns * stack
    figure, grid = panels(count, columns, height=1.7 if has_ratios else 2.1)
    unused, everything = set(grid), np.array([item.value for own in cases.values() for item in own])
    for place, (case, standings) in enumerate(cases.items()):
        first = place // columns * columns * stack + place % columns
        own = grid[first : first + stack * columns : columns]
        own[0].set_title(case if len(case) <= 40 else f"...{case[-37:]}")
        _draw_case(results, own, key, metric, standings, everything)
        unused -= set(own)
    for axes in unused:
        axes.remove()
    if any(item.ran_other_work for own in cases.values() for item in own):
        figure.axes[-1].plot([], [], "o", color="black", mfc="white", label=_HOLLOW)
    add_legend(figure)
    return figure


def _draw_case(
    results: Results, stack: list[Axes], key: str, metric: str, standings: list[Standing], peers: Floats
) -> None:
    labels = [entry.label for entry in results.drawn]
    standings = [item for item in standings if item.policy in labels]
    values = list(dict.fromkeys(item.point[key] for item in standings))
    are_numbers = not any(isinstance(value, str | bool) for value in values)
    place: dict[Any, float] = {value: value if are_numbers else at for at, value in enumerate(values)}
    unit = metric_axis(
        stack[0], "y", results.study.metrics[metric], np.array([item.value for item in standings]), peers=peers
    )
    for number, label in enumerate(labels):
        line, style = [item for item in standings if item.policy == label], look(number)
        x, y = np.array([(place[item.point[key]], item.value / unit) for item in line]).T
        hollow = np.array([item.ran_other_work for item in line])
        stack[0].plot(x, y, label=shown(label), **style)
        stack[0].plot(x[hollow], y[hollow], mfc="white", **look(number, linestyle=""))
        for axes in stack[1:]:
            estimate, low, high = np.array([item.ratio for item in line]).T
            gaps = np.gradient(x) if len(x) > 1 else 0
            shift = gaps * min(0.04, 0.25 / len(labels)) * (number - len(labels) / 2)  # so that bars do not overlap
            axes.plot(x + shift, estimate, **style)
            axes.vlines(x + shift, low, high, color=style["color"], linewidth=0.8)
    for axes in stack[1:]:
        ratios = np.array([1, *(end for item in standings for end in item.ratio if 0 < end < math.inf)])
        axes.axhline(1, color="black", linewidth=0.8)
        label_axis(axes, "y", f"ratio to {results.reference.label[:24] if results.reference else ''}")
        if ratios.max() > 6 * ratios.min():
            log_scale(axes, "y", ratios.min(), ratios.max())
        axes.sharex(stack[0])
    if are_numbers and 0 < 8 * min(values) <= max(values):
        log_scale(stack[0], "x", min(values), max(values))
    if len(values) <= _MOST_TICKS or not are_numbers:
        stack[0].set_xticks(list(place.values()), list(map(value_words, values)))
    label_axis(stack[-1], "x", key_words(key), "processors" if key.lower() == "machine.size" else "")
