"""Durations as people write them."""

import math
import re
from typing import Annotated

from sim_engine.errors import InputError, excerpt

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 365 * DAY

Duration = Annotated[float, "duration"]
"""Marks a parameter in seconds that may also be written as `90m`, `12h` or `5y`."""

_UNITS = {"s": 1.0, "m": MINUTE, "h": HOUR, "d": DAY, "w": WEEK, "y": YEAR}
_WITH_UNIT = re.compile(r"(.*[\d.])\s*([smhdwy])", re.IGNORECASE)


def parse_duration(value: object) -> float:
    """Seconds from a number, or from text such as `90m`, `1.5h` or `inf`."""
    text = str(value).strip()
    match = _WITH_UNIT.fullmatch(text)
    try:
        seconds = float(match[1]) * _UNITS[match[2].lower()] if match else float(text)
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise InputError(
            f"{excerpt(value)} is not a duration. Write seconds, or a number with s, m, h, d, w or y, such as 12h."
        )
    return seconds


def format_duration(seconds: float) -> str:
    """A duration to three digits, in the largest unit that it fills twice."""
    if not math.isfinite(seconds):
        return str(seconds)
    unit = next((unit for unit in "dhm" if abs(seconds) >= 2 * _UNITS[unit]), "s")
    amount = seconds / _UNITS[unit]
    return f"{amount:.3g}{unit}" if abs(amount) < 100 else f"{amount:.0f}{unit}"
