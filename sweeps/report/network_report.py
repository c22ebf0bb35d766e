"""The sections of a network study's report."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from sim_engine.native import Floats
from sweeps.finished.report import front_section, inputs_section, search_sections
from sweeps.report.accounts import DIFFERENT_WORK, no_verdict, trusted
from sweeps.report.entries import Entry, Results
from sweeps.report.grid import grid_sections
from sweeps.report.network_series import LOAD, TRAFFIC, NetworkSeries, Seeds, labels_in, load_of
from sweeps.report.page import Section
from sweeps.report.statistics import LEVEL, Interval, over_seeds
from sweeps.report.style import COLOURS, GREY, MARKERS, add_legend, metric_axis, panels
from sweeps.report.table import Cell, Table, number_cell
from sweeps.stored.folder import LINKS, TIMELINE

_CURVES = ("mean_latency", "accepted_throughput")
_LINK_KINDS = ("injection", "local", "global", "ejection")

Styles = dict[str, dict[str, Any]]  # a line's colour and marker, the same in every figure
Row = list[str | Cell]


def network_sections(results: Results) -> list[Section]:
    series = NetworkSeries(results)
    looks = zip(itertools.cycle((*COLOURS, "#555555")), itertools.cycle("o" + MARKERS))
    styles = {label: dict(zip(("color", "marker"), next(looks), strict=True)) for label in labels_in(series.scenes)}
    seeds = f"Means over the {results.kind.phrase(series.period)}, with {LEVEL:.0%} intervals by Student's t."
    close_ups = [_link_use(series, styles, seeds), _convergence(series, styles, seeds)] if series.scenes else []
    if series.has_curves:  # the trials are points of curves, not rivals
        return [_curves(series, styles, seeds), *close_ups, front_section(results), inputs_section(results)]
    return [
        front_section(results),
        *grid_sections(results),
        *differences(results, series),
        *close_ups,
        *search_sections(results, "The seeds differ by chance alone."),
        inputs_section(results),
    ]


def _cells(*values: float) -> list[Cell]:
    return [number_cell(float(value)) for value in values]


def _legend(figure: Figure, styles: Styles) -> None:
    longest = max(map(len, styles))
    add_legend(figure, 6 if longest <= 12 else 3 if longest <= 32 else 2, longest=60)


def _curves(series: NetworkSeries, styles: Styles, seeds: str) -> Section:
    figure, grid = panels(2 * len(series.scenes), columns=2, width=4.8, height=3.3)
    rows: list[Row] = []
    for place, (title, lines) in enumerate(series.scenes.items()):
        entries = [entry for line in lines.values() for entry in line]
        pair = grid[2 * place : 2 * place + 2]
        metric_axis(pair[0], "y", _CURVES[0], np.concatenate([series.values(entry, _CURVES[0]) for entry in entries]))
        metric_axis(pair[1], "y", _CURVES[1], np.zeros(1))  # never on a log scale
        for axes in pair:
            axes.set(title=title, xlabel="load (flits/node/cycle)")
        top = max(map(load_of, entries))
        pair[1].plot([0, top], [0, top], color=GREY, ls="--", lw=1, zorder=1)
        for label, line in lines.items():
            loads, full = np.array(list(map(load_of, line))), np.array(list(map(series.is_saturated, line)))
            points = [np.array([over_seeds(series.values(entry, metric)) for entry in line]) for metric in _CURVES]
            for axes, (mean, low, high) in zip(pair, map(np.transpose, points), strict=True):
                colour = styles[label]["color"]
                axes.plot(loads, mean, markersize=5, lw=1.2, label=label, **styles[label])
                axes.vlines(loads, np.maximum(low, mean / 10), high, color=colour, lw=1)
                axes.plot(loads[full], mean[full], ls="", markersize=5, mfc="white", zorder=3, **styles[label])
            rows += [
                [title, label, *_cells(load, *latency, *throughput), "yes" if is_full else "no"]
                for load, latency, throughput, is_full in zip(loads, *points, full, strict=True)
            ]
    grid[-1].plot([], [], "o", color="black", mfc="white", markersize=5, label="hollow: saturated")
    _legend(figure, styles)
    text = (
        f"{seeds} A hollow point is saturated with some seed: its queues fill, and without patience its latency "
        "depends on the length of the run. On the dashed line all that is offered is accepted."
    )
    header = ["case", "line", "load", *(name + end for name in _CURVES for end in ("", " low", " high")), "saturated"]
    return Section("curves", "Latency and throughput against load", [text], figure, Table(header, rows), True)


def _use_by_kind(tables: list[pa.Table]) -> dict[str, tuple[Interval, Interval]]:
    """The utilisation of the mean link and of the busiest. Every seed has the same links."""
    kinds = np.array(tables[0]["kind"].to_pylist())
    use = np.array([table["utilization"].to_numpy() for table in tables])
    return {
        kind: (over_seeds(use[:, kinds == kind].mean(axis=1)), over_seeds(use[:, kinds == kind].max(axis=1)))
        for kind in _LINK_KINDS
        if kind in kinds
    }


def _link_use(series: NetworkSeries, styles: Styles, seeds: str) -> Section:
    scenes = series.close_ups()
    figure, grid = panels(len(scenes), columns=2, width=4.8, height=3.3)
    rows: list[Row] = []
    for axes, (title, entries) in zip(grid, scenes.items(), strict=True):
        width = 0.8 / len(entries)
        for place, (label, entry) in enumerate(entries.items()):
            use, colour = _use_by_kind(series.tables(entry, LINKS)), styles[label]["color"]
            x = np.arange(len(use)) - 0.4 + (place + 0.5) * width
            mean, busiest = np.array(list(use.values())).transpose(1, 2, 0)
            axes.bar(x, mean[0], width, color=colour, label=label)
            axes.plot(x, busiest[0], "v", color=colour, markersize=5)
            axes.vlines([*x, *x], [*mean[1], *busiest[1]], [*mean[2], *busiest[2]], color="black", lw=0.8)
            axes.set_xticks(range(len(use)), list(use))
            rows += [[title, label, kind, *_cells(*both[0], *both[1])] for kind, both in use.items()]
        axes.set(title=title, ylabel="utilisation", ylim=(0, 1.05))
    grid[-1].plot([], [], "v", color="black", markersize=5, label="busiest link")
    _legend(figure, styles)
    text = f"{seeds} A bar is the mean link of its kind, and a triangle the busiest."
    text += " The load is the highest that at least half of the lines carry unsaturated." * series.has_curves
    header = ["case", "line", "links", *(name + end for name in ("mean", "busiest") for end in ("", " low", " high"))]
    return Section("links", "Use of links", [text], figure, Table(header, rows), True)


def _convergence(series: NetworkSeries, styles: Styles, seeds: str) -> Section:
    scenes = series.close_ups()
    figure, grid = panels(len(scenes), columns=2, width=4.8, height=3.3)
    rows: list[Row] = []
    for axes, (title, entries) in zip(grid, scenes.items(), strict=True):
        means = []
        for label, entry in entries.items():
            tables, colour = series.tables(entry, TIMELINE), styles[label]["color"]
            cycle = (tables[0]["start"].to_numpy() + tables[0]["end"].to_numpy()) / 2
            latency = np.array([table["mean_latency"].to_numpy() for table in tables])
            mean, low, high = np.array([over_seeds(column) for column in latency.T]).T
            axes.plot(cycle, mean, lw=1.2, markersize=4, markevery=0.15, label=label, **styles[label])
            axes.fill_between(cycle, np.maximum(low, mean / 10), high, color=colour, alpha=0.2, lw=0)
            rows += [[title, label, *_cells(*point)] for point in zip(cycle, mean, low, high, strict=True)]
            means.append(mean)
        for warmup in {entry.settings["network.warmup"] for entry in entries.values()} - {0}:
            axes.axvline(warmup, color="black", ls=":", lw=1, label="end of the warm-up")
        metric_axis(axes, "y", "mean_latency", np.concatenate(means))
        axes.set(title=title, xlabel="cycle", xlim=(0, None))
    _legend(figure, styles)
    text = (
        f"{seeds} Latency is that of the packets that arrive in each slice of the run. A line that still falls after "
        "the warm-up needs a longer one; one that keeps rising is saturated."
    )
    table = Table(["case", "line", "cycle", "mean_latency", "low", "high"], rows)
    return Section("convergence", "Latency over time", [text], figure, table, True)


def _doubt(results: Results, pair: tuple[Entry, Entry], metric: str) -> str:
    """The latency of a saturated network grows with the length of the run, so it can lose but not win."""
    if any(entry.score("held_out", "unsettled") > 0 for entry in pair):
        return "the routers had not settled"
    if results.kind.metrics[metric].unit != "cycles":
        return ""
    if any(pair[0].settings.get(key) != pair[1].settings.get(key) for key in (LOAD, TRAFFIC)):
        return DIFFERENT_WORK
    quicker = min(pair, key=lambda entry: entry.score("held_out", metric))
    return "saturated" if quicker.score("held_out", "saturated") > 0 else ""


def differences(results: Results, series: Seeds) -> Iterator[Section]:
    def fresh(entry: Entry, metric: str) -> Floats:
        return series.values(entry, metric, "held_out")

    picks, baselines = ([item for item in some if not item.row["error"]] for some in (results.picks, results.baselines))
    rows: list[Row] = []
    for pick, baseline, objective in itertools.product(picks, baselines, results.study.objectives):
        theirs = fresh(baseline, objective.metric)
        change = over_seeds(fresh(pick, objective.metric) - theirs)
        verdict = change.verdict(0, maximize=objective.sign < 0)
        if doubt := _doubt(results, (pick, baseline), objective.metric):
            change, verdict = trusted(change, doubt), no_verdict(doubt)
        rows.append([pick.label, baseline.label, objective.metric, *_cells(theirs.mean(), *change), verdict])
    text = (
        f"Pick minus baseline on the same fresh seeds, with {LEVEL:.0%} intervals by Student's t. Each holds for "
        "itself, not for all at once."
    )
    if rows:
        header = ["trial", "baseline", "metric", "baseline value", "change", "low", "high", "verdict"]
        yield Section("intervals", "Against each baseline", [text], table=Table(header, rows))
