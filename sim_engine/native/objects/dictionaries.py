"""What compiled code can do with a `Table`: the usual operations of a `dict` or a `defaultdict`."""

import functools
import operator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin
from numba.extending import intrinsic, overload, register_model

from sim_engine.native.intrinsics import cast
from sim_engine.native.layout import TABLE, WORD
from sim_engine.native.objects.calls import TypeWithMethods, call_kernel, objection
from sim_engine.native.objects.tables import VALUE, Table, locate, next_place, remove
from sim_engine.native.objects.texts import WordModel
from sim_engine.native.objects.words import KEY_PARTS, Guess, kept_as, read, to_word, write

_METHODS: dict[str, Any] = {}


class TableType(TypeWithMethods, types.IterableType):
    """Its value is the table's address. `keys` holds a tuple, with a type for each part of a key."""

    def __init__(self, keys: Guess, values: Guess, has_default: bool) -> None:
        self.keys, self.values, self.has_default = keys, values, has_default
        super().__init__("dict", _METHODS)

    @property
    def key_type(self) -> Any:
        parts = self.keys.use()
        return parts[0] if len(parts) == 1 else types.Tuple(parts)

    @property
    def iterator_type(self) -> Any:
        return types.List(self.key_type).iterator_type


register_model(TableType)(WordModel)


@intrinsic(prefer_literal=True)
def _locate(typing_context: Any, table: Any, key: Any, adds: Any) -> Any:
    is_tuple = isinstance(key, types.BaseTuple)
    given = list(key) if is_tuple else [key]
    kinds = tuple(map(kept_as, given))
    if not 0 < len(kinds) <= KEY_PARTS or any(kind is None or isinstance(kind, types.Array) for kind in kinds):
        raise objection(f"a key must be a number, a text such as job.account, or a tuple of up to {KEY_PARTS} of them")
    table.keys.admit(kinds, kinds)

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1]) if is_tuple else [args[1]]
        words = [to_word(context, builder, *part) for part in zip(table.keys.kind, values, given, strict=True)]
        words += [WORD(0)] * (KEY_PARTS - len(words))
        return call_kernel(context, builder, locate, builder.inttoptr(args[0], TABLE), *words, args[2])

    return types.int64(table, key, types.boolean), generate


@intrinsic
def _value_at(typing_context: Any, table: Any, place: Any) -> Any:
    kind = table.values.use()
    return kind(table, types.int64), lambda context, builder, call, args: read(context, builder, kind, *args)


@intrinsic
def _key_at(typing_context: Any, table: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        kinds = enumerate(table.keys.kind, -VALUE)
        parts = [read(context, builder, kind, args[0], builder.add(args[1], WORD(at))) for at, kind in kinds]
        return parts[0] if len(parts) == 1 else context.make_tuple(builder, call.return_type, parts)

    return table.key_type(table, types.int64), generate


@intrinsic
def _store(typing_context: Any, table: Any, place: Any, value: Any) -> Any:
    table.values.admit(kept_as(value), value)

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        write(context, builder, table.values.kind, args[0], args[1], args[2], value)
        return context.get_dummy_value()

    return types.void(table, types.int64, value), generate


def _operation(function: Any) -> Any:
    """Let the decorated function stand for an operator, or for the method of a name, if that is applied to a table."""

    def decorate(code: Any) -> Any:
        @functools.wraps(code)
        def choose(table: Any, *others: Any) -> Any:
            return code if isinstance(table, TableType) else None

        if isinstance(function, str):
            _METHODS[function] = code
        else:
            overload(function, strict=False, prefer_literal=True, jit_options={"forceinline": True})(choose)
        return code

    return decorate


@intrinsic
def _has_default(typing_context: Any, table: Any) -> Any:
    return types.boolean(table), lambda context, *_: context.get_constant(types.boolean, table.has_default)


@_operation(operator.getitem)
def _get_item(table: Any, key: Any) -> Any:
    place = _locate(table, key, _has_default(table))
    if not place:
        raise KeyError("a dict lacks the key; use get, or a defaultdict")
    return _value_at(table, place)


@_operation(operator.setitem)
def _set_item(table: Any, key: Any, value: Any) -> None:
    _store(table, _locate(table, key, True), value)


@_operation(operator.delitem)
def _delete_item(table: Any, key: Any) -> None:
    table.pop(key)


@_operation(operator.contains)
def _contains(table: Any, key: Any) -> Any:
    return _locate(table, key, False) != 0


@_operation(len)
def _length(table: Any) -> Any:
    return cast(table, Table).count


@_operation(bool)
def _truth(table: Any) -> Any:
    return cast(table, Table).count > 0


@_operation("get")
def _get(table: Any, key: Any, default: Any = None) -> Any:
    place = _locate(table, key, False)
    return _value_at(table, place) if place else default


def _take(table: Any, key: Any, default: Any) -> Any:
    """Remove a key and return its value."""


@overload(_take, strict=False, prefer_literal=True)
def _choose_take(table: Any, key: Any, default: Any) -> Any:
    def take(table: Any, key: Any, default: Any) -> Any:
        place = _locate(table, key, False)
        if not place:
            raise KeyError("a dict lacks the key that is to be removed")
        remove(cast(table, Table), place)
        return _value_at(table, place)

    has_default = types.unliteral(default) not in (types.ellipsis, types.Omitted(...))
    return (lambda table, key, default: _take(table, key, ...) if key in table else default) if has_default else take


@_operation("pop")
def _pop(table: Any, key: Any, default: Any = ...) -> Any:
    return _take(table, key, default)


@_operation("setdefault")
def _set_default(table: Any, key: Any, default: Any) -> Any:
    if key not in table:
        table[key] = default
    return table[key]


@_operation("clear")
def _clear(table: Any) -> None:
    place = next_place(cast(table, Table), 0)
    while place:
        remove(cast(table, Table), place)
        place = next_place(cast(table, Table), place)


def _allow_listing(name: str, item_at: Any) -> None:
    @_operation(name)
    def listed(table: Any) -> Any:
        found, place = [], next_place(cast(table, Table), 0)
        while place:
            found.append(item_at(table, place))
            place = next_place(cast(table, Table), place)
        return found


_allow_listing("keys", _key_at)
_allow_listing("values", _value_at)


@_operation("items")
def _items(table: Any) -> Any:
    return list(zip(table.keys(), table.values()))  # noqa: B905 - Numba's zip has no `strict`


@lower_builtin("getiter", TableType)
def _iterate(context: Any, builder: Any, call: Any, args: Any) -> Any:
    kind = types.List(call.args[0].key_type)
    keys = context.compile_internal(builder, lambda table: table.keys(), kind(*call.args), args)
    iterator = context.get_function("getiter", call.return_type(kind))(builder, [keys])
    context.nrt.decref(builder, kind, keys)
    return iterator
