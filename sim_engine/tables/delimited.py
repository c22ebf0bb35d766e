"""Text tables, delimited or of fixed width: splitting the lines below a header into cells."""

import csv
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from sim_engine.base.errors import InputError, excerpt
from sim_engine.tables.cells import Cells, Sheet, flags, matches
from sim_engine.tables.free_text import FreeText, RowRepairer
from sim_engine.tables.lines import MAX_LINE, InputFile, Run
from sim_engine.tables.surplus import STAND_IN

MAX_TITLE_LINES = 20
MAX_COLUMNS = 4096

_QUOTED_BATCH = 20_000


class TableHeader(NamedTuple):
    names: list[str]
    delimiter: str  # empty for fixed width
    line: int = 0  # the last line that is not data; 0 where the user gave the names
    text: str = ""
    trailing: bool = False  # every line ends with the delimiter
    spans: Sequence[tuple[int, int]] = ()
    titles: Sequence[int] = ()


def split_line(line: str, delimiter: str, keep_indents: bool = False) -> list[str]:
    """The cells of one line. If the csv module cannot read it, as with a long delimiter, quotes are ordinary text."""
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=not keep_indents))
    except (csv.Error, TypeError, ValueError):
        return line.split(delimiter)


class TextTable:
    """Splits the lines below a header. Arrow's CSV reader takes runs of regular rows, and slower code takes the rest.

    Quoted text goes to the csv module, because Arrow reads a quote that is never closed as one long cell.
    """

    def __init__(
        self, source: InputFile, header: TableHeader, text: FreeText | None = None, remedy: str = Cells.remedy
    ) -> None:
        if len(header.names) > MAX_COLUMNS:
            raise InputError(f"{source.path} has more than {MAX_COLUMNS:,} columns. Keep those that describe the jobs.")
        self.source, self.header, self.free_text, self.remedy = source, header, text or FreeText(), remedy
        self.warnings: list[str] = []
        if header.titles:
            self.warnings.append(f"text above the header was skipped (line {', '.join(map(str, header.titles))})")
        self._width = len(header.names) + header.trailing
        self._free = [name for name in header.names if name in self.free_text.columns and header.delimiter]
        self._wanted: dict[str, int] = {}
        self._short_rows = 0
        self._grouped: dict[str, bool] = {}  # whether a column's points could all mark thousands

    def sheet(self, strict: bool = False) -> Sheet:
        """If `strict`, numbers such as 1.500 between semicolons are refused unless other numbers settle them."""
        return Sheet(self.source.path, self.header.names, partial(self.batches, strict=strict), self.warnings)

    def batches(self, wanted: Collection[str], strict: bool = False) -> Iterator[Cells]:
        names, delimiter = self.header.names, self.header.delimiter
        self._wanted = {name: names.index(name) for name in wanted}
        runs = self.source.runs(self.header.line)
        may_quote = len(delimiter) == 1 and (delimiter in ",;\t" or not self._free or '"' in self.header.text)
        quoted: list[Run] = []  # the first run that has quotes

        def unquoted() -> Iterator[Run]:
            for first, text in runs:
                if may_quote and '"' in text and re.search(f'(?m)(^|{re.escape(delimiter)}) *"', text):
                    quoted.append((first, text))
                    return
                yield first, text

        repairer = None
        if self._free:
            places = [*names, ""] if self.header.trailing else names
            repairer = RowRepairer(places, delimiter, self.free_text, wanted, may_lack_last=not self.header.line)
        for first, text in repairer.mended(unquoted()) if repairer else unquoted():
            if (cells := self._in_bulk(first, text)) is not None:
                yield cells
                continue
            lines = pc.split_pattern(pa.array([text]), "\n").flatten()
            numbers = np.arange(first, first + len(lines))
            yield self._delimited(lines, numbers) if delimiter else self._fixed(lines, numbers)
        if quoted:
            yield from self._quoted(quoted[0][0], itertools.chain(quoted, runs))
        if repairer and (unsure := repairer.doubtful_lines):
            self.warnings.append(
                f"in {len(unsure):,} rows, from line {unsure[0]} on, free text holds the delimiter, and a name beside "
                "it cannot be told from that text and is left empty"
            )
        if doubtful := sorted(name for name, grouped in self._grouped.items() if grouped):
            if strict and len(doubtful) == len(self._grouped):  # no other column shows what a point means
                raise InputError(
                    f"{self.source.path}: the points in {', '.join(doubtful)} may mark thousands or decimals. Save the "
                    "numbers without grouping, or with commas between the columns if they are decimals."
                )
            self.warnings.append(f"the points in {', '.join(doubtful)} are read as decimal points, not as thousands")
        if self._short_rows:
            self.warnings.append(f"{self._short_rows:,} rows lack the last column, {names[-1]}")

    def _cells(self, numbers: NDArray[np.int64], columns: dict[str, pa.Array]) -> Cells:
        decimal_commas = self.header.delimiter == ";"  # as spreadsheets in many languages save CSV
        for name, column in columns.items() if decimal_commas else ():
            dotted = column.filter(matches(column, r"^ *[+-]?\d*\.\d+ *$"))
            if len(dotted) and self._grouped.get(name, True):
                self._grouped[name] = bool(matches(dotted, r"^ *[1-9]\d{0,2}\.\d{3} *$").all())
        for name in columns.keys() & self._free:
            columns[name] = pc.replace_substring(columns[name], STAND_IN, self.header.delimiter)
        return Cells(self.source.path, numbers, columns, remedy=self.remedy, decimal_commas=decimal_commas)

    def _in_bulk(self, first: int, text: str) -> Cells | None:
        """The cells of a run in which every line is a row with the right number of fields; else None."""
        if len(self.header.delimiter.encode()) != 1 or text.startswith("\ufeff"):
            return None
        names, content = [str(place) for place in range(self._width)], text.encode()
        checked = {0, self._width - 1} if self.header.trailing else {0}  # the columns that show a bad row
        read = [names[place] for place in {*checked, *self._wanted.values()}]
        has_gaps = bool(self._free)  # the lines of a mended row leave them
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(content),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
                pyarrow.csv.ParseOptions(
                    delimiter=self.header.delimiter, quote_char=False, ignore_empty_lines=has_gaps
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(read, pa.string()), include_columns=read
                ),
            )
        except pa.ArrowException:
            return None
        columns = {
            int(name): table[name].chunk(0) if table[name].num_chunks == 1 else table[name].combine_chunks()
            for name in read
        }
        if pc.any(pc.is_in(pc.ascii_trim_whitespace(columns[0]), pa.array(["", self.header.names[0]]))).as_py():
            return None  # a row may be blank, or a repeat of the header
        if self.header.trailing and pc.any(pc.not_equal(columns[self._width - 1], "")).as_py():
            return None
        numbers = np.arange(first, first + len(table))
        if has_gaps:
            breaks = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n"))
            numbers = first + np.flatnonzero(np.diff(breaks, prepend=-1, append=len(content)) > 1)
        return self._cells(numbers, {name: columns[at] for name, at in self._wanted.items()})

    def _is_data(self, lines: pa.Array) -> NDArray[np.bool_]:
        """Which lines are neither blank nor a repeat of the header, as where files were joined."""
        content = pc.ascii_ltrim(lines, " \t" + (re.sub(r"[^\0-~]", "", self.header.delimiter) or "-"))
        return flags(pc.and_(pc.not_equal(content, ""), pc.not_equal(pc.utf8_ltrim(lines, "\ufeff"), self.header.text)))

    def _fixed(self, lines: pa.Array, numbers: NDArray[np.int64]) -> Cells:
        keep = self._is_data(lines) & ~flags(pc.starts_with(lines, "#"))
        lines, numbers, spans = lines.filter(keep), numbers[keep], self.header.spans
        is_ascii = pc.all(pc.string_is_ascii(lines)).as_py()
        if not is_ascii:  # sacct pads by bytes, and an editor by characters
            padded = pc.replace_substring_regex(lines, r"[\x{80}-\x{7ff}]", r"\0" + "\x01")
            padded = pc.replace_substring_regex(padded, r"[\x{800}-\x{fffc}]", r"\0" + "\x01" * 2)
            padded = pc.replace_substring_regex(padded, r"[\x{10000}-\x{10ffff}]", r"\0" + "\x01" * 3)
            for _ in range(3):  # a character that sacct has cut through leaves up to 3 bytes, which are read as one
                width = len(self.header.text)
                fits = pc.and_(pc.less(pc.utf8_length(lines), width), pc.equal(pc.utf8_length(padded), width))
                lines = pc.if_else(fits, padded, lines)
                padded = pc.replace_substring(padded, "\ufffd", "\ufffd\x01")

        def cut(begin: int, end: int) -> pa.Array:
            if is_ascii:
                return pc.binary_slice(lines.view(pa.binary()), begin, end).view(pa.string())
            return pc.replace_substring(pc.utf8_slice_codeunits(lines, begin, end), "\x01", "")

        gaps = [cut(end, end + 1) for _, end in spans]
        bad = flags(pc.not_equal(pc.ascii_trim(pc.binary_join_element_wise(*gaps, ""), " "), ""))
        if bad.any():
            line = excerpt(lines[int(bad.argmax())].as_py().strip())
            raise InputError(
                f"{self.source.path}, line {numbers[bad.argmax()]}: {line} does not line up with the dashes under "
                f"the header. {self.remedy}"
            )
        columns = {name: pc.ascii_trim(cut(*spans[place]), " ") for name, place in self._wanted.items()}
        return self._cells(numbers, columns)

    def _delimited(self, lines: pa.Array, numbers: NDArray[np.int64]) -> Cells:
        fields = pc.split_pattern(lines, self.header.delimiter)
        values, offsets = fields.flatten(), fields.offsets.to_numpy()
        surplus = np.diff(offsets) - self._width
        keep = self._is_data(lines) & ~(flags(pc.starts_with(lines, "#")) & (surplus != 0))
        begins, surplus, numbers = offsets[:-1][keep], surplus[keep], numbers[keep]
        short = (surplus == -1) & (self.header.line == 0)
        bad = (surplus != 0) & ~short
        if self.header.trailing:
            bad |= flags(pc.not_equal(values.take(begins + self._width + surplus - 1), ""))
        if bad.any():
            row = int(bad.argmax())
            self._refuse(numbers[row], lines.filter(keep)[row].as_py(), self._width + surplus[row])
        self._short_rows += int(short.sum())
        columns = {}
        for name, place in self._wanted.items():
            if place == len(self.header.names) - 1 and short.any():
                columns[name] = values.take(pa.array(begins + place, mask=short)).fill_null("")
            else:
                columns[name] = values.take(begins + place)
        return self._cells(numbers, columns)

    def _quoted(self, first: int, runs: Iterator[Run]) -> Iterator[Cells]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        lines = (line + "\n" for _, text in runs for line in text.split("\n"))
        reader = csv.reader(lines, delimiter=self.header.delimiter, skipinitialspace=True, strict=True)
        heading, places = split_line(self.header.text, self.header.delimiter), list(self._wanted.values())

        def rows() -> Iterator[tuple[int, list[str]]]:
            number = first
            try:
                for row in reader:
                    if len(row) == self._width and row != heading and any(row):
                        yield number, [row[place] for place in places]
                    elif row != heading and "".join(row).strip() and not row[0].startswith("#"):
                        self._refuse(number, self.header.delimiter.join(row), len(row))
                    number = first + reader.line_num
            except csv.Error as error:
                raise InputError(
                    f"{self.source.path}, line {number}: its quotes do not pair up ({error}). {self.remedy}"
                ) from None

        stream = rows()
        while batch := list(itertools.islice(stream, _QUOTED_BATCH)):
            columns = zip(self._wanted, zip(*(row for _, row in batch), strict=True), strict=True)
            numbers = np.array([number for number, _ in batch])
            yield self._cells(numbers, {name: pa.array(column, pa.string()) for name, column in columns})

    def _refuse(self, number: int, line: str, fields: int) -> NoReturn:
        origin = "the header has" if self.header.line else "the columns given are"
        cause = ""
        if fields > self._width and len(self._free) > 1:
            cause = f" Any of {', '.join(self._free)} may hold the delimiter."
        elif fields == self._width:
            cause = " It does not end with the delimiter, as the other lines do."
        raise InputError(
            f"{self.source.path}, line {number}: {excerpt(line)} has {fields - self.header.trailing} fields, and "
            f"{origin} {len(self.header.names)}.{cause} {self.remedy.replace(Cells.remedy, 'Mend or remove the line.')}"
        )
