"""The power effect: it records what the machine draws, and tells its cap, profiles and sleeping nodes what happens."""

import math

import numpy as np
import pyarrow as pa

from sim_engine.core.effects import set_pace
from sim_engine.core.hooks import BEGIN, OUTAGE, PERMIT, QUIET, RESERVED, RESIZED, RETIMED, STARTED, STOPPED, TIMER
from sim_engine.core.state import FINISHED, RUNNING, Effect, State, View
from sim_engine.effects.energy.cap import SLACK, Cap
from sim_engine.effects.energy.model import (
    BOOTED,
    CAP_CHANGES,
    Consumption,
    PowerModel,
    above_idle,
    nodes_for,
    slowdown,
)
from sim_engine.effects.energy.profiles import Profiles, begin_learning, expected_watts
from sim_engine.effects.energy.sleep import Sleep
from sim_engine.effects.energy.steps import Steps, integral
from sim_engine.effects.reporting import ReportingEffect, Tally
from sim_engine.metrics.schedule import Schedule
from sim_engine.native import Block, Floats, address_of, call_python, call_stage, cast, compiled, inlined
from sim_engine.workloads.workload import Workload


class PowerReadings(Block):
    """The machine draws `watts[i]` from `time[i]` on. Each instant leaves one reading."""

    time: Floats
    watts: Floats
    count: int


class _PowerTally(Tally):
    readings: PowerReadings
    rates: Steps
    factor: float
    reading: int  # the first that is not wholly in the total
    until: float

    def so_far(self, view: View) -> float:
        _count_power(self, view)
        return self.total


@compiled
def _count_power(tally: _PowerTally, view: View) -> int:
    readings = tally.readings
    for at in range(tally.reading, readings.count):
        end = readings.time[at + 1] if at + 1 < readings.count else view.now
        if end > tally.until:
            tally.total += tally.factor * readings.watts[at] * integral(tally.rates, tally.until, end)
            tally.until = end
    tally.reading = readings.count - 1
    return 0


class Meter(ReportingEffect):
    model: PowerModel
    consumption: Consumption
    profiles: Profiles
    cap: Cap
    sleep: Sleep
    readings: PowerReadings
    guessed: Floats  # per job, if anything plans with profiles: its expected watts when it started, or 0

    _workload: Workload
    _learns: bool
    _caps: Steps | None

    def use_profiles(self) -> Profiles:
        """The profiles, for a stage that reads them. They are learned only in runs that call this."""
        if self._learns and not self.profiles.function:
            begin_learning(self.profiles, self._workload)
        self.guessed = np.zeros(len(self._workload))
        return self.profiles

    def drawn(self, period: tuple[float, float]) -> tuple[Floats, Floats]:
        """The times in the period at which the power changes, and the watts between each two."""
        readings = self.readings
        return Steps(time=readings.time[: readings.count], value=readings.watts[: readings.count]).between(*period)

    def aligned_with(self, steps: Steps, period: tuple[float, float]) -> tuple[Floats, Floats, Floats]:
        """The times at which the power or `steps` changes, and both values between each two of those times."""
        parts = self.drawn(period), steps.between(*period)
        edges = np.sort(np.concatenate([parts[0][0], parts[1][0][1:-1]]), kind="stable")
        edges = edges[np.r_[True, edges[1:] > edges[:-1]]]
        watts, values = (value[np.searchsorted(time, edges[:-1], "right") - 1] for time, value in parts)
        return edges, watts, values

    def table(self, period: tuple[float, float]) -> pa.Table:
        edges, watts, caps = self.aligned_with(self._caps or Steps.flat(math.inf), period)
        cap = pa.array(caps, mask=caps == math.inf)
        return pa.table({"start": edges[:-1], "end": edges[1:], "watts": watts, "cap": cap})

    def metrics(self, workload: Workload, schedule: Schedule) -> dict[str, float]:
        edges, watts = self.drawn(schedule.period)
        values = {"energy_joules": float((watts * np.diff(edges)).sum()), "peak_watts": float(watts.max())}
        values |= dict.fromkeys(("time_above_cap", "cap_excess_watts", "power_accuracy"), math.nan)
        if self._caps:
            edges, watts, caps = self.aligned_with(self._caps, schedule.period)
            above = watts > caps * (1 + 10 * SLACK)
            values["time_above_cap"] = float(np.diff(edges)[above].sum())
            values["cap_excess_watts"] = float((watts - caps)[above].max(initial=0))
        if len(self.guessed) and len(started := np.flatnonzero(self.guessed[workload.counted])):
            guess, truth = self.guessed[workload.counted][started], self.consumption.watts[workload.counted][started]
            values["power_accuracy"] = float((np.minimum(guess, truth) / np.maximum(guess, truth)).mean())
        return values

    def tally(self, metric: str, workload: Workload) -> Tally | None:
        return self.energy_tally(workload, Steps.flat(1), 1.0) if metric == "energy_joules" else None

    def energy_tally(self, workload: Workload, rates: Steps, factor: float) -> Tally:
        """The integral of `factor` * power * `rates`, from the first measured submit."""
        function, begin = address_of(_count_power), workload.submit[workload.warmup_jobs]
        return _PowerTally(function=function, readings=self.readings, rates=rates, factor=factor, until=begin)


