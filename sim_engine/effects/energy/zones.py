"""Time zones: their names, their offsets, and the hours that summer time skips and repeats."""

import functools
import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from sim_engine.base.errors import excerpt
from sim_engine.base.units import DAY, HOUR
from sim_engine.native import Floats
from sim_engine.tables.dates import HOURS_AHEAD

EUROPEAN = ("Europe/Berlin", "Europe/London", "Europe/Helsinki")  # each repeats another hour in October

_OFFSET = re.compile(r"(?:UTC|GMT) ?([+-])(\d\d?)(?::?([0-5]\d))?", re.IGNORECASE)
_WITH_SUMMER = {
    name: zone
    for zone, names in {
        "Europe/Berlin": "CET CEST MEZ MESZ",
        "Europe/Helsinki": "EET EEST",
        "Europe/Lisbon": "WET WEST",
        "Europe/London": "BST",
        "America/New_York": "EDT EPT",
        "America/Chicago": "CDT CPT",
        "America/Denver": "MDT MPT",
        "America/Los_Angeles": "PDT PPT",
        "Australia/Sydney": "AEDT",
    }.items()
    for name in names.split()
}
_DATES = (-3e10, 2.5e11)  # within the years that `datetime` has


class Clock(NamedTuple):
    """A wall clock is `offset[i]` ahead of UTC from when it shows `since[i]`. The first holds for all earlier times."""

    since: Floats
    offset: Floats

    @classmethod
    def fixed(cls, offset: float) -> "Clock":
        return cls(np.array([-math.inf]), np.array([offset]))

    @classmethod
    def showing(cls, wall: Floats, offset: Floats) -> "Clock":
        """The clock that shows these ascending times, each with its offset."""
        changes = np.flatnonzero(np.diff(offset)) + 1
        since = wall[changes] + np.maximum(offset[changes - 1] - offset[changes], 0)  # a repeated hour is the first
        return cls(np.maximum.accumulate(np.r_[-math.inf, since]), offset[np.r_[0, changes]])

    @classmethod
    @functools.lru_cache(maxsize=16)
    def of(cls, zone: str, first: float, last: float) -> "Clock":
        """The clock of a named zone, between two wall-clock times."""
        wall = np.arange(first // DAY - 1, last // DAY + 2) * DAY
        days = np.flatnonzero(np.diff([_offset_at(zone, midnight) for midnight in wall]))
        wall = np.r_[wall[0], (wall[days, None] + np.arange(1, 49) * HOUR / 2).ravel()]
        offset = np.array([_offset_at(zone, moment) for moment in wall])
        changes = np.flatnonzero(np.diff(offset)) + 1
        return cls(np.r_[-math.inf, wall[changes]], offset[np.r_[0, changes]])


def zone_named(name: str) -> tzinfo:
    try:
        if match := _OFFSET.fullmatch(name):
            return timezone(int(f"{match[1]}1") * timedelta(hours=int(match[2]), minutes=int(match[3] or 0)))
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise ValueError(f"there is no time zone {excerpt(name)}. Write it as Europe/Berlin, UTC or UTC-6.") from None


def is_fixed(zone: str) -> bool:
    return isinstance(zone_named(zone), timezone)


def zone_in(heading: str) -> str | None:
    """The zone that a heading names, as in `MTU (CET/CEST)`, `HourUTC` or `Date (GMT+1)`."""
    words = re.findall("[A-Z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", heading).upper())
    written = [match[0] for match in re.finditer(r"[A-Z][a-z]+(/[A-Z][A-Za-z_]+)+", heading)]
    written += [_WITH_SUMMER[word] for word in words if word in _WITH_SUMMER]
    written += [match[0] for match in _OFFSET.finditer(heading)]
    written += [fixed_zone(word) for word in words if word in HOURS_AHEAD and word != "Z"]
    for name in written:
        with suppress(ValueError):
            zone_named(name)
            return name
    return None


def fixed_zone(abbreviation: str) -> str:
    return f"UTC{HOURS_AHEAD[abbreviation]:+}" if HOURS_AHEAD[abbreviation] else "UTC"


def _offset_at(zone: str, wall: float, fold: int = 0) -> float:
    """Seconds by which a zone is ahead of UTC when its clocks show `wall`, for the first or the second time."""
    moment = datetime(1970, 1, 1, tzinfo=zone_named(zone)) + timedelta(seconds=min(max(wall, _DATES[0]), _DATES[1]))
    return (moment.replace(fold=fold).utcoffset() or timedelta()).total_seconds()


def offsets_in(zone: str, wall: Floats) -> Floats:
    """The zone's offset at each time, or NaN if summer time skips it. A repeated time then gets the later offset."""
    days, day = np.unique(wall // DAY * DAY, return_inverse=True)
    before, after = (np.array([_offset_at(zone, start + lag) for start in days]) for lag in (-DAY, 2 * DAY))
    offsets, seen = before[day], set()
    for row in np.flatnonzero((before != after)[day])[:: 1 if wall[0] <= wall[-1] else -1]:
        first, second = (_offset_at(zone, wall[row], fold) for fold in (0, 1))
        offsets[row] = math.nan if first < second else second if wall[row] in seen else first
        seen.add(wall[row])
    return offsets
