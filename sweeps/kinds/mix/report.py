"""The report of a study of job mixes."""

import textwrap
from typing import Any

import numpy as np

from sim_engine.models.applications.results import scale_notes
from sim_engine.native import Floats
from sweeps.kinds.mix.schema import MixStudy
from sweeps.kinds.network.report import BY_CHANCE, FlitReporter
from sweeps.report.entries import Entry, Results, successful
from sweeps.report.page import ReportSection
from sweeps.report.search_analysis import search_sections
from sweeps.report.statistics import over_seeds
from sweeps.report.style import BLUE, GREY, add_legend, panels
from sweeps.report.table import Row, Table, decimal_cell, interval_columns, number_cells
from sweeps.stored.folder import JOBS
from sweeps.study.schema import Period

_MOST_TRIALS = 40
_MOST_PANELS = 12
_TIMES = {"comm_time": "comm_slowdown", "message_latency": "latency_slowdown", "runtime": "slowdown"}

Rows = list[dict[str, Any]]  # the results of one job, a row for each seed


class MixReporter(FlitReporter):
    study: MixStudy

    @property
    def subject(self) -> str:
        mix = self.study.mix
        return f"{', '.join(mix.jobs)} in {'several networks' if 'mix.topology' in self.study.space else mix.topology}"

    def conditions(self) -> dict[str, object]:
        own = {key: self.study.space.get(key) or value for key, value in self.study.own_settings().items()}
        jobs = {key: value for key, value in own.items() if key.startswith("mix.jobs.") and "placement" not in key}
        return {key: own.get(f"mix.{key}") for key in ("topology", "scale", "flit_bytes", "cycle_ns")} | {"jobs": jobs}

    def caveats(self) -> list[str]:
        rows = (own[0] for cases in _by_job(self.results)[1].values() for own in cases.values())
        return ["The jobs are skeletons, not traces.", *scale_notes(rows), *super().caveats()]

    def sections(self, user_names: bool) -> list[ReportSection]:
        period, jobs = _by_job(self.results)
        times = [_time_section(jobs, name, self.means_over(period)) for name in _TIMES if jobs]
        of_search = () if self.study.search.is_grid else search_sections(self.results, BY_CHANCE)
        return [*times, *self.comparisons(), *of_search]


def _label(entry: Entry) -> str:
    if entry.is_baseline:
        return f"baseline {entry.label}"
    named = ((key.removeprefix("mix.").removeprefix("jobs."), value) for key, value in entry.params.items())
    words = [value if key in ("routing", "placement") else f"{key}={_brief(value)}" for key, value in named]
    return f"{entry.row['trial']}: {', '.join(words)}" if words else entry.label


def _brief(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _by_job(results: Results) -> tuple[Period, dict[str, dict[str, Rows]]]:
    """Every trial of a grid that is small enough to draw, or else the picks on fresh seeds; and the baselines."""
    is_whole = results.study.search.is_grid and len(results.folder.trials) <= _MOST_TRIALS
    period: Period = "train" if is_whole else "held_out"
    jobs: dict[str, dict[str, Rows]] = {}
    for entry in successful([*(results.trials if is_whole else results.picks), *results.baselines]):
        for table in results.tables(entry, period, JOBS):
            for row in table.to_pylist():
                jobs.setdefault(row["job"], {}).setdefault(_label(entry), []).append(row)
    return period, jobs


def _column(rows: Rows, name: str) -> Floats:
    return np.array([row[name] for row in rows]) * (1 if "slowdown" in name else 1e6)


def _time_section(jobs: dict[str, dict[str, Rows]], name: str, means: str) -> ReportSection:
    title = {"comm_time": "Communication time", "message_latency": "Latency of messages", "runtime": "Run time"}[name]
    drawn = list(jobs.items())[:_MOST_PANELS]
    figure, grid = panels(len(drawn), columns=2, height=0.7 + 0.22 * len(drawn[0][1]))
    for axes, (job, cases) in zip(grid, drawn, strict=True):
        y = np.arange(len(cases))
        for end, label, colour, shift in (("_alone", "alone", GREY, -0.2), ("", "in company", BLUE, 0.2)):
            mean, low, high = np.array([over_seeds(_column(rows, name + end)) for rows in cases.values()]).T
            axes.barh(y + shift, mean, 0.4, color=colour, label=label)
            axes.hlines(y + shift, low, high, color="black", lw=0.8)
        axes.set_yticks(y, [textwrap.fill(label, 28, max_lines=2, placeholder="...") for label in cases])
        axes.set(title=job, xlabel=f"{title} (µs)", xlim=(0, None), ylim=(len(cases) - 0.4, -0.6))
    add_legend(figure)
    lines: list[Row] = []
    for job, cases in jobs.items():
        for label, rows in cases.items():
            ratios = _column(rows, _TIMES[name])
            times = [value for end in ("_alone", "") for value in over_seeds(_column(rows, name + end))]
            cells = [cell._replace(unit="us") for cell in number_cells(*times)]
            lines.append([job, label, *cells, *map(decimal_cell, (*over_seeds(ratios), ratios.max()))])
    text = f"{means} Times are in microseconds. 'Alone' is the job on the same nodes of an empty network."
    table = Table(["job", "case", *interval_columns("alone", "in company", "slowdown"), "worst slowdown"], lines)
    return ReportSection(name, f"{title} of each job", [text], figure, table, folded=name != "comm_time")
