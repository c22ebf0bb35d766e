"""Writing values as Python expressions. Objects are taken apart as `pickle` would, but the result is plain source."""

import base64
import copyreg
import math
import re
import threading
import types
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sim_engine.programs.session.sources import import_path

MAX_BYTES = 32 << 20  # of one array or text

_LONGEST_INLINE = 200
_LOCKS = {type(threading.Lock()): "Lock", type(threading.RLock()): "RLock"}

# A stored file must run with every later release, so it carries its own helpers.
HELPERS = {
    "_filled": """def _filled(thing, state=None, items=(), pairs=(), set_state=None):
    for item in items:
        thing.append(item)
    for key, item in pairs:
        thing[key] = item
    if state is not None and set_state:
        set_state(thing, state)
    elif state is not None and {builtins}.hasattr(thing, "__setstate__"):
        thing.__setstate__(state)
    elif state is not None:
        own, slots = state if {builtins}.isinstance(state, {builtins}.tuple) else (state, None)
        for key, item in (own or {{}}).items():
            thing.__dict__[key] = item
        for key, item in (slots or {{}}).items():
            {builtins}.setattr(thing, key, item)
    return thing""",
    "_with": """def _with(thing, attributes):
    for key, item in attributes.items():
        {builtins}.setattr(thing, key, item)
    return thing""",
    "_from_bytecode": """def _from_bytecode(scope, python, fields):
    import sys, types
    if sys.version_info[:2] != python:
        raise RuntimeError("this function had no source, and its bytecode needs Python %d.%d" % python)
    def code(fields):
        constants = [code(item) if {builtins}.type(item) is {builtins}.dict else item for item in fields["co_consts"]]
        one_line = b"\\xe8\\x00" * ({builtins}.len(fields["co_code"]) // 2)
        return scope.__code__.replace(**{{**fields, "co_consts": (*constants,), "co_linetable": one_line}})
    cells = {builtins}.dict({builtins}.zip(scope.__code__.co_freevars, scope.__closure__ or ()))
    closure = [cells[name] for name in fields["co_freevars"]]
    return types.FunctionType(code(fields), scope.__globals__, closure=(*closure,))""",
}


class UnwritableError(Exception):
    """A value cannot be written as source. The text says what it is, and `names` are the globals that lead to it."""

    def __init__(self, what: str) -> None:
        super().__init__(what)
        self.names: list[str] = []


class Statement(NamedTuple):
    text: str
    origins: dict[int, tuple[str, int]]  # by the line of the text, from 1: the user's file and line


@dataclass
class _Expression:
    """An object that occurs twice in it, or inside itself, is given a name where it first occurs."""

    hint: str
    repeated: set[int] = field(default_factory=set)
    seen: dict[int, Any] = field(default_factory=dict)  # holding them keeps their ids apart
    names: dict[int, str] = field(default_factory=dict)