@inlined
def _free_nodes(meter: Meter) -> float:
    return max(0.0, meter.model.node_count - meter.consumption.busy_nodes - meter.consumption.down_nodes)


@compiled
def _update(meter: Meter, state: State, job: int) -> None:
    """Follow a change to a job, or to none if it is -1, and take a reading."""
    model, consumption, sleep, readings = meter.model, meter.consumption, meter.sleep, meter.readings
    runs = job >= 0 and state.status[job] == RUNNING
    if job >= 0:
        nodes = nodes_for(model, state, job) if runs else 0.0
        consumption.busy_nodes += nodes - consumption.held[job]
        consumption.held[job] = nodes
    if sleep.function:
        call_stage(sleep, state, meter, _free_nodes(meter), job if runs else -1)
    if job >= 0:
        watts = consumption.watts[job]
        if model.frequency != 1:
            watts = min(watts, model.idle_watts) + above_idle(model, watts, model.frequency)
        watts *= consumption.held[job]
        if sleep.function and not runs:
            sleep.booted[job] = 0.0
        elif sleep.function and sleep.booted[job] > state.now:
            booting = min(sleep.booting[job], consumption.held[job])
            watts = booting * model.boot_watts + (consumption.held[job] - booting) * model.idle_watts
        consumption.busy_watts += watts - consumption.drawn[job]
        consumption.drawn[job] = watts
    if state.running_count == 0:  # so that rounding does not add up
        consumption.busy_watts = consumption.busy_nodes = 0.0

    at = readings.count - (readings.count > 0 and readings.time[readings.count - 1] == state.now)
    if at == len(readings.time):
        call_python(readings, "grow")
    idle = (_free_nodes(meter) - sleep.asleep) * model.idle_watts + sleep.asleep * model.off_watts
    readings.time[at], readings.watts[at], readings.count = state.now, consumption.busy_watts + idle, at + 1


@compiled
def set_frequency(effect: Effect, view: View, frequency: float) -> None:
    """Set the frequency of all running jobs, and of those that start later. `effect` is the meter."""
    meter, state = cast(effect, Meter), cast(view, State)
    if frequency != meter.model.frequency:
        meter.model.frequency = frequency
        for at in range(state.running_count):
            set_pace(meter, state, state.running[at], 1 / slowdown(meter.model, frequency))
            _update(meter, state, state.running[at])


@compiled
def record(meter: Meter, state: State, event: int, subject: int) -> int:
    cap, model, profiles = meter.cap, meter.model, meter.profiles
    if event == TIMER and subject != CAP_CHANGES:
        _update(meter, state, subject - BOOTED)
        return QUIET
    if event == OUTAGE:
        meter.consumption.down_nodes = subject
    if event == STARTED and model.frequency != 1:
        set_pace(meter, state, subject, 1 / slowdown(model, model.frequency))
    if event == STARTED and len(meter.guessed):
        meter.guessed[subject] = expected_watts(profiles, subject)
    if event == STOPPED and profiles.function and state.status[subject] == FINISHED:
        has_learned = call_stage(profiles, state, meter.consumption, subject)
        state.disruptions += has_learned and meter.gates  # plans rest on the estimates
    is_change = event in (STARTED, STOPPED, RESIZED)
    if is_change or event in (BEGIN, OUTAGE):
        _update(meter, state, subject if is_change else -1)
    if cap.function and (is_change or event in (BEGIN, TIMER, RETIMED, PERMIT, RESERVED)):
        call_stage(cap, state, meter, event, subject)
    return 0
