"""Where the times and the values are, in a table as a market or a grid's operator exports it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.base.files import DataFile
from sim_engine.effects.energy.zones import zone_in
from sim_engine.tables import NumberTable, read_cells
from sim_engine.tables.cells import flags, matches
from sim_engine.tables.dates import CLOCK, are_dates
from sim_engine.tables.delimited import MAX_COLUMNS, TableHeader, split_line
from sim_engine.tables.lines import InputFile
from sim_engine.tables.numbers import are_numbers, tidied
from sim_engine.tables.spellings import plain

_TIME = r"^(time|date|datum|start|from|period|mtu|unix|epoch|utc|ts$|index$)|time$|timestamp"
_END = r"\b(end|ends|ending|ende|to|bis|until|he)\b|end(time|date)"
_NO_PERIOD = r"update|creat|publi|generated"
_ZONE = r"time ?zone|zeitzone|^tz$"
_HOUR = r"^(hours?|hour ending|hour beginning|he|hr|stunde|heure|hora|ora)$"
_RANGE = r"\s+(?:-|\x{2013}|to|bis)\s+"  # between the ends of an interval
_VALUES = {
    "price": r"price|preis|prix|pre[cz]+[io]+|pris|cost|lmp|rrp|auction|tarif|(eur|usd|gbp|ct|€|£|\$)\W*[km]wh",
    "carbon": r"carbon|co2|intensity|emission|moer",
    "cap": r"cap|watts|limit|\b[km]?w$",
}
_KNOWN = "|".join((_TIME, "value", *_VALUES.values()))
_SECOND_BEST = (r"percent|%|\bfree\b", r"forecast|predict|prognos", r"intraday", r"\bdirect\b")
_SAMPLE = 200


class Export(NamedTuple):
    table: NumberTable
    when: str  # the heading of the times
    starts: pa.Array  # each row's date and time, as one text
    ends: pa.Array | None
    marks_ends: bool  # each time in `starts` is really the end of its row's interval
    what: str  # the heading of the values
    notes: list[str]


def _has(heading: str, pattern: str) -> bool:
    """Whether the pattern occurs in the heading, written as separate words in lower case."""
    words = re.sub("(?<=[a-z]{2})(?=[A-Z][a-z])|_", " ", unicodedata.normalize("NFKC", heading))
    return re.search(pattern, words.lower().strip()) is not None


def _has_bare_ranges(texts: pa.Array) -> bool:
    """Whether 10:00-11:00 is an hour, and no time with an offset. An offset does not move on with the time."""
    found = (re.search(r" (\d\d):(\d\d)-(\d\d):(\d\d)$", text) for text in texts[:_SAMPLE].to_pylist())
    ends = {(60 * int(match[1]) + int(match[2]), 60 * int(match[3]) + int(match[4])) for match in found if match}
    lengths = Counter((end - start) % 1440 for start, end in ends)
    return len(ends) > 1 and 2 * max(lengths.values()) > len(ends)


def _part(texts: pa.Array, end: bool = False) -> pa.Array:
    """The start or the end of each interval. A text that is no interval is its own start, and has no end."""
    texts = pc.replace_substring_regex(pc.utf8_trim_whitespace(texts), r"[\s\x{a0}\x{202f}]+", " ")
    texts = pc.replace_substring_regex(texts, r"^(\d\d?(?::\d\d)?)-(\d\d?(?::\d\d)?)$", r"\1 - \2")
    texts = pc.replace_substring_regex(texts, r"(:\d\d(?:Z|[+-]\d\d:\d\d)?)[-/](\d+[-./]\d+[-./])", r"\1 - \2")
    if _has_bare_ranges(texts):
        texts = pc.replace_substring_regex(texts, r"-(\d\d:\d\d)$", r" - \1")
    return pc.replace_substring_regex(texts, rf"^.*?({_RANGE}|$)" if end else rf"{_RANGE}.*", "")


def _dated_header(source: InputFile) -> TableHeader | None:
    """The lines above the first row that has a date and a number. They may give units, or have no words at all."""
    lines = [(number, line) for number, line in source.head if len(line) <= 64 * MAX_COLUMNS and line[0] != "#"]
    for delimiter in ";\t,|":
        rows = [[cell.strip() for cell in split_line(line, delimiter)] for _, line in lines]
        cells, widths = pa.array([cell for row in rows for cell in row], pa.string()), [len(row) for row in rows]
        dated, numeric = (
            np.bincount(np.repeat(np.arange(len(rows)), widths), found, len(rows)) > 0
            for found in (are_dates(_part(cells)), are_numbers(tidied(cells)))
        )
        dated |= np.array([re.fullmatch(r"1\d{9}(\d{3})?", "".join(row[:1])) is not None for row in rows], bool)
        if not (full := np.flatnonzero(dated & numeric)).size:
            continue
        width = Counter(widths[at] for at in full).most_common(1)[0][0]
        first = next(at for at in full if widths[at] == width)
        while first and (dated[first - 1] or not any(rows[first - 1])):
            first -= 1
        is_full = [len(row) == width and all(row) for row in rows]
        while first > 1 and numeric[first - 1] and rows[first - 1][0] and is_full[first - 2]:
            first -= 1  # a row whose date is garbled is no header
        if not first:
            return TableHeader([f"column {place + 1}" for place in range(width)], delimiter)
        (number, text), names = lines[first - 1], rows[first - 1]
        is_units = all(not name or re.search(r"(?i)wh\b|\b[km]?w\b|%", name) for name in names) and not names[0]
        if is_units and first > 1 and len(above := rows[first - 2]) == len(names) and all(above[1:]):
            names = [f"{name} {unit}".strip() for name, unit in zip(above, names, strict=True)]
        if len(names) < width and any(any(rows[at][len(names) :]) for at in full):
            return TableHeader(names, delimiter, number, text) if len(names) > 1 else None
        if len(names) > width and not all(_has(name, r"\||^$|^currency$") for name in names[width:]):
            return TableHeader(names, delimiter, number, text)
        names = [*names, *[""] * width][:width]  # ENTSO-E heads a column with the market's zone, and leaves it out
        own = [name if name and name not in names[:at] else f"{name} column {at + 1}" for at, name in enumerate(names)]
        return TableHeader([name.strip() for name in own], delimiter, number, text)
    return None


def _is_mostly(table: NumberTable, heading: str, kind: str) -> bool:
    """Whether over half of a column's distinct, non-empty cells are of the `kind` date, clock or number."""
    texts = tidied(table.distinct(heading)[0][:_SAMPLE])
    texts = texts.filter(pc.not_equal(texts, ""))
    if kind == "clock":
        found = matches(_part(texts), rf"(?i)^{CLOCK}") | matches(_part(texts, end=True), r"^\d\d?$")
    else:
        found = are_dates(_part(texts)) if kind == "date" else are_numbers(texts)
    return 2 * found.sum() > len(texts)


