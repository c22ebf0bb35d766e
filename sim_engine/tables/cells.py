"""A batch of a table's rows as the file spells them. A value that cannot be read is blamed on its line."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, NoReturn, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.units import TIME_UNITS
from sim_engine.tables.spellings import BARE_NUMBER, MAX_AMOUNT, MOMENT, UNKNOWN, Spelling

MAX_RESOURCES = 256  # kinds of resource that one log may name

_WITH_COMMA = r"^([+-]?\d+),(\d+)$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"


def flags(array: pa.Array) -> NDArray[np.bool_]:
    return array.to_numpy(zero_copy_only=False)


def matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return flags(pc.match_substring_regex(texts, pattern))


def captured_numbers(texts: pa.Array, pattern: str) -> NDArray[np.float64]:
    """What the pattern's group `number` captures in each text, or NaN where the pattern does not match."""
    return pc.struct_field(pc.extract_regex(texts, pattern), "number").cast(pa.float64()).to_numpy(zero_copy_only=False)


def whole_numbers(texts: pa.Array) -> NDArray[np.float64]:
    """The texts that are up to 15 digits as numbers, and the others as NaN."""
    is_number = pc.and_(pc.ascii_is_decimal(texts), pc.less_equal(pc.binary_length(texts), 15))
    return pc.if_else(is_number, texts, None).cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


