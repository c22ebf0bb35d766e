"""The observation `effects`: `history`, and what a scheduler can measure or is told of the effects.

The numbers of an effect that is off stay 0, so that one network suits any set of effects.
"""

import math
from collections.abc import Mapping
from typing import Any

from policies.learning.choices import Choices
from policies.learning.observations import history
from policies.learning.observations.observer import Encoding
from sim_engine.base.units import DAY
from sim_engine.core.state import Effect, View
from sim_engine.effects.energy.cap import budget_now, headroom, planned_claim
from sim_engine.effects.energy.meter import Meter
from sim_engine.effects.energy.profiles import expected_watts
from sim_engine.effects.energy.steps import Steps, integral, step_at, value_of
from sim_engine.effects.energy.tariff import Tariff
from sim_engine.effects.resilience.activities import Activities
from sim_engine.effects.resilience.outages import FailureEffect
from sim_engine.native import Block, Floats, Ints, Stage, address_of, call_address, cast, compiled, inlined
from sim_engine.workloads.workload import Workload

WATTS, CLAIM, PRICE_AHEAD, RISK, RAN, COMMUNICATION, HEAVY, PER_JOB = range(history.PER_JOB, history.PER_JOB + 8)
DRAWN, HEADROOM, PRICE, CARBON, DOWN, ALARMS, FILES, SLOWED, HEAVY_SHARE, CONTEXT = range(
    history.CONTEXT, history.CONTEXT + 10
)

SHOWN = ("power", "failures", "io", "interference")  # without one of these effects there is nothing to see
_READ = ("power", "failures", "activities")


class KnownTariff(Block):
    """A price or a carbon intensity, as far as it is known."""

    is_on: bool
    steps: Steps
    ahead: float


class EffectsObserver(history.HistoryObserver):
    history: int  # the address of `observe_history`
    power: Stage  # these are effects, or absent
    failures: Stage
    activities: Stage
    price: KnownTariff
    carbon: KnownTariff
    fraction: Floats  # per job, as in the `Neighbors` of interference; empty without that effect
    heavy: Ints
    slowdown: Floats

    def connect(self, effects: Mapping[str, Effect]) -> None:
        if isinstance(meter := effects.get("power"), Meter):
            meter.use_profiles()
        for name in _READ:
            setattr(self, name, effects.get(name, Stage()))
        self.price, self.carbon = _known_tariff(effects.get("price")), _known_tariff(effects.get("carbon"))
        if neighbors := getattr(effects.get("interference"), "neighbors", None):
            self.fraction, self.heavy, self.slowdown = neighbors.fraction, neighbors.heavy, neighbors.slowdown


def _known_tariff(tariff: Effect | None) -> KnownTariff:
    if isinstance(tariff, Tariff):
        return KnownTariff(is_on=True, steps=tariff._steps, ahead=tariff._ahead)
    return KnownTariff(steps=Steps.flat(0))


def effect_fields(workload: Workload, resources: tuple[str, ...]) -> dict[str, Any]:
    return history.history_fields(workload, resources) | {
        "history": address_of(history.observe_history),
        **dict.fromkeys(_READ, Stage()),
        **dict.fromkeys(("price", "carbon"), _known_tariff(None)),
        **dict.fromkeys(("fraction", "heavy", "slowdown"), ()),
    }


@inlined
def _share(amount: float, rest: float) -> float:
    return amount / (amount + rest) if amount > 0 else 0.0


@inlined
def _relative(value: float, usual: float) -> float:
    """0.5 at the usual value, and nearer to 1 the further above it. Either argument may be negative."""
    return 0.5 + math.copysign(_share(abs(value - usual), abs(usual)), value - usual) / 2