def _clocks(table: NumberTable, heading: str) -> pa.Array:
    """Times of day, from a column of them or of the hours 0 to 23 or 1 to 24."""
    texts = table.text(heading)
    if not _is_mostly(table, heading, "number"):
        return pc.replace_substring_regex(_part(texts), r"^(\d\d?)$", r"\1:00")
    hours = table.amounts(heading)
    table.refuse_any(~np.isin(hours, np.arange(25)), heading, "which is not an hour of the day")
    from_one = _has(heading, _END) or (hours.min() > 0 and hours.max() == 24)
    if not from_one and hours.min() > 0 and not _has(heading, "beginning"):
        remedy = "Call the column 'hour beginning' or 'hour ending'."
        replace(table, remedy=remedy).refuse(0, heading, "and no row shows whether hours count from 0 or from 1")
    return pa.array([f"{hour - from_one:.0f}:00" for hour in hours])


def _times(table: NumberTable) -> tuple[list[str], pa.Array, pa.Array | None, bool]:
    """The columns that tell the time, with the main one first, and then `starts`, `ends` and `marks_ends`."""
    headings = [heading for heading in table.columns if not _has(heading, _NO_PERIOD)] or list(table.columns)
    dates = [heading for heading in headings if _is_mostly(table, heading, "date")]
    dates = dates or [heading for heading in headings if _has(heading, _TIME)][:1] or headings[:1]
    when = min(dates, key=lambda heading: (_has(heading, _END), zone_in(heading) is None))
    starts, ends = _part(table.text(when)), _part(table.text(when), end=True)
    if not _has(when, _END):
        own = (heading for heading in dates if _has(heading, _END) and zone_in(heading) == zone_in(when))
        ends = next(map(table.text, own), ends)
    clocks = [heading for heading in headings if _is_mostly(table, heading, "clock") or _has(heading, _HOUR)]
    if not clocks or matches(starts, ":").any() or not are_dates(starts).any():
        has_ends = matches(ends, r"\d\d:").any()
        return [when, *dates, *clocks], starts, ends if has_ends else None, _has(when, _END)
    clock = min(clocks, key=lambda heading: _has(heading, _END))
    joined = pc.utf8_trim_whitespace(pc.binary_join_element_wise(starts, _clocks(table, clock), " "))
    marks_ends = _has(clock, _END) and not _is_mostly(table, clock, "number")
    return [clock if zone_in(clock) else when, *dates, *clocks], joined, None, marks_ends


