"""The policies that a study's `policy`, baselines and trials describe."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import policies
from policies.learning.weights import path_in
from sim_engine import InputError
from sim_engine.base.errors import excerpt
from sim_engine.base.overrides import override, split_keys
from sim_engine.effects.settings import effect_keys


class PolicyAndEffects(NamedTuple):
    """A trial or baseline of a replay study. Besides its policy, it may change the effects, machine and jobs."""

    policy: policies.Policy
    effect_changes: Mapping[str, Any]
    machine_changes: Mapping[str, Any]
    workload_changes: Mapping[str, Any]  # only a baseline has any

    @property
    def settings(self) -> dict[str, Any]:
        """All parts under dotted keys. This form is hashed, sent to workers and stored."""
        return {**self.policy.settings, **self.effect_changes, **self.machine_changes, **self.workload_changes}


def make_policy(entry: Mapping[str, Any], params: Mapping[str, Any] | None = None) -> PolicyAndEffects:
    """Build a study's `policy` or one of its baselines, changed by the parameters of a trial."""
    settings = override({key: value for key, value in entry.items() if key not in ("name", "label")}, params or {})
    name = str(settings.pop("policy", entry.get("name", "easy")))
    if name.endswith(".py"):
        raise InputError(f"list {excerpt(name)} under 'plugins', and choose its stages by name.")
    of_machine, settings = split_machine_keys(settings)
    of_workload, settings = split_keys(settings, {"workload"})
    changes = effect_keys(settings)
    policy = policies.make(name, {key: value for key, value in settings.items() if key not in changes})
    return PolicyAndEffects(policy, changes, of_machine, of_workload)


def split_machine_keys(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys that change the machine, and the others."""
    return split_keys(settings, {"machine"})


def baseline_label(entry: Mapping[str, Any]) -> str:
    """The baseline's own `label`, or else its preset followed by the settings that it changes."""
    changes = [f"{key}={path_in(str(value))}" for key, value in entry.items() if key not in ("name", "label")]
    return str(entry.get("label") or " ".join([path_in(str(entry.get("name", "easy"))), *changes]))
