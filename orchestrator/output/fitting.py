"""Paragraphs and tables that fit the width of the terminal."""

import shutil
import textwrap

from orchestrator.output.terminal import print_table
from sweeps.report.table import Table

_WIDEST = 120


def line_width() -> int:
    """That of the terminal, up to what is easy to read. A file or a pipe gets the most."""
    return min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST)


def print_paragraph(*sentences: str, indent: str = "") -> None:
    """Print nothing if there are no words."""
    if text := " ".join(filter(None, sentences)):
        print(
            textwrap.fill(text, line_width(), initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)
        )


def print_in_parts(table: Table, title: str = "", cut: int = 0) -> None:
    """Print a table that is too wide as several, each with the first column. The second begins at `cut`, if given."""
    columns = zip(table.header, *table.texts, strict=True)
    widths = [2 + max(map(len, "\n".join(column).split("\n"))) for column in columns]
    room, parts = line_width() + 2, [[0]]
    for at, width in enumerate(widths[1:], 1):
        is_full = sum(widths[own] for own in parts[-1]) + width > room
        if len(parts[-1]) > 1 and (is_full or (at == cut and sum(widths) > room)):
            parts.append([0])
        parts[-1].append(at)
    if title:
        print()
        print_paragraph(title)
    for part in parts:
        if title or part is not parts[0]:
            print()
        print_table(Table([table.header[at] for at in part], [[row[at] for at in part] for row in table.rows]))