def _values(table: NumberTable, others: Sequence[str], kind: str, column: str | None) -> tuple[str, list[str]]:
    """The heading of the values, and the other headings that could have been meant."""
    if column:
        found = [heading for heading in others if plain(heading) == plain(column)]
        best = found = found or [heading for heading in others if plain(column) in plain(heading)]
        if not found:
            raise InputError(f"{table.path} has no column {excerpt(column)}. {suggest(column, others)}")
    else:
        found = [heading for heading in others if _is_mostly(table, heading, "number")] or list(others)
        for pattern in (_VALUES[kind], "value|wert|actual"):
            if named := [heading for heading in found if _has(heading, pattern)]:
                found = named
                break
        best = found
        for pattern in _SECOND_BEST:
            best = [heading for heading in best if not _has(heading, pattern)] or best
    if not best:
        raise InputError(f"{table.path} needs a column of times and one of values, and has {[*table.columns]}.")
    if len(best) > 1:
        remedy = "Keep one." if kind == "cap" else "Keep one, or set 'column' to a part of its heading."
        raise InputError(f"{table.path} has several columns of values: {excerpt(', '.join(best), 600)}. {remedy}")
    return best[0], [heading for heading in found if heading != best[0]]


def read_export(file: DataFile, kind: str, column: str | None) -> Export:
    """`kind` is price, carbon or cap. `column` is the heading of the values, or a part of it."""

    def is_known(name: str) -> bool:
        return _has(name, _KNOWN) or bool(column and plain(name) == plain(column))

    table, notes = read_cells(file, is_known, locate=_dated_header), []
    if "Sequence" in table.columns:  # ENTSO-E lists both auctions of a market that has two a day
        later = matches(table.text("Sequence"), r"[2-9]$")
        if later.any() and not later.all():
            table = table.only(~later)
            notes.append("of the file's auctions, sequence 1 is read")
    times, starts, ends, marks_ends = _times(table)
    what, passed = _values(table, [name for name in table.columns if name and name not in times], kind, column)
    if passed:
        notes.append(f"the values are those of {excerpt(what, 100)}; the key column chooses others")
    keep = flags(pc.not_equal(starts, "")) | flags(pc.not_equal(tidied(table.text(what)), ""))
    if not keep.any():
        raise InputError(f"{file.path} has no rows below its header.")
    ends = None if ends is None else ends.filter(keep)
    return Export(table.only(keep), times[0], starts.filter(keep), ends, marks_ends, what, notes)


def unit_of(export: Export) -> str:
    """The text that may name the values' unit: their heading, a column of units, or else the title."""
    units = [export.table.text(name)[0].as_py() for name in export.table.columns if _has(name, "^(units?|einheit)$")]
    texts = [export.what, *units]
    if not any(re.search(r"(?i)wh|\b[km]?w\b", text) for text in texts):
        texts += re.findall(r"(?i)[^\s(\[]+ ?/ ?[km]wh", "\n".join(export.table.titles))[:1]
    return unicodedata.normalize("NFKC", " ".join(texts)).lower().replace("_", " ")


def zone_of(export: Export) -> str | None:
    """The time zone that is named by the heading of the times, by a column of zones, or by a title."""
    table = export.table
    named = next((name for name in table.columns if _has(name, _ZONE)), None)
    texts = [export.when, "/".join(table.distinct(named)[0][:_SAMPLE].to_pylist()) if named else ""]
    texts += [line for line in table.titles if _has(line, rf"{_ZONE}|times (are )?in\b")]
    return next(filter(None, map(zone_in, texts)), None)
