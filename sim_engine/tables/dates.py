"""Dates as people and providers of data write them. A whole column settles whether the day or the month is first."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.base.units import DAY, HOUR, MINUTE
from sim_engine.tables.cells import Cells, flags, matches
from sim_engine.tables.numbers import are_numbers, tidied
from sim_engine.tables.spellings import MOMENT, utc_offset

Floats = NDArray[np.float64]

HOURS_AHEAD = {
    name: hours
    for hours, names in {
        -8: "PST",
        -7: "PDT MST",
        -6: "MDT",
        -5: "CDT EST",
        -4: "EDT",
        0: "UTC GMT Z WET",
        1: "CET MEZ BST WEST",
        2: "CEST MESZ EET",
        3: "EEST",
        9: "JST",
        10: "AEST",
        11: "AEDT",
    }.items()
    for name in names.split()
}

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_DATE = "|".join(
    (
        r"\d{4}[-/.]\d\d?[-/.]\d\d?",
        r"\d\d?[-/.]\d\d?[-/.]\d{4}",
        r"\d\d?[/.]\d\d?[/.]\d\d",
        rf"\d\d?\.?[- ]{_MONTH}\.?[- ,]+(?:\d{{4}}|\d\d)",
        rf"{_MONTH}\.? \d\d?,? \d{{4}}",
    )
)
CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?"
_OFFSET = r"(?:utc|gmt)?[+-]\d\d?(?::?\d\d)?"
_ZONE = "|".join((_OFFSET, *HOURS_AHEAD))
_MOMENT = (
    rf"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>{_DATE})"
    rf"(?:(?:t|,? +)(?P<clock>{CLOCK}|\d\d?\.\d\d(?:\.\d\d)?) ?\(?(?P<zone>{_ZONE})?\)?)?$"
)
_EPOCH = date(1970, 1, 1)


class Moments(NamedTuple):
    """A column of times."""

    wall: Floats  # seconds since 1970 by the clock that is written, or a bare number; NaN where the cell is empty
    offset: Floats  # seconds by which that clock is ahead of UTC; NaN unless the cell names its zone
    is_bare: NDArray[np.bool_]

    def on_clock(self, utc_offset: float | None) -> Floats:
        """The times on a log's wall clock. If the log's zone is unknown, they are taken to be on that clock already."""
        return self.wall if utc_offset is None else self.wall + np.nan_to_num(utc_offset - self.offset)


def are_dates(texts: pa.Array) -> NDArray[np.bool_]:
    return matches(texts, _MOMENT)


def seconds_ahead(zone: str) -> float:
    """How far a zone is ahead of UTC, given a name in `HOURS_AHEAD` or an offset such as +01:00 or GMT-5."""
    if not (match := re.fullmatch(r"[a-z]*([+-])(\d\d?):?(\d\d)?", zone, re.IGNORECASE)):
        return HOURS_AHEAD[zone.upper()] * HOUR
    if (seconds := int(match[2]) * HOUR + int(match[3] or 0) * MINUTE) >= DAY:
        raise ValueError
    return -seconds if match[1] == "-" else seconds


def _seconds_of_day(clock: str) -> float:
    text = clock.lower().replace(",", ".") if ":" in clock else clock.replace(".", ":")
    hour, minute, second, *_ = (*map(float, text.rstrip(" apm").split(":")), 0.0)
    if text.endswith("m"):
        hour = hour % 12 + (12 if text.endswith("pm") else 0) if hour <= 12 else math.inf
    if minute >= 60 or second >= 60 or hour * HOUR + minute * MINUTE + second > DAY:
        raise ValueError
    return hour * HOUR + minute * MINUTE + second


def _midnight(text: str, day_first: bool) -> float:
    numbers = re.findall(r"\d+", text)
    if name := re.search("[a-z]{3}", text.lower()):
        (day, year), month = numbers, str(_MONTHS.index(name[0]) + 1)
    elif len(numbers[0]) == 4:
        year, month, day = numbers
    else:
        day, month, year = numbers if day_first else (numbers[1], numbers[0], numbers[2])
    century = 0 if len(year) == 4 else 2000 if int(year) < 70 else 1900
    return (date(century + int(year), int(month), int(day)) - _EPOCH).days * DAY


def _each(texts: pa.Array, parse: Callable[[str], float], empty: float) -> Floats:
    """Parse each distinct text once. A text that cannot be parsed gives infinity."""

    def value(text: str) -> float:
        try:
            return parse(text) if text else empty
        except ValueError:
            return math.inf

    encoded = texts.fill_null("").dictionary_encode()
    return np.array([value(text) for text in encoded.dictionary.to_pylist()], float)[encoded.indices.to_numpy()]


def _midnights(cells: Cells, name: str, dates: pa.Array, clock: Floats, day_first: bool | None) -> Floats:
    by_day, by_month = (_each(dates, lambda text: _midnight(text, order), math.nan) for order in (True, False))  # noqa: B023
    if not (differ := (by_day != by_month) & ~np.isnan(by_day)).any():
        return by_day
    wrong = [np.isinf(days).sum() for days in (by_day, by_month)]
    if wrong[0] != wrong[1] or wrong[0]:
        return by_day if wrong[0] <= wrong[1] else by_month
    if written := re.search(r"(?i)(dd\W?mm)|mm\W?dd", name):
        day_first = bool(written[1])
    if day_first is not None or "." in dates[int(differ.argmax())].as_py():
        return by_month if day_first is False else by_day
    steps = [np.diff(np.unique(days[~np.isnan(days)])) for days in (by_day, by_month)]
    if len(steps[0]) and np.ptp(clock) and (steps[0] == DAY).all() != (steps[1] == DAY).all():
        return by_day if (steps[0] == DAY).all() else by_month  # hours run on from one day into the next
    remedy = "Add DD/MM or MM/DD to the column's heading, or write the dates as YYYY-MM-DD."
    problem = "and no date in the column shows whether the day or the month comes first"
    cells.refuse(int(differ.argmax()), name, problem, remedy)


def read_moments(cells: Cells, name: str, texts: pa.Array | None = None, day_first: bool | None = None) -> Moments:
    """Read a column of times, or `texts` in its place. `day_first` decides if the dates could be read either way."""
    texts = cells.text(name) if texts is None else texts
    parts = pc.extract_regex(texts, _MOMENT)
    dates, clocks, zones = (pc.struct_field(parts, part) for part in ("date", "clock", "zone"))
    clock, offset = _each(clocks, _seconds_of_day, 0.0), _each(zones, seconds_ahead, math.nan)
    wall = _midnights(cells, name, dates, clock, day_first) + clock
    cells.refuse_any(np.isinf(wall) | np.isinf(offset), name, "which is no date and time")
    if (others := flags(parts.is_null())).any():  # bare numbers, gaps, and the rarer forms of ISO 8601
        wall[others] = replace(cells, columns={**cells.columns, name: texts}).only(others).numbers(name, MOMENT)
        for row in np.flatnonzero(others & matches(texts, r"\dT.*[Z+-]")):
            if (ahead := utc_offset(texts[int(row)].as_py())) is not None:
                wall[row], offset[row] = wall[row] + ahead, ahead
    return Moments(wall, offset, are_numbers(tidied(texts)))
