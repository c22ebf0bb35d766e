"""The distributions of wait and slowdown under each policy, on one log."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from sim_engine.base.units import HOUR, MINUTE
from sim_engine.native import Floats
from sweeps.report.doubts import DIFFERENT_WORK
from sweeps.report.entries import Results, spread_over
from sweeps.report.job_tables import per_job
from sweeps.report.page import ReportSection
from sweeps.report.style import add_legend, label_axis, log_scale, look, panels
from sweeps.report.table import Row, Table, count_cell, metric_cell
from sweeps.report.words import Named, point_words, shown

_LEAST_JOBS = 20
_MOST_POINTS = 2  # of the axes in one figure: the first and the last
_STEPS = 150
_MEASURES = {"mean_wait": "wait", "mean_bounded_slowdown": "slowdown"}
_QUANTILES = {"median": 0.5, "p90": 0.9, "p99": 0.99, "max": 1.0}
_HEADINGS = {"median": "Median", "p90": "90th-perc.", "p99": "99th-perc.", "max": "Maximum"}

Values = dict[str, dict[str, Floats]]  # of each job, by the metric that is their mean and then by policy


def distribution_sections(results: Results) -> Iterator[ReportSection]:
    """A section for each log on which some job waited, if the jobs were stored."""
    logs: dict[str, dict[str, str]] = {}
    for record in results.folder.manifest["workloads"]:
        title = f"{record['log']}, {point_words(record['point'])}" if "point" in record else record["name"]
        logs.setdefault(record.get("log", record["name"]), {})[record["name"]] = title
    for number, (log, titles) in enumerate(logs.items()):
        drawn, rows = dict[str, Values](), list[Row]()
        to_draw = spread_over(list(titles), _MOST_POINTS)
        for name, title in titles.items():
            values = _values_on(results, name)
            waits = values["mean_wait"].values()
            if any(own.any() for own in waits) and min(map(len, waits)) >= _LEAST_JOBS:
                rows += _rows(results, name, values)
                drawn |= {title: values} if name in to_draw else {}
        if drawn:
            suffix, where = (f"-{number}", f" on {log}") if len(logs) > 1 else ("", "")
            yield _section(results, f"distributions{suffix}", f"Distributions of wait and slowdown{where}", drawn, rows)


def _values_on(results: Results, workload: str) -> Values:
    entries = [entry for entry in results.drawn if results.has_jobs(entry)]
    values: Values = {metric: {} for metric in _MEASURES}
    for entry in entries:
        if results.doubt(entry, entries[0], workload) != DIFFERENT_WORK:
            tables = results.jobs_of(entry, workload)
            for metric, own in values.items():
                own[entry.label] = np.sort(np.concatenate([per_job(table, metric) for table in tables]))
    return values


def _rows(results: Results, workload: str, values: Values) -> Iterator[Row]:
    for entry in (entry for entry in results.drawn if entry.label in values["mean_wait"]):
        count = round(len(values["mean_wait"][entry.label]) / results.accounts_of(entry)[workload].seeds)
        quantiles = {metric: np.quantile(own[entry.label], [*_QUANTILES.values()]) for metric, own in values.items()}
        cells = [metric_cell(metric, value) for metric, own in quantiles.items() for value in own.tolist()]
        yield [workload, entry.label, count_cell(count), *cells]


def _section(results: Results, name: str, title: str, drawn: Mapping[str, Values], rows: list[Row]) -> ReportSection:
    figure, grid = panels(2 * len(drawn), columns=2, height=2.1 if len(drawn) < 2 else 1.9)
    numbers = {entry.label: number for number, entry in enumerate(results.drawn)}
    for (case, values), left, right in zip(drawn.items(), grid[::2], grid[1::2], strict=True):
        longest = max(own[-1] for own in values["mean_wait"].values())
        size, unit = (HOUR, "h") if longest > 3 * HOUR else (MINUTE, "min") if longest > 3 * MINUTE else (1, "s")
        _draw_tails(left, {label: own / size for label, own in values["mean_wait"].items()}, numbers, None)
        _draw_tails(right, values["mean_bounded_slowdown"], numbers, 1)
        for axes, words, own in ((left, "wait", unit), (right, "bounded slowdown", "")):
            label_axis(axes, "x", words, own)
            axes.set(
                ylabel="Share of jobs above", title=case[-48:] if len(results.folder.manifest["workloads"]) > 1 else ""
            )
    add_legend(figure)
    text = (
        f"The share of the jobs of the {results.phrase(results.period)} whose wait or bounded slowdown is above each "
        "value. A lower curve is better, and its right end shows the jobs that fare worst. A policy that ran "
        "different work from the first is left out."
    )
    header = [
        Named(f"{key}_{measure}", f"{words} {measure}")
        for measure in _MEASURES.values()
        for key, words in _HEADINGS.items()
    ]
    first = 0 if len({row[0] for row in rows}) > 1 else 1
    layout = Table(["workload", "policy", "jobs", *header][first:], [row[first:] for row in rows])
    return ReportSection(
        name, title, [text], figure, Table(["workload", "policy", "jobs", *header], rows, layout), True
    )


def _draw_tails(axes: Axes, by_policy: Mapping[str, Floats], numbers: Mapping[str, int], least: float | None) -> None:
    """The values are sorted. Without `least`, the axis begins four powers of ten below the largest."""
    most = max(max(own[-1] for own in by_policy.values()), 2 * (least or 0))
    least = least or most / 1e4
    for label, values in by_policy.items():
        x = np.geomspace(least, max(values[-1] * (1 - 1e-9), least), _STEPS)
        share = 1 - np.searchsorted(values, x, "right") / len(values)
        marks = slice(7 * numbers[label] % 25, None, 25)
        style = look(numbers[label], markersize=3, markevery=marks)
        axes.plot(x, np.where(share > 0, share, np.nan), label=shown(label), **style)
    lowest = 0.7 / max(map(len, by_policy.values()))
    axes.set(xlim=(least, 1.2 * most), ylim=(lowest, 1.2))
    log_scale(axes, "x", least, most)
    log_scale(axes, "y", lowest, 1000)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.10g}%"))
