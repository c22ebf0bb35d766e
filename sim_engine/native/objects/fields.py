"""The fields of an ordinary Python object, in a form that its methods can use when they are compiled."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numba import types
from numba.core.registry import cpu_target
from numba.extending import lower_getattr_generic, lower_setattr_generic, register_model

from sim_engine.base.errors import suggest
from sim_engine.native.block import ints
from sim_engine.native.layout import WORD
from sim_engine.native.objects.calls import TypeWithMethods, objection
from sim_engine.native.objects.texts import WordModel
from sim_engine.native.objects.words import (
    KEY_PARTS,
    NUMBERS,
    Guess,
    Words,
    kept_as,
    kind_of,
    new_discards,
    read,
    wider,
    write,
)


class ObjectType(TypeWithMethods):
    """Its value is the address of the `Words` that hold the fields, in order."""

    def __init__(self, fields: Mapping[str, Guess | types.Type], methods: Mapping[str, Callable[..., Any]]) -> None:
        self.fields = fields
        super().__init__("self", methods)

    def attribute(self, name: str) -> Any:
        if name not in self.fields:
            raise objection(f"__init__ does not set self.{name}. {suggest(name, self.fields).rstrip('.')}")
        field = self.fields[name]
        return field.use() if isinstance(field, Guess) else field

    def place_of(self, name: str) -> Any:
        return WORD(list(self.fields).index(name))


register_model(ObjectType)(WordModel)


@lower_getattr_generic(ObjectType)
def read_attribute(context: Any, builder: Any, kind: ObjectType, address: Any, name: str) -> Any:
    return read(context, builder, kind.attribute(name), address, kind.place_of(name))


@lower_setattr_generic(ObjectType)
def _write_attribute(context: Any, builder: Any, call: Any, args: Any, name: str) -> None:
    kind, given = call.args
    write(context, builder, kind.attribute(name), args[0], kind.place_of(name), args[1], given)


@functools.cache
def _watch_assignments() -> None:
    """Numba converts an assigned value to the field's type unasked, and has no hook that would see 0.5 become 0."""
    context = cpu_target.typing_context
    usual = context.resolve_setattr

    def resolve(kind: Any, name: str, value: Any) -> Any:
        if not isinstance(kind, ObjectType):
            return usual(kind, name, value)
        kind.attribute(name)
        if not isinstance(field := kind.fields[name], Guess):
            raise objection(f"compiled code cannot replace the dict self.{name}. Change its items, or call clear()")
        field.admit(kept_as(value), value)
        return types.void(kind, value)

    context.resolve_setattr = resolve


class UnfitValueError(TypeError):
    """Compiled code cannot use the value of the field that the first argument names."""


def _common(name: str, kinds: Iterable[Any]) -> Any:
    """The type that holds them all, or None if there are none."""
    distinct = list(set(kinds))
    kind = functools.reduce(wider, distinct) if distinct else None
    if distinct and (kind is None or (isinstance(kind, tuple) and not (all(kind) and 0 < len(kind) <= KEY_PARTS))):
        raise UnfitValueError(name)
    return kind


def kinds_in(values: Mapping[str, Any]) -> dict[str, Any]:
    """Per field its type, or for a dict the types of its keys and values and whether it has a default."""
    kinds = {}
    for name, value in values.items():
        if isinstance(value, dict) and not isinstance(value, Counter):
            factory = getattr(value, "default_factory", None)
            keys = (tuple(map(kind_of, key if isinstance(key, tuple) else [key])) for key in value)
            items = map(kind_of, [*value.values(), *([factory()] if factory else [])])
            kinds[name] = _common(name, keys), _common(name, items), factory is not None
        else:
            kinds[name] = _common(name, [kind_of(value)])
    return kinds


class Layout:
    """The types of an object's fields. They begin as `kinds`, and compiling its methods may widen them."""

    def __init__(self, kinds: Mapping[str, Any]) -> None:
        self._scalars, self._tables, self._names = {}, {}, list(kinds)
        for name, kind in kinds.items():
            if isinstance(kind, tuple):
                keys = Guess(f"the key of self.{name}", kind[0] or (types.int64,), kind[0] is not None)
                values = Guess(f"the dict self.{name}", kind[1] or types.int64, kind[1] is not None)
                self._tables[name] = keys, values, kind[2]
            else:
                self._scalars[name] = Guess(f"self.{name}", kind)

    def new_type(self, methods: Mapping[str, Callable[..., Any]]) -> ObjectType:
        if methods:
            _watch_assignments()
        fields: dict[str, Any] = {name: self._scalars.get(name) for name in self._names}
        for name, about in self._tables.items():
            from sim_engine.native.objects.dictionaries import TableType  # most runs need no tables

            fields[name] = TableType(*about)
        return ObjectType(fields, methods)

    def number(self, block: Words, name: str) -> float | None:
        """The value of a field, if there is one of this name that holds a number."""
        if name not in self._scalars or (kind := self._scalars[name].kind) not in NUMBERS:
            return None
        return float((block.words.view(np.float64) if kind == types.float64 else block.words)[self._names.index(name)])

    def words(self, values: Mapping[str, Any]) -> Words:
        """The fields of one object. They share its arrays."""
        block = blank_words(len(values))
        for place, name in enumerate(self._names):
            if name in self._tables:
                from sim_engine.native.objects.tables import new_table

                keys, items, _ = self._tables[name]
                block.put(place, new_table(values[name], keys.kind, items.kind, block.discards), None)
            else:
                value, kind = values[name], self._scalars[name].kind
                block.put(place, np.ascontiguousarray(value) if isinstance(kind, types.Array) else value, kind)
        return block


def blank_words(count: int = 0) -> Words:
    block = Words(words=ints(count), discards=new_discards())
    block._objects = {}
    return block
