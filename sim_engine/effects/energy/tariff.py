"""The price and carbon effects. They change nothing in a run, and weigh its energy afterwards."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sim_engine.base.units import DAY, HOUR
from sim_engine.core.state import State
from sim_engine.effects.energy.meter import Meter
from sim_engine.effects.energy.steps import Steps
from sim_engine.effects.reporting import ReportingEffect, Tally
from sim_engine.metrics.schedule import Schedule
from sim_engine.native import compiled
from sim_engine.workloads.workload import Workload

MEGAWATT_HOUR = 1e6 * HOUR


class Tariff(ReportingEffect):
    _metric: str
    _steps: Steps  # per MWh
    _span: tuple[float, float]  # the time that `_steps` covers
    _ahead: float  # the seconds for which `_steps` is always known beforehand
    _check: Callable[[float, float], None]  # refuses a period that `_steps` does not cover
    _meter: Meter

    def connect(self, effects: Mapping[str, Any]) -> None:
        self._meter = effects["power"]

    def close(self, state: State) -> None:
        self._check(state.began, state.now)

    def metrics(self, workload: Workload, schedule: Schedule) -> dict[str, float]:
        edges, watts, values = self._meter.aligned_with(self._steps, schedule.period)
        return {self._metric: float((watts * np.diff(edges) * values).sum() / MEGAWATT_HOUR)}

    def tally(self, metric: str, workload: Workload) -> Tally | None:
        return self._meter.energy_tally(workload, self._steps, 1 / MEGAWATT_HOUR) if metric == self._metric else None

    def expensive_hours(self) -> Steps:
        """1 in the steps that are above the mean of the last 24 hours known when they begin, else 0."""
        steps, (begin, end) = self._steps, self._span
        if len(steps.time) == 1:
            return Steps.flat(0)
        time = steps.time if steps.period else np.r_[begin, steps.time[1:]]
        low, high = (np.clip(time + self._ahead - lag, begin, end) for lag in (DAY, 0))
        edges, values = steps.between(low[0], high[-1])
        area = np.r_[0, np.cumsum(values * np.diff(edges))]
        above = steps.value * (high - low) - (np.interp(high, edges, area) - np.interp(low, edges, area))
        is_short = np.diff(time, append=time[0] + steps.period if steps.period else end) < DAY
        return Steps(time=steps.time, value=(above > 1e-9 * DAY * np.abs(steps.value)) & is_short, period=steps.period)


@compiled
def ignore_events(tariff: Tariff, state: State, event: int, subject: int) -> int:
    return 0
