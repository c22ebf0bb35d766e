"""An answer as sentences, data and the parts from which the terminal and the page show it."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from sim_engine.base.units import format_duration
from sweeps.questions.asking import Reply
from sweeps.questions.labels import Label
from sweeps.questions.words import listed, share_words
from sweeps.report.table import Cell, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_MOST_TOLD, _LEAST_TOLD = 3, 0.05  # causes in a sentence, and the share that each must have


def draw(figure: str, *arguments: Any) -> "Callable[[], Figure]":
    """A function of `figures`, which is imported only if a page is written, since Matplotlib takes a while."""
    return lambda: pkgutil.resolve_name(f"sweeps.why.figures:{figure}")(*arguments)


def duration_cell(seconds: float) -> Cell:
    return Cell(seconds, format_duration(round(seconds, 1)) if seconds > 0 else "0" if seconds == 0 else "-")


def share_cell(share: float, nothing: str = "-") -> Cell:
    return Cell(share, share_words(share).replace("under ", "<").replace("over ", ">") if share > 0 else nothing)


def due_to(shares: Mapping[Label, float], whole: str) -> str:
    """A sentence on the largest causes. `shares` come largest first."""
    (first, most), *others = shares.items()
    if most > 0.995:
        return f"{'All' if not others else 'Nearly all'} of {whole} is due to {first.phrase}."
    rest = [f"{share_words(share)} to {label.phrase}" for label, share in others if share >= _LEAST_TOLD]
    return f"Of {whole}, {listed([f'{share_words(most)} is due to {first.phrase}', *rest[: _MOST_TOLD - 1]])}."


@dataclass(frozen=True)
class Part:
    """The page shows `text`, the figure and `table`. The terminal shows `brief` and `legend`, if there is a `brief`."""

    name: str
    title: str
    text: list[str] = field(default_factory=list)
    table: Table | None = None
    draw: "Callable[[], Figure] | None" = None
    brief: Table | None = None
    legend: list[str] = field(default_factory=list)
    code: str = ""  # a file's text, which both show as it is


@dataclass(frozen=True, repr=False, eq=False)
class Answer(Reply):
    """What `why` returns. `content` is what `--json` prints, and `scenarios` is a file for `schedlab whatif`, or ""."""

    title: str
    content: dict[str, Any]
    parts: list[Part]
    make_jobs: Callable[[], pa.Table]
    scenarios: str = ""

    @cached_property
    def jobs(self) -> pa.Table:
        """A row for each job that is explained, with its seconds of waiting by kind of cause."""
        return self.make_jobs()

    def page(self) -> str:
        from sweeps.report.page import ReportSection, page_text  # Matplotlib is slow to import
        from sweeps.report.style import house_style

        with house_style():
            sections = [
                ReportSection(
                    part.name,
                    part.title,
                    part.text,
                    part.draw and part.draw(),
                    part.table,
                    folded=bool(part.table and len(part.table.rows) > 30),
                    code=part.code,
                )
                for part in self.parts
            ]
            notes = [f"{note[0].upper()}{note[1:].rstrip('.')}." for note in self.content["warnings"]]
            return page_text(self.title, self.summary, notes, sections)
