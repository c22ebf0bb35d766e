"""A policy from a name and settings: checked, complete, and able to build its stages."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from policies import plugins
from policies.learning.defaults import AGENTS
from policies.learning.weights import Weights, names_weights, open_weights
from policies.orders.formula import formula_kind, looks_like_formula
from policies.parameters import SAME_ORDER
from policies.registry import ORACLE, PRESETS, ROLES, STAGES, StageKind
from policies.rules import stage_parts
from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.combinations.rules import Combination, Part
from sim_engine.core.state import Selector
from sim_engine.replay.initial_state import PolicyStages
from sim_engine.workloads.workload import Workload

if TYPE_CHECKING:
    from sim_engine.effects.settings import Effects

WEIGHTS = "backfill.weights"

_DEFAULTS = {"estimate": "limit", "order": "fcfs", "backfill": "easy"}  # other roles are absent unless chosen


@dataclass(frozen=True)
class Policy:
    """`settings` names each stage and every parameter's value, under dotted keys such as `backfill.depth`."""

    name: str
    settings: Mapping[str, Any]
    weights: Weights | None = field(default=None, compare=False, repr=False)  # that the settings refer to

    @property
    def parts(self) -> list[Part]:
        """The stages with their rules, for the checker of combinations."""
        return stage_parts(self.settings)

    def build(self, selector: Selector | None = None) -> PolicyStages:
        """Fresh stages. A `selector` takes the place of the policy's own."""
        given: dict[str, Any] = {"backfill": selector}
        stages = {role: given.get(role) or self._stage(role, role) for role in ROLES if role in self.settings}
        return PolicyStages._make(map(stages.get, ROLES))

    def warnings(self, workload: Workload, effects: "Effects | Mapping[str, Any] | None" = None) -> list[str]:
        """What has no effect in this combination, what a search does not know, and the effects' own notes."""
        from policies import combinations
        from sim_engine.effects.settings import read_effects

        combination = combinations.Combination(self.settings, workload, read_effects(effects or {}).settled(workload))
        remarks = [*combinations.policy_remarks(combination), *combinations.effect_remarks(combination)]
        return [*combination.effects.notes(workload), *(remark.text for remark in remarks)]

    def _stage(self, key: str, role: str) -> Any:
        kind = _kind(key, role, self.settings[key])
        values = {}
        for parameter in kind.parameters:
            inner = f"{key}.{parameter.name}"
            values[parameter.name] = value = self.settings[inner]
            if parameter.kind == "order":
                values[parameter.name] = None if value == SAME_ORDER else self._stage(inner, "order")
            elif parameter.kind == "estimate":
                values[parameter.name] = self._stage(inner, "estimate")
        return kind.build(**values)


def knows_the_future(settings: Mapping[str, Any]) -> bool:
    return any(
        isinstance(name, str) and name.partition("-")[0] == ORACLE for key, name in settings.items() if key != WEIGHTS
    )


class WithSelector(NamedTuple):
    """A policy with a selector that is in hand, for one run."""

    others: Policy
    selector: Selector

    @property
    def parts(self) -> list[Part]:
        return [part for part in self.others.parts if not part.key.startswith("backfill")]

    def build(self) -> PolicyStages:
        return self.others.build(self.selector)


def make(name: str | os.PathLike[str] = "easy", settings: Mapping[str, Any] | None = None, /, **stages: Any) -> Policy:
    """The preset `name`, or the policy in a `.py` file or in weights, changed by `settings` and keyword arguments.

        make("easy", {"backfill.depth": 2}, order="wfp3")

    Choosing another stage for a role drops the parameters that the preset gave to its own.
    """
    name = os.fspath(name)
    if name.endswith(".py"):
        base = plugins.policy_in(name)
    elif names_weights(name):
        base = {"backfill": "agent", WEIGHTS: name}
    elif name.lower() in PRESETS:
        base = PRESETS[name.lower()].settings
    else:
        raise InputError(f"there is no policy {excerpt(name)}. {_instead_of(name)}")
    changes, weights = flatten({**(settings or {}), **stages}), None
    given = override(override(_DEFAULTS, flatten(base)), changes)
    if isinstance(given.get(WEIGHTS), str | os.PathLike):  # they bring the settings that they were trained with
        weights = open_weights(path := os.fspath(given[WEIGHTS]))
        trained = override(_DEFAULTS, {"backfill": "agent", **weights.settings})
        given = override(trained, override(flatten(base), changes)) | {WEIGHTS: weights.reference(path)}
    if correction := _kind("estimate", "estimate", given["estimate"]).needs_correct:
        given.setdefault("correct", correction)
    complete: dict[str, Any] = {}
    for role in ROLES:
        if role in given:
            _resolve(role, role, given, complete)
    for key in sorted(given.keys() - complete.keys()):
        raise InputError(_unknown_key(key, complete))
    if (needed := STAGES["backfill"][complete["backfill"]].needs_order) not in (None, complete["order"]):
        raise InputError(f"backfill: {excerpt(complete['backfill'])} works with one order only. Set order={needed}.")
    if correction:
        _check_correction(correction, complete)
    if STAGES["backfill"][complete["backfill"]].sizes_tasks and "allocate" in complete:
        raise InputError(f"backfill: {excerpt(complete['backfill'])} sizes the tasks itself. Drop allocate.")
    if "resize" in complete and complete["backfill"] == "catbatch":
        raise InputError("resize starts jobs out of catbatch's turn, which voids its batches. Drop one of the two.")
    policy = Policy(name, complete, weights)
    Combination(policy.parts).check()
    return policy


