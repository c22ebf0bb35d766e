"""The keys of the effects `price` and `carbon`."""

import functools
import math
import re
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from sim_engine.documents import BadKeyError, Number, Whole, at_key
from sim_engine.effects.energy.hours import NO_CALENDAR, NOON_TO_MIDNIGHT, Hours, epoch_of, seconds_of_day
from sim_engine.effects.energy.series import Series, date_of, offset_at, read_series, weeks_to_shift, zone_named
from sim_engine.effects.energy.steps import Steps
from sim_engine.effects.section import EffectSection
from sim_engine.errors import InputError, excerpt
from sim_engine.files import open_file, split_reference
from sim_engine.native import address_of
from sim_engine.units import HOUR, WEEK, format_duration
from sim_engine.workloads.workload import Workload

if TYPE_CHECKING:
    from sim_engine.core.state import Effect
    from sim_engine.effects.settings import Effects

_OF_A_FILE = ("column", "scale", "zone", "log_zone", "shift_weeks", "repeat", "log_offset")


def _known_zone(name: str) -> str:
    zone_named(name)
    return name


Zone = Annotated[str, AfterValidator(_known_zone)]
Rate = Annotated[Number, Field(ge=-1e15, le=1e15)]


class _Rates(EffectSection):
    files: ClassVar = ("file",)

    name: ClassVar[str]
    metric: ClassVar[str]
    unit: ClassVar[str]
    other_units: ClassVar[str]  # a pattern for the headings that name one
    known_ahead: ClassVar[float]

    flat: Rate | None = None
    """One value throughout: money per MWh for `price`, grams per kWh for `carbon`."""
    off_peak: Rate | None = None
    """In place of `flat`: the value outside `peak_hours`."""
    peak: Rate | None = None
    """The value during `peak_hours`."""
    peak_hours: Hours = NOON_TO_MIDNIGHT
    """A part of each day by the log's wall clock, such as `22:30-06:00`."""

    file: str | None = None
    """In place of those: a file of [times and values](../energy.md#prices-and-carbon)."""
    column: str | None = None
    """The heading of its values. Absent: the only one that could be."""
    scale: Annotated[Rate, Field(gt=0)] | None = None
    """A factor on its values, which is required if their heading names another unit. Absent: 1."""
    zone: Zone | None = None
    """The time zone of its dates that name none: `Europe/Berlin`, `UTC` or `UTC-6`. Absent: `log_zone`."""
    log_zone: Zone | None = None
    """The time zone of the log's wall clock. Absent: `zone`. With neither, the file's dates are read on that clock as
    they stand."""
    shift_weeks: Annotated[Whole, Field(ge=-(10**9), le=10**9)] | None = None
    """Whole weeks that are added to the log's dates to meet the file's. Absent: those that fit and change the season
    least."""
    log_offset: Annotated[Number, Field(gt=-24 * HOUR, lt=24 * HOUR)] | None = None
    """Seconds by which the log's wall clock is ahead of UTC. Absent: those of `log_zone` at the first submit."""
    repeat: bool = False
    """Whether the series is cut to whole weeks and repeated in both directions."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        given = [key for key in ("flat", "off_peak", "peak", "file") if getattr(self, key) is not None]
        if given not in (["flat"], ["off_peak", "peak"], ["file"]):
            found = f"it has {' and '.join(given)}" if given else "it has no values"
            raise ValueError(f"{found}. Give 'flat', or 'off_peak' and 'peak', or 'file', in {self.unit}.")
        for key, other in (("peak_hours", "peak"), *((key, "file") for key in _OF_A_FILE)):
            if self.is_changed(key) and other not in given:
                raise BadKeyError((key,), f"it has no effect without '{other}'. Drop it.")
        return self

    def _series(self) -> Series:
        with at_key("file"):
            return open_file(self.file or "").parsed(read_series, self.column, self.zone or self.log_zone)

    def _span(self) -> tuple[float, float]:
        """What the file covers, by the log's wall clock and before any shift. One that repeats is cut to weeks."""
        series = self._series()
        begin, length = series.time[0] + (self.log_offset or 0), series.end - series.time[0]
        return begin, begin + (length // WEEK * WEEK if self.repeat else length)

    def _check_cover(self, log: str, epoch: float, first: float, last: float) -> None:
        if not self.file or self.repeat:
            return
        (begin, end), shift = self._span(), (self.shift_weeks or 0) * WEEK
        if epoch + first + shift < begin or epoch + last + shift > end:
            moved = f", or {date_of(epoch + first + shift)} to {date_of(epoch + last + shift)} when shifted"
            raise InputError(
                f"{split_reference(self.file)[0]} covers {date_of(begin)} to {date_of(end)}, but the replay of "
                f"{log} needs {date_of(epoch + first)} to {date_of(epoch + last)}{moved if shift else ''}. Give a "
                f"longer series, replay less of the log, or set {self.name}.repeat=true to repeat it by whole weeks."
            )

    def settled(self, workload: Workload, others: "Effects") -> Self:
        if others.power is None:
            raise BadKeyError((), "it needs the effect 'power'. Turn it on, as with --set power.node_watts=300.")
        if not self.file:
            return self
        series, epoch, zone, settled = self._series(), epoch_of(workload), self.log_zone or self.zone, self
        first, last = workload.submit[0], workload.submit[-1]
        if self.scale is None and re.search(self.other_units, series.heading, re.IGNORECASE):
            raise BadKeyError(
                ("scale",), f"the column is {excerpt(series.heading)}. Give the factor that makes it {self.unit}."
            )
        if self.log_offset is None:
            if series.in_utc and not zone:
                raise BadKeyError(
                    ("log_zone",),
                    "the file's times have a zone, so give the log's too, such as America/Chicago or UTC.",
                )
            settled = self.model_copy(update={"log_offset": offset_at(zone, epoch + first) if zone else 0.0})
        begin, end = settled._span()
        if begin == end:
            raise BadKeyError(("repeat",), "the file covers less than a week, so it has no whole week to repeat.")
        if self.shift_weeks is None:
            shift = weeks_to_shift(begin, end, epoch + first, epoch + last, self.repeat)
            settled = settled.model_copy(update={"shift_weeks": shift})
        with at_key("file"):
            settled._check_cover(workload.name, epoch, first, last)
        return settled

    def notes(self, workload: Workload) -> list[str]:
        notes = [NO_CALENDAR] * (self.flat is None and workload.local_epoch is None)
        if not self.file:
            return notes
        series, (begin, end) = self._series(), self._span()
        if self.shift_weeks:
            notes.append(f"{self.name}: the log's dates are shifted by {self.shift_weeks:+,} weeks to meet the series")
        if self.repeat:
            notes.append(
                f"{self.name}: the series repeats its {(end - begin) / WEEK:,.0f}-week stretch from {date_of(begin)}"
            )
        if (gaps := np.diff(series.time)).max() > max(3 * np.median(gaps), 2 * HOUR):
            since = date_of(series.time[gaps.argmax()] + (self.log_offset or 0))
            notes.append(
                f"{self.name}: the series has gaps; the value of {since} holds for {format_duration(gaps.max())}"
            )
        return notes

    def build(self, workload: Workload, seed: int, others: "Effects", built: "dict[str, Effect]") -> "Effect":
        from sim_engine.effects.energy.tariff import Tariff, stand_by

        tariff, epoch = Tariff(function=address_of(stand_by)), epoch_of(workload)
        tariff._name, tariff._metric, tariff._span = self.name, self.metric, (-math.inf, math.inf)
        tariff._ahead, tariff._check = self.known_ahead, functools.partial(self._check_cover, workload.name, epoch)
        if not self.file:
            tariff._steps = Steps.daily(
                self.flat or self.off_peak or 0, self.peak, seconds_of_day(self.peak_hours), epoch
            )
            return tariff
        series, (begin, end), lag = self._series(), self._span(), epoch + (self.shift_weeks or 0) * WEEK
        time = series.time + (self.log_offset or 0)
        value = series.value[time < end] * (self.scale or 1)
        tariff._steps = Steps.of(time[time < end] - lag, value, (end - begin) * self.repeat)
        if not self.repeat:
            tariff._span = begin - lag, end - lag
        return tariff


class Price(_Rates):
    """What electricity costs: flat, on and off peak, or a series."""

    name: ClassVar = "price"
    metric: ClassVar = "energy_cost"
    unit: ClassVar = "money per MWh"
    other_units: ClassVar = r"kwh"
    known_ahead: ClassVar = 11 * HOUR  # day-ahead markets publish the next day by 13:00


class Carbon(_Rates):
    """The carbon that electricity emits: flat, on and off peak, or a series."""

    name: ClassVar = "carbon"
    metric: ClassVar = "carbon_kg"
    unit: ClassVar = "grams per kWh"
    other_units: ClassVar = r"kg.*kwh|\blbs?\b|\bt(co2\w*)?\b.*mwh"
    known_ahead: ClassVar = 0.0
