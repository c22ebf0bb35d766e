"""Printing the answer of a what-if study."""

from orchestrator.errors import RunError
from orchestrator.output.fitting import print_in_parts, print_paragraph
from sweeps.kinds.whatif.capacity import answers as capacity
from sweeps.kinds.whatif.report.answer import Answer
from sweeps.kinds.whatif.report.tables import main_table
from sweeps.report.table import Table, printable

_IN_TWO_LINES = ("mean\nwait", "per job\nin log", "1 in 20\nwaits", "longest\nwait", "CPUs\nin use", "GPUs\nin use")
_HEADINGS = {text.replace("\n", " "): text for text in (*_IN_TWO_LINES, "jobs\naffected", "work\nlost")}


def _print_main_table(table: Table) -> None:
    """In a terminal that is too narrow, the columns after the verdict form a second table."""
    header = [_HEADINGS.get(text, text) for text in table.header]
    print_in_parts(Table(header, table.rows), cut=header.index("verdict") + 1 if "verdict" in header else 0)
    print()


def check_none_failed(answer: Answer) -> None:
    """The other scenarios have their answer, but a script should learn that one is missing."""
    if failed := [item for item in answer.scenarios if item.own.error]:
        raise RunError(f"the scenario '{printable(failed[0].name)}' failed: {failed[0].own.error}")


def print_answer(answer: Answer) -> None:
    print()
    for paragraph in answer.paragraphs():
        print_paragraph(*paragraph)
        print()
    _print_main_table(main_table(answer.today, answer.scenarios))
    print_paragraph(*answer.method())
    for _, record in answer.searches:
        for title, table in capacity.tables(record, answer.user_names).items():
            print_in_parts(table, title)
    if answer.scenarios:
        print("\nWho gains and who loses")
    for item in answer.scenarios:
        print()
        print_paragraph(": ".join(filter(None, [printable(item.name), answer.description(item)])))
        print_paragraph(*answer.details_on(item), indent="  ")
        print_paragraph(*answer.notes_on(item), indent="  ")
    print()
