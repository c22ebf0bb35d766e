"""What `characterize` and `forecast` return, as tables for people."""

import math
from collections.abc import Iterator
from typing import Any

from sim_engine.base.units import DAY, format_duration
from sim_engine.metrics.workload_summary import Summary
from sweeps.report.table import Cell, Table, format_number, printable

_USERS = 5
_METHODS = ("holt_winters", "seasonal_naive", "running_mean", "last_value")


def _cell(value: float | None, kind: str = "") -> Cell:
    if value is None:
        return Cell(math.nan, "-")
    if "share" in kind:
        return Cell(value, f"{value:.0%}")
    return Cell(value, format_duration(value) if kind == "runtime" else format_number(value))


def _users(users: list[Summary]) -> Table:
    figures = [(kind, key) for kind in ("size", "runtime") for key in ("mean", "median", "p90")]
    rows: Any = []
    for user in users[:_USERS]:
        cells = [_cell(user[kind] and user[kind][key], kind) for kind, key in figures]
        rows.append([printable(user["name"]), _cell(user["share"], "share"), *cells])
    return Table(["user", "share", *(f"{key} {kind}" for kind, key in figures)], rows)


def _clusters(clusters: list[Summary]) -> Table:
    keys = [key for key, value in clusters[0].items() if value is not None] if clusters else []
    return Table(keys, [[_cell(cluster[key], key) for key in keys] for cluster in clusters])


def _drifts(drifts: list[Summary]) -> Table:
    rows = []
    for drift in drifts:
        days = [_cell(drift[key] / DAY) for key in ("time", "since")]
        levels = [_cell(drift[key], drift["signal"]) for key in ("before", "after")]
        rows.append([drift["signal"], *days, *levels])
    return Table(["signal", "seen on day", "since day", "before", "after"], rows)


def _scores(series: Summary) -> Table:
    rows: Any = [
        [name, _cell(score["horizon"]), _cell(score["forecast"]), *(_cell(score["rmse"][key]) for key in _METHODS)]
        for name, scores in series.items()
        for score in scores
    ]
    return Table(["series", "hours ahead", "forecast", *_METHODS], rows)


def sections(found: Summary) -> Iterator[tuple[str, Table]]:
    """Headings and their tables, which may have no rows."""
    users, clusters, drifts = (found[key] for key in ("users", "clusters", "drifts"))
    moment = f"{format_duration(found['until'])} after the first submit"
    yield f"The most active of {len(users):,} users, {moment}" if users else "The log names no users.", _users(users)
    yield "Clusters of finished jobs" if clusters else "No job has finished.", _clusters(clusters)
    yield "Drifts in a typical day" if drifts else "No drift was found.", _drifts(drifts)
    heading = f"Forecasts {moment}, and each method's root mean squared error until then"
    if not all(score["origins"] for scores in found["series"].values() for score in scores):
        heading += f". Errors need {2 * found['period']} hours more than the horizon."
    yield heading, _scores(found["series"])
