"""Rows whose free text holds the delimiter or line breaks without quotes, as sacct prints it."""

import itertools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sim_engine.tables.cells import matches
from sim_engine.tables.lines import MAX_LINE, Run
from sim_engine.tables.surplus import STAND_IN, RowLayout

_MOST_LINES = 2000  # of one row
_BREAKS = re.compile(f"[\n{STAND_IN}]")
_Fits = Callable[[int, str], object]


class FreeText(NamedTuple):
    """What tells a row's cells apart where counting delimiters does not. Columns go by their headings."""

    columns: Collection[str] = ()  # those that may hold anything
    shapes: Mapping[str, str] = {}  # patterns of whole cells; of free text, up to its first delimiter
    anchors: Collection[str] = ()  # columns of a shape that a piece of text hardly ever has
    guessed: Collection[str] = ()  # free text that is read for hints only, so that its bounds may be wrong
    landmark: str = ""  # the pattern of a cell that every row has, and that free text must not swallow


class RowRepairer:
    """Gives each row one line and the right number of delimiters. What it cannot mend it leaves as it is."""

    def __init__(
        self, names: Sequence[str], delimiter: str, text: FreeText, wanted: Collection[str], may_lack_last: bool
    ) -> None:
        """A delimiter at the end of each line is a last column named "". Only the `wanted` columns must come right."""
        self.doubtful_lines: list[int] = []  # where a wanted cell could be one of several, and is left empty
        self._delimiter, self._marks = delimiter, len(names) - 1
        self._least_marks = self._marks - may_lack_last
        self._free = [place for place, name in enumerate(names) if name in text.columns]
        self._wanted = [names.index(name) for name in wanted if name not in text.guessed]
        self._blocks = [range(free + 1, following + 1) for free, following in itertools.pairwise(self._free)]
        shapes = [text.shapes.get(name, "(?s:.*)" if name in text.columns else ".*") if name else "" for name in names]
        self._shapes = [re.compile(f" *(?:{shape}) *").fullmatch for shape in shapes]
        self._anchor = next((at for at, name in enumerate(names[: self._free[0]]) if name in text.anchors), None)
        self._landmark, self._has_landmark = re.compile(text.landmark).fullmatch, re.compile(text.landmark).search
        self._layout = RowLayout(delimiter, shapes, self._free, self._wanted, text.landmark)
        self._sound: list[str] = []  # recent lines that needed no mending
        self._seen: dict[int, set[str]] = {}

    def mended(self, runs: Iterator[Run]) -> Iterator[Run]:
        """The runs with each row on one line. Blank lines replace those that were joined, to keep the numbering."""
        held: list[str] = []  # the last row, which the next run may continue
        for (first, text), following in itertools.pairwise(itertools.chain(runs, [(0, "")])):
            first, lines = first - len(held), held + text.split("\n")
            counts = [line.count(self._delimiter) for line in lines]
            if self._marks in counts:
                self._sound, self._seen = list(itertools.compress(lines, map(self._marks.__eq__, counts))), {}
            if min(counts) >= self._least_marks:  # no row is broken
                rows = [(at, at + 1, at + 1) for at, count in enumerate(counts) if count > self._marks]
                stop = len(lines) - 1
            else:
                found = [*self._rows(lines, counts), (len(lines), 0)]
                rows = [(*row, below) for row, (below, _) in itertools.pairwise(found)]
                stop = rows[-1][0] if rows else 0
                rows = [row for row in rows if row[2] > row[0] + 1 or counts[row[0]] > self._marks]
            if not following[0] or sum(map(len, lines[stop:])) > 2 * MAX_LINE:
                stop = len(lines)
            lines, held = lines[:stop], lines[stop:]
            if lines:
                yield first, self._mend(first, lines, [row for row in rows if row[0] < stop])

    def _rows(self, lines: list[str], counts: list[int]) -> list[tuple[int, int]]:
        """The first line of each row, and the line after that which first makes it whole."""
        has_landmark = matches(pa.array(lines, pa.string()), self._layout.landmark)
        alone = [*(has_landmark & (np.array(counts) >= self._least_marks)).tolist(), True]
        rows, begin = [], 0
        while begin < len(lines):
            end, is_row = begin + 1, alone[begin]
            if not (is_row and alone[end]) and _has_text(lines[begin]):
                end, is_whole = self._extent(lines, counts, begin)
                if not is_whole:  # it may be the tail of the row above, so look for a row among the lines that it took
                    starts = (at for at in range(begin + 1, end) if self._has_landmark(lines[at]))
                    end = begin + 1 if is_row else next(starts, end)
                is_row |= is_whole
            if is_row:
                rows.append((begin, end))
            begin = end
        return rows

    def _extent(self, lines: list[str], counts: list[int], begin: int) -> tuple[int, bool]:
        """The line after the row that begins here, and whether it is whole."""
        end, marks = begin + 1, counts[begin]
        if not self._begins_row(lines[begin] + self._delimiter, self._free[0] + 1):
            return end, False
        while marks < self._least_marks or not self._is_whole("\n".join(lines[begin:end])):
            if end == min(len(lines), begin + _MOST_LINES):
                return end, False
            if self._anchor is not None and self._begins_row(lines[end], self._free[0]):
                return end, False
            if counts[end] >= self._least_marks and self._is_whole(lines[end]):
                joined = not self._free[0] and self._is_whole("\n".join(lines[begin : end + 1]))
                return end + joined, joined
            end, marks = end + 1, marks + counts[end]
        return end, True

    def _is_whole(self, text: str) -> bool:
        pieces = self._pieces(text)
        cells = self._reading(pieces, self._fits, 1) if self._ends_fit(pieces) else None
        return cells is not None and not self._swallows(cells)

    def _pieces(self, text: str) -> list[str]:
        pieces = text.split(self._delimiter)
        return pieces + [""] * (self._marks + 1 - len(pieces))

    def _swallows(self, cells: list[str]) -> bool:
        """Whether free text has taken in part of another row."""
        parts = (_BREAKS.split(cells[place]) for place in self._free)
        return any(len(some) > 1 and any(map(self._landmark, some)) for some in parts)

    def _begins_row(self, line: str, columns: int) -> bool:
        cells = line.split(self._delimiter, columns)
        return len(cells) > columns and all(map(self._fits, range(columns), cells))

    def _fits(self, place: int, cell: str) -> object:
        return self._shapes[place](cell)

    def _fits_also(self, likely: _Fits, places: list[int], place: int, cell: str) -> object:
        return self._fits(place, cell) and (place not in places or likely(place, cell))

    def _mend(self, first: int, lines: list[str], rows: list[tuple[int, int, int]]) -> str:
        """Mend the `rows`, each given as its first line and the earliest and the latest line that may follow it."""
        alone = [begin for begin, _, most in rows if most == begin + 1]
        quick = dict(zip(alone, self._layout.mended([lines[begin] for begin in alone]), strict=True))
        for begin, least, most in rows:
            if line := quick.get(begin):
                lines[begin] = line
                continue
            if self._anchor is not None:
                most = next((at for at in range(least, most) if self._begins_row(lines[at], self._anchor + 1)), most)
            goes_on = any(map(_has_text, lines[least:most]))
            for end in (most, least) if goes_on else (least,):
                text = "\n".join(lines[begin:end]).rstrip("\n")
                if end == begin + 1 and text.count(self._delimiter) <= self._marks:
                    break
                if (cells := self._cells(first + begin, text)) is not None:
                    lines[begin:end] = [self._delimiter.join(cells).replace("\n", " "), *[""] * (end - begin - 1)]
                    break
        return "\n".join(lines)

    def _cells(self, number: int, text: str) -> list[str] | None:
        pieces = self._pieces(text)
        if "\n" in text and not self._ends_fit(pieces):
            return None
        cells, doubts = self._agreed(pieces, self._fits, in_place=True)
        for likely in (self._has, lambda _, cell: cell):  # what other rows have there, or else anything at all
            if doubts:
                narrowed, left = self._agreed(pieces, partial(self._fits_also, likely, doubts))
                cells, doubts = (narrowed, left) if narrowed and len(left) < len(doubts) else (cells, doubts)
        if cells is None or self._swallows(cells) or any(place in self._free for place in doubts):
            return None
        if not doubts:
            return cells
        self.doubtful_lines.append(number)
        return ["" if place in doubts else cell for place, cell in enumerate(cells)]

    def _ends_fit(self, pieces: list[str]) -> bool:
        """Whether the cells up to the first free text and after the last have their shapes."""
        before, after = range(self._free[0] + 1), range(self._marks, self._free[-1], -1)
        return all(map(self._fits, before, pieces)) and all(map(self._fits, after, pieces[::-1]))

    def _agreed(self, pieces: list[str], fits: _Fits, in_place: bool = False) -> tuple[list[str] | None, list[int]]:
        """One reading, and the wanted cells that another has with other text or, if `in_place`, from other pieces."""
        early = self._reading(pieces, fits, 1)
        late = self._reading(pieces, fits, -1) if self._blocks else early
        if early is None or late is None or early == late:
            return early, []
        ends = [list(itertools.accumulate(cell.count(STAND_IN) for cell in cells)) for cells in (early, late)]
        return early, [at for at in self._wanted if early[at] != late[at] or (in_place and ends[0][at] != ends[1][at])]

    def _has(self, place: int, cell: str) -> bool:
        """Whether a sound row has this cell."""
        if place not in self._seen:
            self._seen[place] = {line.split(self._delimiter)[place] for line in self._sound if self._has_landmark(line)}
        return cell in self._seen[place]

    def _reading(self, pieces: list[str], fits: _Fits, step: int) -> list[str] | None:
        """The cells, with each block between two free texts as early as it fits, or for a `step` of -1 as late."""
        surplus = len(pieces) - 1 - self._marks
        every = range(surplus + 1)[::step]
        shifts = [every[0]]
        for block in self._blocks[::step]:
            tried = every[every.index(shifts[-1]) :]
            fitting = (by for by in tried if all(map(fits, block, pieces[block.start + by : block.stop + by])))
            if (shift := next(fitting, None)) is None:
                return None
            shifts.append(shift)
        cells = list(pieces)
        for place, (before, after) in zip(self._free, itertools.pairwise([*shifts, every[-1]][::step]), strict=True):
            cells[place : place + after - before + 1] = [STAND_IN.join(pieces[place + before : place + after + 1])]
        return cells


def _has_text(line: str) -> bool:
    """Whether a line is neither blank nor a comment."""
    return bool(line.strip(" \t")) and not line.startswith("#")
