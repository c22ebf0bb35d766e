"""The `--set KEY=VALUE` changes of a command that replays once."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from policies.policy import flatten
from policies.registry import ROLES
from sim_engine import InputError
from sim_engine.base.documents import parse_assignments
from sim_engine.effects.settings import effect_keys


class Assignments(NamedTuple):
    """Dotted keys, by what they change."""

    policy: dict[str, Any]
    effects: dict[str, Any]
    machine: dict[str, Any]
    others: dict[str, Any]


def split_assignments(assignments: Sequence[str]) -> Assignments:
    changes = {key.removeprefix("policy."): value for key, value in parse_assignments(assignments).items()}
    policy = {key: changes.pop(key) for key in list(changes) if key.partition(".")[0] in ROLES}
    effects = {key: changes.pop(key) for key in effect_keys(changes)}
    machine = {key: changes.pop(key) for key in list(changes) if key.partition(".")[0].lower() == "machine"}
    return Assignments(policy, effects, machine, changes)


def nested(changes: Mapping[str, Any], last_wins: bool = False) -> dict[str, Any]:
    """The mappings that dotted keys stand for. With `last_wins`, a whole value replaces the keys set before it."""
    keys: dict[str, Any] = {}
    for dotted, value in flatten(changes).items():
        *path, last = parts = dotted.split(".")
        inner = keys
        for part in path:
            inner = inner.setdefault(part, {}) if isinstance(inner, dict) else inner
        if not isinstance(inner, dict) or (last in inner and not last_wins):
            raise InputError(f"--set {dotted}: '{parts[0]}' is set twice. Give all its keys in one way.")
        inner[last] = value
    return keys
