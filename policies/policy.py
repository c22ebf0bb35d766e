"""A policy from the name of a preset, a Python file or an agent's weights."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from policies import plugins
from policies.learning.weights import Weights, names_weights, open_weights
from policies.registry import PRESETS, ROLES, STAGES
from policies.rules import combination_of, stage_parts
from policies.stage_settings import DEFAULT_STAGES, WEIGHTS, StageSettings, complete_settings
from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.base.overrides import flatten, override
from sim_engine.combinations.rules import Part
from sim_engine.programs.declarations import DECLARED, PartName, name_for, not_declared
from sim_engine.replay.initial_state import PolicyStages
from sim_engine.workloads.workload import Workload

if TYPE_CHECKING:
    from sim_engine.effects.settings import Effects

_AGENT = {"backfill": "agent"}


@dataclass(frozen=True)
class Policy:
    """A scheduling policy, as `make` returns it. One policy can serve any number of replays.

    Attributes:
        name: The preset or file that the policy was made from.
        settings: The name of each stage and the value of each parameter, under dotted keys.

    Example:
        >>> import schedlab
        >>> schedlab.make("sjf").settings
        {'estimate': 'limit', 'order': 'sjf', 'backfill': 'easy', 'backfill.depth': 1, 'backfill.order': 'queue'}
    """

    name: str
    settings: Mapping[str, Any]
    weights: Weights | None = field(default=None, compare=False, repr=False)  # those that the settings refer to

    @property
    def parts(self) -> list[Part]:
        """The stages with their rules, for the checker of combinations."""
        return stage_parts(self.settings)

    @property
    def title(self) -> str:
        """The name, with the users' stages that were put into a built-in preset, as in `easy with order=mine`."""
        is_built_in = self.name.lower() in PRESETS and PartName("preset", self.name.lower()) not in DECLARED
        chosen = [(key, str(value)) for key, value in self.settings.items() if is_built_in]
        own = [f"{key}={name}" for key, name in chosen if PartName(key.rpartition(".")[2], name) in DECLARED]
        return f"{self.name} with {' and '.join(own)}" if own else self.name

    def build(self) -> PolicyStages:
        """Build fresh stages for one run."""
        return StageSettings(self.settings).build()

    def warnings(self, workload: Workload, effects: "Effects | Mapping[str, Any] | None" = None) -> list[str]:
        """List the settings that change nothing here, what a search cannot see, and the effects' own notes.

        Args:
            workload: The workload that the policy is to replay.
            effects: The settings of the replay's effects, as `simulate` takes them.

        Example:
            >>> import schedlab
            >>> workload = schedlab.Workload.from_arrays(submit=[0], runtime=[60], size=[1], machine_size=4)
            >>> len(schedlab.make("easy", place="best-fit").warnings(workload))  # there are no nodes to choose from
            1
        """
        from sim_engine.effects.settings import read_effects  # a replay without effects never imports their keys

        settled = read_effects(effects or {}).settled(workload)
        combination = combination_of(self.settings, workload, settled)
        remarks = [*combination.remarks(of_effects=False), *combination.remarks(of_effects=True)]
        return [*settled.notes(workload), *(remark.text for remark in remarks)]


def make(name: str | os.PathLike[str] = "easy", settings: Mapping[str, Any] | None = None, /, **stages: Any) -> Policy:
    """Make a policy, and check all of its settings.

    Args:
        name: A preset, the path of a `.py` file that defines a policy, or the path of an agent's weights.
        settings: Changes under dotted or nested keys. Choosing another stage for a role drops the parameters that the
            preset gave to its own stage.
        stages: Further changes, one for each role, such as `order="sjf"`. A function or a class that you have
            decorated may stand for its name.

    Example:
        >>> import schedlab
        >>> policy = schedlab.make("easy", {"backfill.depth": 2}, order="wfp3")
        >>> policy.settings["order"], policy.settings["backfill.depth"]
        ('wfp3', 2)
    """
    name = _named(name, "the policy")
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"the policy is {excerpt(name)}; give the name of a preset, or the path of a file.")
    name = os.fspath(name)
    if name.endswith(".py"):
        base = plugins.policy_in(name)
    elif names_weights(name):
        base = _AGENT | {WEIGHTS: name}
    elif name.lower() in PRESETS:
        base = PRESETS[name.lower()].settings
    else:
        raise InputError(f"there is no policy {excerpt(name)}. {_instead_of(name)}")
    changes = {key: _named(value, key) for key, value in flatten({**(settings or {}), **stages}).items()}
    weights = None
    given = override(DEFAULT_STAGES | flatten(base), changes)
    if isinstance(given.get(WEIGHTS), str | os.PathLike):  # weights bring the settings that they were trained with
        weights = open_weights(path := os.fspath(given[WEIGHTS]))
        trained = {**DEFAULT_STAGES, **_AGENT, **weights.settings}
        given = override(trained, override(flatten(base), changes)) | {WEIGHTS: weights.reference(path)}
    elif (kind := STAGES["backfill"].get(str(given["backfill"]).lower())) and kind.settings:  # so does a wrapped agent
        given = override({**DEFAULT_STAGES, **kind.settings, "backfill": kind.name}, override(flatten(base), changes))
    return Policy(name, complete_settings(given), weights)


def _named(value: Any, key: str) -> Any:
    if callable(value := name_for(value, key)):
        raise InputError(f"{key} is {excerpt(getattr(value, '__name__', value))}. {not_declared(value)}")
    return value


def _instead_of(name: str) -> str:
    from policies.learning.algorithms import AGENTS  # only training needs the algorithms, which are slow to import

    if name.lower() in AGENTS:
        return f"That agent must be trained first: run `schedlab train --agent {name.lower()}`, and give its weights."
    roles = [role for role in ROLES if name in STAGES[role]]
    return f"It is a stage: use the policy easy and set {roles[0]}={name}." if roles else suggest(name, PRESETS)
