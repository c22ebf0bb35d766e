"""Files of values over time, and how their calendar is laid on a log's."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.files import DataFile
from sim_engine.base.units import DAY, WEEK
from sim_engine.effects.energy.exports import Export, read_export, unit_of, zone_of
from sim_engine.effects.energy.zones import EUROPEAN, Clock, fixed_zone, offsets_in
from sim_engine.logs.fields import refuse_spreadsheet_days
from sim_engine.logs.rows import UNIX_TIMES
from sim_engine.native import Floats
from sim_engine.tables.dates import Moments, are_dates, read_moments

_SEASONS = 365.2425 * DAY
_LATEST = 1e11  # seconds; larger Unix times count milliseconds
_GERMAN_MARKET = r"(?i)MWh\] (\w+ )?(\w*aufl\w+sungen|resolutions)"  # as SMARD heads its prices


class Series(NamedTuple):
    """`value[i]` holds from `time[i]` to the next time, or to `end`. Times are seconds since 1970."""

    time: Floats
    value: Floats
    end: float
    unit: str  # text that may name the values' unit
    in_utc: bool  # else by the wall clock, as written
    local: str | Clock | None  # the time zone of the place that the series describes, if the file shows it
    notes: list[str]


def date_of(wall: float) -> str:
    return str(np.datetime64(math.floor(wall), "s"))[:-3].replace("T", " ")


def _moments(export: Export, texts: pa.Array) -> Moments:
    day_first = True if export.when.upper().startswith("MTU") else None  # as ENTSO-E always writes them
    return read_moments(export.table, export.when, texts, day_first)


def _in_order(export: Export, time: Floats, hint: str = "") -> NDArray[np.int64]:
    """The rows that have a time, in order of time. A time that appears twice is refused."""
    order = np.argsort(time, kind="stable")[: np.count_nonzero(~np.isnan(time))]
    if len(twice := np.flatnonzero(np.diff(time[order]) == 0)):
        table, (one, other) = export.table, map(int, order[twice[0] : twice[0] + 2])
        for name, column in table.columns.items():
            if name != export.what and column[one] != column[other] and len(table.distinct(name)[0]) < len(table) / 2:
                table, hint = replace(table, remedy=f"Keep the rows of one {excerpt(name)}."), ""
                break
        table.refuse(other, export.when, f"as on line {table.lines[one]}{hint}")
    return order


def _repeats(time: Floats) -> bool:
    return bool((np.diff(np.sort(time)) == 0).any())


def _zone_shown(export: Export, wall: Floats, has_value: NDArray[np.bool_]) -> str | None:
    """The zone that the file names. CET means local time, unless the hour that summer time skips has a value."""
    if not (zone := zone_of(export)):
        return "Europe/Berlin" if re.search(_GERMAN_MARKET, export.what) else None
    winter = re.search(r"(?<![A-Z])(CET|MEZ|EET|WET)\W*$", export.when.upper())
    if winter and not _repeats(wall) and (np.isnan(offsets_in(zone, wall)) & has_value).any():
        return fixed_zone(winter[1])
    return zone


def _end(export: Export, order: NDArray[np.int64], time: Floats) -> float:
    """The end of the last row's interval. If the file gives none, that row lasts as long as the one before it."""
    if export.ends is not None and are_dates(export.ends)[order[-1]]:
        texts = pa.concat_arrays([export.starts, export.ends])
        both = replace(export.table, lines=np.tile(export.table.lines, 2), columns={export.when: texts})
        starts, ends = _moments(export._replace(table=both), texts).wall.reshape(2, -1)[:, order[-1]]
        if ends > starts:
            return float(time[-1] + ends - starts)
    if len(time) < 2:
        raise InputError(f"{export.table.path} needs at least two rows with values. For one value, set 'flat'.")
    return float(2 * time[-1] - time[-2])


