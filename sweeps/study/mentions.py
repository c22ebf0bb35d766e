"""Which of the users' parts some keys of a study name."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from policies.learning.weights import names_weights, open_weights
from policies.registry import PRESETS, ROLES
from sim_engine.base.errors import InputError
from sim_engine.programs.declarations import DECLARED, PartName

_CHOSEN_BY_VALUE = (*ROLES, "preset", "metric", "feature", "reward")


def _texts(value: Any, with_keys: bool) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            if item is not None and item is not False:
                yield from _texts(key, False) if with_keys else ()
                yield from _texts(item, with_keys) if key != "label" else ()
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item, with_keys)


def _words(value: Any, with_keys: bool) -> set[str]:
    return set(re.findall(r"[a-z][a-z0-9_+-]*", " ".join(_texts(value, with_keys)).lower()))


def _needed_by(part: PartName) -> list[Any]:
    """What a preset sets, or the features and the settings of an agent."""
    if part.kind == "preset":
        return [PRESETS[part.name].settings] if part.name in PRESETS else []
    calls = DECLARED[part].calls if part.kind == "backfill" and part in DECLARED else ()
    return [call.options[key] for call in calls for key in ("features", "settings") if key in call.options]


def _needed_by_weights(keys: Any, folder: str | os.PathLike[str]) -> Iterator[Any]:
    for reference in filter(names_weights, _texts(keys, False)):
        with suppress(InputError):  # it is reported at its key
            weights = open_weights(reference, folder)
            yield [list(weights.features), [value for value in weights.settings.values() if not names_weights(value)]]


def mentioned_parts(keys: Any, among: Collection[PartName], folder: str | os.PathLike[str] = "") -> list[PartName]:
    """The parts that these keys and values name, directly or through a preset, an agent or weights, in a fixed order.

    A name that occurs with another meaning counts too. That costs a run at worst, and never reuses a wrong result.
    """
    sources, found = [keys], set[PartName]()
    for source in sources if among else ():
        values, every = _words(source, False), _words(source, True)
        new = {part for part in among if part.name in (values if part.kind in _CHOSEN_BY_VALUE else every)} - found
        sources += [*(keys for part in new for keys in _needed_by(part)), *_needed_by_weights(source, folder)]
        found |= new
    return sorted(found, key=lambda part: (part.kind == "metric", part))
