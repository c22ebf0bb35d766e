"""The record of the machine's power over time, and a running total of it."""

from sim_engine.core.state import View
from sim_engine.effects.energy.steps import Steps, integral
from sim_engine.effects.reporting import Tally
from sim_engine.native import Block, Floats, address_of, compiled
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


def power_tally(workload: Workload, readings: PowerReadings, rates: Steps, factor: float) -> Tally:
    """The integral of `factor` * power * `rates`, from the first measured submit."""
    begin = workload.submit[workload.warmup_jobs]
    return _PowerTally(function=address_of(_count_power), readings=readings, rates=rates, factor=factor, until=begin)
