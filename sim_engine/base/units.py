"""Durations and amounts as people write them."""

import math
import re

from sim_engine.base.errors import InputError, excerpt

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 365 * DAY
MAX_TIME = 1e15  # seconds; below this, float64 still holds every whole second

SMALLEST, LARGEST = 1e-100, 1e100  # of any number that a user gives, so that a product of three is still a float

TIME_UNITS = {
    name: seconds
    for names, seconds in {
        "ns": 1e-9,
        "us": 1e-6,
        "ms milliseconds": 1e-3,
        "s sec secs second seconds": 1.0,
        "m min mins minute minutes": MINUTE,
        "h hr hrs hour hours": HOUR,
        "d day days": DAY,
    }.items()
    for name in names.split()
}
"""The units in which a log's column may count time, in seconds."""

_UNITS = TIME_UNITS | {"w": WEEK, "y": YEAR}
_WITH_UNIT = re.compile(r"(.*[\d.])\s*([smhdwy])", re.IGNORECASE)
PREFIXES = "KMGTP"
_WITH_PREFIX = re.compile(rf"(.*[\d.])\s*(?:([{PREFIXES}])i?)?B?", re.IGNORECASE)
_PREFIXED = re.compile(rf"(\d+\.?\d*)([{PREFIXES}]?)", re.ASCII | re.IGNORECASE)


def in_reach(number: float) -> float:
    """Refuse a finite number whose products or inverse would overflow."""
    if 0 < abs(number) < SMALLEST or LARGEST < abs(number) < math.inf:
        problem = "too large" if abs(number) > 1 else "too close to 0"
        raise InputError(
            f"{excerpt(number, 30)} is {problem}. Apart from 0, sizes go from {SMALLEST:g} to {LARGEST:g}."
        )
    return number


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
    return in_reach(seconds)


def format_duration(seconds: float) -> str:
    """A duration to three digits, in the largest unit that it fills twice."""
    if not math.isfinite(seconds):
        return str(seconds)
    unit = next((unit for unit in "dhm" if abs(seconds) >= 2 * _UNITS[unit]), "s")
    amount = seconds / _UNITS[unit]
    return f"{amount:.3g}{unit}" if abs(amount) < 100 else f"{amount:.0f}{unit}"


def prefix_factor(prefix: str, base: int = 1024) -> int:
    """What a prefix such as `K` or `g` multiplies by. No prefix multiplies by 1."""
    return base ** (PREFIXES.index(prefix.upper()) + 1) if prefix else 1


def parse_prefixed(text: str, base: int = 1024, bare: float = 1) -> float:
    """A number in a log that may end in K, M, G, T or P, or a ValueError. `bare` is its unit without a prefix."""
    if not (match := _PREFIXED.fullmatch(text)):
        raise ValueError
    return float(match[1]) * (prefix_factor(match[2], base) if match[2] else bare)


def parse_amount(value: object) -> float:
    """A number, or text such as `192G` or `1.5TiB`. Every prefix is a power of 1,024, as in Slurm and PBS."""
    match = _WITH_PREFIX.fullmatch(str(value).strip())
    try:
        amount = float(match[1]) * prefix_factor(match[2] or "") if match else -1
    except ValueError:
        amount = -1
    if not 0 <= amount < math.inf:
        raise InputError(f"{excerpt(value)} is not an amount. Write a number, with K, M, G, T or P for bytes, as 192G.")
    return amount


def format_bytes(amount: float) -> str:
    """Bytes to three digits, in the largest unit that they fill."""
    power = next((power for power in range(len(PREFIXES), 0, -1) if amount >= 1024**power), 0)
    scaled = amount / 1024**power
    return (f"{scaled:.3g}" if scaled < 100 else f"{scaled:.0f}") + ("B" if not power else PREFIXES[power - 1])
