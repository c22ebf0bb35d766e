"""Expensive hours, for the stages that act in them. The parameter `carbon` chooses the effect that defines them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

from sim_engine.combinations.rules import Caution, Combination, Needs, Part, Rule
from sim_engine.effects.energy.steps import Steps

ByCarbon = Annotated[bool, "Whether hours count as expensive by their carbon, and not by their price."]


def expensive_hours(effects: Mapping[str, Any], carbon: bool) -> Steps:
    return effects["carbon" if carbon else "price"].expensive_hours()


def expensive_hours_rules(key: str, if_flat: str, is_used: Callable[[Part], bool] = lambda _: True) -> Iterator[Rule]:
    """A refusal names the stage's parameter `key`. `if_flat` says what happens if all hours are equally expensive."""
    for name in ("price", "carbon"):

        def is_chosen(own: Part, _: Combination, name: str = name) -> bool:
            return is_used(own) and own["carbon"] == (name == "carbon")

        remedy = f"Turn it on, as with --set {name}.off_peak=100 --set {name}.peak=300."
        yield Needs(name, "that effect says which hours are expensive", remedy, key, when=is_chosen)
        problem = f"{if_flat}, since the {name} is the same at all hours"
        yield Caution(problem, given=f"constant {name} values", when=is_chosen)
