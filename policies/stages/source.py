"""What can be told of a user's code without running it: the names that it uses, and the lines on which it does."""

import contextlib
import dis
import functools
import inspect
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from types import CodeType
from typing import Any, NamedTuple

_OUR_PACKAGES = ("schedlab", "policies", "sim_engine")
_PROBES = {"hasattr", "AttributeError"}  # code with these may read an attribute that it knows to be missing


class Read(NamedTuple):
    """An attribute that is read, and the variable that it is read from, if it is read straight from one."""

    attribute: str
    variable: str | None
    place: str


def with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_inner(constant)


@functools.lru_cache(1024)
def _reads_of(code: CodeType, file: str) -> tuple[Read, ...]:
    """Code from different files can be equal, so the file is part of the cache's key."""
    reads = []
    for part in with_inner(code):
        variable = None
        for step in dis.get_instructions(part):
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                line = (step.positions and step.positions.lineno) or part.co_firstlineno
                reads.append(Read(step.argval, variable, f"{file}, line {line}"))
            if step.opname != "EXTENDED_ARG":
                names = step.argval if isinstance(step.argval, tuple) else [step.argval]  # a step may load two
                variable = names[-1] if "LOAD_FAST" in step.opname or step.opname == "LOAD_DEREF" else None
    return tuple(reads)


def reads_in(function: Callable[..., Any]) -> tuple[Read, ...]:
    return _reads_of(function.__code__, function.__code__.co_filename)


def names_in(function: Callable[..., Any]) -> set[str]:
    """The global names and the attributes that a function uses."""
    return {name for code in with_inner(function.__code__) for name in code.co_names}


def certain_reads(function: Callable[..., Any], variable: str) -> list[Read]:
    """The public attributes that a function reads from a variable, unless it is prepared for their absence."""
    reads = () if names_in(function) & _PROBES else reads_in(function)
    return [read for read in reads if read.variable == variable and not read.attribute.startswith("_")]


@functools.cache
def _libraries() -> tuple[str, ...]:
    return tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def _is_users(function: Any, caller: Any) -> bool:
    is_ours = (function.__module__ or "").partition(".")[0] in _OUR_PACKAGES
    is_installed = function.__code__.co_filename.startswith(_libraries())
    return not is_ours and (function.__globals__ is caller.__globals__ or not is_installed)


def reachable(functions: Iterable[Callable[..., Any]]) -> list[Callable[..., Any]]:
    """These functions, and the user's own that they name, directly or through modules and classes."""
    found = list(functions)
    for function in found:
        names = names_in(function)
        named = [function.__globals__.get(name) for name in sorted(names)]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # it has no value yet
                named.append(cell.cell_contents)
        for item in named[:]:
            if inspect.ismodule(item) or inspect.isclass(item):
                named += [member for name, member in vars(item).items() if name in names or inspect.isclass(item)]
        for item in named:
            item = vars(item).get("py_func", item) if callable(item) and hasattr(item, "__dict__") else item
            if inspect.isfunction(item) and item not in found and _is_users(item, function):
                found.append(item)
    return found
