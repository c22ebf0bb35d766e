"""A forecast or a backtest on the terminal."""

from orchestrator.output.fitting import print_in_parts, print_paragraph
from sweeps.report.table import Table
from sweeps.when.answer import Answer

_MOST_ROWS = {"not-forecast": 10}
_USUAL_ROWS = 40


def print_when(answer: Answer) -> None:
    print_paragraph(*answer.content["summary"])
    for name, title, table, legend in answer.listings:
        most = _MOST_ROWS.get(name, _USUAL_ROWS)
        print_in_parts(Table(table.header, table.rows[:most]), title)
        more = [f"Use --json to see all {len(table.rows):,} rows."] if len(table.rows) > most else []
        if legend or more:
            print()
            print_paragraph(legend, *more)
