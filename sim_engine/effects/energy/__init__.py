"""The power that the machine draws, caps on it, and what its energy costs and emits."""

from sim_engine.combinations.features import SHARED_NODES
from sim_engine.combinations.rules import Combination, Conflicts, Needs, Part, Trait, Unused
from sim_engine.effects.kind import EffectKind
from sim_engine.metrics.definitions import Metric


def needs_power(reason: str) -> Needs:
    return Needs("power", reason, "Turn it on, as with --set power.node_watts=300.")


def _has_cap(power: Part, _: Combination) -> bool:
    return power["cap"] is not None or power["peak_cap"] is not None or bool(power["cap_file"])


def _rates(keys: str, metric: Metric) -> EffectKind:
    name = keys.lower()
    rules = (
        needs_power("it weighs the energy that the machine draws"),
        Trait("no effect on run times"),
        Trait(f"constant {name} values", when=lambda own, _: not own["file"] and own["peak"] == own["off_peak"]),
    )
    return EffectKind(name, f"{__name__}.rates:{keys}", f"{__name__}.rates:{keys}.build", (metric,), rules)


POWER = EffectKind(
    "power",
    keys=f"{__name__}.power:Power",
    build=f"{__name__}.power:Power.build",
    metrics=(
        Metric("energy_joules", "J", "integral of the machine's power", "sum"),
        Metric("peak_watts", "W", "maximum of the machine's power", "max"),
        Metric("time_above_cap", "s", "time for which power exceeds the cap", "sum"),
        Metric("cap_excess_watts", "W", "maximum of power - cap, or 0", "max"),
        Metric("power_accuracy", "", "mean of min(guess, draw) / max(guess, draw)", maximize=True),
    ),
    rules=(
        Conflicts(SHARED_NODES, "only whole nodes can be switched off", key="off_after"),
        Trait("no effect on run times"),
        Trait("a power cap", when=_has_cap),
        Trait("planning with estimates", when=_has_cap),
        Unused("there is no throttle", unless="throttle", keys=("static_share", "cpu_bound")),
        Unused("there is no cap", unless="a power cap", keys=("margin", "cap_announced")),
        Unused("there is no cap", unless=("a power cap", "a reader of power profiles"), keys="profiles"),
    ),
)
PRICE = _rates("Price", Metric("energy_cost", "", "integral of power * price", "sum"))
CARBON = _rates("Carbon", Metric("carbon_kg", "kg", "integral of power * carbon intensity", "sum"))
