"""Mending in bulk the commonest rows with free text: those of one line, where it is plain which delimiters are text."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.tables.cells import flags, matches

STAND_IN = "\0"  # for the delimiter inside a cell. No text file holds it, and it keeps ASCII text narrow.

_MOST_SURPLUS = 16
_LEAST_LINES = 20  # fewer are quicker one by one

_Ints = NDArray[np.int64]


class RowLayout(NamedTuple):
    """A table's columns. Between two free texts lies a block of columns, which a surplus before it shifts as one."""

    delimiter: str
    shapes: Sequence[str]
    free: Sequence[int]
    wanted: Sequence[int]
    landmark: str

    def mended(self, lines: list[str]) -> list[str | None]:
        """Lines that have too many delimiters, with `STAND_IN` for the surplus, or None where that is in doubt."""
        if len(lines) < _LEAST_LINES:
            return [None] * len(lines)
        texts = pa.array(lines, pa.string())
        split = pc.split_pattern(texts, self.delimiter)
        pieces, offsets = split.flatten(), split.offsets.to_numpy().astype(np.int64)
        begins, surplus = offsets[:-1], np.diff(offsets) - len(self.shapes)
        is_plain = flags(pc.string_is_ascii(texts)) & (surplus <= _MOST_SURPLUS)
        early = self._shifts(pieces, begins, surplus, is_plain, 1)
        if inner := [place for place in self.wanted if self.free[0] <= place <= self.free[-1]]:
            late = self._shifts(pieces, begins, surplus, is_plain, -1)
            for side in ("left", "right"):
                bounds = np.searchsorted(self.free, inner, side)
                is_plain &= (early[bounds] == late[bounds]).all(axis=0)

        rows, inside = np.flatnonzero(is_plain), np.zeros(len(pieces), np.int64)
        for place, (before, after) in zip(self.free, pairwise(early), strict=True):
            inside[(begins + place + before)[rows]] += 1
            inside[(begins + place + after)[rows]] -= 1
        is_joined = np.cumsum(inside) > 0  # to the next piece
        parts = np.flatnonzero(is_joined | np.roll(is_joined, 1))
        swallowed = parts[matches(pieces.take(parts), f"^(?:{self.landmark})$")]
        is_plain[np.searchsorted(offsets, swallowed, "right") - 1] = False
        marks = is_joined.astype(np.int8)
        marks[offsets[1:] - 1] = 2
        pieces = pc.binary_join_element_wise(pieces, pa.array([self.delimiter, STAND_IN, ""]).take(marks), "")
        return pc.if_else(is_plain, pc.binary_join(pa.ListArray.from_arrays(offsets, pieces), ""), None).to_pylist()

    def _shifts(self, pieces: pa.Array, begins: _Ints, surplus: _Ints, is_plain: NDArray[np.bool_], step: int) -> _Ints:
        """The surplus before the first free text, and after each. Blocks lie as early as they fit, or as late for -1.

        This clears `is_plain` for the rows in which a block fits nowhere.
        """
        none = np.zeros(len(begins), np.int64)
        shifts = [none, surplus][::step]
        for free, following in list(pairwise(self.free))[::step]:
            shift, rows = shifts[-2].copy(), np.flatnonzero(is_plain)
            while len(rows):
                fits = np.ones(len(rows), bool)
                for place in range(free + 1, following + 1):
                    if (shape := self.shapes[place]) not in (".*", "(?s:.*)"):
                        fits &= matches(pieces.take((begins + shift)[rows] + place), f"^ *(?:{shape}) *$")
                rows = rows[~fits]
                shift[rows] += step
                is_plain[rows] = (shift[rows] >= 0) & (shift[rows] <= surplus[rows])
                rows = rows[is_plain[rows]]
            shifts.insert(-1, shift)
        return np.array(shifts[::step])
