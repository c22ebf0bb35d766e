"""What the stages share that act in dear hours. Their parameter `carbon` chooses the effect that defines those."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sim_engine.combinations.rules import Caution, Combination, Needs, Part, Rule
from sim_engine.effects.energy.steps import Steps


def dear_hours(effects: Mapping[str, Any], carbon: bool) -> Steps:
    return effects["carbon" if carbon else "price"].dear()


def dear_hours_rules(key: str, if_flat: str, is_used: Callable[[Part], bool] = lambda _: True) -> Iterator[Rule]:
    """A refusal names the stage's parameter `key`. `if_flat` says what happens if all hours are equally dear."""
    for name in ("price", "carbon"):

        def is_chosen(own: Part, _: Combination, name: str = name) -> bool:
            return is_used(own) and own["carbon"] == (name == "carbon")

        remedy = f"Turn it on, as with --set {name}.off_peak=100 --set {name}.peak=300."
        yield Needs(name, "that effect says which hours are dear", remedy, key, when=is_chosen)
        yield Caution(
            f"{if_flat}, since the {name} is the same at all hours", given=f"constant {name} values", when=is_chosen
        )
