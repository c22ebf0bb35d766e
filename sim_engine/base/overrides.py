"""Changing settings by dotted keys, such as `backfill.depth=2` from `--set`, a search space or a baseline.

Settings come in two forms. Flat settings map dotted keys to values, and `override` changes them. Nested content is
what a YAML file holds, and `assign` changes it. `flatten` and `nested` convert between the two.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from sim_engine.base.documents import BadKeyError, Key
from sim_engine.base.errors import InputError

Expand = Callable[[Any, list[str], str], Any]
"""`expand(value, key, next_part)` writes out the shorthand at `key`, so that its part `next_part` can be set."""


def top_key(dotted: object) -> str:
    """The first part of a dotted key, in lower case."""
    return str(dotted).partition(".")[0].lower()


def split_keys(settings: Mapping[str, Any], names: Collection[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings whose top key is one of `names`, and the other settings."""
    chosen = {key: value for key, value in settings.items() if top_key(key) in names}
    return chosen, {key: value for key, value in settings.items() if key not in chosen}


def prefixed(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings with `name.` in front of each key."""
    return {f"{name}.{key}": value for key, value in settings.items()}


def unprefixed(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings whose keys begin with `name.`, without that prefix."""
    return {key.removeprefix(f"{name}."): value for key, value in settings.items() if key.startswith(f"{name}.")}


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flat settings from nested ones: `order: {name: weighted, size: 1}` sets `order` and `order.size`."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        dotted = prefix[:-1] if prefix and key == "name" else f"{prefix}{key}"
        flat |= flatten(value, f"{dotted}.") if isinstance(value, Mapping) else {dotted: value}
    return flat


def override(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Change flat settings. A key that gets another value loses the keys below it: a new order drops `order.size`."""
    replaced = tuple(f"{key}." for key, value in changes.items() if key in base and base[key] != value)
    return {key: value for key, value in base.items() if not key.startswith(replaced)} | dict(changes)


def nested(changes: Mapping[str, Any], last_wins: bool = False) -> dict[str, Any]:
    """The content that dotted keys stand for. Unless `last_wins`, no key may be set both whole and by its parts."""
    flat = flatten(changes)
    content: dict[str, Any] = {}
    for dotted, value in flat.items():
        if not last_wins and unprefixed(dotted, flat):
            raise InputError(f"--set {dotted}: it is set twice, as a whole and by its keys. Give it in one way.")
        assign(content, [top_key(dotted), *dotted.split(".")[1:]], value)
    return content


def override_sections(
    content: Mapping[str, Any], changes: Mapping[str, Any], sections: Collection[str]
) -> dict[str, Any]:
    """Change content whose `sections` can be on or off, as effects can. The order of the changes does not matter.

    `NAME.KEY`, a mapping or `true` turns a section on and keeps its other keys. `false` turns it off, to None.
    """
    changed = dict(content)
    # Whole sections come first, then single keys, and last the changes that turn a section off.
    for dotted, value in sorted(changes.items(), key=lambda item: 1 if "." in str(item[0]) else 2 * (item[1] is False)):
        name, dot, key = str(dotted).lower().partition(".")
        if name in sections and not dot and isinstance(value, bool):
            value = {} if value else None
        if dot or isinstance(value, Mapping):
            earlier = changed[name] if isinstance(changed.get(name), dict) else {}
            value = earlier | ({key: value} if dot else {str(inner).lower(): item for inner, item in value.items()})
        changed[name] = value
    return changed


def assign(content: dict[str, Any], parts: Sequence[str], value: Any) -> None:
    """Set the key with these parts in nested content."""
    holder, place, _ = locate(content, parts)
    holder[place] = value


def locate(
    content: dict[str, Any], parts: Sequence[str], expand: Expand | None = None, dotted_names: bool = False
) -> tuple[Any, Any, Key]:
    """Return the mapping or list that holds a key, the key's place in it, and the whole key.

    A part matches a key in any letter case, or is an index in a list. Missing mappings on the way are added, and the
    others are copied, because a YAML alias may share them. With `dotted_names`, several parts may together spell a
    name that the content has, such as the user `j.doe`.
    """
    key = list(parts)
    holder: Any = content
    depth = 0
    while True:
        if dotted_names and isinstance(holder, dict) and key[depth] not in holder:
            stops = [stop for stop in range(depth + 2, len(key) + 1) if ".".join(key[depth:stop]) in holder]
            if stops:
                key[depth : stops[-1]] = [".".join(key[depth : stops[-1]])]
        place = _place_in(holder, key, depth)
        depth += 1
        if depth == len(key):
            return holder, place, tuple(key)
        inner = holder.get(place) if isinstance(holder, dict) else holder[place]
        if expand:
            inner = expand(inner, key[:depth], key[depth])
        holder[place] = inner.copy() if isinstance(inner, dict | list) else inner or {}
        holder = holder[place]


def _place_in(holder: Any, key: list[str], depth: int) -> Any:
    part = key[depth]
    if isinstance(holder, list) and re.fullmatch(r"\d{1,9}", part) and int(part) < len(holder):
        return int(part)
    if isinstance(holder, dict):
        return part if part in holder else next((name for name in holder if str(name).lower() == part.lower()), part)
    raise BadKeyError((), f"--set {'.'.join(key)}: '{'.'.join(key[:depth])}' has no part '{part}'. Set it whole.")
