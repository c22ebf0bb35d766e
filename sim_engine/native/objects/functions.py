"""Compiling a user's function or method for the arguments that the engine gives it."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

from numba import types
from numba.core import cgutils, event
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import intrinsic, register_jitable

from sim_engine.native.layout import WORD
from sim_engine.native.objects.calls import USERS_OPTIONS, call_compiled, jitted
from sim_engine.native.objects.fields import ObjectType, read_attribute


class CompileError(Exception):
    """Numba's message about the function that is the second argument. It passes through Numba's callers unchanged."""


def allow_compiled_calls(namespace: dict[str, Any]) -> None:
    """Let compiled stages call the plain functions that a user's module defines."""
    for helper in list(namespace.values()):
        if inspect.isfunction(helper) and helper.__globals__ is namespace:
            register_jitable(**USERS_OPTIONS)(helper)


class _IndexChecker(event.Listener):
    def __init__(self, files: Collection[str]) -> None:
        self._files = files

    def on_start(self, news: Any) -> None:
        if (function := news.data["dispatcher"]).py_func.__code__.co_filename in self._files:
            function.targetoptions["boundscheck"] = True

    def on_end(self, news: Any) -> None:
        pass


def checking_indices(files: Collection[str]) -> Any:
    """A context in which all code from these files is compiled with checks, even lambdas and functions under `njit`."""
    return event.install_listener("numba:compile", _IndexChecker(files))


def is_number(kind: Any) -> bool:
    return isinstance(getattr(kind, "type", kind), types.Integer | types.Float | types.Boolean)  # it may be optional


def caller(function: Any, own: ObjectType, check: Callable[[Any], str | None] | None = None) -> Any:
    """A function for compiled code, of the `Words` with the fields of `own` and of further arguments.

    It calls a method of `own` with those arguments, or a plain function with them and then the fields. If `function` is
    None, it does nothing. `check` gets the type of the result, and returns what is wrong with it, if anything.
    """
    compiler = function and jitted(function)

    def call(typing_context: Any, words: Any, *subjects: Any) -> Any:
        given = types.StarArgTuple.from_types(subjects)
        if function is None:
            return types.void(words, given), lambda context, *_: context.get_dummy_value()
        kinds = (own, *subjects) if own.methods else (*subjects, *map(own.attribute, own.fields))
        try:
            compiler.compile(kinds)
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise CompileError(str(error), function) from error
        result = compiler.overloads[kinds]
        if check and (problem := check(result.signature.return_type)):
            raise CompileError(problem, function)

        def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
            address, values = builder.ptrtoint(args[0], WORD), cgutils.unpack_tuple(builder, args[1])
            if own.methods:
                return call_compiled(context, builder, result, [address, *values])
            fields = [read_attribute(context, builder, own, address, name) for name in own.fields]
            return call_compiled(context, builder, result, [*values, *fields])

        return result.signature.return_type(words, given), generate

    return intrinsic(call)
