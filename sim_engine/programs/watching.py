"""Answering a program's questions from its record, by standing in for the functions that ask them.

Anybody else who calls those functions meanwhile gets the real ones. A file that Python opens by another way cannot be
swapped for its copy, so an audit hook records it, and refuses it once it has changed.
"""

import functools
import inspect
import os
import sys
import types
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sim_engine.programs.recorded_view import RecordedView, caller
from sim_engine.programs.stand_ins import STAND_INS, StandIn, never_cache, only_reads, open_log

_AUDITED = {"open", "os.mkdir", "os.rename", "os.system", "subprocess.Popen"}

_depth = 0
_replaced: dict[tuple[str, str], tuple[Any, str, Any]] = {}  # the owner, the attribute and the real function
_unwatched_modules: set[str] = set()


class _Watched:
    """Like a built-in function, it is no method where a class holds it."""

    def __init__(self, real: Any, stand_in: StandIn) -> None:
        functools.update_wrapper(self, real, updated=())
        self._real, self._stand_in = real, stand_in

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        view = caller("logging" if self._stand_in is open_log else "") if _depth else None
        if view or self._stand_in is never_cache:  # which Numba calls, and Numba acts for nobody
            return self._stand_in(view, self._real, *arguments, **options)
        return self._real(*arguments, **options)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return types.MethodType(self, instance) if instance is not None and inspect.isfunction(self._real) else self


_watched = functools.cache(_Watched)


def _import(view: RecordedView, real: Any, *arguments: Any, **options: Any) -> Any:
    """Record a library that another library imports on the program's behalf."""
    module = real(*arguments, **options)
    watch_new_libraries()
    return module


_STAND_INS = STAND_INS | {"builtins": STAND_INS["builtins"] | {"__import__": _import}}


def watch_new_libraries() -> None:
    """Stand in for the functions of those that have been imported since the last call."""
    for module in _unwatched_modules & sys.modules.keys():
        for name, stand_in in _STAND_INS[module].items():
            kind, _, attribute = name.rpartition(".")
            owner = getattr(sys.modules[module], kind, None) if kind else sys.modules[module]
            if (module, name) not in _replaced and owner and (real := getattr(owner, attribute, None)):
                _replaced[module, name] = owner, attribute, real
                setattr(owner, attribute, _watched(real, stand_in))
        if all((module, name) in _replaced for name in _STAND_INS[module]):
            _unwatched_modules.discard(module)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not (_depth and event in _AUDITED and (view := caller())):
        return
    match event, arguments:
        case "open", (path, mode, flags) if not isinstance(path, int):
            if not only_reads(flags):
                view.note_output(os.fsdecode(path), is_whole=bool(flags & (os.O_TRUNC | os.O_EXCL)))
            elif mode is not None and (key := view.key_of(path)):  # `os.open` gives no mode, and has a stand-in
                view.record.require_in_place(key)
        case "os.mkdir", (path, *_):
            view.note_output(os.fsdecode(path), is_whole=False, is_folder=True)
        case "os.rename", (_, path, *_):
            view.note_output(os.fsdecode(path), is_whole=True)
        case ("os.system", (command,)) | ("subprocess.Popen", (_, command, *_)):
            view.note_command(command if isinstance(command, list) else [command])


@functools.cache
def start_auditing() -> None:
    sys.addaudithook(_audit)  # a hook cannot be removed


@contextmanager
def watching() -> Iterator[None]:
    global _depth
    _depth += 1
    try:
        if _depth == 1:
            _unwatched_modules.update(_STAND_INS)
            watch_new_libraries()
        yield
    finally:
        _depth -= 1
        if not _depth:
            _unwatched_modules.clear()
            while _replaced:
                setattr(*_replaced.popitem()[1])
