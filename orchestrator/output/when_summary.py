"""A forecast or a backtest on the terminal."""

import shutil
import textwrap

from orchestrator.output.terminal import print_table
from sweeps.report.table import Table
from sweeps.when.answer import Answer

_MOST_ROWS = {"not-forecast": 10}
_USUAL_ROWS = 40
_WIDEST = 120


def _print_text(text: str) -> None:
    print(textwrap.fill(text, min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST), break_on_hyphens=False))


def print_when(answer: Answer) -> None:
    _print_text(" ".join(answer.content["summary"]))
    for name, title, table, legend in answer.listings:
        most = _MOST_ROWS.get(name, _USUAL_ROWS)
        print_table(Table(table.header, table.rows[:most]), title)
        more = [f"Use --json to see all {len(table.rows):,} rows."] if len(table.rows) > most else []
        if legend or more:
            print()
            _print_text(" ".join([legend, *more]).strip())
