"""The keys of the effects `price` and `carbon`."""

import functools
import math
import re
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from sim_engine.base.documents import BadKeyError, Number, Whole, at_key
from sim_engine.base.errors import InputError
from sim_engine.base.files import open_file, split_reference
from sim_engine.base.units import HOUR, WEEK, format_duration
from sim_engine.effects.energy.series import Series, date_of, on_clock, read_series, weeks_to_shift
from sim_engine.effects.energy.steps import NO_CALENDAR, NOON_TO_MIDNIGHT, Hours, Steps, epoch_of
from sim_engine.effects.energy.tariff import Tariff, ignore_events
from sim_engine.effects.energy.zones import Clock, is_fixed, zone_named
from sim_engine.effects.section import ActiveEffects, DatedSection, EffectContext, must_parse
from sim_engine.native import Floats, address_of
from sim_engine.workloads.workload import Workload

_OF_A_FILE = ("column", "scale", "zone", "log_zone", "shift_weeks", "repeat", "log_offset")
_CENTS = r"(\b(c|cts?|snt|p|pence|rp|[oöø]re|gr)\b|cent(?!ral)|\bc(eur|usd)|¢)"  # hundredths of a currency
_POUND = 0.45359237  # kg

Zone = Annotated[str, must_parse(zone_named)]
Rate = Annotated[Number, Field(ge=-1e15, le=1e15)]


