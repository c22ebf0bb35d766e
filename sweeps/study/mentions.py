"""Which of the users' parts some keys of a study name."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from policies.registry import PRESETS, ROLES
from sim_engine.programs.declarations import PartName

_CHOSEN_BY_VALUE = (*ROLES, "preset", "metric")


def _words(value: Any, with_keys: bool) -> Iterator[str]:
    if isinstance(value, str):
        yield from re.findall(r"[a-z][a-z0-9_+-]*", value.lower())
    elif isinstance(value, Mapping):
        for key, item in value.items():
            if item is not None and item is not False:
                yield from _words(key, False) if with_keys else ()
                yield from _words(item, with_keys) if key != "label" else ()
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _words(item, with_keys)


def mentioned_parts(keys: Any, among: Collection[PartName]) -> list[PartName]:
    """The parts whose names occur among these keys and values, or in a preset that does, in a fixed order.

    A name that occurs with another meaning counts too. That costs a run at worst, and never reuses a wrong result.
    """
    sources, found = [keys], set[PartName]()
    for source in sources if among else ():
        values, every = set(_words(source, False)), set(_words(source, True))
        new = {part for part in among if part.name in (values if part.kind in _CHOSEN_BY_VALUE else every)} - found
        sources += [PRESETS[part.name].settings for part in new if part.kind == "preset" and part.name in PRESETS]
        found |= new
    return sorted(found, key=lambda part: (part.kind == "metric", part))
