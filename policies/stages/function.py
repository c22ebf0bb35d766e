"""What all stages made from a plain function share: their parameters, compilation and errors."""

import inspect
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numba
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import register_jitable

from policies.parameters import StageParameter, users_parameters
from policies.registry import STAGES, Role, StageKind, register
from sim_engine.base.errors import InputError, PolicyError, describe_failure
from sim_engine.native import Block, specialize

_FIELD_TYPES = {"int": int, "bool": bool}  # other kinds of parameter are floats in compiled code
_OPTIONS = {"error_model": "numpy", "boundscheck": True}


def allow_compiled_calls(namespace: dict[str, Any]) -> None:
    """Let compiled stages call the plain functions that a user's module defines."""
    for helper in list(namespace.values()):
        if inspect.isfunction(helper) and helper.__globals__ is namespace:
            register_jitable(**_OPTIONS)(helper)


class StageFunction:
    """A function whose first argument comes from the engine and whose others are parameters."""

    def __init__(
        self,
        function: Callable[..., Any],
        label: str | None = None,
        parameters: tuple[StageParameter, ...] | None = None,
    ) -> None:
        """`label` stands for the function's code in the disk cache.

        Users' functions get none and are compiled in each process, since they may depend on any other file.
        """
        self.function = function = getattr(function, "py_func", function)
        self.parameters = users_parameters(function) if parameters is None else parameters
        self.source = function.__code__.co_filename
        built_in = (function.__module__ or "").startswith("policies.")
        self._label = label or (function.__name__ if built_in else None)

    def __deepcopy__(self, memo: dict[int, Any]) -> "StageFunction":
        return self

    @cached_property
    def _values(self) -> type[Block]:
        fields = {f"value_{place}": _FIELD_TYPES.get(item.kind, float) for place, item in enumerate(self.parameters)}
        return type("Values", (Block,), {"__annotations__": fields})

    def values(self, given: dict[str, Any]) -> Block:
        """The parameters' values as a block, in order."""
        return self._values(**{f"value_{place}": given[item.name] for place, item in enumerate(self.parameters)})

    def compile(self, template: Callable[..., int], base: type[Block], **names: Any) -> tuple[type[Any], int]:
        """The subclass of `base` that holds the parameters, and the address of `template` around the function."""
        stage = type(base.__name__, (base,), {"__annotations__": {"values": self._values}})
        if not self._label:
            allow_compiled_calls(self.function.__globals__)
        unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # only the template calls it
        names["_function"] = numba.njit(self.function, forceinline=True, **unwrapped, **_OPTIONS)
        label = self._label or f"user_{id(self):x}"
        try:
            return stage, specialize(template, label, names, cache=bool(self._label), stage=stage).address
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise InputError(self._explain(str(error))) from error

    def _explain(self, message: str) -> str:
        lines = re.sub(r"\x1b\[[0-9;]*m", "", message).splitlines()
        reason, detail, *_ = [line.strip(" >") for line in lines if line.strip() and "pipeline" not in line] + ["", ""]
        if reason.endswith(":"):
            reason = f"no compiled form of {detail}"
        if "TimelessJob" in reason:
            reason = reason.partition(" of type")[0] + " (wait and now need changes_with_time=True)"
        place = re.search(rf"{re.escape(self.source)} \((\d+)\)", message)
        line = place[1] if place else self.function.__code__.co_firstlineno
        return (
            f"{self.source}, line {line}: Numba cannot compile '{self.function.__name__}': {reason[:200].rstrip('.')}. "
            "Mend it, or pass compiled=False to run it as plain Python."
        )

    def call(self, subject: Any, values: dict[str, Any]) -> Any:
        """Run it as plain Python."""
        try:
            return self.function(subject, **values)
        except Exception as error:
            raise PolicyError(describe_failure(error, self.source)) from error


def register_function(
    role: Role, function: Any, name: str | None, builder: Callable[[StageFunction], Callable[..., Any]]
) -> Any:
    """Register a function as a stage, or return a decorator that does. `builder` gives the stage's build function."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        code = StageFunction(function)
        summary = (inspect.getdoc(code.function) or "").partition("\n")[0]
        kind = StageKind(name or code.function.__name__, summary, code.parameters, builder(code), code.source)
        register(STAGES[role], kind)
        return function

    return decorate if function is None else decorate(function)
