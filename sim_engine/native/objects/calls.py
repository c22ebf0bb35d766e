"""Calling kernels and users' functions from generated code, and objecting to a user's code while it is typed."""

import itertools
import re
from collections.abc import Callable, Mapping
from typing import Any

import numba
from numba import types
from numba.core.errors import TypingError
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.extending import infer_getattr

from sim_engine.base.errors import suggest

USERS_OPTIONS = {"error_model": "numpy", "boundscheck": True}  # for compiling users' code

_numbers = itertools.count()


def objection(text: str) -> TypingError:
    """An error whose text `objection_in` can find again, however deep Numba nests it in messages of its own."""
    return TypingError(f"<<{text}>>")


def objection_in(message: str) -> re.Match[str] | None:
    return re.search(r"<<(.+)>>", message)


def jitted(function: Callable[..., Any]) -> Any:
    """A user's function for compiled callers only, into which it is merged."""
    return numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **USERS_OPTIONS)


def call_compiled(context: Any, builder: Any, result: Any, values: Any) -> Any:
    """Call what Numba has compiled. `values` must have the machine types of its signature."""
    context.add_linking_libs([result.library])
    return context.call_internal(builder, result.fndesc, result.signature, values)


def call_kernel(context: Any, builder: Any, kernel: Any, *values: Any) -> Any:
    return call_compiled(context, builder, kernel._prepare(), values)


class TypeWithMethods(types.Type):
    """A type whose methods are plain functions. Each is a type of its own, so all code is compiled afresh for it."""

    def __init__(self, label: str, methods: Mapping[str, Callable[..., Any]]) -> None:
        self.methods, self._bound = methods, dict[str, Any]()
        super().__init__(f"{label}#{next(_numbers)}")

    def attribute(self, name: str) -> Any:
        """The type of an attribute that is no method."""
        raise objection(f"there is no method '{name}' here. {suggest(name, self.methods).rstrip('.')}")

    def member(self, name: str) -> Any:
        if name in self.methods and name not in self._bound:
            self._bound[name] = types.BoundFunction(_method_template(self, self.methods[name]), self)
        return self._bound.get(name) or self.attribute(name)


@infer_getattr
class _Members(AttributeTemplate):
    key = TypeWithMethods

    def generic_resolve(self, kind: TypeWithMethods, name: str) -> Any:
        return kind.member(name)


def _method_template(owner: TypeWithMethods, method: Callable[..., Any]) -> Any:
    function = jitted(method)

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return call_compiled(context, builder, function.overloads[call.args], args)

    class Method(AbstractTemplate):
        key = generate
        prefer_literal = True

        def generic(self, args: Any, kws: Any) -> Any:
            kinds = [kind if isinstance(kind, types.StringLiteral) else types.unliteral(kind) for kind in args]
            call = types.Dispatcher(function).get_call_type(self.context, (owner, *kinds), kws)
            return call and call.as_method()

    lower_builtin(generate, owner, types.VarArg(types.Any))(generate)
    return Method
