"""Checking the units of a table's times. A wrong unit is corrected if the values show the right one, or else refused.

A unit that the user gives is never doubted.
"""

import shlex
from collections.abc import Mapping
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.base.errors import InputError
from sim_engine.base.units import DAY, HOUR, MINUTE, TIME_UNITS, YEAR, format_duration
from sim_engine.logs.fields import MOMENTS, YEAR_5000, MappedColumn, first_word, refuse_spreadsheet_days
from sim_engine.logs.rows import UNIX_TIMES
from sim_engine.tables.cells import Cells, flags, matches
from sim_engine.tables.spellings import BARE_NUMBER, BATCH_DURATION, MAX_AMOUNT, MOMENT, WHOLE

_UNITS = {
    1.0: ("s", "seconds"),
    1e-3: ("ms", "milliseconds"),
    1e-6: ("us", "microseconds"),
    1e-9: ("ns", "nanoseconds"),
    MINUTE: ("min", "minutes"),
    HOUR: ("h", "hours"),
    DAY: ("d", "days"),
}
_FINE = (1e-3, 1e-6, 1e-9)
_LENGTHS = ("runtime", "recorded_wait", "limit")
_DATES = (20 * YEAR, 130 * YEAR)  # 1990 to 2100
_NEARLY_ALL = 0.9
_ENOUGH_JOBS = 10  # for a pattern among them to cast doubt on a unit
_ABSURD_LOAD = 100
_GRACE = 2 * MINUTE  # by which a job outlives its limit

Floats = NDArray[np.float64]


def settled(
    cells: Cells,
    fields: Mapping[str, MappedColumn],
    warnings: list[str],
    machine_size: int | None = None,
    standard: bool = False,
) -> dict[str, MappedColumn]:
    """The fields with the units that a table's first batch shows. Each change is told in `warnings`.

    Where a `standard` fixes the units, odd values are no reason for doubt, and only a contradiction is.
    """
    times = _Times(cells, fields, warnings)
    times.by_dates()
    times.by_difference("runtime", "start", "end")
    times.by_difference("recorded_wait", "submit", "start")
    times.by_timeouts()
    if not standard:
        times.by_length(machine_size)
        times.by_limits()
    return times.fields


