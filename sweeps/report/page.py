"""A self-contained HTML page, whose figures and tables are also saved as files."""

import base64
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from sim_engine.base.atomic import write_file
from sweeps.report.style import render
from sweeps.report.table import Table
from sweeps.stored.folder import FIGURES, REPORT, TABLES


@dataclass
class ReportSection:
    name: str  # of its files
    title: str
    text: list[str] = field(default_factory=list)
    figure: Figure | None = None
    table: Table | None = None
    folded: bool = False  # the table opens on a click
    code: str = ""  # the text of a file, shown as it is


def write_page(
    folder: Path, title: str, lead: list[str], notes: list[str], sections: list[ReportSection], command: str = ""
) -> Path:
    """Write the page and its files. With a `command`, the first paragraph is set off, and ends in it."""
    images = _images(sections)
    for section in sections:
        if section.figure:
            write_file(folder / FIGURES / f"{section.name}.png", images[section.name])
            write_file(folder / FIGURES / f"{section.name}.pdf", render(section.figure, "pdf"))
        if section.table:
            write_file(folder / TABLES / f"{section.name}.csv", section.table.csv())
            write_file(folder / TABLES / f"{section.name}.tex", section.table.latex())
    write_file(folder / REPORT, page_text(title, lead, notes, sections, images, command))
    return folder / REPORT


def page_text(
    title: str,
    lead: list[str],
    notes: list[str],
    sections: list[ReportSection],
    images: dict[str, bytes] | None = None,
    command: str = "",
) -> str:
    """The page's HTML. `images` are its figures as PNG, if they have been drawn already."""
    coded = {name: base64.b64encode(png).decode() for name, png in (images or _images(sections)).items()}
    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
    return template.render(title=title, lead=lead, notes=notes, sections=sections, images=coded, command=command)


def _images(sections: list[ReportSection]) -> dict[str, bytes]:
    return {section.name: render(section.figure, "png") for section in sections if section.figure}
