"""Tables as CSV, LaTeX and Markdown. Each format escapes the text that comes from users."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sim_engine.base.units import format_duration
from sim_engine.metrics.definitions import Metric
from sim_engine.tables.spellings import escape_cell
from sweeps.evaluation.equal_work import NotRun, share_text
from sweeps.report.latex import Printed, to_latex
from sweeps.report.units import aligned, unit_for, with_unit
from sweeps.report.words import heading_words, shown
from sweeps.study.metrics import metric_named


class Cell(NamedTuple):
    """A number, exact for CSV and rounded for display."""

    value: float
    text: str
    unit: str | None = None  # if the cells of a column agree on it, they are printed in one multiple of it
    is_best: bool = False
    note: str = ""  # printed below it
    mark: str = ""  # printed behind it


Row = list[str | Cell]


def format_number(value: float) -> str:
    if not math.isfinite(value):
        return "-" if math.isnan(value) else str(value)
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def number_cell(value: float) -> Cell:
    return Cell(value, format_number(value))


def number_cells(*values: float) -> list[Cell]:
    return [number_cell(float(value)) for value in values]


def decimal_cell(value: float, digits: int = 3) -> Cell:
    return Cell(float(value), "-" if math.isnan(value) else f"{value:.{digits}f}")


def count_cell(count: int) -> Cell:
    return Cell(count, f"{count:,}")


def share_cell(share: float) -> Cell:
    return Cell(share, share_text(share))


def metric_cell(metric: Metric | str, value: float, signed: bool = False) -> Cell:
    metric = metric_named(metric) if isinstance(metric, str) else metric
    if metric.name in (*NotRun._fields, "lost_to_tests"):
        return share_cell(value)
    unit = metric.unit
    text = format_duration(value) if unit == "s" and math.isfinite(value) else format_number(value)
    if unit in ("J", "W") and 1e3 <= abs(value) < 1e21:
        power = int(math.log10(abs(value))) // 3
        text = f"{value / 1000**power:.4g} {'kMGTPE'[power - 1]}{unit}"
    text = f"{value:.3f}" if metric.over and value < 10 else text
    return Cell(value, f"+{text}" if signed and value > 0 else text, None if metric.over else unit)


def percent_cell(share: float) -> Cell:
    return Cell(100 * share, f"{share:+,.0%}" if math.isfinite(share) else "-")


def interval_columns(*names: str) -> list[str]:
    """The headings of each estimate and of the two ends of its interval."""
    return [name + end for name in names for end in ("", " low", " high")]


def printable(name: str) -> str:
    """Escape and shorten a name from a log, so that it cannot control the terminal or stretch a table."""
    text = name if name.isprintable() else repr(name)[1:-1]
    return text if len(text) <= 40 else text[:37] + "..."


def settings_text(settings: Mapping[str, Any]) -> str:
    """A short label such as "valn, load 0.3". A name stands alone, and a number follows its key without the section."""
    named = ((key.partition(".")[2], value) for key, value in settings.items())
    return ", ".join(value if isinstance(value, str) else f"{name} {value:g}" for name, value in named)


def some_of(items: Sequence[str], separator: str = ", ", most: int = 4) -> str:
    """The first items of a list, and how many more it has."""
    more = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return separator.join([*items[:most], *more])


def to_csv(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    def plain(item: Any) -> Any:
        if isinstance(item, Cell):
            return "" if math.isnan(item.value) else item.value
        return escape_cell(item) if isinstance(item, str) else item

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([plain(item) for item in row] for row in (header, *rows))
    return text.getvalue()


def to_markdown(header: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    """Cells are Markdown themselves, so users' text goes through `plain_markdown` first."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def plain_markdown(text: str) -> str:
    """The text on one line, with HTML escaped."""
    return " ".join(text.replace("\\", "\\\\").replace("<", "\\<").split())


@dataclass(frozen=True)
class Table:
    """CSV has its exact values. The terminal shows `texts`, and pages and LaTeX show `printed`."""

    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    layout: "Table | None" = None  # another arrangement of the same figures, to print in its place
    one_unit: bool = False  # the columns are to be compared, so those of one kind of unit share its multiple

    @property
    def texts(self) -> list[list[str]]:
        return [[item.text if isinstance(item, Cell) else shown(item) for item in row] for row in self.rows]

    @property
    def numeric(self) -> list[bool]:
        return [any(isinstance(row[at], Cell) for row in self.rows) for at in range(len(self.header))]

    def csv(self) -> str:
        return to_csv(self.header, self.rows)

    def printed(self) -> tuple[list[str], list[list[Printed]], list[bool]]:
        """The headings in words and with their units, the rows, and which columns hold numbers."""
        if self.layout:
            return self.layout.printed()
        columns = [[row[at] for row in self.rows] for at in range(len(self.header))]
        everything = [item for column in columns for item in column] if self.one_unit else None
        units, cells = zip(*(_printed_column(column, everything or column) for column in columns), strict=True)
        header = [with_unit(heading_words(text), unit) for text, unit in zip(self.header, units, strict=True)]
        return header, [list(row) for row in zip(*cells, strict=True)], self.numeric

    def latex(self) -> str:
        """A tabular that needs the booktabs package."""
        return to_latex(*self.printed())


def _printed_column(column: list[str | Cell], peers: list[str | Cell]) -> tuple[str, list[Printed]]:
    """The name of the column's unit, and its cells in that unit, which suits the `peers`."""
    numbers = [item for item in column if isinstance(item, Cell) and not math.isnan(item.value)]
    unit, *others = {item.unit for item in numbers} or {None}
    name, texts = "", dict[float, str]()
    if unit is not None and not others:
        values = [item.value for item in peers if isinstance(item, Cell) and item.unit == unit]
        size, name = unit_for(unit, values)
        texts = dict(zip(values, aligned([value / size for value in values]), strict=True))

    def printed(item: str | Cell) -> Printed:
        if not isinstance(item, Cell):
            return Printed(shown(item))
        text = texts.get(item.value, item.text)
        sign = "+" if item.text.startswith("+") and text[:1].isdigit() else ""
        return Printed(sign + text + item.mark, item.is_best, item.note)

    return name, list(map(printed, column))
