"""The report of a network study."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sim_engine.models.flits.results import UNSETTLED
from sweeps.kinds.network.report_series import LOAD, TRAFFIC, NetworkSeries, labels_in, load_of
from sweeps.kinds.network.schema import FlitStudy, NetworkStudy
from sweeps.report.doubts import DIFFERENT_WORK, no_verdict, trusted
from sweeps.report.entries import Entry, Results, successful
from sweeps.report.grid import grid_sections
from sweeps.report.page import ReportSection
from sweeps.report.reporter import Reporter
from sweeps.report.search_analysis import search_sections
from sweeps.report.statistics import LEVEL, Interval, over_seeds
from sweeps.report.style import GREY, HATCHES, add_legend, look, metric_axis, offsets, panels
from sweeps.report.summary import front_section
from sweeps.report.table import Row, Table, interval_columns, metric_cell, number_cells, some_of
from sweeps.report.units import with_unit
from sweeps.report.words import Named, metric_words
from sweeps.stored.folder import LINKS, TIMELINE
from sweeps.study.schema import Period

BY_CHANCE = "The seeds differ by chance alone."

_CONDITIONS = ("topology", "traffic", "shift", "load", "arrivals", "patience", "packet_flits", "warmup", "cycles")
_CURVES = ("mean_latency", "accepted_throughput")
_LINK_KINDS = ("injection", "local", "global", "ejection")

Styles = dict[str, dict[str, Any]]  # a line's colour, marker and dashes, the same in every figure


class FlitReporter(Reporter):
    study: FlitStudy

    @property
    def split(self) -> str:
        seeds = "1 seed" if self.study.seeds == 1 else f"{self.study.seeds} seeds"
        return f"Each trial ran with {seeds}, and the best trials ran again with as many fresh seeds."

    def caveats(self) -> list[str]:
        notes, entries = [], [*self.results.trials, *self.results.baselines]
        if spans := [cycles for entry in entries if (cycles := entry.score("train", "learning_cycles")) > 0]:
            notes.append(f"Routers that learn practised for up to {max(spans):,.0f} cycles before they were measured.")
        periods = self.results.folder.periods
        if unsettled := [item.label for item in entries if any(item.score(at, "unsettled") > 0 for at in periods)]:
            notes.append(f"{UNSETTLED}: {some_of(unsettled, most=8)}.")
        if self.study.seeds == 1:
            notes.append("With one seed there are no intervals; raise replay.seeds.")
        return notes

    def comparisons(self) -> list[ReportSection]:
        return [front_section(self.results), *grid_sections(self.results), *_differences(self.results)]

    def means_over(self, period: Period) -> str:
        return f"Values are means over the {self.results.phrase(period)}, with {LEVEL:.0%} intervals by Student's t."


class NetworkReporter(FlitReporter):
    study: NetworkStudy
    is_synthetic = True

    @property
    def subject(self) -> str:
        return "several networks" if "network.topology" in self.study.space else self.study.network.topology

    def conditions(self) -> dict[str, object]:
        own, space = self.study.own_settings(), self.study.space
        return {key: space.get(f"network.{key}") or own.get(f"network.{key}") for key in _CONDITIONS}

    def caveats(self) -> list[str]:
        results, notes = self.results, ["The traffic is synthetic."]
        shown = [*results.chosen, *results.baselines]
        if full := some_of([entry.label for entry in shown if entry.score(results.period, "saturated") > 0], most=8):
            remark = "Unless network.patience is set, their latency grows with the run's length."
            notes.append(f"Saturated: {full}. {remark}")
        return notes + super().caveats()

    def sections(self, user_names: bool) -> list[ReportSection]:
        results, series = self.results, NetworkSeries(self.results)
        styles = {label: look(number) for number, label in enumerate(labels_in(series.cases), 1)}
        seeds = self.means_over(series.period)
        single_points = [_link_use(series, styles, seeds), _convergence(series, styles, seeds)] if series.cases else []
        if series.has_curves:  # the trials are points of curves, and do not compete
            return [_curves(series, styles, seeds), *single_points, front_section(results)]
        return [*self.comparisons(), *single_points, *search_sections(results, BY_CHANCE)]


def _cells(latency: Iterable[float], throughput: Iterable[float]) -> Row:
    return [metric_cell(name, value) for name, own in zip(_CURVES, (latency, throughput), strict=True) for value in own]


def _curves(series: NetworkSeries, styles: Styles, seeds: str) -> ReportSection:
    figure, grid = panels(2 * len(series.cases), columns=2)
    rows: list[Row] = []
    for place, (title, lines) in enumerate(series.cases.items()):
        entries = [entry for line in lines.values() for entry in line]
        pair = grid[2 * place : 2 * place + 2]
        metric_axis(pair[0], "y", _CURVES[0], np.concatenate([series.values(entry, _CURVES[0]) for entry in entries]))
        metric_axis(pair[1], "y", _CURVES[1], np.zeros(1))  # never on a log scale
        for axes in pair:
            axes.set(title=title, xlabel="Offered load (flits/node/cycle)")
        top = max(map(load_of, entries))
        pair[1].plot([0, top], [0, top], color=GREY, ls="--", lw=1, zorder=1)
        for label, line in lines.items():
            loads, full = np.array(list(map(load_of, line))), np.array(list(map(series.is_saturated, line)))
            points = [np.array([over_seeds(series.values(entry, metric)) for entry in line]) for metric in _CURVES]
            for axes, (mean, low, high) in zip(pair, map(np.transpose, points), strict=True):
                colour = styles[label]["color"]
                axes.plot(loads, mean, label=label, **styles[label])
                axes.vlines(loads, np.maximum(low, mean / 10), high, color=colour, lw=1)
                axes.plot(loads[full], mean[full], mfc="white", zorder=3, **styles[label])[0].set_linestyle("")
            rows += [
                [title, label, *number_cells(load), *_cells(latency, throughput), "yes" if is_full else "no"]
                for load, latency, throughput, is_full in zip(loads, *points, full, strict=True)
            ]
    grid[-1].plot([], [], "o", color="black", mfc="white", markersize=5, label="hollow: saturated")
    add_legend(figure)
    text = (
        f"{seeds} A hollow point is saturated with some seed: its queues fill, and unless network.patience is set, its "
        "latency depends on the length of the run. On the dashed line, the network accepts all the offered traffic."
    )
    header = ["case", "line", "load", *interval_columns(*_CURVES), "saturated"]
    return ReportSection("curves", "Latency and throughput against load", [text], figure, Table(header, rows), True)


def _use_by_kind(tables: list[pa.Table]) -> dict[str, tuple[Interval, Interval]]:
    """The utilisation of the mean link and of the busiest. Every seed has the same links."""
    kinds = np.array(tables[0]["kind"].to_pylist())
    use = np.array([table["utilization"].to_numpy() for table in tables])
    return {
        kind: (over_seeds(use[:, kinds == kind].mean(axis=1)), over_seeds(use[:, kinds == kind].max(axis=1)))
        for kind in _LINK_KINDS
        if kind in kinds
    }


def _link_use(series: NetworkSeries, styles: Styles, seeds: str) -> ReportSection:
    cases = series.single_points()
    figure, grid = panels(len(cases), columns=2)
    rows: list[Row] = []
    for axes, (title, entries) in zip(grid, cases.items(), strict=True):
        for (label, entry), offset in zip(entries.items(), offsets(len(entries)), strict=True):
            use, colour = _use_by_kind(series.results.tables(entry, series.period, LINKS)), styles[label]["color"]
            x = np.arange(len(use)) + offset
            mean, busiest = np.array(list(use.values())).transpose(1, 2, 0)
            hatch = HATCHES[list(styles).index(label) % len(HATCHES)]
            axes.bar(x, mean[0], 0.8 / len(entries), color=colour, hatch=hatch, lw=0, label=label)
            axes.plot(x, busiest[0], "v", color=colour, markersize=5)
            axes.vlines([*x, *x], [*mean[1], *busiest[1]], [*mean[2], *busiest[2]], color="black", lw=0.8)
            axes.set_xticks(range(len(use)), list(use))
            rows += [[title, label, kind, *number_cells(*both[0], *both[1])] for kind, both in use.items()]
        axes.set(title=title, xlabel="Kind of link", ylabel="Utilisation", ylim=(0, 1.05))
    grid[-1].plot([], [], "v", color="black", markersize=5, label="busiest link")
    add_legend(figure)
    text = f"{seeds} A bar shows the mean utilisation of one kind of link, and a triangle that of the busiest link."
    if series.has_curves:
        text += " The load is the highest at which at least half of the curves are not saturated."
    header = ["case", "line", "links", *interval_columns("mean", "busiest")]
    return ReportSection("links", "Use of links", [text], figure, Table(header, rows), True)


def _convergence(series: NetworkSeries, styles: Styles, seeds: str) -> ReportSection:
    cases = series.single_points()
    figure, grid = panels(len(cases), columns=2)
    rows: list[Row] = []
    for axes, (title, entries) in zip(grid, cases.items(), strict=True):
        means = []
        for label, entry in entries.items():
            tables, colour = series.results.tables(entry, series.period, TIMELINE), styles[label]["color"]
            cycle = (tables[0]["start"].to_numpy() + tables[0]["end"].to_numpy()) / 2
            latency = np.array([table["mean_latency"].to_numpy() for table in tables])
            mean, low, high = np.array([over_seeds(column) for column in latency.T]).T
            axes.plot(cycle, mean, lw=1.2, markersize=4, markevery=0.15, label=label, **styles[label])
            axes.fill_between(cycle, np.maximum(low, mean / 10), high, color=colour, alpha=0.2, lw=0)
            rows += [
                [title, label, *number_cells(at), *_cells(own, ())]
                for at, *own in zip(cycle, mean, low, high, strict=True)
            ]
            means.append(mean)
        for warmup in {entry.settings["network.warmup"] for entry in entries.values()} - {0}:
            axes.axvline(warmup, color="black", ls=":", lw=1, label="end of the warm-up")
        metric_axis(axes, "y", "mean_latency", np.concatenate(means))
        axes.set(title=title, xlabel="Time (cycles)", xlim=(0, None))
    add_legend(figure)
    text = (
        f"{seeds} Latency is that of the packets that arrive in each slice of the run. A line that still falls after "
        "the warm-up needs a longer one; one that keeps rising is saturated."
    )
    table = Table(["case", "line", "cycle", "mean_latency", "low", "high"], rows)
    return ReportSection("convergence", "Latency over time", [text], figure, table, True)


def _doubt(results: Results, pair: tuple[Entry, Entry], metric: str) -> str:
    """The latency of a saturated network grows with the length of the run, so it can lose but not win."""
    if any(entry.score("held_out", "unsettled") > 0 for entry in pair):
        return "the routers had not settled"
    if results.study.metrics[metric].unit != "cycles":
        return ""
    if any(pair[0].settings.get(key) != pair[1].settings.get(key) for key in (LOAD, TRAFFIC)):
        return DIFFERENT_WORK
    quicker = min(pair, key=lambda entry: entry.score("held_out", metric))
    return "saturated" if quicker.score("held_out", "saturated") > 0 else ""


def _differences(results: Results) -> Iterator[ReportSection]:
    picks, baselines = successful(results.picks), successful(results.baselines)
    rows: list[Row] = []
    for pick, baseline, objective in itertools.product(picks, baselines, results.study.objectives):
        ours, theirs = (results.values(entry, "held_out", objective.metric) for entry in (pick, baseline))
        change = over_seeds(ours - theirs)
        verdict = change.verdict(0, maximize=objective.sign < 0)
        if doubt := _doubt(results, (pick, baseline), objective.metric):
            change, verdict = trusted(change, doubt), no_verdict(doubt)
        metric = results.study.metrics[objective.metric]
        name = Named(metric.name, with_unit(metric_words(metric), metric.unit))
        rows.append([pick.label, baseline.label, name, *number_cells(theirs.mean(), *change), verdict])
    text = (
        f"Each pick's score minus the baseline's, on the same fresh seeds. The {LEVEL:.0%} intervals, by Student's t, "
        "are not adjusted for the number of comparisons."
    )
    if rows:
        header = ["trial", "baseline", "metric", "baseline value", "change", "low", "high", "verdict"]
        yield ReportSection("intervals", "Against each baseline", [text], table=Table(header, rows))
