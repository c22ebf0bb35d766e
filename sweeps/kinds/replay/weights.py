"""The trained agents that a study names as policies."""

from pathlib import Path
from typing import Any

from policies.learning.weights import Weights, names_weights, open_weights
from policies.stage_settings import WEIGHTS
from sim_engine.base.documents import at_key
from sweeps.kinds.replay.schema import ReplayStudy
from sweeps.study.schema import Dimension


def pin_weights(study: ReplayStudy, folder: Path) -> tuple[ReplayStudy, tuple[Weights, ...]]:
    """Read the files, and add each one's digest to its name, so that a study is told apart by their content."""
    found: dict[str, Weights] = {}

    def pinned(setting: str, value: Any, *key: str | int) -> Any:
        is_preset = setting == ("policy" if key[0] == "space" else "name")
        if not ((is_preset and names_weights(value)) or (setting == WEIGHTS and isinstance(value, str))):
            return value
        with at_key(*key):
            weights = open_weights(value, folder)
        found[weights.digest] = weights
        return weights.reference(value)

    def pinned_policy(entry: dict[str, Any], *key: str | int) -> dict[str, Any]:
        return {setting: pinned(setting, value, *key) for setting, value in entry.items()}

    def pinned_dimension(name: str, dimension: Dimension) -> Dimension:
        choices = dimension.choices and tuple(pinned(name, value, "space", name) for value in dimension.choices)
        when = {
            other: tuple(pinned(other, value, "space", name, "when") for value in values)
            for other, values in dimension.when.items()
        }
        return dimension.model_copy(update={"choices": choices, "when": when})

    changes = {
        "policy": pinned_policy(study.policy, "policy"),
        "baselines": tuple(pinned_policy(entry, "baselines", at) for at, entry in enumerate(study.baselines)),
        "space": {name: pinned_dimension(name, dimension) for name, dimension in study.space.items()},
    }
    return study.model_copy(update=changes) if found else study, tuple(found[digest] for digest in sorted(found))
