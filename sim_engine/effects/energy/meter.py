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
from sim_engine.effects.energy.readings import PowerReadings, power_tally
from sim_engine.effects.energy.sleep import Sleep
from sim_engine.effects.energy.steps import Steps
from sim_engine.effects.reporting import ReportingEffect, Tally
from sim_engine.metrics.schedule import Schedule
from sim_engine.native import Floats, call_python, call_stage, cast, compiled, inlined
from sim_engine.workloads.workload import Workload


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

    def beside(self, steps: Steps, period: tuple[float, float]) -> tuple[Floats, Floats, Floats]:
        """The times at which the power or `steps` changes, and both values between each two of those times."""
        parts = self.drawn(period), steps.between(*period)
        edges = np.sort(np.concatenate([parts[0][0], parts[1][0][1:-1]]), kind="stable")
        edges = edges[np.r_[True, edges[1:] > edges[:-1]]]
        watts, values = (value[np.searchsorted(time, edges[:-1], "right") - 1] for time, value in parts)
        return edges, watts, values

    def table(self, period: tuple[float, float]) -> pa.Table:
        edges, watts, caps = self.beside(self._caps or Steps.flat(math.inf), period)
        return pa.table(
            {"start": edges[:-1], "end": edges[1:], "watts": watts, "cap": pa.array(caps, mask=caps == math.inf)}
        )

    def metrics(self, workload: Workload, schedule: Schedule) -> dict[str, float]:
        edges, watts = self.drawn(schedule.period)
        values = {"energy_joules": float((watts * np.diff(edges)).sum()), "peak_watts": float(watts.max())}
        values |= dict.fromkeys(("time_above_cap", "cap_excess_watts", "power_accuracy"), math.nan)
        if self._caps:
            edges, watts, caps = self.beside(self._caps, schedule.period)
            above = watts > caps * (1 + 10 * SLACK)
            values["time_above_cap"] = float(np.diff(edges)[above].sum())
            values["cap_excess_watts"] = float((watts - caps)[above].max(initial=0))
        if len(started := np.flatnonzero(self.guessed[workload.measured])):
            guess, truth = self.guessed[workload.measured][started], self.consumption.watts[workload.measured][started]
            values["power_accuracy"] = float((np.minimum(guess, truth) / np.maximum(guess, truth)).mean())
        return values

    def tally(self, metric: str, workload: Workload) -> Tally | None:
        return power_tally(workload, self.readings, Steps.flat(1), 1.0) if metric == "energy_joules" else None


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
    """Of all running jobs, and of those that start from now on. `effect` is the meter."""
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
        state.disruptions += (
            call_stage(profiles, state, meter.consumption, subject) and meter.gates
        )  # plans rest on the estimates
    is_change = event in (STARTED, STOPPED, RESIZED)
    if is_change or event in (BEGIN, OUTAGE):
        _update(meter, state, subject if is_change else -1)
    if cap.function and (is_change or event in (BEGIN, TIMER, RETIMED, PERMIT, RESERVED)):
        call_stage(cap, state, meter, event, subject)
    return 0
