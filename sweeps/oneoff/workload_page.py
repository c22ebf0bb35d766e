"""The page that describes a log, and its figures. A figure is None where the log has nothing to show."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator, PercentFormatter
from numpy.typing import NDArray

from sim_engine import Workload
from sim_engine.base.units import DAY, HOUR, MINUTE, YEAR, format_duration
from sim_engine.metrics.workload_summary import GROUPS, Summary
from sim_engine.native import Floats
from sim_engine.workloads.arrays import has_limit, numbers, work
from sim_engine.workloads.cycles import relative_rates
from sweeps.oneoff import workload_tables as tables
from sweeps.report.page import ReportSection, write_page
from sweeps.report.style import BLUE, GREEN, ORANGE, add_legend, house_style, panels, time_unit
from sweeps.report.table import format_number
from sweeps.stored.folder import FIGURES, REPORT, TABLES

_TIMES = {1: "1s", 10: "10s", MINUTE: "1m", 10 * MINUTE: "10m", HOUR: "1h", 6 * HOUR: "6h", DAY: "1d", 7 * DAY: "7d"}
_TIMES |= {60 * DAY: "60d", YEAR: "1y"}
_POINTS = 400
_MAX_DEMANDS = 9


def load_figure(workload: Workload, summary: Summary) -> Figure | None:
    if not (timeline := summary["timeline"]):
        return None
    unit, unit_name = time_unit(summary["span"])
    edges, load = np.array(timeline["edges"]), np.array(timeline["load"])
    waits = numbers(workload, "recorded_wait", -1)
    known = waits >= 0
    heights = (3, 2) if known.any() else (3,)
    figure = Figure(figsize=(9.6, 1.1 + 0.7 * sum(heights)), layout="constrained")
    top, *below = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    top.stairs(load, edges / unit, fill=True, color=BLUE, alpha=0.45, label="offered load")
    if recorded := timeline["utilization"]:
        top.stairs(recorded, edges / unit, baseline=None, color=GREEN, lw=1.5, label="recorded utilisation")
    top.axhline(1, color="black", lw=0.7, ls=":")
    top.set(ylabel="share of the machine", ylim=(0, None), xlim=(0, edges[-1] / unit))
    for axes in below:
        since = (workload.submit - workload.submit[0])[known]
        total, count = (np.histogram(since, edges, weights=weights)[0] for weights in (waits[known], None))
        mean = total / np.maximum(count, 1)
        wait_unit, wait_name = time_unit(mean.max())
        axes.stairs(mean / wait_unit, edges / unit, fill=True, color=ORANGE)
        axes.set(ylabel=f"mean recorded\nwait ({wait_name})", ylim=(0, None))
    figure.axes[-1].set_xlabel(f"{unit_name} from the first submit, in steps of {format_duration(edges[1])}")
    return figure


def cycle_figure(workload: Workload, summary: Summary) -> Figure | None:
    dated = summary["first_submit"] is not None
    cycles = list(zip(relative_rates(workload), relative_rates(workload, work(workload)), strict=True))
    shown = [(by_jobs, by_work) for by_jobs, by_work in cycles if by_jobs is not None and by_work is not None]
    if not shown:
        return None
    figure, places = panels(len(shown), width=4.8, height=2.6)
    for axes, (by_jobs, by_work) in zip(places, shown, strict=True):
        if len(by_jobs) == len(tables.WEEKDAYS):
            _paired_bars(axes, tables.WEEKDAYS if dated else [str(day) for day in range(7)], by_jobs, by_work)
            axes.set_xlabel("weekday" if dated else "day of the week, from the first submit")
        else:
            for rates, colour, label in ((by_jobs, BLUE, "jobs"), (by_work, ORANGE, "work")):
                axes.stairs(rates, baseline=None, color=colour, lw=1.8, label=label)
            axes.set(xticks=range(0, 25, 3), xlim=(0, 24), ylim=(0, 1.05 * max(by_jobs.max(), by_work.max())))
            axes.set_xlabel("hour of the day" if dated else "hour of the day, from the first submit")
        axes.axhline(1, color="black", lw=0.7, ls=":")
    places[0].set_ylabel("submitted, over the mean rate")
    return figure


def size_figure(workload: Workload, summary: Summary) -> Figure:
    figure, (sizes, times, both) = panels(3, width=3.3, height=2.8)
    _cumulative(sizes, workload.size, work(workload), "size (processors)")
    _cumulative(times, workload.runtime, work(workload), "run time")
    sizes.set_ylabel("share at or below")
    octaves = np.arange(-0.5, math.log2(workload.size.max()) + 1)
    low, high = np.log2([workload.runtime.min(), workload.runtime.max()])
    edges = np.exp2(octaves), np.exp2(np.linspace(low - 0.25, high + 0.25, 25))
    counts = np.histogram2d(workload.size, workload.runtime, edges)[0]
    mesh = both.pcolormesh(*edges, counts.T, norm=LogNorm(1, max(10, counts.max())), cmap="viridis_r")
    figure.colorbar(mesh, ax=both, label="jobs", format=FuncFormatter(lambda value, _: f"{value:,g}"))
    both.set(xscale="log", yscale="log", xlabel="size (processors)", ylabel="run time")
    both.grid(False)
    for axis in (sizes.xaxis, both.xaxis):
        _power_ticks(axis, format_number)
    _time_ticks(times.xaxis)
    _time_ticks(both.yaxis)
    return figure


def limit_figure(workload: Workload, summary: Summary) -> Figure | None:
    if not summary["limits"]:
        return None
    limited = has_limit(workload)
    limit, done = workload.limit[limited], work(workload)[limited]
    figure, (limits, accuracy) = panels(2, width=4.8, height=2.6)
    _cumulative(limits, limit, done, "limit")
    _time_ticks(limits.xaxis)
    limits.set_ylabel("share at or below")
    tenth = np.minimum(10, 10 * workload.runtime[limited] // limit).astype(np.int64)
    by_jobs, by_work = np.bincount(tenth, minlength=11) / len(limit), np.bincount(tenth, done, 11) / done.sum()
    _paired_bars(accuracy, [""] * 11, by_jobs, by_work)
    accuracy.set_xticks([*np.arange(-0.5, 9, 2), 10], [*map(str, range(0, 100, 20)), "reached"])
    accuracy.set(xlabel="percent of the limit used", ylabel="share")
    accuracy.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure


def demand_figure(workload: Workload, summary: Summary) -> Figure | None:
    if not (names := list(summary["demands"])[:_MAX_DEMANDS]):
        return None
    figure, places = panels(len(names), width=3.3, height=2.6)
    for axes, name in zip(places, names, strict=True):
        amounts = numbers(workload, name)
        label = "power (W) per job" if name == "power" else f"{name[:30]} per job"
        _cumulative(axes, amounts[amounts > 0], work(workload)[amounts > 0], label)
        _power_ticks(axes.xaxis, tables.amount_format(name))
    places[0].set_ylabel("share at or below")
    return figure


def class_figure(workload: Workload, summary: Summary) -> Figure:
    classes = summary["classes"]
    figure, (axes,) = panels(1, width=6, height=2.3)
    shares = (np.array([row[key] or 0 for row in classes.values()]) for key in ("job_share", "work_share"))
    _paired_bars(axes, list(classes), *shares)
    for place, row in enumerate(classes.values()):
        if not row["jobs"]:
            axes.text(place, 0.02, "unknown" if row["missing"] else "none", ha="center", color="dimgrey")
    axes.set(ylabel="share", ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure


def _paired_bars(axes: Axes, names: Sequence[str], by_jobs: NDArray[Any], by_work: NDArray[Any]) -> None:
    places = np.arange(len(names))
    axes.bar(places - 0.19, by_jobs, 0.38, color=BLUE, label="jobs")
    axes.bar(places + 0.19, by_work, 0.38, color=ORANGE, label="work")
    axes.set_xticks(places, names)
    axes.grid(False, axis="x")


def _cumulative(axes: Axes, values: NDArray[Any], done: Floats, label: str) -> None:
    """The shares of jobs and of work up to each value, on a log scale, with the steps at common values exact."""
    distinct, index = np.unique(values, return_inverse=True)
    for weights, colour, name in ((None, BLUE, "jobs"), (done, ORANGE, "work")):
        share = np.bincount(index, weights).cumsum() / (len(values) if weights is None else weights.sum())
        kept = np.unique(np.minimum(np.searchsorted(share, np.linspace(0, 1, _POINTS)), len(share) - 1))
        x, y = np.r_[distinct[0] / 1.4, distinct[kept], distinct[-1] * 1.4], np.r_[0, share[kept], 1]
        axes.step(x, y, where="post", color=colour, lw=1.8, label=name)
    axes.set(xscale="log", xlabel=label, xlim=(distinct[0] / 1.4, distinct[-1] * 1.4), ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _power_ticks(axis: Any, show: Callable[[float], str]) -> None:
    low, high = np.log2(axis.get_view_interval())
    powers = np.arange(math.ceil(low), math.floor(high) + 1)
    ticks = np.exp2(powers[:: math.ceil(len(powers) / 5)] if len(powers) else [(low + high) / 2])
    axis.set_ticks(ticks, [show(tick) for tick in ticks])
    axis.set_minor_locator(NullLocator())


def _time_ticks(axis: Any) -> None:
    low, high = axis.get_view_interval()
    ticks = {time: name for time, name in _TIMES.items() if low <= time <= high}
    if len(ticks) < 2:
        ticks = {time: format_duration(time) for time in np.geomspace(low, high, 5)[1:-1]}
    axis.set_ticks(list(ticks), list(ticks.values()))
    axis.set_minor_locator(NullLocator())


_FIGURES = {
    "classes": class_figure,
    "load": load_figure,
    "cycles": cycle_figure,
    "sizes": size_figure,
    "limits": limit_figure,
    "demands": demand_figure,
}
_TABLES = ("jobs", "classes", *GROUPS)


def page_files(folder: Path) -> list[Path]:
    """Every file that the page of some log consists of."""
    return [
        folder / REPORT,
        *(folder / FIGURES / f"{name}.{kind}" for name in _FIGURES for kind in ("png", "pdf")),
        *(folder / TABLES / f"{name}.{kind}" for name in _TABLES for kind in ("csv", "tex")),
    ]


def write_workload_page(folder: Path, workload: Workload, summary: Summary) -> Path:
    """Write the page. The files of an earlier page are removed, so that none is mistaken for this log's."""
    sections = [
        ReportSection("jobs", "Jobs", table=tables.spread_table(summary)),
        ReportSection("classes", "Classes", table=tables.class_table(summary)),
        ReportSection("load", "Load", tables.load_lines(summary)),
        ReportSection("cycles", "Cycles", tables.cycle_lines(summary)),
        ReportSection("sizes", "Sizes and run times", tables.size_lines(summary)),
        ReportSection("limits", "Limits", tables.limit_lines(summary)),
    ]
    if summary["demands"]:
        text = ["Each panel shows only the jobs that ask for that resource."]
        sections.append(ReportSection("demands", "Demands", text))
    for key, table in tables.group_tables(summary).items():
        sections.append(ReportSection(key, "QOS" if key == "qos" else key.replace("_", " ").capitalize(), table=table))
    lead = [" ".join(tables.account_lines(summary)), "Work is processors times run time, up to the limit."]
    with house_style():
        for section in sections:
            if section.name in _FIGURES and (figure := _FIGURES[section.name](workload, summary)):
                add_legend(figure)
                section.figure = figure
        for path in page_files(folder):
            path.unlink(missing_ok=True)
        return write_page(folder, tables.title(summary), lead, summary["warnings"], sections)
