"""The answers fit the terminal."""

import pytest

from orchestrator.output.fitting import print_in_parts, print_paragraph
from sweeps.report.table import Table


@pytest.mark.parametrize(("width", "parts"), [(120, 1), (80, 2), (40, 4)])
def test_a_wide_table_is_split_and_loses_no_cell(width, parts, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    header, row = ["name", *(f"heading-{at}" for at in range(10))], ["today", *(f"cell-{at}" for at in range(10))]
    print_in_parts(Table(header, [row]), "A long title. " * 20)
    print_paragraph("A sentence. " * 30, "", indent="  ")
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= width
    assert [word for word in printed.split() if word.startswith("cell")] == row[1:]
    assert printed.count("today") == parts
