"""One frequency for all running jobs: fixed, or lowered in dear hours and to meet a cap."""

import math
from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from policies.registry import Role, register_stage
from sim_engine.base.documents import Number
from sim_engine.base.errors import InputError
from sim_engine.core.events import wake_at
from sim_engine.core.state import Controller, Effect, View
from sim_engine.effects.energy.cap import SLACK, Cap, budget_now, measured_claim, no_cap
from sim_engine.effects.energy.meter import meter_in, set_frequency
from sim_engine.effects.energy.steps import Steps, start_of, step_at, value_of
from sim_engine.effects.energy.tariff import dear_hours
from sim_engine.native import address_of, compiled, inlined

_MIN_FREQUENCY, _STEP = 0.6, 0.05  # the defaults


class Dvfs(Controller):
    frequency: float
    min_frequency: float
    step: float
    when_dear: float
    carbon: bool

    meter: Effect
    cap: Cap
    dear: Steps
    next_change: float  # between dear hours and others, for which a wake-up is set

    def connect(self, effects: Mapping[str, Effect]) -> None:
        meter = meter_in(effects, "dvfs")
        self.meter, self.cap, model = meter, meter.cap, meter.model
        for key, default in (("min_frequency", _MIN_FREQUENCY), ("step", _STEP)):
            if getattr(self, key) != default and not meter.cap.function:
                raise InputError(
                    f"throttle.{key} says how dvfs meets a cap, and there is none. Drop it, or set power.cap."
                )
        if self.when_dear < 1:
            self.dear = dear_hours(effects, self.carbon, "dvfs with throttle.dear")
        self.when_dear, self.min_frequency = (
            min(self.when_dear, self.frequency),
            min(self.min_frequency, self.frequency),
        )
        model.frequency, model.capped_frequency = self.frequency, self.min_frequency
        model.least_frequency = min(self.min_frequency, self.when_dear)


@inlined
def _ceiling(stage: Dvfs, view: View) -> float:
    dear, step = stage.dear, step_at(stage.dear, view.now)
    if stage.next_change <= view.now:
        later = step + 1
        while value_of(dear, later) == value_of(dear, step) and later < step + len(dear.time):
            later += 1
        stage.next_change = start_of(dear, later)
        if stage.next_change < math.inf:
            wake_at(view, stage.next_change)
    return stage.when_dear if value_of(dear, step) else stage.frequency


@inlined
def _meets_cap(cap: Cap, view: View, frequency: float) -> bool:
    watts = 0.0
    for at in range(view.running_count):
        watts += measured_claim(cap, view, view.running[at], frequency)
    return watts <= budget_now(cap, view) * (1 + SLACK)


@compiled
def _throttle(stage: Dvfs, view: View, after: bool) -> int:
    if after:
        frequency = top = _ceiling(stage, view)
        steps = 0
        while stage.cap.function and frequency > stage.min_frequency and not _meets_cap(stage.cap, view, frequency):
            steps += 1
            frequency = max(stage.min_frequency, top - steps * stage.step)
        set_frequency(stage.meter, view, frequency)
    return 0


_Frequency = Annotated[Number, Field(ge=0.05, le=1)]


@register_stage(Role.THROTTLE, "dvfs")
def _build(
    frequency: Annotated[_Frequency, "The usual frequency, as a share of the full one."] = 1.0,
    min_frequency: Annotated[_Frequency, "The lowest frequency that a power cap may force."] = _MIN_FREQUENCY,
    step: Annotated[Number, Field(ge=0.001, le=1), "The step in which a power cap lowers the frequency."] = _STEP,
    dear: Annotated[_Frequency, "The highest frequency in [dear hours](../energy.md#prices-and-carbon)."] = 1.0,
    carbon: Annotated[bool, "Whether hours count as dear by their carbon, and not by their price."] = False,
) -> Dvfs:
    """Run jobs at `frequency`, at `dear` in dear hours, and down to `min_frequency` as far as a cap demands."""
    return Dvfs(
        function=address_of(_throttle),
        frequency=frequency,
        min_frequency=min_frequency,
        step=step,
        when_dear=dear,
        carbon=carbon,
        dear=Steps.flat(0),
        meter=Effect(),
        cap=no_cap(),
    )