@compiled
def _show_tariff(observer: EffectsObserver, tariff: KnownTariff, choices: Choices, view: View, at: int) -> None:
    steps = tariff.steps
    usual = integral(steps, view.now - DAY, view.now) / DAY
    observer.values[at] = _relative(value_of(steps, step_at(steps, view.now)), usual)
    for place in range(choices.offered if tariff.ahead else 0):
        length = min(view.estimate[choices.offer[place]], tariff.ahead)
        mean = integral(steps, view.now, view.now + length) / length
        observer.values[PER_JOB * place + PRICE_AHEAD] = _relative(mean, usual)


@inlined
def _show_power(observer: EffectsObserver, meter: Meter, choices: Choices, view: View, first: int) -> None:
    values, model, readings, room = observer.values, meter.model, meter.readings, 0.0
    values[first + DRAWN] = min(1.0, readings.watts[readings.count - 1] / (model.node_count * model.max_watts))
    is_capped = meter.cap.function != 0 and budget_now(meter.cap, view) < math.inf
    if is_capped:
        room = max(0.0, headroom(meter.cap, view))
        values[first + HEADROOM] = room / budget_now(meter.cap, view) if room else 0.0
    elif meter.cap.function:
        values[first + HEADROOM] = 1.0
    for place in range(choices.offered):
        job, row = choices.offer[place], PER_JOB * place
        values[row + WATTS] = min(1.0, expected_watts(meter.profiles, job) / model.max_watts)
        values[row + CLAIM] = _share(planned_claim(meter.cap, view, job), room) if is_capped else 0.0


@inlined
def _show_failures(observer: EffectsObserver, choices: Choices, view: View, first: int) -> None:
    values, health, alarms = observer.values, cast(observer.failures, FailureEffect).health, 0
    for at in range(health.suspect_count):
        alarms += health.suspect_until[health.suspects[at]] >= view.now
    values[first + DOWN], values[first + ALARMS] = view.down / view.machine_size, _share(alarms, 1.0)
    rate = health.failures / (view.machine_size * max(view.now - view.origin, DAY))
    for place in range(choices.offered):
        job = choices.offer[place]
        values[PER_JOB * place + RISK] = -math.expm1(-rate * view.size[job] * view.estimate[job])


@inlined
def _show_network(observer: EffectsObserver, choices: Choices, view: View, first: int) -> None:
    values, slowed, heavy = observer.values, 0.0, 0
    for at in range(view.running_count):
        job = view.running[at]
        slowed += view.size[job] * _share(observer.slowdown[job] - 1, 1.0)
        heavy += view.size[job] * observer.heavy[job]
    values[first + SLOWED], values[first + HEAVY_SHARE] = slowed / view.machine_size, heavy / view.machine_size
    for place in range(choices.offered):
        job, row = choices.offer[place], PER_JOB * place
        values[row + COMMUNICATION], values[row + HEAVY] = observer.fraction[job], observer.heavy[job]


@compiled
def observe_effects(observer: EffectsObserver, choices: Choices, view: View) -> int:
    call_address(observer.history, observer, choices, view)
    values, first = observer.values, PER_JOB * len(choices.offer)
    for place in range(choices.offered):
        job = choices.offer[place]
        values[PER_JOB * place + RAN] = _share(view.ran_before[job], view.estimate[job])
    if observer.power.function:
        _show_power(observer, cast(observer.power, Meter), choices, view, first)
    if observer.price.is_on:
        _show_tariff(observer, observer.price, choices, view, first + PRICE)
    if observer.carbon.is_on:
        _show_tariff(observer, observer.carbon, choices, view, first + CARBON)
    if observer.failures.function:
        _show_failures(observer, choices, view, first)
    if len(observer.slowdown):
        _show_network(observer, choices, view, first)
    if observer.activities.function:
        transfers, wanted = cast(observer.activities, Activities).files.transfers, 0.0
        for at in range(transfers.count):
            wanted += transfers.demand[at]
        values[first + FILES] = _share(wanted, transfers.bandwidth)
    return 0


EFFECTS = Encoding(lambda *_: (PER_JOB, CONTEXT), observe_effects, EffectsObserver, effect_fields)