@dataclass(frozen=True)
class Cells:
    path: Path
    lines: NDArray[np.int64]
    columns: Mapping[str, pa.Array]
    place: str = "line"
    remedy: str = "Mend it, or leave it empty if it is unknown."
    decimal_commas: bool = False  # may occur, as where semicolons are the delimiter

    def __len__(self) -> int:
        return len(self.lines)

    def only(self, rows: NDArray[np.bool_]) -> Self:
        if rows.all():
            return self
        mask = pa.array(rows)
        columns = {name: column.filter(mask) for name, column in self.columns.items()}
        return replace(self, lines=self.lines[rows], columns=columns)

    def refuse(self, row: int, name: str, problem: str, remedy: str = "") -> NoReturn:
        value = excerpt(self.columns[name].slice(row, 1).cast(pa.string())[0].as_py())
        where = f"{self.path}, {self.place} {self.lines[row]}"
        raise InputError(f"{where}: {name} is {value}, {problem}. {remedy or self.remedy}")

    def refuse_any(self, bad: NDArray[np.bool_], name: str, problem: str, remedy: str = "") -> None:
        """Refuse the first row that is `bad`, if there is one. A `remedy` replaces the table's own."""
        if bad.any():
            self.refuse(int(bad.argmax()), name, problem, remedy)

    def text(self, name: str) -> pa.Array:
        column = self.columns[name]
        if pa.types.is_floating(column.type):
            with suppress(pa.ArrowInvalid):  # whole numbers, such as ids, that a gap has turned into floats
                column = pc.if_else(pc.is_nan(column), None, column).cast(pa.int64())
        return pc.ascii_trim_whitespace(column.cast(pa.string()).fill_null(""))

    def distinct(self, name: str) -> tuple[pa.Array, NDArray[np.int32]]:
        """The different texts of a column, and for each row the place of its own."""
        encoded = self.columns[name].cast(pa.string()).fill_null("").dictionary_encode()
        return pc.utf8_trim_whitespace(encoded.dictionary), encoded.indices.to_numpy()

    def numbers(self, name: str, spelling: Spelling, unit: float = 1.0) -> NDArray[np.float64]:
        """A column as numbers, with NaN where a value is unknown. `unit` applies to numbers that name none."""
        column = self.columns[name]
        if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
            ticks, per_second = column.cast(pa.int64()).fill_null(0).to_numpy(), round(1 / TIME_UNITS[column.type.unit])
            values = np.where(flags(column.is_null()), np.nan, ticks // per_second + ticks % per_second / per_second)
        elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            values = _scaled(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), unit)
        elif len(column) and (uniform := _uniform(column, spelling, unit)) is not None:
            values = uniform
        else:
            values = self._parse(name, spelling, unit)
        self.refuse_any(np.abs(values) > spelling.largest, name, f"which is beyond {spelling.largest:g}")
        if spelling.whole:
            self.refuse_any(np.abs(values - np.rint(values)) > 0, name, "which is not a whole number")
        return values

    def _parse(self, name: str, spelling: Spelling, unit: float) -> NDArray[np.float64]:
        texts, places = self.distinct(name)
        if self.decimal_commas and (matches(texts, _WITH_COMMA) & ~matches(texts, _THOUSANDS)).any():
            texts = pc.replace_substring_regex(texts, _WITH_COMMA, r"\1.\2")
        values, left, rest = np.full(len(texts), np.nan), np.arange(len(texts)), texts

        def bare(numbers: pa.Array) -> NDArray[np.float64]:
            return _scaled(numbers.cast(pa.float64()).to_numpy(), unit)

        ways = [(None, bare), *([(spelling.common, spelling.in_bulk)] if spelling.common else []), (BARE_NUMBER, bare)]
        for pattern, read in ways:
            fits = flags(pc.ascii_is_decimal(rest)) if pattern is None else matches(rest, pattern)
            with suppress(pa.ArrowInvalid):  # such as the 30th of February, which is then met alone
                if len(rest) and fits.all():
                    values[left] = read(rest)
                    return values[places]
                if fits.any():
                    values[left[fits]] = read(rest.filter(fits))
                    left, rest = left[~fits], rest.filter(~fits)
        for place, text in zip(left, rest.to_pylist(), strict=True):
            try:
                values[place] = math.nan if text.lower() in UNKNOWN else spelling.parse(text)
            except (ValueError, OverflowError):
                self.refuse(int((places == place).argmax()), name, f"which is not {spelling.wanted}")
        return values[places]

    def records(
        self, name: str, parse: Callable[[str], Mapping[str, float]], wanted: str, separator: str | None = None
    ) -> dict[str, NDArray[np.float64]]:
        """A column whose cells each hold several numbers, as a column per key with NaN where a cell lacks it.

        With a separator a cell is a list, whose items are parsed alone and summed.
        """
        texts, places = self.distinct(name)
        items, item_at, owner = texts, np.arange(len(texts)), np.arange(len(texts))
        if separator:
            lists = pc.split_pattern(texts, separator)
            encoded, owner = lists.flatten().dictionary_encode(), lists.value_parent_indices().to_numpy()
            items, item_at = encoded.dictionary, encoded.indices.to_numpy()
        found: dict[str, NDArray[np.float64]] = {}
        for place, text in enumerate(items.to_pylist()):
            try:
                for key, value in ({} if text.lower() in UNKNOWN else parse(text)).items():
                    if key not in found:
                        found[key] = np.full(len(items), np.nan)
                    found[key][place] = value
                    if value > MAX_AMOUNT:
                        raise OverflowError
                problem = len(found) > MAX_RESOURCES and f"which brings the kinds of resource above {MAX_RESOURCES}"
            except (ValueError, OverflowError):
                problem = f"which is not {wanted}"
            if problem:
                self.refuse(int((places == owner[(item_at == place).argmax()]).argmax()), name, problem)
        for key, values in found.items():
            given = np.flatnonzero(~np.isnan(values)[item_at])
            sums = np.bincount(owner[given], values[item_at[given]], len(texts))
            found[key] = np.where(np.bincount(owner[given], minlength=len(texts)), sums, np.nan)[places]
        return found


def _uniform(texts: pa.Array, spelling: Spelling, unit: float) -> NDArray[np.float64] | None:
    """A short cut for a column that is all digits, or all timestamps to the second."""
    if texts.null_count:
        return None
    if pc.all(pc.ascii_is_decimal(texts)).as_py():
        return _scaled(texts.cast(pa.float64()).to_numpy(), unit)
    if spelling is MOMENT and pc.all(pc.equal(pc.binary_length(texts), len("2001-02-03T04:05:06"))).as_py():
        with suppress(pa.ArrowInvalid):
            return texts.cast(pa.timestamp("s")).cast(pa.int64()).to_numpy().astype(np.float64)
    return None


def _scaled(values: NDArray[np.float64], unit: float) -> NDArray[np.float64]:
    with np.errstate(over="ignore"):
        return values * unit if unit >= 1 else values / round(1 / unit)  # so that 1,700 ms are exactly 1.7 s


class Sheet(NamedTuple):
    """A table in a file: its columns' names, and a way to read some of the columns, once."""

    path: Path
    names: list[str]
    batches: Callable[[Collection[str]], Iterator[Cells]]
    warnings: list[str]
    units: Mapping[str, str] = {}  # of columns, where the file states them apart from the headings
