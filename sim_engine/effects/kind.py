"""The declaration of an effect: all that the rest of schedlab has to know about it."""

import functools
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sim_engine.combinations.rules import Rule
from sim_engine.metrics.definitions import Metric


@dataclass(frozen=True)
class EffectKind:
    """One effect. `keys`, `build` and the values of `shared` are objects, or their names as `module:attribute`.

    Every replay reads the metrics of all effects. Built-in effects therefore give names, so that a replay imports the
    settings and the compiled code of only those that it uses.
    """

    name: str
    keys: Any  # its subclass of `EffectSection`
    build: Any = None  # `build(keys, context)` makes the compiled `Effect` for one run; None if a shared one suffices
    metrics: tuple[Metric, ...] = ()  # its compiled effects must give each a value, which may be NaN
    rules: tuple[Rule, ...] = ()
    shared: Mapping[str, Any] = field(default_factory=dict)
    """By name, `make(context)` for each compiled effect that several kinds use. One is made, and is called first."""
    source: str = ""  # the user's file that defines it


@functools.cache
def resolve(reference: Any) -> Any:
    """The object that a field of `EffectKind` holds or names."""
    return pkgutil.resolve_name(reference) if isinstance(reference, str) else reference
