"""Files of values over time, and how their calendar is laid on a log's."""

import math
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from sim_engine.errors import InputError, excerpt, suggest
from sim_engine.files import DataFile
from sim_engine.native import Floats
from sim_engine.tables import read_cells
from sim_engine.units import DAY, WEEK
from sim_engine.workloads.cells import Cells, matches
from sim_engine.workloads.columns import plain
from sim_engine.workloads.fields import refuse_spreadsheet_days
from sim_engine.workloads.rows import UNIX_TIMES
from sim_engine.workloads.spellings import BARE_NUMBER, MOMENT, NUMBER

_TIMES = ("time", "date", "start", "from", "period", "mtu")  # how the heading of the times begins
_VALUES = ("price", "cost", "lmp", "carbon", "co2", "intensity", "cap", "watts", "value")  # a part of the values'
_ZONED = r"(?i)\d:\d\d.*(z|utc|[+-]\d\d(:?\d\d)?)$"
_OFFSET = re.compile(r"UTC([+-])(\d{1,2})(?::([0-5]\d))?", re.IGNORECASE)
_SEASONS = 365.2425 * DAY
_DATES = (-3e10, 2.5e11)  # within the years that `datetime` has


class Series(NamedTuple):
    """`value[i]` holds from `time[i]` to the next time, or to `end`. Times are seconds since 1970."""

    time: Floats
    value: Floats
    end: float
    heading: str
    in_utc: bool  # else by the wall clock, as written


def zone_named(name: str) -> tzinfo:
    try:
        if match := _OFFSET.fullmatch(name):
            return timezone(int(f"{match[1]}1") * timedelta(hours=int(match[2]), minutes=int(match[3] or 0)))
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise ValueError(f"there is no time zone {excerpt(name)}. Write it as Europe/Berlin, UTC or UTC-6.") from None


def offset_at(zone: str, wall: float, fold: int = 0) -> float:
    """Seconds by which a zone is ahead of UTC when its clocks show `wall`, for the first or the second time."""
    moment = datetime(1970, 1, 1, tzinfo=zone_named(zone)) + timedelta(seconds=min(max(wall, _DATES[0]), _DATES[1]))
    return (moment.replace(fold=fold).utcoffset() or timedelta()).total_seconds()


def date_of(wall: float) -> str:
    return str(np.datetime64(math.floor(wall), "s"))[:-3].replace("T", " ")


def _is_time(heading: str) -> bool:
    return plain(heading).startswith(_TIMES)


def _is_value(heading: str) -> bool:
    return any(part in plain(heading) for part in _VALUES) and not _is_time(heading)


def _columns(file: DataFile, column: str | None) -> tuple[Cells, str, str]:
    """With the headings of the times and of the values."""
    wanted = plain(column) if column else None
    cells = read_cells(file, lambda name: _is_time(name) or _is_value(name) or plain(name) == wanted)
    headings = [heading for heading in cells.columns if heading]
    when = next(filter(_is_time, headings), next(iter(headings), ""))
    others = [heading for heading in headings if heading != when]
    found = [heading for heading in others if (plain(heading) == wanted if column else _is_value(heading))]
    if column and not found:
        raise InputError(f"{file.path} has no column {excerpt(column)}. {suggest(column, others)}")
    if len(found or others) != 1:
        present = excerpt(", ".join(headings), 300)
        raise InputError(
            f"{file.path} needs a column of times and one of values, and has {present}. "
            "Keep those two, or set 'column' for a price or carbon."
        )
    return cells, when, (found or others)[0]


def _times(cells: Cells, when: str) -> tuple[Floats, bool]:
    """With whether they name their zone."""
    time, zoned = cells.numbers(when, MOMENT), matches(cells.text(when), _ZONED)
    cells.refuse_any(np.isnan(time), when, "but every row needs a time")
    cells.refuse_any(zoned != zoned[0], when, "but either all times or none must name their zone")
    return time, bool(zoned[0])


