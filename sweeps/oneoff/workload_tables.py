"""A log's summary in words and tables, for the terminal and the page alike."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from sim_engine.base.units import format_bytes, format_duration
from sim_engine.machine.resources import IN_BYTES
from sim_engine.metrics.workload_summary import GROUPS, Summary
from sim_engine.workloads.classes import either
from sweeps.report.table import Cell, Table, count_cell, format_number, printable

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")

_FIGURES = ("min", "median", "mean", "p90", "max")


def title(summary: Summary) -> str:
    return summary["workload"] + (" (synthetic)" if summary["synthetic"] else "")


def set_aside_text(counts: Mapping[str, int]) -> str:
    """The end of a sentence that begins with a count of jobs."""
    return "".join(f", {count:,} set aside as {reason}" for reason, count in counts.items())


def account_lines(summary: Summary) -> list[str]:
    aside = set_aside_text(summary["set_aside"])
    since = f" from {summary['first_submit'].replace('T', ' ')}" if summary["first_submit"] else ""
    span = f"over {format_duration(summary['span'])}" if summary["span"] else "all at once"
    return [
        f"{summary['jobs_read']:,} jobs read: {summary['jobs_simulated']:,} can be simulated{aside}.",
        f"Submitted {span}{since}, to {summary['machine_size']:,} processors.",
    ]


def load_lines(summary: Summary) -> list[str]:
    lines, recorded = [], summary["recorded"]
    if timeline := summary["timeline"]:
        loads, step = timeline["load"], format_duration(timeline["edges"][1])
        varies = f"; from {min(loads):.2f} to {max(loads):.2f} in steps of {step}" if len(loads) > 1 else ""
        lines.append(f"Offered load {summary['load']:.2f}{varies}.")
    if recorded and recorded["peak"]:
        above = ", which is more than the machine has" if recorded["peak"] > summary["machine_size"] else ""
        peak = f"with up to {recorded['peak']:,} processors in use{above}"
        lines.append(f"Recorded utilisation {recorded['utilization']:.2f}, {peak}.")
    else:
        lines.append(f"The log records {'too few' if recorded else 'no'} waits, so its utilisation is unknown.")
    return lines


def cycle_lines(summary: Summary) -> list[str]:
    dated, lines = summary["first_submit"] is not None, []
    hours = [f"{hour:02}:00" if dated else f"hour {hour}" for hour in range(24)]
    days = WEEKDAYS if dated else [f"day {day}" for day in range(7)]
    for key, cycle, names in (("hourly", "Daily", hours), ("weekdays", "Weekly", days)):
        if rates := summary["cycles"][key]:
            ends = (f"{rate:.2f} ({names[rates.index(rate)]})" for rate in (min(rates), max(rates)))
            lines.append(f"{cycle} cycle: submits run from {' to '.join(ends)} times the mean rate.")
    if lines and not dated:
        lines.append("The log gives no date, so hours and days count from the first submit.")
    return lines or ["The log is too short to show a daily or weekly cycle."]


def size_lines(summary: Summary) -> list[str]:
    sizes = summary["sizes"]
    return [f"{sizes['serial']:.0%} of the jobs are serial; {sizes['power_of_two']:.0%} have a power of two as size."]


def limit_lines(summary: Summary) -> list[str]:
    if not (limits := summary["limits"]):
        return ["No job requests a time limit."]
    return [
        f"Of the {limits['jobs']:,} jobs that request a limit, {limits['under_a_tenth']:.0%} use under a tenth of it "
        f"and {limits['reached']:.0%} reach it."
    ]


def amount_format(demand: str) -> Callable[[float], str]:
    return format_bytes if demand in IN_BYTES else format_number


def spread_table(summary: Summary) -> Table:
    limits, recorded = summary["limits"] or {}, summary["recorded"] or {}
    spreads: list[tuple[str, Any, Callable[[float], str]]] = [
        ("size", summary["sizes"], format_number),
        ("run time", summary["runtimes"], format_duration),
        ("limit", limits, format_duration),
        ("share of limit used", limits.get("used"), "{:.0%}".format),
        ("recorded wait", recorded.get("waits"), format_duration),
        *((printable(name), spread, amount_format(name)) for name, spread in summary["demands"].items()),
    ]
    rows: Any = [
        [name, count_cell(spread["jobs"]), *(Cell(spread[key], show(spread[key])) for key in _FIGURES)]
        for name, spread, show in spreads
        if spread
    ]
    return Table(["per job", "jobs", *_FIGURES], rows)


def class_table(summary: Summary) -> Table:
    rows: Any = [
        [name, *_share_cells(row), row["rule"] or f"unknown: needs {either(row['missing'])}"]
        for name, row in summary["classes"].items()
    ]
    return Table(["class", "jobs", "of jobs", "of work", "rule (the first that is met)"], rows)


def group_tables(summary: Summary, most: int | None = None) -> dict[str, Table]:
    """Per grouping that the log has, its members with the most work."""
    return {
        key: Table(
            [f"{key.replace('_', ' ')} ({summary[key]['count']:,})", "jobs", "of jobs", "of work"],
            [[printable(row["name"]), *_share_cells(row)] for row in summary[key]["top"][:most]],
        )
        for key in GROUPS
        if summary[key]
    }


def closeness_tables(distances: dict[str, float], log: dict[str, float], fitted: dict[str, float]) -> list[Table]:
    def cell(value: float) -> Cell:
        return Cell(value, "-" if math.isnan(value) else f"{value:.3f}")

    return [
        Table(["distribution", "distance (0 to 1)"], [[name, cell(value)] for name, value in distances.items()]),
        Table(["figure", "log", "synthetic"], [[name, cell(log[name]), cell(fitted[name])] for name in log]),
    ]


def _share_cells(row: Summary) -> list[Cell]:
    if row["jobs"] is None:
        return [Cell(math.nan, "-")] * 3
    return [count_cell(row["jobs"]), *(Cell(row[key], f"{row[key]:.1%}") for key in ("job_share", "work_share"))]
