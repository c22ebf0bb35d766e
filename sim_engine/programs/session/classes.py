"""Writing classes as source. A notebook keeps no source of a class, so it is put together from its members."""

import abc
import ast
import dataclasses
import enum
import types
from typing import Any

from sim_engine.programs.session.functions import Definition, FunctionWriter, parsed
from sim_engine.programs.session.values import UnwritableError

_MADE_BY_PYTHON = {
    *("__module__", "__dict__", "__weakref__", "__doc__", "__annotations__", "__firstlineno__", "__slotnames__"),
    *("__static_attributes__", "__abstractmethods__", "_abc_impl", "__orig_bases__", "__parameters__"),
}
_DATACLASS_OPTIONS = ("init", "repr", "eq", "order", "unsafe_hash", "frozen")
_FIELD_OPTIONS = ("default", "default_factory", "init", "repr", "compare", "kw_only")


class CodeWriter(FunctionWriter):
    def class_statement(self, definition: Definition) -> ast.stmt:
        owner, name = definition.value, definition.name
        if type(owner) not in (type, abc.ABCMeta, enum.EnumMeta):
            raise UnwritableError(f"the class {name}, which {type(owner).__name__} has made")
        members = {key: item for key, item in vars(owner).items() if key not in _MADE_BY_PYTHON}
        bases = [self.short(base, name) for base in owner.__bases__ if base is not object]
        annotations, decorator, lines = self.annotations(owner), "", [repr(owner.__doc__ or "")]
        values: dict[str, str] = {}
        if issubclass(owner, tuple) and "_fields" in members:
            shape = f"{name!r}, {owner._fields}, defaults={self.short(tuple(owner._field_defaults.values()), name)}"
            bases, annotations = [f"{self.module('collections')}.namedtuple({shape})"], {}
            members = _without_generated(owner, members, owner._fields)
        elif issubclass(owner, enum.Enum):
            values = {key: self.short(item.value, name) for key, item in owner.__members__.items()}
            members = _without_generated(owner, members, values)
        elif options := members.get("__dataclass_params__"):
            given = ", ".join(f"{key}={getattr(options, key)}" for key in _DATACLASS_OPTIONS)
            decorator = f"@{self.module('dataclasses')}.dataclass({given})\n"
            values = {own.name: self._field(own, name) for own in dataclasses.fields(owner) if own.name in annotations}
            members = _without_generated(owner, members, values, "__")
        for key in {**annotations, **values}:
            annotation = f": {self.short(annotations[key], name)}" if key in annotations else ""
            value = values.get(key) or (self.short(members.pop(key), name) if _is_data(members.get(key, len)) else "")
            lines.append(f"{key}{annotation} = {value}" if value else f"{key}{annotation}")
        node = parsed(f"{decorator}class {name}({', '.join(bases)}): pass")
        node.body = [*map(parsed, lines)]
        for key, item in members.items():
            if not isinstance(item, types.MemberDescriptorType):
                node.body += self._member(key, item, definition)
        return node

    def _field(self, own: dataclasses.Field[Any], hint: str) -> str:
        options = {key: getattr(own, key) for key in _FIELD_OPTIONS if getattr(own, key) is not dataclasses.MISSING}
        return f"{self.module('dataclasses')}.field(**{self.short(options, f'{hint}_{own.name}')})"

    def _member(self, key: str, item: Any, definition: Definition) -> list[ast.stmt]:
        is_wrapped = type(item) in (staticmethod, classmethod) or (type(item) is property and not item.fset)
        function = getattr(item, "fget" if type(item) is property else "__func__") if is_wrapped else item
        if not _is_method(definition.value, function) or vars(function):
            return [parsed(f"{key} = {self.short(item, f'{definition.name}_{key}')}")]
        wrap = [parsed(f"{key} = {self.module('builtins')}.{type(item).__name__}({key})")] if is_wrapped else []
        return [self.function_statement(function, key, definition), *wrap]


def _is_data(item: Any) -> bool:
    return not (callable(item) or hasattr(item, "__get__"))


def _is_method(owner: type, function: Any) -> bool:
    """Whether it was written in the body of the class."""
    is_function = isinstance(function, types.FunctionType)
    return is_function and function.__code__.co_qualname.split(".")[-2:-1] == [owner.__name__]


def _without_generated(owner: type, members: dict[str, Any], names: Any, prefix: str = "_") -> dict[str, Any]:
    """The members that the user wrote, in a class to which a library adds these names and some with a prefix."""
    return {
        key: item
        for key, item in members.items()
        if _is_method(owner, getattr(item, "__func__", item)) or not (key in names or key.startswith(prefix))
    }
