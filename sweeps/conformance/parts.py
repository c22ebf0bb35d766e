"""What a user's file defines, and the policy and effects with which each of those parts is replayed."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

import policies
from policies.learning.design import Design, split
from policies.learning.observations import ObservationSpec
from policies.learning.rollouts import RolloutPolicy, roll_out
from policies.learning.weights import new_weights
from policies.plugins import Plugin
from policies.registry import PRESETS, ROLES, STAGES
from policies.stage_settings import DEFAULT_STAGES
from policies.stages.source import reachable
from sim_engine import InputError
from sim_engine.base.errors import excerpt
from sim_engine.base.overrides import flatten, split_keys, top_key
from sim_engine.effects.registry import EFFECTS
from sim_engine.effects.settings import Effects
from sim_engine.programs.declarations import DECLARED, PartName
from sweeps.conformance.case import Case

EFFECT, FEATURE, METRIC, PRESET, REWARD = "effect", "feature", "metric", "preset", "reward"

_WINDOW = 16  # of the agents that try features and rewards


def parts_of(plugin: Plugin) -> list[PartName]:
    return [part for part, declaration in DECLARED.items() if declaration.program is plugin.program]


def words_in(plugin: Plugin) -> set[str]:
    """Every word of the file and of its own modules, among which are the names of the columns that it reads."""
    return {word.decode() for source in plugin.program.sources.values() for word in re.findall(rb"\w+", source)}


def functions_of(part: PartName) -> list[Callable[..., Any]]:
    """The user's functions that a part may call."""
    found = []
    for call in DECLARED[part].calls:
        for target in call.arguments:
            members = (
                inspect.getmembers(target) if inspect.isclass(target) else [("", getattr(target, "py_func", target))]
            )
            found += [member for _, member in members if inspect.isfunction(member)]
    return reachable(found)


class Changes:
    """The keys of `--set`. Each goes to the parts that can take it."""

    def __init__(self, keys: Mapping[str, Any], defined: list[PartName]) -> None:
        self._keys, self._used = flatten(keys), set[str]()
        self._off = {part.name: False for part in defined if part.kind == EFFECT}

    def _settings(self, base: Mapping[str, Any]) -> dict[str, Any]:
        chosen = {key: value for key, value in self._keys.items() if key in ROLES and key not in base}
        stages = DEFAULT_STAGES | {**base, **chosen}
        for key, value in self._keys.items():
            owner, _, name = key.rpartition(".")
            kind = STAGES.get(owner, {}).get(stages.get(owner, ""))
            if kind and any(item.name == name for item in kind.parameters):
                chosen[key] = value
        self._used |= chosen.keys()
        return chosen

    def policies_for(self, part: PartName) -> Iterator[policies.Policy]:
        """An effect must also work with a policy that keeps its reservations from pass to pass."""
        if part.kind == PRESET:
            yield policies.make(part.name, self._settings(flatten(PRESETS[part.name].settings)))
            return
        if part.kind == FEATURE:
            yield _following(part.name, self._settings({"backfill": "agent"}))
            return
        base = {part.kind: part.name} if part.kind in ROLES else {}
        yield policies.make("easy", base | (settings := self._settings(base)))
        if part.kind == EFFECT and "backfill" not in map(top_key, settings):
            yield policies.make("conservative", settings)

    def effects_for(self, part: PartName) -> dict[str, Any]:
        own = [part.name] if part.kind == EFFECT else []
        keys = split_keys(self._keys, [*Effects.model_fields, *own])[0]
        self._used |= keys.keys()
        return self._off | keys | dict.fromkeys(own, True)

    def check_all_used(self) -> None:
        for key in sorted(self._keys.keys() - self._used):
            raise InputError(
                f"--set {excerpt(key)} is no key of an effect, and no parameter of a part that is checked."
            )


def _following(feature: str, settings: Mapping[str, Any]) -> policies.Policy:
    """An agent that chooses the job with the highest value of a feature, so that its schedule shows that feature."""
    design = Design("kernel", (2,), ObservationSpec("jobs", _WINDOW, 1, features=(feature,)))
    layers = split(vector := np.zeros(design.size, np.float32), design.shapes)
    layers["scores.0.weight"][-1] = layers["scores.1.weight"][:, 0] = (1, -1)  # max(x, 0) - max(-x, 0)
    return policies.make(new_weights(feature, design, vector, {}, {}).reference(f"{feature}.safetensors"), settings)


def earn(reward: str, case: Case) -> None:
    """Pay a reward to an agent that chooses at random. It raises unless each value is a finite number."""
    agent = RolloutPolicy(Design("kernel", (1,), ObservationSpec("jobs", _WINDOW, 1)), None, {}, epsilon=1.0)
    roll_out(case.workload, agent, [reward], effects=case.effects)


def metrics_of(part: PartName) -> tuple[str, ...]:
    if part.kind == EFFECT:
        return tuple(metric.name for metric in EFFECTS[part.name].metrics)
    return (part.name,) if part.kind == METRIC else ()
