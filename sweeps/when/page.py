"""A forecast or a backtest as a page."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sweeps.report.page import ReportSection, page_text
from sweeps.report.style import BLUE, GREY, ORANGE, house_style, panels, time_unit
from sweeps.report.table import Table, printable
from sweeps.when.answer import Answer
from sweeps.when.backtest import FORECAST, METHODS

_MOST_BARS = 40
_MOST_ROWS = 2000
_LONGEST_OPEN = 30  # rows of a table that is shown without a click


def when_page(answer: Answer) -> str:
    content, sections = answer.content, []
    is_backtest = "baselines" in content
    with house_style():
        for name, title, table, legend in answer.listings:
            more = (
                [f"The table has the first {_MOST_ROWS:,} of {len(table.rows):,} rows."]
                if len(table.rows) > _MOST_ROWS
                else []
            )
            figure, text = _figure(name, content)
            shown = Table(table.header, table.rows[:_MOST_ROWS])
            paragraphs = list(filter(None, [text, legend, *more]))
            sections.append(ReportSection(name, title, paragraphs, figure, shown, len(table.rows) > _LONGEST_OPEN))
        site = printable(content["site"]) + (" (synthetic)" if content["synthetic"] else "")
        title = f"How good forecasts are on {site}" if is_backtest else f"When jobs start on {site}"
        return page_text(title, [" ".join(content["summary"])], content["warnings"], sections)


def _figure(name: str, content: dict[str, Any]) -> tuple[Figure | None, str]:
    if name == "jobs":
        jobs = content["jobs"]
        shown = [jobs[place] for place in np.unique(np.linspace(0, len(jobs) - 1, _MOST_BARS).round().astype(int))]
        which = (
            f" The figure shows {len(shown)} of the {len(jobs):,} jobs, evenly spread."
            if len(shown) < len(jobs)
            else ""
        )
        return _ranges(
            [job["job_id"] for job in shown], shown
        ), f"A dot is a job's likely start (the median), and a bar its 80% range.{which}"
    if name == "alternatives":
        jobs = [*content["jobs"], *content["alternatives"]]
        return _ranges(
            [job.get("options", "as asked") for job in jobs], jobs
        ), "A dot is the likely start (the median), and a bar the 80% range."
    if name in ("waiting", "new"):
        return _errors(content if name == "waiting" else content["new_jobs"], name == "new"), ""
    return None, ""


def _ranges(names: list[str], jobs: list[dict[str, Any]]) -> Figure:
    low, median, high = (np.array([job[f"starts_in{end}"] for job in jobs]) for end in ("_low", "", "_high"))
    unit, unit_name = time_unit(float(high.max()))
    figure, (axes,) = panels(1, width=8, height=0.6 + 0.2 * len(jobs))
    rows = np.arange(len(jobs))
    axes.barh(rows, (high - low) / unit, 0.55, low / unit, color=BLUE, alpha=0.3)
    axes.plot(median / unit, rows, "o", color=BLUE, markersize=4, clip_on=False)
    axes.set_yticks(rows, [printable(name) for name in names])
    axes.set(ylim=(len(jobs) - 0.5, -0.5), xlim=(0, None), xlabel=f"time from now ({unit_name})")
    return figure


def _errors(scores: dict[str, Any], is_of_new_jobs: bool) -> Figure:
    methods = {FORECAST: scores, **scores["baselines"]}
    methods = {name: own for name, own in methods.items() if not (is_of_new_jobs and name == "as_long_again")}
    errors, coverage = (np.array([own[key] for own in methods.values()]) for key in ("median_error", "coverage"))
    (unit, unit_name), rows = time_unit(float(errors.max())), np.arange(len(methods))
    figure, (left, right) = panels(2, width=4.2, height=1.7)
    colours = [BLUE, *[GREY] * (len(methods) - 1)]
    left.barh(rows, errors / unit, color=colours)
    left.set_yticks(rows, [METHODS[name] for name in methods])
    left.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"median error ({unit_name})")
    right.axvspan(70, 90, color=ORANGE, alpha=0.2, linewidth=0)
    right.barh(rows, np.nan_to_num(100 * coverage), color=colours)
    for row in rows[np.isnan(coverage)]:
        right.text(1, row, "has no range", va="center")
    right.set(ylim=left.get_ylim(), xlim=(0, 100), yticks=[], xlabel="starts in range (%); the aim is shaded")
    return figure
