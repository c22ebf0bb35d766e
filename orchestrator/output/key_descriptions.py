"""The values, default and meaning of each key of a `Section`, for `--help` and the manual's reference."""

import ast
import functools
import inspect
import types
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from orchestrator.output.markdown import bounded, code, literal
from sim_engine.base.documents import Section
from sim_engine.base.units import parse_amount, parse_duration

_SIGNS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
_PARSERS = {parse_duration: "duration", parse_amount: "amount"}
_WORDS = {int: "integer", float: "number", bool: "true or false", str: "text", datetime: "date"}


class Key(NamedTuple):
    name: str
    values: str
    default: str
    meaning: str


def keys_of(section: type[Section], prefix: str = "", listed: dict[type, str] | None = None) -> Iterator[Key]:
    """The section's keys. If `listed` is given, a nested section is written out only once, and recorded there.

    A section that stands both at the top of a file and further down is written out at the top.
    """
    for name, field in section.model_fields.items() if not prefix else ():
        if listed is not None and (inner := _section_in(field.annotation)):
            listed.setdefault(inner[0], name + inner[1])
    for name, field in section.model_fields.items():
        meaning = next((found for base in section.__mro__ if (found := _meanings(base).get(name))), "")
        if not (inner := _section_in(field.annotation)):
            values = _describe(field.annotation, [field])
            yield Key(prefix + name, values, _default(field, values.startswith("duration")), meaning)
            continue
        kind, path = inner[0], f"{prefix}{name}{inner[1]}"
        first = path if listed is None else listed.setdefault(kind, path)
        values = "the keys below" if first == path else f"the keys of {code(first)}"
        yield Key(path, values, "required" if field.is_required() else "", meaning)
        if first == path:
            yield from keys_of(kind, f"{path}.", listed)


@functools.cache
def _meanings(section: type) -> dict[str, str]:
    """The text that follows each field. Pydantic can collect it too, but would then read the source at every start."""
    if not issubclass(section, Section) or section.__pydantic_generic_metadata__["origin"]:
        return {}
    if getattr(inspect.getmodule(section), section.__name__, None) is not section:  # it has no source of its own
        return {}
    (definition,) = ast.parse(inspect.getsource(section)).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(field.target): " ".join(str(text.value.value).split())
        for field, text in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr) and isinstance(text.value, ast.Constant)
    }


def _section_in(kind: Any) -> tuple[type[Section], str] | None:
    """The section that values of this type hold, and how a key reaches it."""
    if isinstance(kind, type) and issubclass(kind, Section):
        return kind, ""
    step = {tuple: "[]", dict: ".NAME"}.get(get_origin(kind), "")
    return next(((found[0], step + found[1]) for found in map(_section_in, get_args(kind)) if found), None)


def _describe(kind: Any, marks: list[Any]) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    if stated := [mark.description for mark in marks if isinstance(mark, FieldInfo) and mark.description]:
        return stated[0]
    marks = [inner for mark in marks for inner in (mark.metadata if isinstance(mark, FieldInfo) else [mark])]
    if origin is Annotated:
        return _describe(parts[0], [*parts[1:], *marks])
    if origin in (Union, types.UnionType):
        return " or ".join(dict.fromkeys(_describe(part, marks) for part in parts if part is not types.NoneType))
    if origin is Literal:
        return ", ".join(map(code, parts))
    if origin is tuple:
        return f"list of {_describe(parts[0], [])}"
    if origin is dict:
        return f"names with {_describe(parts[1], [])}"
    parsed = [_PARSERS[mark.func] for mark in marks if getattr(mark, "func", None) in _PARSERS]
    bounds = {sign: getattr(mark, name) for name, sign in _SIGNS.items() for mark in marks if hasattr(mark, name)}
    return bounded(parsed[0] if parsed else _WORDS.get(kind, "any value"), bounds.items())


def _default(field: FieldInfo, is_duration: bool) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    return "" if value in (None, (), {}, "") else code(literal(value, is_duration))
