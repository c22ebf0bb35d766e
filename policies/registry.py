"""Every stage and preset by name, and the decorator that registers a built-in stage."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, TypeVar

from policies.parameters import StageParameter, declared_parameters
from sim_engine.base.errors import InputError
from sim_engine.combinations.rules import Needs, Rule
from sim_engine.effects.registry import forget_parts
from sim_engine.native import Stage
from sim_engine.programs.declarations import claim, forget_declarations

ORACLE = "oracle"  # how the name of a stage that knows the future begins

Build = TypeVar("Build", bound=Callable[..., Stage])


class Role(StrEnum):
    """What a stage does in a policy. The name is also its key in the settings and its field in `PolicyStages`."""

    ESTIMATE = auto()
    ORDER = auto()
    BACKFILL = auto()
    PLACE = auto()
    CORRECT = auto()
    ALLOCATE = auto()
    RESIZE = auto()
    MIGRATE = auto()
    SHARE = auto()
    THROTTLE = auto()
    TEST_RUNS = auto()


ROLES = tuple(role.value for role in Role)


@dataclass(frozen=True)
class StageKind:
    """One way to fill a role. `build` makes a fresh stage from the values of the parameters."""

    name: str
    summary: str
    parameters: tuple[StageParameter, ...]
    build: Callable[..., Stage]
    source: str  # the file that defines it
    rules: tuple[Rule, ...] = ()  # what it needs, excludes and leaves unused
    settings: Mapping[str, Any] = field(default_factory=dict)  # of an agent: the other stages that it was trained with

    def needed_stage(self, role: str) -> str | None:
        """The only stage in that role with which this one works, if it has such a rule."""
        needs = (rule.names for rule in self.rules if isinstance(rule, Needs) and isinstance(rule.names, str))
        return next((name.partition("=")[2] for name in needs if name.startswith(f"{role}=")), None)


@dataclass(frozen=True)
class Preset:
    name: str
    summary: str
    settings: Mapping[str, Any]
    source: str


STAGES: dict[str, dict[str, StageKind]] = {role: {} for role in ROLES}
PRESETS: dict[str, Preset] = {}
FEATURES: dict[str, Any] = {}  # this and the next hold what users declare in `learning.signals`
REWARDS: dict[str, Any] = {}

_TABLES: dict[str, dict[str, Any]] = {**STAGES, "preset": PRESETS, "feature": FEATURES, "reward": REWARDS}


def register_stage(role: Role, name: str, summary: str = "", rules: tuple[Rule, ...] = ()) -> Callable[[Build], Build]:
    """Register the decorated function, which builds a fresh stage, as one way to fill a role.

    The function's arguments are the stage's parameters. An argument whose type is a NamedTuple stands for the fields
    of that tuple, so that several stages can share parameters. The summary defaults to the first paragraph of the
    docstring. `rules` say what the stage needs, excludes and leaves unused.
    """

    def decorate(function: Build) -> Build:
        parameters: list[StageParameter] = []
        groups: dict[str, Any] = {}
        for item in declared_parameters(function):
            if isinstance(item.annotation, type) and issubclass(item.annotation, tuple):
                groups[item.name] = item.annotation
                parameters += declared_parameters(item.annotation)
            else:
                parameters.append(item)

        def build(**values: Any) -> Stage:
            grouped = {key: group._make(map(values.pop, group._fields)) for key, group in groups.items()}
            return function(**values, **grouped)

        text = summary or (inspect.getdoc(function) or "").partition("\n\n")[0].replace("\n", " ")
        register(STAGES[role], StageKind(name, text, tuple(parameters), build, function.__code__.co_filename, rules))
        return function

    return decorate


def register(table: dict[str, Any], entry: Any) -> None:
    """Add an entry, which has a `name` and a `source`, or replace one where `claim` allows that."""
    if not re.fullmatch(r"[a-z][a-z0-9_+-]*", entry.name):
        raise InputError(f"'{entry.name}' cannot be a name; use lower-case letters, digits, '_', '+' and '-'.")
    kind = next(kind for kind, known in _TABLES.items() if known is table)
    claim(kind, entry.name, entry.source, table[entry.name].source if entry.name in table else None)
    table[entry.name] = entry


def forget(source: str) -> None:
    """Remove all that one file has registered."""
    forget_declarations(source)
    forget_parts(source)
    for table in _TABLES.values():
        for name in [name for name, entry in table.items() if entry.source == source]:
            del table[name]
