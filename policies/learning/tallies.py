"""What a run has added so far to a metric of an effect, so that a reward follows the picks that earned it."""

from collections.abc import Mapping

import numpy as np

from sim_engine.core.state import Effect, State, View
from sim_engine.effects.energy.meter import Meter, Readings
from sim_engine.effects.energy.steps import Steps, integral
from sim_engine.effects.energy.tariff import MEGAWATT_HOUR, Tariff
from sim_engine.effects.interference.effect import Interfering
from sim_engine.effects.resilience.activities import Activities
from sim_engine.native import Floats, Stage, address_of, cast, compiled, floats, inlined
from sim_engine.workloads.workload import Workload


class Tally(Stage):
    """`function(tally, view)` brings `total` up to now. It is absent for a reward that is paid otherwise."""

    total: float

    def so_far(self, view: View) -> float:
        return self.total


class _OfPower(Tally):
    """The integral of the machine's power times `rates`."""

    readings: Readings
    rates: Steps
    factor: float
    reading: int  # the first that is not all counted
    until: float

    def so_far(self, view: View) -> float:
        _count_power(self, view)
        return self.total


class _OfJobs(Tally):
    """A weighted sum of what an effect books per job, while it runs or as it stops."""

    booked: Floats
    weight: Floats
    counted: Floats
    finished: int  # so many of these two kinds are counted
    interruptions: int

    def so_far(self, view: View) -> float:
        _count_jobs(self, view)
        return self.total


@compiled
def _count_power(tally: _OfPower, view: View) -> int:
    readings = tally.readings
    for at in range(tally.reading, readings.count):
        end = readings.time[at + 1] if at + 1 < readings.count else view.now
        if end > tally.until:
            tally.total += tally.factor * readings.watts[at] * integral(tally.rates, tally.until, end)
            tally.until = end
    tally.reading = readings.count - 1
    return 0


@inlined
def _count_job(tally: _OfJobs, job: int) -> None:
    tally.total += tally.weight[job] * (tally.booked[job] - tally.counted[job])
    tally.counted[job] = tally.booked[job]


@compiled
def _count_jobs(tally: _OfJobs, view: View) -> int:
    stopped = cast(view, State).interruptions
    for at in range(view.running_count):
        _count_job(tally, view.running[at])
    for at in range(tally.finished, view.finished_count):
        _count_job(tally, view.finished[at])
    for at in range(tally.interruptions, stopped.count):
        _count_job(tally, stopped.job[at])
    tally.finished, tally.interruptions = view.finished_count, stopped.count
    return 0


def new_tally(metric: str, workload: Workload, effects: Mapping[str, Effect]) -> Tally:
    """For a run that has not begun, with its own workload and effects."""

    def of_power(meter: Meter, rates: Steps, factor: float) -> Tally:
        begin = workload.submit[workload.warmup_jobs]
        return _OfPower(
            function=address_of(_count_power), readings=meter.readings, rates=rates, factor=factor, until=begin
        )

    def of_jobs(booked: Floats, weight: Floats | float) -> Tally:
        measured = np.zeros(len(workload))
        measured[workload.measured] = 1
        return _OfJobs(
            function=address_of(_count_jobs), booked=booked, weight=weight * measured, counted=floats(len(workload))
        )

    for effect in effects.values():
        if isinstance(effect, Meter) and metric == "energy_joules":
            return of_power(effect, Steps.flat(1), 1.0)
        if isinstance(effect, Tariff) and metric == effect._metric:
            return of_power(effect._meter, effect._steps, 1 / MEGAWATT_HOUR)
        if isinstance(effect, Activities) and metric == "lost_work":
            return of_jobs(effect.account.lost, 1.0)
        if isinstance(effect, Activities) and metric == "io_delay" and effect.has_files:
            return of_jobs(effect.files.delay, workload.size.astype(float))
        if isinstance(effect, Interfering) and metric == "interference_delay":
            return of_jobs(effect.delay, workload.size.astype(float))
    return Tally()