class ValueWriter(ABC):
    def __init__(self) -> None:
        self.imports: dict[str, str] = {}  # the aliases of modules
        self.statements: list[Statement] = []
        self.taken: dict[str, Any] = {name: object() for name in HELPERS}  # the file's global names, with their values
        self.written: dict[int, tuple[str, Any]] = {}  # by id: the objects that have a global name already
        self._helpers: set[str] = set()

    @abstractmethod
    def code(self, value: Any, hint: str) -> str | None:
        """The expression of a module, a function or a class, and None for anything else."""

    def add(self, text: str) -> None:
        self.statements.append(Statement(text, {}))

    def fresh(self, hint: str) -> str:
        stem = name = "_" + (re.sub(r"\W", "_", hint).strip("_") or "value")
        count = 1
        while name in self.taken:
            name = f"{stem}_{(count := count + 1)}"
        self.taken[name] = object()
        return name

    def module(self, name: str) -> str:
        if name not in self.imports:
            self.imports[name] = self.fresh(name)
        return self.imports[name]

    def helper(self, name: str) -> str:
        if name not in self._helpers:
            self._helpers.add(name)
            self.add(HELPERS[name].format(builtins=self.module("builtins")))
        return name

    def expression(self, value: Any, hint: str) -> str:
        """Source for a value, after adding the statements that it needs. Any new names are made from `hint`."""
        text = self._write(value, first := _Expression(hint))
        return self._write(value, _Expression(hint, first.repeated)) if first.repeated else text

    def short(self, value: Any, hint: str) -> str:
        """Like `expression`, for use inside a definition."""
        text = self.expression(value, hint)
        if len(text) <= _LONGEST_INLINE and ":=" not in text:
            return text
        self.add(f"{(name := self.fresh(hint))} = {text}")
        return name

    def _write(self, value: Any, within: _Expression) -> str:
        if (text := self._constant(value, within)) is not None:
            return text
        if id(value) in self.written:
            return self.written[id(value)][0]
        if text := self.code(value, within.hint):
            return text
        if id(value) in within.seen:
            within.repeated.add(id(value))
            return within.names.get(id(value), "...")
        within.seen[id(value)] = value
        if id(value) in within.repeated:
            within.names[id(value)] = self.fresh(within.hint)
        return self._object(value, within)

    def _constant(self, value: Any, within: _Expression) -> str | None:
        kind = type(value)
        if kind in (str, bytes) and len(value) > MAX_BYTES:
            raise UnwritableError(f"over {MAX_BYTES >> 20} MiB of data")
        if kind is float and not math.isfinite(value):
            return f"{self.module('math')}.nan" if math.isnan(value) else repr(value).replace("inf", "1e999")
        if kind is bytes and len(value) > _LONGEST_INLINE:
            return f"{self.module('base64')}.b64decode({base64.b64encode(value)!r})"
        if value is None or kind in (bool, int, float, str, bytes):
            return repr(value)
        if value is ...:
            return "..."
        if kind is tuple:
            return f"({self._listed(value, within)}{',' if len(value) == 1 else ''})"
        if isinstance(value, np.dtype) and value.kind in "biufcmMSUO":
            return f"{self.module('numpy')}.dtype({value.str!r})"
        return None

    def _listed(self, values: Any, within: _Expression) -> str:
        return ", ".join([self._write(item, within) for item in values])

    def _object(self, value: Any, within: _Expression) -> str:
        kind, name = type(value), within.names.get(id(value))

        def named(text: str) -> str:
            return f"({name} := {text})" if name else text

        if kind is list and not name:
            return f"[{self._listed(value, within)}]"
        if kind is dict and not name:
            entries = [f"{self._write(key, within)}: {self._write(item, within)}" for key, item in value.items()]
            return f"{{{', '.join(entries)}}}"
        if kind in (set, frozenset):
            members = sorted(value, key=repr)  # their own order differs from one process to the next
            return named(f"{self.module('builtins')}.{kind.__name__}([{self._listed(members, within)}])")
        if kind in _LOCKS:
            return named(f"{self.module('threading')}.{_LOCKS[kind]}()")
        if kind is np.ndarray and value.dtype.kind in "biufc":
            data, numpy = self._write(value.tobytes(), within), self.module("numpy")
            return named(f"{numpy}.frombuffer({data}, {value.dtype.str!r}).reshape({value.shape}).copy()")
        parts = _taken_apart(value)
        if isinstance(parts, str):
            if not (path := import_path(value, parts)):
                raise UnwritableError(f"the {kind.__name__} {parts}, which no module has")
            return named(f"{self.module(path[0])}.{path[1]}")
        make, arguments, state, items, pairs, set_state = (*parts, None, None, None, None)[:6]
        made = named(f"{self._write(make, within)}({self._listed(arguments, within)})")
        rest = {"state": state, "items": tuple(items or ()) or None, "pairs": tuple(pairs or ()) or None}
        given = [f"{key}={self._write(item, within)}" for key, item in rest.items() if item is not None]
        given += [f"set_state={self._write(set_state, within)}"] if set_state else []
        return f"{self.helper('_filled')}({made}, {', '.join(given)})" if given else made


def _taken_apart(value: Any) -> Any:
    kind = type(value)
    if kind in (list, dict):
        return kind, (), None, value if kind is list else None, value.items() if kind is dict else None
    if kind is types.MappingProxyType:
        return kind, (dict(value),)
    if kind is property:
        return kind, (value.fget, value.fset, value.fdel)
    if kind in (staticmethod, classmethod):
        return kind, (value.__func__,)
    try:
        reduce = copyreg.dispatch_table.get(kind)
        return reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception as error:
        raise UnwritableError(f"an object of the type {kind.__name__}") from error
