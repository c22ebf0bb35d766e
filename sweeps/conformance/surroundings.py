"""What a user's code keeps outside `self`, and the clocks that it can read."""

import datetime
import hashlib
import inspect
import itertools
import pickle
import time
import types
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from policies.plugins import Plugin
from policies.stages.source import names_in
from sweeps.conformance.parts import functions_of, parts_of

_CLOCKS = ("time", "monotonic", "perf_counter", "process_time")


def namespaces(plugin: Plugin) -> list[dict[str, Any]]:
    return [vars(module) for module in (plugin.program.main, *plugin.program.modules.values()) if module]


def outer_values(plugin: Plugin, functions: Iterable[Callable[..., Any]] | None = None) -> Iterator[tuple[str, Any]]:
    """The data in the file's global variables, classes and closures, or those that these functions may use."""
    spaces = namespaces(plugin)
    named = [item for space in spaces for item in space.items() if not item[0].startswith("__")]
    owners = [
        item for _, item in named if inspect.isclass(item) and item.__module__ in [own["__name__"] for own in spaces]
    ]
    named += [(f"{owner.__name__}.{name}", item) for owner in owners for name, item in vars(owner).items()]
    if functions is None:
        functions = [function for part in parts_of(plugin) for function in functions_of(part)]
    else:
        used = {name for function in functions for name in names_in(function)}
        named = [(name, item) for name, item in named if used.issuperset(name.split("."))]
    for function in functions:
        with suppress(ValueError):  # a variable of the closure is not set yet
            yield from _data(inspect.getclosurevars(function).nonlocals.items())
    yield from _data(named)


def _data(named: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    return ((name, item) for name, item in named if not (callable(item) or inspect.ismodule(item) or "__" in name))


def fingerprints(plugin: Plugin) -> dict[str, bytes]:
    """A hash of each of those values, by which a change shows."""
    found = {}
    for name, value in outer_values(plugin):
        try:
            content = pickle.dumps(value)
        except Exception:  # whatever a user's object raises
            content = repr(getattr(value, "__dict__", value)).encode(errors="replace")
        found[name] = hashlib.sha256(content).digest()
    return found


def distort_clocks(plugin: Plugin) -> None:
    """Give the file's own modules clocks that jump by hours at every reading. Nobody else sees those."""
    readings = itertools.accumulate(itertools.cycle((40_009.37, 7.13, 15_013.71)), initial=time.time() + 1e7)
    clocks: dict[str, Any] = {name: lambda: next(readings) for name in _CLOCKS}
    clocks |= {f"{name}_ns": lambda: int(1e9 * next(readings)) for name in _CLOCKS}

    class Later(datetime.datetime):
        @classmethod
        def now(cls, tz: Any = None) -> Any:
            return datetime.datetime.fromtimestamp(next(readings), tz)

    stand_ins = {id(getattr(time, name)): clock for name, clock in clocks.items()}
    stand_ins[id(datetime.datetime)] = Later
    stand_ins[id(time)] = types.SimpleNamespace(**vars(time) | clocks)
    stand_ins[id(datetime)] = types.SimpleNamespace(**vars(datetime) | {"datetime": Later})
    for space in namespaces(plugin):
        space.update({name: stand_ins[id(value)] for name, value in space.items() if id(value) in stand_ins})
