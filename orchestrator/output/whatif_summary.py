"""Printing the answer of a what-if study."""

import shutil
import sys
import textwrap
from collections.abc import Iterable

from orchestrator.errors import RunError
from orchestrator.output.terminal import print_table
from sweeps.kinds.whatif.capacity import answers as capacity
from sweeps.kinds.whatif.report.answer import Answer
from sweeps.kinds.whatif.report.tables import main_table
from sweeps.report.table import Table, printable

_WIDEST = 120
_IN_TWO_LINES = ("mean\nwait", "per job\nin log", "1 in 20\nwaits", "longest\nwait", "CPUs\nin use", "GPUs\nin use")
_HEADINGS = {text.replace("\n", " "): text for text in (*_IN_TWO_LINES, "jobs\naffected", "work\nlost")}


def _print_paragraph(sentences: Iterable[str], indent: str = "") -> None:
    """Lines are broken only for a terminal, so that a sentence can be searched for in a file."""
    if text := " ".join(sentences):
        width = min(shutil.get_terminal_size().columns, _WIDEST) if sys.stdout.isatty() else sys.maxsize
        print(textwrap.fill(text, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False))


def _print_main_table(table: Table) -> None:
    """In a terminal that is too narrow, the columns after the verdict form a second table."""
    header = [_HEADINGS.get(text, text) for text in table.header]
    width = sum(2 + max(map(len, "\n".join(column).split("\n"))) for column in zip(header, *table.texts, strict=True))
    parts = [range(len(header))]
    if sys.stdout.isatty() and width > shutil.get_terminal_size().columns and "verdict" in header:
        cut = header.index("verdict") + 1
        parts = [range(cut), [0, *range(cut, len(header))]]  # type: ignore[list-item]
    for columns in parts:
        print_table(Table([header[at] for at in columns], [[row[at] for at in columns] for row in table.rows]))
        print()


def check_none_failed(answer: Answer) -> None:
    """The other scenarios have their answer, but a script should learn that one is missing."""
    if failed := [item for item in answer.scenarios if item.own.error]:
        raise RunError(f"the scenario '{printable(failed[0].name)}' failed: {failed[0].own.error}")


def print_answer(answer: Answer) -> None:
    print()
    for paragraph in answer.paragraphs():
        _print_paragraph(paragraph)
        print()
    _print_main_table(main_table(answer.today, answer.scenarios))
    _print_paragraph(answer.method())
    for _, record in answer.searches:
        for title, table in capacity.tables(record, answer.user_names).items():
            print_table(table, title)
    if answer.scenarios:
        print("\nWho gains and who loses")
    for item in answer.scenarios:
        print()
        _print_paragraph([": ".join(filter(None, [printable(item.name), answer.description(item)]))])
        _print_paragraph(answer.sentences_on(item), "  ")
        _print_paragraph(answer.notes_on(item), "  ")
    print()