def read_series(file: DataFile, kind: str, column: str | None, zone: str | None) -> Series:
    """`zone` is that of dates for which the file names none. Bare numbers are Unix times. Gaps are left out."""
    export = read_export(file, kind, column)
    table, when = export.table, export.when
    (wall, offset, is_bare), value = _moments(export, export.starts), table.amounts(export.what, is_small=True)
    table.refuse_any(np.isnan(wall), when, "but every row needs a time")
    if is_bare.any():
        wall, offset = wall / (1000 if wall.min() > _LATEST else 1), np.zeros(len(wall))
        is_wrong = is_bare & ((wall < UNIX_TIMES) | (wall > _LATEST) | ~is_bare.all())
        table.refuse_any(is_wrong, when, "but all times must be dates, or all Unix times since 1980")
    is_zoned, shown = ~np.isnan(offset), _zone_shown(export, wall, ~np.isnan(value))
    if not shown:
        table.refuse_any(is_zoned != is_zoned[0], when, "but either all times or none must name their zone")
        if not (zone or is_zoned[0]) and _repeats(wall):  # the repeated hour may show the zone
            shown = next((name for name in EUROPEAN if not _repeats(wall - offsets_in(name, wall))), None)
    if zone := shown or zone:
        offset = np.where(is_zoned, offset, offsets_in(zone, wall))
    in_utc = bool(zone or is_zoned[0])
    time = np.where(np.isnan(value), math.nan, wall - offset if in_utc else wall)
    order = _in_order(export, time, "" if in_utc else "; if summer time ends there, set 'zone'")
    if not len(order):
        raise InputError(f"{file.path} has no values under {excerpt(export.what)}.")
    time, end = time[order], _end(export, order, time[order])
    if export.marks_ends:
        time, end = np.r_[time[0] - np.diff(np.r_[time, end])[0], time[:-1]], time[-1]
    local: str | Clock | None = None if shown == "UTC" else shown
    if is_zoned.all() and offset.any():
        local = Clock.showing(wall[order], offset[order])
    return Series(time, value[order], end, unit_of(export), in_utc, local, export.notes)


def read_caps(file: DataFile) -> tuple[Moments, Floats]:
    """Times in order, and watts. An empty cell lifts the cap."""
    export = read_export(file, "cap", None)
    table, when = export.table, export.when
    prefix = re.search(r"(?<![a-z])([km])w\b|([km])w$", unit_of(export))
    watts = table.amounts(export.what, {"k": 1e3, "m": 1e6}[prefix[1] or prefix[2]] if prefix else 1.0)
    if np.isnan(watts).all():
        table.refuse(0, export.what, "and no other row has a cap")
    wall, offset, is_bare = _moments(export, export.starts)
    table.refuse_any(np.isnan(wall), when, "but every row needs a time")
    table.refuse_any(is_bare != is_bare[0], when, "but all times must be dates, or all seconds on the log's clock")
    refuse_spreadsheet_days(table, when, wall, "round them if they are seconds")
    if (zone := zone_of(export)) and not is_bare[0]:
        offset = np.where(np.isnan(offset), offsets_in(zone, wall), offset)
    order = _in_order(export, wall - np.nan_to_num(offset))
    return Moments(wall[order], offset[order], is_bare[order]), np.where(np.isnan(watts), math.inf, watts)[order]


def on_clock(series: Series, clock: Clock) -> tuple[Floats, Floats, float]:
    """Times, values and the end by a wall clock. Where it changes, an hour of the series is repeated or left out."""
    times, values = [], []
    for since, until, offset in zip(clock.since, np.r_[clock.since[1:], math.inf], clock.offset, strict=True):
        wall = series.time + offset
        first, last = max(np.searchsorted(wall, since, "right") - 1, 0), np.searchsorted(wall, until)
        if since < min(until, series.end + offset) and first < last:
            times.append(np.maximum(wall[first:last], since))
            values.append(series.value[first:last])
            end = min(until, series.end + offset)
    return np.concatenate(times), np.concatenate(values), float(end)


def weeks_to_shift(begin: float, end: float, first: float, last: float, repeats: bool) -> int:
    """The whole weeks to add to a log's dates, `first` to `last`, to meet a series from `begin` to `end`.

    Among the shifts that fit, with a week for the queue to drain if possible, it changes the season least.
    """
    low = math.ceil((begin - first) / WEEK)
    high = math.ceil((end - first) / WEEK) - 1 if repeats else math.floor((end - last) / WEEK)
    if low <= 0 <= high:
        return 0
    near = high - (not repeats)
    shifts = np.arange(low - repeats, max(low, min(near, low + 53)) + 1)
    return int(shifts[np.abs((shifts * WEEK + _SEASONS / 2) % _SEASONS - _SEASONS / 2).argmin()])
