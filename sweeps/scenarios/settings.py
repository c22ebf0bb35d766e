"""A scenario's policy and effects, and the dotted keys under its `set`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import policies
from policies import Policy
from policies.registry import PRESETS, ROLES
from sim_engine.base.documents import BadKeyError, at_key, below_key
from sim_engine.base.errors import excerpt, suggest
from sim_engine.base.files import DataFile
from sim_engine.base.overrides import flatten, override, prefixed, split_keys
from sim_engine.effects.settings import Effects, effect_names
from sweeps.scenarios.change import Change
from sweeps.sites.records import SLURM
from sweeps.sites.replay import Options, SingleReplay


class DottedKeys(NamedTuple):
    """The keys under a scenario's `set`, by what they change."""

    policy: dict[str, Any]
    effects: dict[str, Any]
    machine: dict[str, Any]

    @classmethod
    def of(cls, change: Change) -> Self:
        keys: dict[str, Any] = {}
        for key, value in change.set.items():
            is_section = key.lower() == "machine" and isinstance(value, dict)
            keys |= prefixed("machine", value) if is_section else {key.removeprefix("policy."): value}
        policy, keys = split_keys(keys, ROLES)
        effects, keys = split_keys(keys, effect_names())
        machine = {key: keys.pop(key) for key in [*keys] if key.lower().startswith("machine.")}
        for key in keys:
            hint = suggest(key.partition(".")[0], [*ROLES, "machine", *effect_names()])
            if key.lower().partition(".")[0] in (*Options.model_fields, "add"):
                hint = "It must be the same for today and for every scenario, so give it with --set."
            elif key.lower() == "policy":
                hint = "Write 'policy' beside 'set', and not under it."
            elif key.lower() == "machine":
                hint = "Give the machine's keys one by one, as machine.max_running: 100."
            raise BadKeyError(("set", key), f"a scenario cannot set this key. {hint}")
        return cls(flatten(policy), effects, machine)


@dataclass(frozen=True)
class GivenSettings:
    """Today's policy and effects as they were given, to which a scenario adds its own keys."""

    policy: Policy
    settings: Mapping[str, Any]  # of the policy, without the defaults
    of_slurm: Mapping[str, Any]  # the site's changes to that preset
    effects: Effects  # not yet settled for a workload
    folder: Path  # where a scenario's relative paths begin
    files: dict[str, DataFile]  # that effects name. They travel with it, and are then found by their digests.
    _pinned: dict[str, Effects] = field(default_factory=dict)

    @classmethod
    def of(cls, replay: SingleReplay, folder: Path) -> Self:
        effects, files = replay.given_effects.pinned(Path())
        held = {file.digest: file for file in files}
        return cls(replay.policy, replay.given_settings, replay.site.settings, effects, folder, held)

    def policy_for(self, change: Change, of_slurm: Mapping[str, Any]) -> Policy:
        """`of_slurm` has the settings that the scenario changes through slurm.conf."""
        name, settings, keys = change.policy or self.policy.name, self.settings, DottedKeys.of(change).policy
        if name.lower() != self.policy.name.lower():
            if name.lower() not in PRESETS:
                raise BadKeyError(("policy",), f"there is no preset {excerpt(name)}. {suggest(name, PRESETS)}")
            settings = self.of_slurm if name.lower() == SLURM else {}
        elif not (of_slurm or keys):
            return self.policy
        if of_slurm and name.lower() != SLURM:
            problem = f"it changes Slurm's scheduler, but the site is replayed with the policy {name}"
            remedy = "Replay it with --policy slurm, or use the keys of 'set'"
            raise BadKeyError(("slurm" if change.slurm else "slurm_conf",), f"{problem}. {remedy}.")
        if name.lower() not in PRESETS:  # a file, whose stages the settings name
            name, settings = "easy", self.policy.settings
        with at_key("set" if keys else "slurm"):
            policy = policies.make(name, override(override(settings, of_slurm), keys))
        return policy if change.policy else replace(policy, name=self.policy.name)

    def effects_for(self, change: Change) -> Effects:
        if not (keys := DottedKeys.of(change).effects):
            return self.effects
        if (text := json.dumps(keys)) not in self._pinned:
            with below_key("set"), at_key():
                self._pinned[text], files = self.effects.changed(keys).pinned(self.folder)
            self.files.update({file.digest: file for file in files})
        return self._pinned[text]
