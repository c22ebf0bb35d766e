"""The page that describes a log."""

from pathlib import Path

from sim_engine import Workload
from sim_engine.metrics.workload_summary import GROUPS, Summary
from sweeps.oneoff import workload_figures as figures
from sweeps.oneoff import workload_tables as tables
from sweeps.report.page import ReportSection, write_page
from sweeps.report.style import house_style
from sweeps.stored.folder import FIGURES, REPORT, TABLES

_FIGURES = {
    "classes": figures.class_figure,
    "load": figures.load_figure,
    "cycles": figures.cycle_figure,
    "sizes": figures.size_figure,
    "limits": figures.limit_figure,
    "demands": figures.demand_figure,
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
    demands = ReportSection("demands", "Demands", ["Each panel shows only the jobs that ask for that resource."])
    sections = [
        ReportSection("jobs", "Jobs", table=tables.spread_table(summary)),
        ReportSection("classes", "Classes", table=tables.class_table(summary)),
        ReportSection("load", "Load", tables.load_lines(summary)),
        ReportSection("cycles", "Cycles", tables.cycle_lines(summary)),
        ReportSection("sizes", "Sizes and run times", tables.size_lines(summary)),
        ReportSection("limits", "Limits", tables.limit_lines(summary)),
        *([demands] if summary["demands"] else []),
        *(
            ReportSection(key, "QOS" if key == "qos" else key.replace("_", " ").capitalize(), table=table)
            for key, table in tables.group_tables(summary).items()
        ),
    ]
    lead = [" ".join(tables.account_lines(summary)), "Work is processors times run time, up to the limit."]
    with house_style():
        for section in sections:
            if section.name in _FIGURES:
                section.figure = _FIGURES[section.name](workload, summary)
        for path in page_files(folder):
            path.unlink(missing_ok=True)
        return write_page(folder, tables.title(summary), lead, summary["warnings"], sections)
