"""The parameters of stages, which are read from the signatures of functions and checked by pydantic.

A parameter is a typed name with a default. Its range and its meaning are in the annotation:

    depth: Annotated[Whole, Field(ge=1), "How many jobs get a reservation."] = 1

`Whole`, `Number` and `Share` are the types that the keys of effects and studies use. This module adds the types that
only stages need.
"""

import functools
import inspect
import math
import typing
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from sim_engine.base.documents import Number, Whole
from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.units import in_reach, parse_duration

SAME_ORDER = "queue"  # the value of an `Order` parameter that stands for the policy's own order


class ValueKind(NamedTuple):
    """In an annotation, this names the type for `schedlab list` and describes it for error messages."""

    name: str
    description: str = ""


Duration = Annotated[float, BeforeValidator(parse_duration)]
"""The type of a parameter in seconds, whose value may also be written as `90m`, `12h`, `5y` or `inf`."""

NumberOrInf = Annotated[float, Field(gt=-math.inf)]
"""A number for which `inf` means "never" or "no limit"."""

# The setting, and so the default, is the name of a stage. The build function receives that stage, as a `Scorer`.
Estimate = Annotated[Any, ValueKind("estimate")]
Order = Annotated[Any, ValueKind("order")]  # `queue` arrives as None, and a default of None means `queue`

_PLAIN_KINDS = {
    float: ValueKind("float", "a number"),
    int: ValueKind("int", "a whole number"),
    bool: ValueKind("bool", "true or false"),
}
_USERS_TYPES = {"float": Number, "int": Whole, "bool": bool, "duration": Duration}
_LARGEST_WHOLE = 2**53  # every whole number up to this one is exact as a float


class StageParameter:
    """One parameter of a stage. A `default` of None means that a value must be given."""

    def __init__(self, name: str, annotation: Any, default: Any = None) -> None:
        base, *marks = typing.get_args(annotation) if typing.get_origin(annotation) is Annotated else (annotation,)
        limits = [limit for mark in marks if isinstance(mark, FieldInfo) for limit in mark.metadata]
        kinds = [mark for mark in marks if isinstance(mark, ValueKind)]
        if any(getattr(mark, "func", None) is parse_duration for mark in marks):
            kinds.append(ValueKind("duration", "a duration"))
        self.name, self.annotation = name, annotation
        self.kind, self._description = kinds[0] if kinds else _PLAIN_KINDS.get(base, ("", ""))
        self.meaning = " ".join(mark for mark in marks if isinstance(mark, str))
        self.minimum = max((limit.ge for limit in limits if hasattr(limit, "ge")), default=-math.inf)
        self.maximum = min((limit.le for limit in limits if hasattr(limit, "le")), default=math.inf)
        self.default = SAME_ORDER if self.kind == "order" and default is None else default

    def check(self, key: str, value: Any) -> Any:
        """Return the value in the parameter's type, or raise an InputError that names `key`."""
        try:
            return _validator_for(self.annotation, self.kind).validate_python(value)
        except ValidationError as errors:
            error = errors.errors()[0]
        if isinstance(cause := error.get("ctx", {}).get("error"), InputError):
            raise InputError(f"{key}: {cause}")
        wanted = self._description
        if self.minimum > -math.inf:
            wanted += f" of at least {self.minimum:g}"
        if self.maximum < math.inf:
            wanted += f" and at most {self.maximum:,.15g}"
        elif error["type"] == "finite_number":
            wanted = wanted.replace("a ", "a finite ", 1)
        raise InputError(f"{key} is {excerpt(value)}; it must be {wanted}.")


def checked(name: str, annotation: Any, value: Any) -> Any:
    """Check an argument of a public function as if it were a stage's parameter, and return it in its type."""
    return StageParameter(name, annotation).check(name, value)


@functools.lru_cache(maxsize=1024)
def _validator_for(annotation: Any, kind: str) -> TypeAdapter[Any]:
    """Validators are built on first use, because building all of them would slow down every import."""
    conversions = {
        "float": (BeforeValidator(_as_float), AfterValidator(in_reach)),
        "int": (BeforeValidator(_as_exact_float),),
        "bool": (BeforeValidator(_as_bool),),
    }
    return TypeAdapter(Annotated[annotation, *conversions[kind]] if kind in conversions else annotation)


def _as_float(value: Any) -> float:
    """Numbers may be NumPy's, or text such as `1e3`, which YAML does not read as a number."""
    try:
        number = float(value) if isinstance(value, Real | str) and not isinstance(value, bool) else math.nan
    except OverflowError:
        number = math.nan
    if math.isnan(number):
        raise ValueError("not a number")
    return number


def _as_exact_float(value: Any) -> float:
    if abs(number := _as_float(value)) > _LARGEST_WHOLE:
        raise ValueError("too large")
    return number


def _as_bool(value: Any) -> bool | None:
    return {"true": True, "false": False}.get(str(value).lower())


def declared_parameters(function: Callable[..., Any]) -> list[StageParameter]:
    """The arguments of a function, or the fields of a NamedTuple. One without an annotation has its default's type."""
    annotations = typing.get_type_hints(function, include_extras=True)
    parameters = []
    for name, item in inspect.signature(function).parameters.items():
        default = None if item.default is item.empty else item.default
        parameters.append(StageParameter(name, annotations.get(name, type(default)), default))
    return parameters


def users_parameters(function: Callable[..., Any], given: Sequence[str]) -> tuple[StageParameter, ...]:
    """The arguments that follow those which the engine has `given`. They must suit compiled code."""
    arguments, title = inspect.signature(function).parameters.values(), function.__qualname__.rpartition("<locals>.")[2]
    if len(arguments) < len(given) or any(item.kind != item.POSITIONAL_OR_KEYWORD for item in arguments):
        raise InputError(f"{title} must take {' and '.join(given)}, then plain parameters (no * or **).")
    parameters = []
    for item in declared_parameters(function)[len(given) :]:
        if item.kind not in _USERS_TYPES or item.name.startswith("_"):
            raise InputError(
                f"{title}: parameter '{item.name}' must be a float, int, bool or Duration, "
                "and its name cannot start with an underscore."
            )
        annotation: Any = _USERS_TYPES[item.kind]
        if item.kind == "float" and item.default in (math.inf, -math.inf):  # then that infinity is allowed
            annotation = NumberOrInf if item.default > 0 else Annotated[float, Field(lt=math.inf)]
        default = None if item.default is None else checked(item.name, annotation, item.default)
        parameters.append(StageParameter(item.name, Annotated[annotation, item.meaning], default))
    return tuple(parameters)
