"""One frequency for all running jobs: fixed, or lowered in expensive hours and to meet a cap."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from policies.energy.expensive_hours import ByCarbon, expensive_hours, expensive_hours_rules
from policies.registry import Role, register_stage
from sim_engine.base.documents import Number
from sim_engine.combinations.rules import Needs, Unused
from sim_engine.core.events import wake_at
from sim_engine.core.state import Controller, Effect, View
from sim_engine.effects.energy import needs_power
from sim_engine.effects.energy.cap import SLACK, Cap, budget_now, measured_claim, no_cap
from sim_engine.effects.energy.meter import Meter, set_frequency
from sim_engine.effects.energy.steps import Steps, start_of, step_at, value_of
from sim_engine.native import address_of, compiled, inlined


class Dvfs(Controller):
    frequency: float
    min_frequency: float
    step: float
    when_expensive: float
    carbon: bool

    meter: Effect
    cap: Cap
    expensive: Steps
    next_change: float  # between expensive hours and others, for which a wake-up is set

    def connect(self, effects: Mapping[str, Any]) -> None:
        meter: Meter = effects["power"]
        self.meter, self.cap, model = meter, meter.cap, meter.model
        if self.when_expensive < 1:
            self.expensive = expensive_hours(effects, self.carbon)
        self.when_expensive = min(self.when_expensive, self.frequency)
        self.min_frequency = min(self.min_frequency, self.frequency)
        model.frequency, model.capped_frequency = self.frequency, self.min_frequency
        model.least_frequency = min(self.min_frequency, self.when_expensive)


@inlined
def _highest_frequency(stage: Dvfs, view: View) -> float:
    hours, step = stage.expensive, step_at(stage.expensive, view.now)
    if stage.next_change <= view.now:
        later = step + 1
        while value_of(hours, later) == value_of(hours, step) and later < step + len(hours.time):
            later += 1
        stage.next_change = start_of(hours, later)
        if stage.next_change < math.inf:
            wake_at(view, stage.next_change)
    return stage.when_expensive if value_of(hours, step) else stage.frequency


@inlined
def _meets_cap(cap: Cap, view: View, frequency: float) -> bool:
    watts = 0.0
    for at in range(view.running_count):
        watts += measured_claim(cap, view, view.running[at], frequency)
    return watts <= budget_now(cap, view) * (1 + SLACK)


@compiled
def _throttle(stage: Dvfs, view: View, after: bool) -> int:
    if after:
        frequency = top = _highest_frequency(stage, view)
        steps = 0
        while stage.cap.function and frequency > stage.min_frequency and not _meets_cap(stage.cap, view, frequency):
            steps += 1
            frequency = max(stage.min_frequency, top - steps * stage.step)
        set_frequency(stage.meter, view, frequency)
    return 0


_Frequency = Annotated[Number, Field(ge=0.05, le=1)]
_RULES = (
    needs_power("it changes the power that jobs draw"),
    *(
        Needs("a power cap", "that key says how dvfs meets a cap", "Remove it, or set power.cap.", key)
        for key in ("min_frequency", "step")
    ),
    *expensive_hours_rules("dear", "throttle.dear is never used", is_used=lambda own: own["dear"] < 1),
    Unused(
        "throttle.frequency and throttle.dear are 1 and there is no cap",
        unless="a power cap",
        when=lambda own, _: own["frequency"] == own["dear"] == 1,
    ),
    Unused("throttle.dear is 1", keys="carbon", when=lambda own, _: own["dear"] == 1),
)


@register_stage(Role.THROTTLE, "dvfs", rules=_RULES)
def _build(
    frequency: Annotated[_Frequency, "The usual frequency, as a share of the full one."] = 1.0,
    min_frequency: Annotated[_Frequency, "The lowest frequency that a power cap may force."] = 0.6,
    step: Annotated[Number, Field(ge=0.001, le=1), "The step in which a power cap lowers the frequency."] = 0.05,
    dear: Annotated[
        _Frequency, "The highest frequency in [expensive hours](../models/energy.md#expensive-hours)."
    ] = 1.0,
    carbon: ByCarbon = False,
) -> Dvfs:
    """Run jobs at `frequency`, at `dear` in expensive hours, and down to `min_frequency` as far as a cap demands."""
    return Dvfs(
        function=address_of(_throttle),
        frequency=frequency,
        min_frequency=min_frequency,
        step=step,
        when_expensive=dear,
        carbon=carbon,
        expensive=Steps.flat(0),
        meter=Effect(),
        cap=no_cap(),
    )
