"""Durations, shares, lists and dates as a sentence has them."""

from datetime import datetime, timedelta

from sim_engine import Workload
from sim_engine.base.units import DAY, HOUR, MINUTE, YEAR, format_duration
from sweeps.report.words import listed as listed

_UNITS = (("day", DAY, 2), ("hour", HOUR, 1.5), ("minute", MINUTE, 1.5), ("second", 1, 0))  # and from how many on
_CLOSE = 3  # times the shortest duration


def duration_words(seconds: float) -> str:
    """A duration to about two digits.

    Example:
        >>> duration_words(45), duration_words(3000), duration_words(9000), duration_words(7200)
        ('45 seconds', '50 minutes', '2.5 hours', '2 hours')
    """
    return _in_unit_of(seconds, seconds)


def _in_unit_of(seconds: float, other: float) -> str:
    unit, length = next(((unit, length) for unit, length, least in _UNITS if other >= least * length), _UNITS[-1][:2])
    amount = round(seconds / length, 1 if length > 1 and seconds < 10 * length else 0)
    return f"{amount:,.15g} {unit}{'' if amount == 1 else 's'}"


def comparable_words(*durations: float) -> list[str]:
    """Durations that a sentence compares. They share a unit, unless they are too far apart to be confused.

    Example:
        >>> comparable_words(5400, 4440), comparable_words(36000, 600)
        (['90 minutes', '74 minutes'], ['10 hours', '10 minutes'])
    """
    least = min(durations)
    return [_in_unit_of(own, least if max(durations) <= _CLOSE * least else own) for own in durations]


def range_words(low: str, high: str, joint: str = "and") -> str:
    """Two amounts, with their unit only once if it is the same.

    Example:
        >>> range_words("2 hours", "3.6 hours"), range_words("50 minutes", "9 hours", "to")
        ('2 and 3.6 hours', '50 minutes to 9 hours')
    """
    (amount, _, unit), other = low.partition(" "), high.partition(" ")[2]
    return f"{amount if unit and other in (unit, f'{unit}s') else low} {joint} {high}"


def share_words(share: float) -> str:
    """A percentage that never rounds a part to none or to all.

    Example:
        >>> share_words(0.316), share_words(0.001), share_words(0.999), share_words(1)
        ('32%', 'under 1%', 'over 99%', '100%')
    """
    if 0 < share <= 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def date_of(workload: Workload, time: float) -> datetime | None:
    """A time of the log by the site's wall clock, if the log has dates."""
    if workload.local_epoch is None or not 0 <= workload.local_epoch + time < 1000 * YEAR:
        return None
    return datetime(1970, 1, 1) + timedelta(seconds=workload.local_epoch + time)


def moment(workload: Workload, time: float, to_the_minute: bool = True) -> str:
    """A time of the log as a date, if the log has dates, and else as the time since its first submit."""
    if date := date_of(workload, time):
        return date.strftime("%Y-%m-%d %H:%M" if to_the_minute else "%Y-%m-%d")
    return f"{format_duration(time - workload.submit[0])} into the log"
