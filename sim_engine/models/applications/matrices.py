"""Measured communication matrices: what the rank of each row sent to the rank of each column.

A matrix need not have a header, and spaces may separate its cells. `sim_engine.tables` supports neither, because it
finds columns by their names.
"""

import math
import re
from dataclasses import dataclass

import numpy as np

from sim_engine.base.documents import Quantity
from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.files import MAX_BYTES, DataFile, open_file
from sim_engine.models.applications.patterns import Count
from sim_engine.models.applications.rank import Operations, Rank
from sim_engine.models.applications.settings import Time
from sim_engine.native import Floats, Ints
from sim_engine.tables.delimited import MAX_COLUMNS, MAX_TITLE_LINES, split_line
from sim_engine.tables.lines import open_log

MAX_COUNT = 10**12

_GOLDEN = (math.sqrt(5) - 1) / 2

_CONTENT = re.compile(r'[\s,;|"]*([^\s,;|"#]|#N/A|#[A-Z/0]+[!?])')  # a spreadsheet's error is no comment
_THOUSANDS = re.compile(r"\.(?=\d{3}(?!\d))")


def _numbers(cells: list[str]) -> Floats | None:
    try:
        return np.array(cells, float)
    except ValueError:
        return None


def _cells(line: str) -> list[str]:
    """Split a line. Between semicolons a comma is decimal, and a point that could mark thousands is refused later."""
    delimiter = next((mark for mark in ";\t|," if mark in line), None)
    if delimiter is None:
        return line.replace('"', "").split()
    if delimiter == ";":
        line = _THOUSANDS.sub(". ", line).replace(",", ".")
    cells = split_line(line, delimiter)
    return cells if cells[-1].strip() else cells[:-1]


def _lines(file: DataFile) -> list[tuple[int, str]]:
    """The lines that are neither blank nor comments, with their numbers."""
    lines, length = [], 0
    with open_log(file.path, file.content) as source:
        for first, text in source.runs():
            lines += [item for item in enumerate(text.split("\n"), first) if _CONTENT.match(item[1])]
            if (length := length + len(text)) > MAX_BYTES or len(lines) > MAX_COLUMNS + MAX_TITLE_LINES:
                limits = f"{MAX_COLUMNS:,} ranks and {MAX_BYTES >> 20} MiB of text"
                raise InputError(f"{file.path} is too large: a matrix may have {limits}. Is it the right file?")
    return lines


def _is_heading(cells: list[str], width: int, rows: int) -> bool:
    """Whether the first of so many rows, of which the last has `width` cells, is a title or names the columns."""
    is_text = [_numbers([cell]) is None for cell in cells]
    if (is_text[0] and all(is_text[1:])) or (any(is_text) and len(cells) != width):
        return True
    return rows == width + 1 - is_text[0] and _counts_up(cells[is_text[0] :])


def read_matrix(file: DataFile) -> Floats:
    """A square of numbers. It may have a title, and labels above its columns or beside its rows."""
    lines = _lines(file)
    width = len(_cells(lines[-1][1])) if lines else 0
    for _ in range(MAX_TITLE_LINES):
        lines = lines[1:] if lines and _is_heading(_cells(lines[0][1]), width, len(lines)) else lines
    if not lines:
        raise InputError(f"{file.path} has no rows of numbers. Give a row and a column for each rank.")
    labels = [_cells(line)[0] for _, line in lines] if width == len(lines) + 1 else []
    has_labels = bool(labels) and (_counts_up(labels) or all(_numbers([label]) is None for label in labels))
    matrix = np.empty((len(lines), len(lines)))
    for at, (number, line) in enumerate(lines):
        if len(cells := _cells(line)[has_labels:]) != len(lines):
            raise InputError(
                f"{file.path}, line {number}: it has {len(cells):,} values, and the file has {len(lines):,} rows. "
                "Give a row and a column for each rank."
            )
        if (values := _numbers(cells)) is None or not ((values >= 0) & (values < math.inf)).all():
            bad = next(cell for cell in cells if (value := _numbers([cell])) is None or not 0 <= value[0] < math.inf)
            problem = f"{excerpt(bad.replace('. ', '.'))} is not a plain number, 0 or more"
            raise InputError(f"{file.path}, line {number}: {problem}. Mend it.")
        matrix[at] = values
    return matrix


def _counts_up(cells: list[str]) -> bool:
    values = _numbers(cells)
    return values is not None and len(values) > 0 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


@dataclass(frozen=True)
class MeasuredRun:
    """What ranks sent to each other. The diagonal is left out, since it never reaches the network."""

    size: Floats  # of a pair's mean message
    count: Ints
    steps: int  # the largest count
    largest: float  # of the sizes


def _measured(sizes: DataFile, counts: DataFile | None) -> MeasuredRun:
    total = sizes.parsed(read_matrix)
    count = counts.parsed(read_matrix) if counts else total > 0
    if counts and count.shape != total.shape:
        raise InputError(
            f"{counts.path} has {len(count):,} ranks, and {sizes.path} {len(total):,}. Give one run's files."
        )
    for wrong, what in (
        ((count % 1 != 0) | (count > MAX_COUNT), f"is not a whole number up to {MAX_COUNT:,}"),
        ((count == 0) & (total > 0), f"is 0, where {sizes.path} has bytes"),
    ):
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            raise InputError(f"{counts and counts.path}: the count from rank {row} to rank {column} {what}. Mend it.")
    sent = count.astype(np.int64)
    np.fill_diagonal(sent, 0)
    if not sent.any():
        raise InputError(f"in {sizes.path} no rank sends to another. Is it the right file?")
    size = np.where(sent, total / np.maximum(sent, 1), 0)
    return MeasuredRun(size, sent, int(sent.max()), float(size.max()))


def measured(sizes: str, counts: str | None) -> MeasuredRun:
    return open_file(sizes).parsed(_measured, open_file(counts) if counts else None)


def matrix(
    me: Rank,
    sizes: str,
    counts: str | None = None,
    steps: Count | None = None,
    size: Quantity | None = None,
    compute: Time = 0,
) -> Operations:
    """Each pair's messages, of their mean size, spread evenly over as many steps as the busiest pair has messages."""
    run = measured(sizes, counts)
    if (steps or 0) > run.steps:
        raise InputError(f"steps is {steps:,}, and the matrix has {run.steps:,}. To go on for longer, raise rounds.")
    factor, others = 1 if size is None else size / (run.largest or 1), np.arange(me.ranks)

    def due(count: Ints, pair: Ints, step: int) -> list[int]:
        """Pairs are out of phase, so that the first steps are a fair sample of all."""
        phase = (pair * _GOLDEN % 1 * run.steps).astype(np.int64)
        return np.flatnonzero((phase + step * count) % run.steps < count).tolist()

    for step in range(steps or run.steps):
        yield me.compute(compute)
        for source in due(run.count[:, me.rank], others * me.ranks + me.rank, step):
            yield me.irecv(source)
        targets = due(run.count[me.rank], me.rank * me.ranks + others, step)
        for target in sorted(targets, key=lambda target: target < me.rank):  # so that not all begin with rank 0
            yield me.isend(target, factor * run.size.item(me.rank, target))
        yield me.wait()
