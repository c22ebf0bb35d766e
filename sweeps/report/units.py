"""Choosing one unit for the values of an axis or a column."""

import math
from collections.abc import Iterable

import numpy as np

from sim_engine.base.units import DAY, HOUR, MINUTE

_SHORT = {"hours": "h", "minutes": "min"}
_NAMES = {"us": "µs", "jobs": "", "packets": ""}


def time_unit(seconds: float) -> tuple[float, str]:
    """The size and the name of the largest unit that fits three times into this duration."""
    units = (DAY, "days"), (HOUR, "hours"), (MINUTE, "minutes")
    return next(((size, name) for size, name in units if seconds >= 3 * size), (1.0, "s"))


def unit_for(unit: str, values: Iterable[float]) -> tuple[float, str]:
    """The size and the name of a multiple of `unit` that suits these values.

    Example:
        >>> unit_for("s", [3540, 9360, 40000, 50000])[1], unit_for("J", [4e9])[1]
        ('h', 'GJ')
    """
    sizes = [abs(value) for value in values if math.isfinite(value) and value]
    typical = float(np.median(sizes)) if sizes else 0.0
    if unit == "s":
        size, name = time_unit(max(typical, max(sizes, default=0) / 1000))
        return size, _SHORT.get(name, name)
    if unit == "processor-s" and typical >= HOUR:
        return HOUR, "processor-h"
    if unit in ("J", "W", "B") and 1e3 <= typical < 1e21:
        power = int(math.log10(typical)) // 3
        return 1000.0**power, "kMGTPE"[power - 1] + unit
    return 1.0, _NAMES.get(unit, unit)


def with_unit(words: str, unit: str) -> str:
    return f"{words} ({unit})" if unit else words


def aligned(values: list[float]) -> list[str]:
    """Numbers with the same decimals: three digits for a typical one, and two for the smallest if that is cheap.

    Example:
        >>> aligned([0.983, 2.6, 31.44])
        ['0.98', '2.60', '31.44']
    """
    sizes = [abs(value) for value in values if math.isfinite(value) and value]
    decimals = 0
    if any(size % 1 for size in sizes):
        typical, least = (math.floor(math.log10(size)) for size in (np.median(sizes), min(sizes)))
        decimals = max(0, 2 - typical, min(1 - least, 3 - typical))

    def text(value: float) -> str:
        if not math.isfinite(value):
            return "-" if math.isnan(value) else str(value)
        if decimals > 5 or abs(value) >= 1e12:
            return f"{value:.3g}"
        step = 10.0**-decimals
        return f"<{step:.{decimals}f}" if 0 < value < step / 2 else f"{value:z,.{decimals}f}"

    return list(map(text, values))
