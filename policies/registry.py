"""Every stage and preset by name."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from policies.parameters import Parameter
from sim_engine.base.errors import InputError
from sim_engine.native import Stage

# In the order of `PolicyStages`
ROLES = ("estimate", "order", "backfill", "place", "correct", "allocate", "resize", "migrate", "share", "throttle")
ORACLE = "oracle"  # how the name of a stage that knows the future begins


@dataclass(frozen=True)
class StageKind:
    """One way to fill a role. `build` makes a fresh stage from the values of the parameters."""

    name: str
    summary: str
    parameters: tuple[Parameter, ...]
    build: Callable[..., Stage]
    source: str  # the file that defines it
    needs_order: str | None = None  # the only order that it works with
    needs_correct: str | None = None  # the only correction that an estimate works with, which it then brings
    sizes_tasks: bool = False  # it does the work of an allocator


@dataclass(frozen=True)
class Preset:
    name: str
    summary: str
    settings: Mapping[str, Any]
    source: str


STAGES: dict[str, dict[str, StageKind]] = {role: {} for role in ROLES}
PRESETS: dict[str, Preset] = {}


def register(table: dict[str, Any], entry: StageKind | Preset) -> None:
    """Add an entry. A file may replace its own entries, as when it is edited and loaded again, but no other's."""
    if not re.fullmatch(r"[a-z][a-z0-9_+-]*", entry.name):
        raise InputError(f"'{entry.name}' cannot be a name; use lower-case letters, digits, '_', '+' and '-'.")
    if entry.name in table and table[entry.name].source != entry.source:
        raise InputError(f"the name '{entry.name}' is already taken by {table[entry.name].source}; choose another.")
    table[entry.name] = entry


def forget(source: str) -> None:
    """Remove all that one file has registered."""
    tables: list[dict[str, Any]] = [*STAGES.values(), PRESETS]
    for table in tables:
        for name in [name for name, entry in table.items() if entry.source == source]:
            del table[name]
