"""Values of users' code as 64-bit words: numbers by their bits, and texts, arrays and blocks by their addresses."""

import ctypes
import operator
import struct
from typing import Any, Self

import numpy as np
from numba import types
from numba.core import cgutils
from numba.np.numpy_support import as_dtype, from_dtype

from sim_engine.native.block import Block, Ints
from sim_engine.native.intrinsics import call_python
from sim_engine.native.kernel import compiled
from sim_engine.native.layout import TABLE, WORD, ColumnType, read_field
from sim_engine.native.objects.calls import call_kernel, objection
from sim_engine.native.objects.texts import STRINGS, TEXT, text_word

NUMBERS = (types.boolean, types.int64, types.float64)  # each can hold those before it
KEY_PARTS = 4  # the most values that a tuple may have to serve as a key

_DATA, _SHAPE, _STRIDES = (object.__basicsize__ // 8 + word for word in (0, 2, 3))  # of NumPy's array object


class Discards(Block):
    """Arrays that have been replaced, but to which the running code may still refer."""

    is_full: bool
    _items: list[Any]

    def empty(self) -> None:
        self._items, self.is_full = [], False


class Words(Block):
    """Values, and the objects whose addresses are among them."""

    words: Ints
    discards: Discards
    _objects: dict[int, Any]  # by place

    def kind_at(self, place: int) -> Any:
        return kind_of(self._objects[place])

    def put(self, place: int, value: Any, kind: Any) -> None:
        if isinstance(kind, types.Array) or isinstance(value, Block):
            self.discard(place)
            self._objects[place] = value
        self.words[place] = word_for(value, kind)

    def discard(self, place: int) -> None:
        if place in self._objects:
            self.discards._items.append(self._objects.pop(place))
            self.discards.is_full = True

    def copy_array(self, place: int, data: int, shape: int) -> None:
        kind = self.kind_at(place)
        array = np.empty(tuple((ctypes.c_int64 * kind.ndim).from_address(shape)), as_dtype(kind.dtype))
        ctypes.memmove(array.ctypes.data, data, array.nbytes)
        self.put(place, array, kind)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = super().__deepcopy__(memo)
        for place, value in twin._objects.items():
            twin.words[place] = word_for(value, None)
        return twin


def new_discards() -> Discards:
    discards = Discards()
    discards.empty()
    return discards


def kind_of(value: Any) -> Any:
    """The type in which a Python value is kept, or None if no word can hold it."""
    if isinstance(value, np.ndarray):
        is_plain = type(value) is np.ndarray and value.ndim and value.dtype.kind in "biuf" and value.dtype.isnative
        return types.Array(from_dtype(value.dtype), value.ndim, "C") if is_plain and value.dtype != np.half else None
    classes: Any = (bool, np.bool_), (int, np.integer), (float, np.floating), str
    return next((kind for kind, own in zip((*NUMBERS, TEXT), classes, strict=True) if isinstance(value, own)), None)


def kept_as(given: Any) -> Any:
    """The same for a type of compiled code."""
    if isinstance(given, types.Array):
        return types.Array(given.dtype, given.ndim, "C") if given.ndim else None
    classes = types.Boolean, types.Integer, types.Float, (type(TEXT), *STRINGS)
    return next((kind for kind, own in zip((*NUMBERS, TEXT), classes, strict=True) if isinstance(given, own)), None)


def wider(kind: Any, other: Any) -> Any:
    """The type that holds values of both, or None. Tuples of types stand for keys of several parts."""
    if isinstance(kind, tuple) and isinstance(other, tuple) and len(kind) == len(other):
        return parts if all(parts := tuple(map(wider, kind, other))) else None
    if kind in NUMBERS and other in NUMBERS:
        return max(kind, other, key=NUMBERS.index)
    return kind if kind == other else None


class TypesChangedError(Exception):
    """Code was typed with a guess that has proved wrong, so compiling must begin again."""


class Guess:
    """The type of a field, as far as its first values and the code show it. A count that gets a float becomes one."""

    def __init__(self, label: str, kind: Any, is_known: bool = True) -> None:
        self.label, self.kind, self._is_known, self._is_used = label, kind, is_known, False

    def use(self) -> Any:
        self._is_used = True
        return self.kind

    def admit(self, kind: Any, given: Any) -> None:
        """Make room for values of a kind. `given` describes them for the message if that is impossible."""
        new = kind and (wider(self.kind, kind) if self._is_known else kind)
        if new is None:
            before = f", and {self.kind} before" if kind and self._is_known else ", which compiled state cannot hold"
            raise objection(f"{self.label} gets {given} here{before}. Use one type of number, text or array for it")
        is_wrong = self._is_used and new != self.kind
        self._is_known |= is_wrong or not self._is_used  # else the value may have come from the guess itself
        self.kind, self._is_used = new, not is_wrong
        if is_wrong:
            raise TypesChangedError


def word_for(value: Any, kind: Any) -> int:
    if isinstance(value, Block | np.ndarray):
        return value._address if isinstance(value, Block) else id(value)
    if kind == types.float64:
        return int(struct.unpack("q", struct.pack("d", value))[0])
    return text_word(str(value)) if kind == TEXT else int(value)


def from_word(context: Any, builder: Any, kind: Any, word: Any) -> Any:
    if kind == types.boolean:
        return builder.icmp_signed("!=", word, WORD(0))
    if not isinstance(kind, types.Array):
        return builder.bitcast(word, context.get_value_type(kind))

    def load(address: Any, at: int) -> Any:
        return builder.load(builder.gep(builder.inttoptr(address, TABLE), [WORD(at)]))

    array, item = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
    shape, strides = ([load(load(word, part), at) for at in range(kind.ndim)] for part in (_SHAPE, _STRIDES))
    data = builder.inttoptr(load(word, _DATA), item.as_pointer())
    size = WORD(context.get_abi_sizeof(item))
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
    return array._getvalue()


def to_word(context: Any, builder: Any, kind: Any, value: Any, given: Any) -> Any:
    value = context.cast(builder, value, given, kind)
    return builder.zext(value, WORD) if kind == types.boolean else builder.bitcast(value, WORD)


def _access(context: Any, builder: Any, address: Any, place: Any, *word: Any) -> Any:
    """Read a word, or write one, in the way that kernels do."""
    column = read_field(context, builder, Words._numba_type_, builder.inttoptr(address, TABLE), "words")
    kinds = ColumnType(types.int64), types.int64
    call = (operator.setitem, types.void(*kinds, types.int64)) if word else (operator.getitem, types.int64(*kinds))
    return context.get_function(*call)(builder, [column, place, *word])


def read(context: Any, builder: Any, kind: Any, address: Any, place: Any) -> Any:
    """The value at a place of the `Words` with this address."""
    return from_word(context, builder, kind, _access(context, builder, address, place))


@compiled
def _copy_array(block: Words, place: int, data: int, shape: int) -> None:
    call_python(block, "copy_array", place, data, shape)


def write(context: Any, builder: Any, kind: Any, address: Any, place: Any, value: Any, given: Any) -> None:
    """Store a value. An array is copied, unless it is the one that is there already, as after `+=`."""
    if not isinstance(kind, types.Array):
        _access(context, builder, address, place, to_word(context, builder, kind, value, given))
        return
    if given.layout != "C":
        value = context.compile_internal(builder, lambda array: array.copy(), kind(given), [value])
    new, differs = (
        context.make_array(kind)(context, builder, value),
        cgutils.alloca_once_value(builder, cgutils.true_bit),
    )
    word = _access(context, builder, address, place)
    with builder.if_then(builder.icmp_signed("!=", word, WORD(0))):
        old = context.make_array(kind)(context, builder, from_word(context, builder, kind, word))
        builder.store(builder.icmp_unsigned("!=", old.data, new.data), differs)
        for lengths in zip(*(cgutils.unpack_tuple(builder, own.shape) for own in (old, new)), strict=True):
            builder.store(builder.or_(builder.load(differs), builder.icmp_signed("!=", *lengths)), differs)
    with builder.if_then(builder.load(differs)):
        data, shape = (builder.ptrtoint(own, WORD) for own in (new.data, new._get_ptr_by_name("shape")))
        call_kernel(context, builder, _copy_array, builder.inttoptr(address, TABLE), place, data, shape)
    if given.layout != "C":
        context.nrt.decref(builder, kind, value)
