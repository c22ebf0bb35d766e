"""Tables as LaTeX that needs only the package booktabs, and that fits a text 6.5 inches wide.

Headings wrap, long texts become paragraphs, and a table that is still too wide or too long is set in several parts.
"""

import itertools
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_WIDTH, _CHARACTER, _GAP = 469, 4.5, 8  # in points, at \footnotesize
_MOST_LINES = 48  # in one part
_LONGEST_TEXT, _PARAGRAPH = 34, 30  # in characters
_LEAST_HEADING = 9
_ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "\n": " ", "†": r"\dag{}"}
)


class Printed(NamedTuple):
    """A cell as it is printed."""

    text: str
    is_best: bool = False
    note: str = ""  # stands below the text


class _Column(NamedTuple):
    format: str
    width: float
    heading: str
    cells: list[str]


def _escaped(text: str, is_number: bool = False) -> str:
    text = text.translate(_ESCAPES)
    if is_number and text == "-":
        return "--"
    return re.sub(r"(?:^|(?<=[ (]))-(?=\d)", "$-$", text)


def _stacked(lines: Sequence[str], side: str, anchor: str) -> str:
    body = r"\\".join(lines)
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{body}\end{{tabular}}" if len(lines) > 1 else body


def _column(heading: str, cells: Sequence[Printed], is_number: bool) -> _Column:
    side, length = "r" if is_number else "l", max((max(len(it.text), len(it.note)) for it in cells), default=0)
    is_paragraph = length > _LONGEST_TEXT
    length = _PARAGRAPH if is_paragraph else length
    room = min(max(length, _LEAST_HEADING, *map(len, re.split("(?<=-)| ", heading))), _LONGEST_TEXT)
    lines = textwrap.wrap(heading, room)

    def written(cell: Printed) -> str:
        parts = textwrap.wrap(cell.text, length) if is_paragraph else [cell.text]
        parts = [_escaped(part, is_number) for part in parts]
        parts = [rf"\textbf{{{part}}}" for part in parts] if cell.is_best else parts
        return _stacked([*parts, *([rf"{{\scriptsize {_escaped(cell.note)}}}"] if cell.note else [])], side, "t")

    width = _CHARACTER * max([length, *map(len, lines)]) + _GAP
    return _Column(side, width, _stacked([*map(_escaped, lines)], side, "b"), [*map(written, cells)])


def _side_by_side(keys: list[_Column], others: list[_Column]) -> list[list[_Column]]:
    """As few parts as fit, of about equal width. Each begins with the columns that name the rows."""
    room = _WIDTH - sum(column.width for column in keys)
    for count in range(1, len(others) + 1):
        size = -(-len(others) // count)
        parts = [others[at : at + size] for at in range(0, len(others), size)]
        if size == 1 or all(sum(column.width for column in part) <= room for part in parts):
            return [[*keys, *part] for part in parts]
    return [keys]


def _pages(columns: list[_Column]) -> Iterator[range]:
    heights = [1 + max(cell.count(r"\\") for cell in row) for row in zip(*(it.cells for it in columns), strict=True)]
    first, lines = 0, 0
    for row, height in enumerate(heights):
        if lines and lines + height > _MOST_LINES:
            yield range(first, row)
            first, lines = row, 0
        lines += height
    yield range(first, len(heights))


def _tabular(columns: list[_Column], rows: range, rules: Sequence[int]) -> str:
    lines = [rf"\begin{{tabular}}{{@{{}}{''.join(column.format for column in columns)}@{{}}}}", r"\toprule"]
    lines += [" & ".join(column.heading for column in columns) + r" \\", r"\midrule"]
    for row in rows:
        lines += [r"\addlinespace"] if row in rules and row != rows[0] else []
        lines.append(" & ".join(column.cells[row] for column in columns) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def to_latex(header: Sequence[str], rows: Sequence[Sequence[Printed]], numeric: Sequence[bool]) -> str:
    """The columns that tell the rows apart are repeated in each part, and a gap parts groups of rows."""
    columns = [_column(text, [row[at] for row in rows], numeric[at]) for at, text in enumerate(header)]
    distinct = (count for count in (1, 2, 3) if len({tuple(row[:count]) for row in rows}) == len(rows))
    keys = next(distinct, 1)
    while keys > 1 and sum(column.width for column in columns[:keys]) > 0.65 * _WIDTH:
        keys -= 1
    changes = [at for at, (one, other) in enumerate(itertools.pairwise(rows), 1) if one[0] != other[0]]
    rules = changes if 2 * len(changes) < len(rows) else []
    parts = [
        _tabular(some, page, rules) for some in _side_by_side(columns[:keys], columns[keys:]) for page in _pages(some)
    ]
    body = "\n\\par\\medskip\\noindent\n".join(parts)
    return f"\\begingroup\\footnotesize\\setlength{{\\tabcolsep}}{{4pt}}\\noindent\n{body}\n\\endgroup\n"