class _EnergyRates(DatedSection):
    files: ClassVar = ("file",)
    draws: ClassVar = False

    name: ClassVar[str]
    metric: ClassVar[str]
    unit: ClassVar[str]
    other_units: ClassVar[tuple[tuple[str, float], ...]]  # patterns for the headings that name one, and its factor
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
    """In place of `flat` or `peak`, a file of [times and values](../models/energy.md#prices-and-carbon)."""
    column: str | None = None
    """The heading of the file's values, or a part of that heading. Absent: the likeliest column."""
    scale: Annotated[Rate, Field(gt=0)] | None = None
    """A factor on the file's values. Absent: that of the unit in their heading, or else 1."""
    zone: Zone | None = None
    """The time zone of the file's dates, if it names none: `Europe/Berlin`, `UTC` or `UTC-6`. Absent: `log_zone`."""
    log_zone: Zone | None = None
    """The time zone of the log's dates, if the log names none. Absent: `zone`, or else the file's. A fixed offset such
    as `UTC+7` also replaces the log's own."""
    shift_weeks: Annotated[Whole, Field(ge=-(10**9), le=10**9)] | None = None
    """Whole weeks that are added to the log's dates to meet the file's. Absent: those that fit and change the season
    least."""
    log_offset: Annotated[Number, Field(gt=-24 * HOUR, lt=24 * HOUR)] | None = None
    """Seconds by which the log's wall clock is ahead of UTC. Absent: as the log or `log_zone` says."""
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
            return open_file(self.file or "").parsed(read_series, self.name, self.column, self.zone or self.log_zone)

    def _clock(self, workload: Workload) -> Clock:
        """The log's wall clock, over the time of the series."""
        series = self._series()
        if self.log_offset is not None or not series.in_utc:
            return Clock.fixed(self.log_offset or 0.0)
        if workload.utc_offset is not None and not (self.log_zone and is_fixed(self.log_zone)):
            return Clock.fixed(workload.utc_offset)
        if not (zone := self.log_zone or self.zone or series.local):
            raise BadKeyError(
                ("log_zone",),
                f"the file's times are in UTC, and {workload.name} does not say what its own are. "
                "Give its time zone, such as America/Chicago or UTC.",
            )
        return Clock.of(zone, series.time[0], series.end) if isinstance(zone, str) else zone

    def _on_log_clock(self, workload: Workload) -> tuple[Floats, Floats, float]:
        """The series by the log's wall clock and before any shift, and its end. One that repeats is cut to weeks.

        A replay's clock runs evenly, so a job that runs through a change of the clocks keeps the earlier offset
        until the next one is submitted.
        """
        clock = self._clock(workload)
        if self.shift_weeks is not None and not self.repeat:
            submit = workload.submit + epoch_of(workload) + self.shift_weeks * WEEK
            later = np.r_[-math.inf, submit[1:], math.inf][np.searchsorted(submit, clock.since)]
            clock = Clock(later, clock.offset)
        time, value, end = on_clock(self._series(), clock)
        end = time[0] + (end - time[0]) // WEEK * WEEK if self.repeat else end
        count = max(1, int(np.searchsorted(time, end)))
        return time[:count], value[:count], end

    def _check_cover(self, log: str, epoch: float, span: tuple[float, float], first: float, last: float) -> None:
        (begin, end), shift = span, (self.shift_weeks or 0) * WEEK
        must_cover = self.file and not (self.repeat or self._is_open_ended)
        if must_cover and (epoch + first + shift < begin or epoch + last + shift > end):
            moved = f", or {date_of(epoch + first + shift)} to {date_of(epoch + last + shift)} when shifted"
            raise InputError(
                f"{split_reference(str(self.file))[0]} covers {date_of(begin)} to {date_of(end)}, but the replay of "
                f"{log} needs {date_of(epoch + first)} to {date_of(epoch + last)}{moved if shift else ''}. Give a "
                f"longer series, replay less of the log, or set {self.name}.repeat=true to repeat it by whole weeks."
            )

    def settled(self, workload: Workload, others: ActiveEffects) -> Self:
        if not self.file:
            return self
        epoch, first, last, settled = epoch_of(workload), workload.submit[0], workload.submit[-1], self
        time, _, end = self._on_log_clock(workload)
        if time[0] == end:
            raise BadKeyError(("repeat",), "the file covers less than a week, so it has no whole week to repeat.")
        if self.shift_weeks is None:
            shift = weeks_to_shift(time[0], end, epoch + first, epoch + last, self.repeat)
            settled = self.model_copy(update={"shift_weeks": shift})
            time, _, end = settled._on_log_clock(workload)
        with at_key("file"):
            settled._check_cover(workload.name, epoch, (time[0], end), first, last)
        return settled

    def notes(self, workload: Workload) -> list[str]:
        notes = [NO_CALENDAR] if self.flat is None and workload.local_epoch is None else []
        if not self.file:
            return notes
        series, (time, _, end) = self._series(), self._on_log_clock(workload)
        own = list(series.notes)
        if self.log_offset is None and series.in_utc:
            if workload.utc_offset is None and not (self.log_zone or self.zone):
                own.append("the log names no time zone, so it is taken to be in the file's; log_zone gives another")
            elif workload.utc_offset not in (None, self._clock(workload).offset[0]):
                own.append(f"log_zone moves the log to {self.log_zone}, which is not the offset of its own times")
        if self.shift_weeks:
            own.append(f"the log's dates are shifted by {self.shift_weeks:+,} weeks to meet the series")
        if self.repeat:
            own.append(f"the series repeats its {(end - time[0]) / WEEK:,.0f}-week stretch from {date_of(time[0])}")
        if len(gaps := np.diff(time)) and gaps.max() > max(3 * np.median(gaps), 2 * HOUR):
            since = date_of(time[gaps.argmax()])
            own.append(f"the series has gaps; the value of {since} holds for {format_duration(gaps.max())}")
        return [*notes, *(f"{self.name}: {note}" for note in own)]

    def build(self, context: EffectContext) -> Tariff:
        workload = context.workload
        tariff, epoch = Tariff(function=address_of(ignore_events)), epoch_of(workload)
        tariff._metric, tariff._ahead = self.metric, self.known_ahead
        span = tariff._span = -math.inf, math.inf
        if self.file:
            (time, value, end), lag = self._on_log_clock(workload), epoch + (self.shift_weeks or 0) * WEEK
            period, span = end - time[0] if self.repeat else 0.0, (time[0], end)
            unit = self._series().unit
            factor = self.scale or next((factor for name, factor in self.other_units if re.search(name, unit)), 1.0)
            tariff._steps = Steps.of(time - lag, value * factor, period)
            if not self.repeat:
                tariff._span = time[0] - lag, end - lag
        else:
            usual = self.flat or self.off_peak or 0
            tariff._steps = Steps.daily(usual, self.peak, self.peak_hours, epoch)
        tariff._check = functools.partial(self._check_cover, workload.name, epoch, span)
        return tariff


class Price(_EnergyRates):
    """What electricity costs: flat, on and off peak, or a series."""

    name: ClassVar = "price"
    metric: ClassVar = "energy_cost"
    unit: ClassVar = "money per MWh"
    other_units: ClassVar = ((rf"{_CENTS}.*kwh", 10.0), (rf"{_CENTS}.*mwh", 0.01), (r"kwh", 1000.0))
    known_ahead: ClassVar = 11 * HOUR  # day-ahead markets publish the next day by 13:00


class Carbon(_EnergyRates):
    """The carbon that electricity emits: flat, on and off peak, or a series."""

    name: ClassVar = "carbon"
    metric: ClassVar = "carbon_kg"
    unit: ClassVar = "grams per kWh"
    other_units: ClassVar = (
        (r"kg.*kwh|\b(t|tons?|tonnes?)(co2\w*)?\b.*mwh", 1000.0),
        (r"\b(lbs?|pounds?)(co2\w*)?\b.*kwh", 1000 * _POUND),
        (r"\b(lbs?|pounds?)(co2\w*)?\b", _POUND),
        (r"\bg(co2\w*)?\b.*mwh", 0.001),
    )
    known_ahead: ClassVar = 0.0