def _check_correction(needed: str, complete: Mapping[str, Any]) -> None:
    """An estimate that brings its correction leaves nothing to choose there."""
    estimate = excerpt(complete["estimate"])
    if complete["correct"] != needed:
        raise InputError(f"correct: the estimate {estimate} works with one correction only. Set correct={needed}.")
    for parameter in STAGES["correct"][needed].parameters:
        if complete[key := f"correct.{parameter.name}"] != parameter.default:
            raise InputError(f"{key}: the estimate {estimate} chooses every request itself. Drop this key.")


def _instead_of(name: str) -> str:
    if name.lower() in AGENTS:
        return f"That agent must be trained first: run `schedlab train --agent {name.lower()}`, and give its weights."
    roles = [role for role in ROLES if name in STAGES[role]]
    return f"It is a stage: use the policy easy and set {roles[0]}={name}." if roles else suggest(name, PRESETS)


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Dotted keys from nested ones: `order: {name: weighted, size: 1}` sets `order` and `order.size`."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        dotted = prefix[:-1] if prefix and key == "name" else f"{prefix}{key}"
        flat |= flatten(value, f"{dotted}.") if isinstance(value, Mapping) else {dotted: value}
    return flat


def override(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes`, less the parameters of the stages that they replace."""
    replaced = tuple(f"{key}." for key, value in changes.items() if key in base and base[key] != value)
    return {key: value for key, value in base.items() if not key.startswith(replaced)} | dict(changes)


def _kind(key: str, role: str, name: Any) -> StageKind:
    if isinstance(name, str) and name.lower() in STAGES[role]:
        return STAGES[role][name.lower()]
    if role == "order" and isinstance(name, str) and looks_like_formula(name):
        try:
            return formula_kind(name)
        except InputError as error:
            raise InputError(f"{key}: {error}") from None
    own = " For one of your own, name its file in 'plugins' or --plugin." * (role in ("order", "estimate", "backfill"))
    raise InputError(f"{key}: there is no {role} {excerpt(name)}. {suggest(name, STAGES[role])}{own}")


def _resolve(key: str, role: str, given: Mapping[str, Any], complete: dict[str, Any]) -> None:
    kind = _kind(key, role, given[key])
    complete[key] = kind.name
    for parameter in kind.parameters:
        inner = f"{key}.{parameter.name}"
        value = given.get(inner, parameter.default)
        if value is None:
            raise InputError(f"{inner} has no value, and {excerpt(kind.name)} needs one. {_near(parameter.name, kind)}")
        if parameter.kind == "estimate":
            _resolve(inner, "estimate", {**given, inner: value}, complete)
        elif parameter.kind != "order":
            complete[inner] = value if value is parameter.default else parameter.check(inner, value)
        elif value == SAME_ORDER:
            complete[inner] = value
        else:
            _resolve(inner, "order", {**given, inner: value}, complete)


def _near(name: str, kind: StageKind) -> str:
    return f"Set it, or if '{name}' is misspelt: {kind.summary}" if kind.source == "formula" else "Set it."


def _unknown_key(key: str, complete: Mapping[str, Any]) -> str:
    owner, _, parameter = key.rpartition(".")
    if owner not in complete:
        return f"a policy has no setting {excerpt(key)}. {suggest(key, dict.fromkeys([*complete, *ROLES]))}"
    known = [other.rpartition(".")[2] for other in complete if other.rpartition(".")[0] == owner]
    hint = suggest(parameter, known) if known else "It takes none."
    return f"{key}: {owner} {excerpt(complete[owner])} has no parameter {excerpt(parameter)}. {hint}"