def _in_order(cells: Cells, when: str, time: Floats, value: Floats, hint: str = "") -> tuple[Floats, Floats]:
    order = np.argsort(time, kind="stable")[: np.count_nonzero(~np.isnan(time))]
    if len(twice := np.flatnonzero(np.diff(time[order]) == 0)):
        cells.refuse(int(order[twice[0] + 1]), when, f"as on line {cells.lines[order[twice[0]]]}{hint}")
    return time[order], value[order]


def _in_utc(wall: Floats, zone: str) -> Floats:
    """NaN for a time that summer time skips. One that its end repeats is the later when it comes again."""
    days, day = np.unique(wall // DAY * DAY, return_inverse=True)
    before, after = (np.array([offset_at(zone, start + lag) for start in days]) for lag in (-DAY, 2 * DAY))
    utc, seen = wall - before[day], set()
    for row in np.flatnonzero((before != after)[day])[:: 1 if wall[0] <= wall[-1] else -1]:
        first, second = (offset_at(zone, wall[row], fold) for fold in (0, 1))
        utc[row] = math.nan if first < second else wall[row] - (second if wall[row] in seen else first)
        seen.add(wall[row])
    return utc


def read_series(file: DataFile, column: str | None, zone: str | None) -> Series:
    """`zone` is that of dates that name none. Bare numbers are Unix times."""
    cells, when, what = _columns(file, column)
    (time, in_utc), value = _times(cells, when), cells.numbers(what, NUMBER)
    cells.refuse_any(np.isnan(value), what, "but every row needs a value")
    bare = matches(cells.text(when), BARE_NUMBER)
    cells.refuse_any(
        bare & ((time < UNIX_TIMES) | ~bare.all()), when, "but all times must be dates, or all Unix times since 1980"
    )
    in_utc = in_utc or bool(bare[0])
    if zone and not in_utc:
        time, in_utc = _in_utc(time, zone), True
    time, value = _in_order(cells, when, time, value, "" if in_utc else "; if summer time ends there, set 'zone'")
    if len(time) < 2:
        raise InputError(f"{file.path} needs at least two rows. For one value throughout, set 'flat'.")
    return Series(time, value, 2 * time[-1] - time[-2], what, in_utc)


def read_caps(file: DataFile) -> tuple[Floats, Floats, bool]:
    """Times, watts, and whether the times are dates. An empty cell lifts the cap."""
    cells, when, what = _columns(file, None)
    unit = next((size for name, size in (("kw", 1e3), ("mw", 1e6)) if plain(what).endswith(name)), 1.0)
    (time, zoned), watts = _times(cells, when), cells.numbers(what, NUMBER, unit)
    if np.isnan(watts).all():
        cells.refuse(0, what, "and no other row has a cap")
    bare = matches(cells.text(when), BARE_NUMBER)
    if zoned or bare.any() != bare.all():
        problem = "but all times must be dates without a zone, or all seconds on the log's clock"
        cells.refuse(int((bare != bare[0]).argmax()), when, problem)
    refuse_spreadsheet_days(cells, when, time, "round them if they are seconds")
    return *_in_order(cells, when, time, np.where(np.isnan(watts), math.inf, watts)), not bare[0]


def weeks_to_shift(begin: float, end: float, first: float, last: float, repeats: bool) -> int:
    """The whole weeks to add to a log's dates, `first` to `last`, to meet a series from `begin` to `end`.

    Of the shifts that fit, with a week for the queue to drain if possible, that which changes the season least.
    """
    low = math.ceil((begin - first) / WEEK)
    high = math.ceil((end - first) / WEEK) - 1 if repeats else math.floor((end - last) / WEEK)
    if low <= 0 <= high:
        return 0
    near = high - (not repeats)
    shifts = np.arange(low - repeats, max(low, min(near, low + 53)) + 1)
    return int(shifts[np.abs((shifts * WEEK + _SEASONS / 2) % _SEASONS - _SEASONS / 2).argmin()])
