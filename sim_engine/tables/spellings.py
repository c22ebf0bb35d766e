"""How tables spell times, counts, amounts and text. Cells are parsed one by one, or in bulk in the commonest form."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.base.units import DAY, HOUR, MAX_TIME, MINUTE, TIME_UNITS, parse_amount, parse_duration, parse_prefixed

MAX_AMOUNT = 1e24
BARE_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
UNKNOWN = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "unknown", "<na>", "\\n"})

_NO_LIMIT = re.compile(r"unlimited|infinite|inf|invalid|partition_limit|partition_?\w*\+", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d+)(?:-| days?,? ))?(\d+)(?::([0-5]?\d))?(?::([0-5]?\d))?(\.\d+)?", re.ASCII)
_YEAR_FIRST = re.compile(r"(\d{4})/(\d\d)/(\d\d)")
_DAY_FIRST = re.compile(r"(\d\d)\.(\d\d)\.(\d{4})")
_WITH_UNIT = re.compile(r"(\d+\.?\d*)\s*([a-z]+)", re.ASCII | re.IGNORECASE)

_FORMULA_STARTS = r"=+\-@\t\r"


class Spelling(NamedTuple):
    """Bare numbers and the words for "unknown" are read before `parse` is asked. A bad text is a ValueError."""

    wanted: str
    parse: Callable[[str], float]
    largest: float = MAX_TIME
    whole: bool = False
    common: str | None = None  # a pattern for the texts that `in_bulk` reads
    in_bulk: Any = None


def _refuse(text: str) -> float:
    raise ValueError


def _datetime(text: str) -> datetime:
    text = _DAY_FIRST.sub(r"\3-\2-\1", _YEAR_FIRST.sub(r"\1-\2-\3", text))
    return datetime.fromisoformat(re.sub(r" (\d:)", r" 0\1", text.upper().replace(" UTC", "Z")))


def utc_offset(text: str) -> float | None:
    """Seconds by which a timestamp's own zone is ahead of UTC, if it names one."""
    try:
        offset = _datetime(text.strip()).utcoffset()
    except ValueError:
        return None
    return None if offset is None else offset.total_seconds()


def _moment(text: str) -> float:
    """Seconds since 1970: by the wall clock, unless the text names a zone."""
    moment = _datetime(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _moments(texts: pa.Array) -> NDArray[np.float64]:
    """Parse timestamps in bulk. Either all of them name a zone, or none does."""
    zone = "UTC" if re.search("[Z+-]", texts[0].as_py()[len("2001-02-03") :]) else None
    return texts.cast(pa.timestamp("us", zone)).cast(pa.int64()).to_numpy() / 1e6


def _with_unit(text: str) -> tuple[str, str]:
    """A text that is not a bare number must name its unit, or that of its column would be lost."""
    if not (match := _WITH_UNIT.fullmatch(text)):
        raise ValueError
    return match[1], match[2].lower()


def _duration(text: str, two_parts: bool = False) -> float:
    if _NO_LIMIT.fullmatch(text):
        return math.nan
    if not (match := _CLOCK.fullmatch(text)):
        number, unit = _with_unit(text)
        return float(number) * TIME_UNITS[unit] if unit in TIME_UNITS else parse_duration(text)
    days, first, second, third, fraction = (float(part or 0) for part in match.groups())
    if match[4] or (match[1] and not match[5]):
        return days * DAY + first * HOUR + second * MINUTE + third + fraction
    if match[1] or not (two_parts or match[5]):  # 12:30 is minutes and seconds to Slurm, and hours and minutes to LSF
        raise ValueError
    return first * MINUTE + second + fraction


def _durations(texts: pa.Array) -> NDArray[np.float64]:
    fields = pc.split_pattern(pc.replace_substring(texts, "-", ":"), ":")
    values, ends = fields.flatten().cast(pa.int64()).to_numpy(), fields.offsets.to_numpy()
    days = np.where(np.diff(ends) == 4, values[ends[:-1]], 0)
    return days * DAY + values[ends[1:] - 3] * HOUR + values[ends[1:] - 2] * MINUTE + values[ends[1:] - 1]


def count(text: str) -> float:
    """Slurm rounds 1,100 to `1.07K`, so the result is rounded too."""
    return float(np.rint(parse_prefixed(text)))


def _truth(text: str) -> float:
    return ("false", "true", "no", "yes").index(text.lower()) % 2


_COMMON_DURATION = r"^(\d{1,6}-)?\d{1,9}:[0-5]\d:[0-5]\d$"

NUMBER = Spelling("a number, written with a decimal point and no grouping", _refuse, MAX_AMOUNT)
WHOLE = Spelling("a whole number", _refuse, whole=True)
TRUTH = Spelling("true or false", _truth, whole=True)
COUNT = Spelling("a whole number", count, whole=True)
BYTES = Spelling("an amount such as 4096 or 16G", lambda text: parse_amount("".join(_with_unit(text))), MAX_AMOUNT)
JOULES = Spelling("an energy such as 5200 or 5.2K", lambda text: parse_prefixed(text, 1000), MAX_AMOUNT)
MOMENT = Spelling(
    "a time in seconds or as YYYY-MM-DD HH:MM:SS",
    _moment,
    common=r"^[12]\d{3}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:?\d\d)?$",
    in_bulk=_moments,
)
DURATION = Spelling("a duration in seconds or as [D-]HH:MM:SS", _duration, common=_COMMON_DURATION, in_bulk=_durations)
BATCH_DURATION = DURATION._replace(parse=lambda text: _duration(text, two_parts=True))
"""As Slurm and PBS write it, where two parts are minutes and seconds."""


def plain(name: str) -> str:
    """A heading without letter case, spaces and punctuation, so that `Submit Time` is `submit_time`."""
    return re.sub(r"[\W_]+", "", name.lower())


def escape_cell(text: str) -> str:
    """Put an apostrophe before a text that a spreadsheet would run as a formula when it opens a CSV file."""
    return re.sub(f"^[{_FORMULA_STARTS}]", r"'\g<0>", text)


def escape_column(texts: Any) -> Any:
    """As `escape_cell`. A leading apostrophe is doubled too, so that `unescape_column` restores every text."""
    return pc.replace_substring_regex(texts, f"^[{_FORMULA_STARTS}']", r"'\0", max_replacements=1)


def unescape_column(texts: Any) -> Any:
    return pc.replace_substring_regex(texts, f"^'([{_FORMULA_STARTS}'])", r"\1", max_replacements=1)