class _Times:
    def __init__(self, cells: Cells, fields: Mapping[str, MappedColumn], warnings: list[str]) -> None:
        self.cells, self.fields, self.warnings = cells, dict(fields), warnings
        self._values = {key: self._read(key) for key in (*MOMENTS, *_LENGTHS) if key in fields}
        self._doubted = {key for key in self._values if not fields[key].certain and self._is_bare(key)}
        self._tick: float | None = None  # the unit of Unix times that are not seconds

    def _read(self, key: str) -> Floats:
        spelling = (MOMENT if key in MOMENTS else BATCH_DURATION)._replace(largest=MAX_AMOUNT)
        return self.cells.numbers(self.fields[key].column, spelling, self.fields[key].unit)

    def _is_bare(self, key: str) -> bool:
        """Whether the column has positive values, and all of them are numbers without a unit."""
        column, known = self.cells.columns[self.fields[key].column], self._values[key] > 0
        if not known.any() or pa.types.is_temporal(column.type):
            return False
        if not pa.types.is_string(column.type):
            return True
        texts = pc.utf8_trim_whitespace(column.filter(known))
        return bool(
            pc.all(pc.ascii_is_decimal(texts)).as_py()
            or matches(pc.replace_substring(texts, ",", "."), BARE_NUMBER).all()
        )

    def _name(self, key: str) -> str:
        return self.fields[key].column

    def _units(self, key: str) -> list[float]:
        """The units that the column might have, with its present unit first."""
        return [self.fields[key].unit, *_UNITS]

    def _in(self, key: str, unit: float) -> Floats:
        return self._values[key] * (unit / self.fields[key].unit)

    def _runtime(self) -> Floats | None:
        if "runtime" in self._values or not {"start", "end"} <= self._values.keys():
            return self._values.get("runtime")
        return np.where(self._values["start"] > 0, self._values["end"] - self._values["start"], np.nan)

    def _set(self, key: str, unit: float, evidence: str) -> None:
        if unit != self.fields[key].unit:
            self.fields[key] = self.fields[key]._replace(unit=unit)
            self._values[key] = self._read(key)
            self.warnings.append(f"{self._name(key)} is read as {_UNITS[unit][1]}, since {evidence}")

    def _map(self, key: str, unit: float) -> str:
        return "--map " + shlex.quote(f"{key}={self._name(key)}:{_UNITS[unit][0]}")

    def _remedy(self, key: str, unit: float) -> str:
        others = [other for other in self._values if other in self._doubted - {key} and not self.fields[other].named]
        likewise = f", and likewise for those of {', '.join(others)} that are too" if others and unit < 1 else ""
        return f"If {self._name(key)} is in {_UNITS[unit][1]}, give {self._map(key, unit)}{likewise}."

    def _refuse(self, key: str, unit: float, problem: str) -> NoReturn:
        now = self.fields[key].unit
        otherwise = f"If it is in {_UNITS[now][1]}, give {self._map(key, now)}."
        raise InputError(f"{self.cells.path}: {problem}. {self._remedy(key, unit)} {otherwise}")

    def by_dates(self) -> None:
        """Unix times show their unit by their size."""
        for key in [key for key in MOMENTS if key in self._doubted]:
            now = self.fields[key].unit
            if key == "submit":
                otherwise = f"give {self._map(key, now)} if it is in {_UNITS[now][1]}"
                refuse_spreadsheet_days(self.cells, self._name(key), self._values[key], otherwise)
            ticks = self._in(key, 1.0)[self._values[key] > 0]
            first, last = ticks.min(), ticks.max()
            if unit := next((unit for unit in _FINE if _DATES[0] < first * unit <= last * unit < _DATES[1]), None):
                self._set(key, unit, "its values are dates only in that unit")
                self._tick = unit
            elif (late := self._values[key] > YEAR_5000).any():
                unit = next((unit for unit in (1.0, *_FINE) if last * unit < _DATES[1]), _FINE[-1])
                problem = f"which is too late to be {_UNITS[now][1]}"
                self.cells.refuse_any(late, self._name(key), problem, self._remedy(key, unit))
            if first * self.fields[key].unit >= UNIX_TIMES:
                self._doubted.discard(key)

    def by_difference(self, key: str, since: str, until: str) -> None:
        """Check a duration against the difference of two times, which should equal it."""
        if not {key, since, until} <= self._values.keys():
            return
        between = self._values[until] - self._values[since]
        if not (rows := (between > 0) & (self._values[key] > 0)).any():
            return

        def agree(length: Floats, span: Floats, rounding: float) -> bool:
            off, span = np.abs(length - span)[rows], span[rows]
            return bool(np.mean(off <= 0.02 * span + max(rounding, 1)) >= _NEARLY_ALL and np.median(off / span) <= 0.25)

        evidence = f"{self._name(key)} then equals {self._name(until)} less {self._name(since)}"
        are_dates, now = not {since, until} <= self._doubted, self.fields[key].unit
        own = next((unit for unit in self._units(key) if agree(self._in(key, unit), between, unit)), None)
        may_change = key in self._doubted and (are_dates or not self.fields[key].named)
        if own == now or (own and may_change):
            self._set(key, own, evidence)
            if are_dates:
                self._doubted.discard(key)
        elif not are_dates:
            ticks = between / self.fields[since].unit
            if unit := next((unit for unit in _UNITS if agree(self._values[key], ticks * unit, max(now, unit))), None):
                for moment in [moment for moment in MOMENTS if moment in self._doubted]:
                    self._set(moment, unit, evidence)
            elif own and key in self._doubted:
                self._set(key, own, evidence)

    def by_timeouts(self) -> None:
        """A job that was stopped at its limit ran for that long."""
        if "state" not in self.fields or "limit" not in self._doubted or (runtime := self._runtime()) is None:
            return
        stopped = flags(pc.equal(first_word(self.cells.text(self._name("state"))), "TIMEOUT"))
        if (rows := stopped & (runtime > 0) & (self._values["limit"] > 0)).any():
            for unit in self._units("limit"):
                limit = self._in("limit", unit)
                if _ends_at(runtime, limit)[rows].mean() >= _NEARLY_ALL and _keeps_to(runtime, limit):
                    self._set("limit", unit, "the jobs that timed out then ran for their limit")
                    return

    def _absurdity(self, runtime: Floats, long: float, machine_size: int | None) -> str | None:
        """Why these run times cannot be real, or None. `long` is the run time that a tenth of the jobs reach."""
        submit = self._values["submit"]
        span = float(np.ptp(submit[submit >= 0])) if (submit >= 0).any() else 0.0
        lengths = np.unique(runtime[runtime > 0])
        are_thousands = len(lengths) >= _ENOUGH_JOBS and not (lengths % 1000).any()
        outlasts_log = long > span > 0 and long > (DAY if len(runtime) >= 100 else 7 * DAY)
        if long > 30 * DAY or outlasts_log or (are_thousands and long > DAY):
            return f"the longest tenth of the jobs would run for {format_duration(long)} or more"
        if machine_size and span >= HOUR and len(runtime) >= _ENOUGH_JOBS:
            size = self.cells.numbers(self._name("size"), WHOLE)
            work = (runtime * size).sum(where=(runtime > 0) & (size > 0) & (size <= machine_size))
            if (load := work / (machine_size * span)) > _ABSURD_LOAD:
                return f"the jobs would ask for {load:,.0f} times what the machine can do"
        return None

    def by_length(self, machine_size: int | None) -> None:
        """Correct or refuse run times that are absurdly long."""
        key, runtime = "runtime" if "runtime" in self._values else "end", self._runtime()
        if key not in self._doubted or runtime is None or not (runtime > 0).any():
            return
        is_stated = "limit" in self._values and ("limit" not in self._doubted or self.fields["limit"].named)
        if is_stated and _keeps_to(runtime, self._values["limit"]):
            return
        now, long = self.fields[key].unit, float(np.quantile(runtime[runtime > 0], 0.9))
        kind = self.cells.columns[self._name("submit")].type
        tick = TIME_UNITS[kind.unit] if pa.types.is_timestamp(kind) else self._tick
        if problem := self._absurdity(runtime, long, machine_size):
            if self.fields[key].named or not tick or not MINUTE <= long * tick / now <= min(7 * DAY, long / 2):
                likely = (unit for unit in (1.0, *_FINE) if unit < now and long * unit / now <= 7 * DAY)
                self._refuse(key, next(likely, _FINE[-1]), problem)
            for length in sorted({key, "recorded_wait"} & self._doubted):
                self._set(length, tick, f"{self._name('submit')} counts them, and jobs would else run absurdly long")
        elif self._tick and not self.fields[key].named:
            problem = f"{self._name('submit')} is in {_UNITS[self._tick][1]}, and {self._name(key)} names no unit"
            self._refuse(key, self._tick, problem)

    def by_limits(self) -> None:
        """Correct or refuse limits that are far too short or too long for the jobs, but fit them in another unit."""
        if "limit" not in self._values or (runtime := self._runtime()) is None:
            return
        limit = self._values["limit"]
        if not (rows := (runtime > 0) & (limit > 0)).any():
            return
        fine = {self.fields[key].unit for key in ("runtime", "submit") if key in self.fields} & set(_FINE)
        are_short = np.mean(runtime[rows] > 2 * limit[rows] + _GRACE) > 0.1
        may_be_long = bool(fine) or self.fields["limit"].unit > 1 or np.median(limit[rows]) > 30 * DAY
        if not (are_short or may_be_long) or _fits(runtime, limit):
            return
        readings = [("limit", unit, runtime, self._in("limit", unit)) for unit in _UNITS if "limit" in self._doubted]
        if are_short and "runtime" in self._doubted:
            readings += [("runtime", unit, self._in("runtime", unit), limit) for unit in (1.0, *_FINE)]
        fitting = [
            (int(_ends_at(ran, asked)[rows].sum()), np.max(ran[rows] / asked[rows]), key, unit)
            for key, unit, ran, asked in readings
            if _fits(ran, asked) and (are_short or not fine or unit in fine)
        ]
        if not fitting:
            return
        stopped, _, key, unit = max(fitting)
        if stopped > 1:
            self._set(key, unit, f"jobs then keep to their limits, and {stopped:,} end at theirs")
        elif unit in fine:
            self._set(key, unit, "other times are, and the limits then fit the jobs")
        elif not self.fields[key].named or rows.sum() >= _ENOUGH_JOBS:
            problem = "many jobs run far beyond their" if are_short else "no job comes near its"
            self._refuse(key, unit, f"{problem} {self._name('limit')}")


def _fits(runtime: Floats, limit: Floats) -> bool:
    """Whether the jobs keep to their limits, and one at least uses a fair part of its own."""
    return _keeps_to(runtime, limit) and bool(((limit > 0) & (runtime > limit / 4)).any())


def _ends_at(runtime: Floats, limit: Floats) -> NDArray[np.bool_]:
    return (runtime >= 0.99 * limit) & (runtime <= 1.02 * limit + np.minimum(_GRACE, limit))


def _keeps_to(runtime: Floats, limit: Floats) -> bool:
    """Whether nearly all jobs that have a limit end by then."""
    rows = (runtime > 0) & (limit > 0)
    return bool(rows.any() and np.mean(runtime[rows] <= 1.1 * limit[rows] + np.minimum(_GRACE, limit[rows])) >= 0.95)
