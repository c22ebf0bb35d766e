"""Who has declared each of the users' parts, such as a stage or a metric, and by which call.

A public function that registers parts is marked with `declares`, and its registry calls `claim` for each name. That is
all that a kind of part needs in order to be redefined in a notebook, and to travel from there into a study.
"""

import copy
import functools
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, cast

from sim_engine.base.errors import InputError
from sim_engine.programs.places import PACKAGES
from sim_engine.programs.recorded_view import MARK

SESSION = "<session>"  # the name of the policy file that stands for a notebook or a script

Function = TypeVar("Function", bound=Callable[..., Any])


class PartName(NamedTuple):
    kind: str  # a stage's role, "preset", "effect" or "metric"
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class Call(NamedTuple):
    arguments: tuple[Any, ...]
    options: dict[str, Any]


@dataclass(eq=False)
class Declaration:
    """`order(name="mine")(function)` is a declaration of two calls."""

    function: Callable[..., Any] | None  # None if the part was registered in another way
    calls: tuple[Call, ...]
    file: str  # from which the last call came
    module: str
    program: Any = None  # the policy file that was loading, if any
    line: int = 0  # of that file's top-level statement
    sources: dict[PartName, str] = field(default_factory=dict)  # its parts, each with the file that defines it

    def repeat(self) -> None:
        """Make the declaration again."""
        step: Any = self.function and self.function.__wrapped__  # type: ignore[attr-defined]
        with _making(self):
            for call in self.calls:
                step = step(*call.arguments, **call.options)


class _Thread(threading.local):
    making: Declaration | None = None


DECLARED: dict[PartName, Declaration] = {}
"""The users' parts that are registered now."""

_thread = _Thread()
_loans: list[dict[PartName, Declaration]] = []


@contextmanager
def _making(declaration: Declaration) -> Iterator[None]:
    before, _thread.making = _thread.making, declaration
    try:
        yield
    finally:
        _thread.making = before


def _from_caller(function: Callable[..., Any] | None, calls: tuple[Call, ...]) -> Declaration:
    caller = sys._getframe(2)
    declaration = Declaration(function, calls, caller.f_code.co_filename, str(caller.f_globals.get("__name__")))
    for frame, line in traceback.walk_stack(caller):
        if frame.f_code.co_name == "<module>" and (program := frame.f_builtins.get(MARK)):
            declaration.program, declaration.line = program, line
        elif frame.f_code.co_name == "<module>" and _is_ours(str(frame.f_globals.get("__name__"))):
            break
    return declaration


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] in PACKAGES


def declares(function: Function) -> Function:
    """Record the calls of a function that registers parts, or that returns a decorator which does."""

    def recording(step: Callable[..., Any], earlier: tuple[Call, ...]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            kept = Call(tuple(map(_as_it_is_now, arguments)), {key: _as_it_is_now(own) for key, own in options.items()})
            with _making(declaration := _from_caller(public, (*earlier, kept))):
                result = step(*arguments, **options)
            return recording(result, declaration.calls) if callable(result) and not declaration.sources else result

        return call

    public = functools.wraps(function)(recording(function, ()))
    return cast(Function, public)


def _as_it_is_now(value: Any) -> Any:
    return copy.copy(value) if isinstance(value, dict | list) else value


def is_session(path: str | os.PathLike[str]) -> bool:
    return os.path.basename(path).startswith(SESSION[:-1])


def declaring_file() -> str:
    """The file from which the declaration that is under way was called."""
    assert _thread.making
    return _thread.making.file


def claim(kind: str, name: str, source: str, holder: str | None) -> None:
    """Raise unless the file `source` may register this name. `holder` is the file that has it now, if any.

    A file may replace its own parts, as when it is edited and loaded again. Each cell of a notebook counts as a file of
    its own, so what a cell or a script has declared may be replaced by anyone.
    """
    part, new = PartName(kind, name), _thread.making or _from_caller(None, ())
    earlier = DECLARED.get(part)
    gives_way = earlier and not earlier.program and (earlier.module == "__main__" or _loans)
    if holder not in (None, source) and not gives_way:
        raise InputError(f"the name '{name}' is already taken by {holder}; choose another.")
    new.sources[part] = source
    if new.program or not _is_ours(new.module):
        DECLARED[part] = new


def name_for(value: Any, where: str) -> Any:
    """The name of a declared function or class, which may stand for it. Any other value is returned as it is.

    `where` says in a message where the value was given.
    """
    if not DECLARED or isinstance(value, str | int | float | dict | list | None):
        return value
    if len(names := {part.name for part in _parts_of(value)}) == 1:
        return names.pop()
    for part in _parts_of(type(value)):
        key = part.name if part.kind == "effect" else part.kind
        raise InputError(
            f"{where} is an object of the class {type(value).__name__}, but each replay makes its own. Give the name "
            f"'{part.name}', and each parameter under a key such as '{key}.PARAMETER'."
        )
    return value


def _parts_of(value: Any) -> list[PartName]:
    made = {part: item.calls[-1].arguments for part, item in DECLARED.items() if item.calls}
    return [part for part, arguments in made.items() if any(own is value for own in arguments)]


def not_declared(value: Any) -> str:
    """The remedy for a function or a class that has no name as a part."""
    if _parts_of(value):
        return "It is declared under several names, so give one of those."
    return "Declare it with a decorator such as @schedlab.order or @schedlab.metric, and give its latest definition."


def forget_declarations(source: str) -> None:
    for part in [part for part, declaration in DECLARED.items() if declaration.sources[part] == source]:
        del DECLARED[part]


@contextmanager
def lending_names() -> Iterator[None]:
    """Let policy files take the names of this process's own parts. Those that are free afterwards are given back."""
    _loans.append({part: item for part, item in DECLARED.items() if item.function and not item.program})
    try:
        yield
    finally:
        for declaration in dict.fromkeys(item for part, item in _loans.pop().items() if part not in DECLARED):
            declaration.repeat()
