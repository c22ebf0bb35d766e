"""The `--set KEY=VALUE` changes of a command that replays once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from policies.registry import ROLES
from sim_engine.base.documents import parse_assignments
from sim_engine.base.overrides import split_keys
from sim_engine.effects.settings import Effects


class Assignments(NamedTuple):
    """Dotted keys, by what they change."""

    policy: dict[str, Any]
    effects: dict[str, Any]
    machine: dict[str, Any]
    others: dict[str, Any]


def split_assignments(assignments: Sequence[str]) -> Assignments:
    changes = {key.removeprefix("policy."): value for key, value in parse_assignments(assignments).items()}
    policy, changes = split_keys(changes, ROLES)
    effects, changes = split_keys(changes, Effects.model_fields)
    return Assignments(policy, effects, *split_keys(changes, {"machine"}))
