"""Typed parameters of stages, taken from function signatures."""

import contextlib
import inspect
import math
import os
import typing
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal

from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.units import LARGEST, SMALLEST, Duration, in_reach, parse_duration

Kind = Literal["float", "int", "bool", "duration", "order", "estimate", "weights", "shares"]

_KINDS: dict[Any, Kind] = {float: "float", int: "int", bool: "bool"}
_WORDS = {
    "float": "a number",
    "int": "a whole number",
    "bool": "true or false",
    "order": "an order",
    "weights": "the path of trained weights",
    "shares": "even, a share from 0 to 1 for the first of two objectives, or a list with a weight for each",
}


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind
    default: Any  # None: a value must be given
    minimum: float = -math.inf
    maximum: float = math.inf
    meaning: str = field(default="", kw_only=True)  # for the reference
    endless: bool = field(default=False, kw_only=True)  # whether a float may be inf, as it may if that is its default

    @property
    def annotation(self) -> type:
        """The type of its field in a block."""
        return {"int": int, "bool": bool}.get(self.kind, float)

    def check(self, key: str, value: Any) -> Any:
        """The value in its proper type. Numbers may come as text."""
        if self.kind == "duration":
            return duration(key, value)
        if self.kind == "weights" and isinstance(value, str | os.PathLike):
            return os.fspath(value)
        if self.kind == "shares" and (value == "even" or (shares := shares_in(value))):
            return value if value == "even" else shares[0] if isinstance(value, Real) else ",".join(map(repr, shares))
        if self.kind == "bool" and str(value).lower() in ("true", "false"):
            return str(value).lower() == "true"
        number = math.nan
        if isinstance(value, Real | str) and not isinstance(value, bool):
            with contextlib.suppress(ValueError, OverflowError):
                number = float(value)
        if self.minimum <= number <= self.maximum and self.kind == "float":
            if math.isinf(number) and not (self.endless or number == self.default):
                raise InputError(f"{key} is {excerpt(value)}; it must be a finite number.")
            return _in_reach(key, number)
        if (
            self.minimum <= number <= self.maximum
            and self.kind == "int"
            and number.is_integer()
            and abs(number) <= 2**53
        ):
            return int(number)
        bound = f" of at least {self.minimum:g}" if self.minimum > -math.inf else ""
        bound += f" and at most {self.maximum:,.15g}" if self.maximum < math.inf else ""
        raise InputError(f"{key} is {excerpt(value)}; it must be {_WORDS[self.kind]}{bound}.")


def duration(key: str, value: object) -> float:
    """Seconds, or an error that names the key."""
    try:
        return parse_duration(value)
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def _in_reach(key: str, number: float) -> float:
    try:
        return in_reach(number)
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def shares_in(value: Any) -> list[float]:
    """Weights from a list, from text with commas, or from the first of two; none if the value is not that."""
    items = value if isinstance(value, list | tuple) else str(value).split(",")
    try:
        shares = [float(item) for item in items]
    except (ValueError, TypeError, OverflowError):
        return []
    shares += [1 - shares[0]] if len(shares) == 1 else []
    return shares if all(not share or SMALLEST <= share <= LARGEST for share in shares) and any(shares) else []


def parameters_of(function: Callable[..., Any]) -> tuple[Parameter, ...]:
    """The parameters after the first. Each one's type is its annotation, or else that of its default.

    `Annotated[float, "what it means"]` also gives it a meaning.
    """
    hints = typing.get_type_hints(function, include_extras=True)
    declared = list(inspect.signature(function).parameters.values())
    if not declared or any(item.kind != item.POSITIONAL_OR_KEYWORD for item in declared):
        raise InputError(f"{function.__name__} must take a job or a cluster, then plain parameters (no * or **).")
    parameters = []
    for item in declared[1:]:
        default = None if item.default is item.empty else item.default
        kind, meaning = _declared(hints.get(item.name, type(default)))
        if kind is None or item.name.startswith("_"):
            raise InputError(
                f"{function.__name__}: parameter '{item.name}' must be a float, int, bool or Duration, "
                "and its name cannot start with an underscore."
            )
        checked = None if default is None else Parameter(item.name, kind, default).check(item.name, default)
        parameters.append(Parameter(item.name, kind, checked, meaning=meaning))
    return tuple(parameters)


def _declared(hint: Any) -> tuple[Kind | None, str]:
    if typing.get_origin(hint) is not typing.Annotated:
        return _KINDS.get(hint), ""
    base, *marks = typing.get_args(hint)
    _, duration_mark = typing.get_args(Duration)
    meaning = " ".join(mark for mark in marks if isinstance(mark, str) and mark != duration_mark)
    return "duration" if duration_mark in marks else _KINDS.get(base), meaning
