"""Putting the report of one study together."""

from pathlib import Path

from sim_engine.base.atomic import to_json, write_file
from sim_engine.base.garbage_collection import collector_paused
from sweeps.kinds.registry import reporter_for
from sweeps.report.entries import Results
from sweeps.report.page import ReportSection, write_page
from sweeps.report.reporter import Reporter
from sweeps.report.style import house_style
from sweeps.report.table import Table, count_cell
from sweeps.stored.folder import ADVICE, TUNING, StudyFolder
from sweeps.tuning.advice import Advice
from sweeps.tuning.report import advice_sections


def write_report(folder: StudyFolder, user_names: bool = False) -> Path:
    """Write `report.html`, `figures/` and `tables/` in the study's folder, and return the path of the first."""
    reporter = reporter_for(folder)
    reporter.write_data(user_names)
    advice = Advice(reporter.results, user_names) if (folder.path / TUNING).exists() else None
    if advice:
        write_file(folder.path / ADVICE, to_json(advice.content()) + "\n")
    with house_style(), collector_paused():
        sections = report_sections(reporter, user_names, advice)
        title, paragraphs, notes, command = reporter.opening(user_names)
        return write_page(folder.path, title, paragraphs, notes, sections, command)


def report_sections(reporter: Reporter, user_names: bool = False, advice: Advice | None = None) -> list[ReportSection]:
    """The body of the report, without writing anything. Call it inside `house_style`."""
    folder, sections = reporter.results.folder, []
    if (folder.path / TUNING).exists():
        advice = advice or Advice(reporter.results, user_names)
        sections = advice_sections(advice, folder.manifest["study"]["periods"]["train"])
    return [*sections, *reporter.sections(user_names), _inputs_section(reporter.results)]


def _inputs_section(results: Results) -> ReportSection:
    manifest = results.folder.manifest
    rows = [
        [
            workload["name"],
            *(count_cell(workload[key]) for key in ("machine_size", "jobs_read", "jobs_simulated")),
            ", ".join(f"{reason}: {count:,}" for reason, count in workload["set_aside"].items()),
            workload["sha256"][:12],
        ]
        for workload in manifest["workloads"]
    ]
    text = [", ".join(f"{name} {version}" for name, version in used.items()) for used in manifest["versions"]]
    header = ["workload", "processors", "jobs read", "jobs simulated", "set aside", "sha256"]
    opening = f"The seed was {results.study.seed}. These versions ran the study:"
    return ReportSection("inputs", "Inputs", [opening, *text], table=Table(header, rows) if rows else None)
