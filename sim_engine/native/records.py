"""Rows of scalars that lie together in a column, for tables so large that each cache line counts."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from sim_engine.native.block import Block, Ints
from sim_engine.native.intrinsics import intrinsic
from sim_engine.native.layout import WORD, item_pointer

_LINE = 8  # words
_FLAG = ir.IntType(32)


def width_of(kind: type[Block]) -> int:
    return len(kind._numba_type_.fields)


def as_records(column: Ints, kind: type[Block]) -> Any:
    """Python's view of a column of records. `kind` declares their fields, which are all `int`."""
    return column.view([(field.name, np.int64) for field in kind._numba_type_.fields]).view(np.recarray)


def new_records(kind: type[Block], count: int, **fields: Any) -> Ints:
    """A column that starts on a cache line. Fields that are not given are zero."""
    words = count * width_of(kind)
    room = np.zeros(words + _LINE, np.int64)
    column = room[-room.ctypes.data // 8 % _LINE :][:words]
    for name, values in fields.items():
        as_records(column, kind)[name] = values
    return column


@intrinsic
def record(typing_context: Any, column: Any, index: Any, kind: Any) -> Any:
    """`record(column, index, Kind)`: one record, as a block that has no owner in Python."""
    width = WORD(len(kind.instance_type.fields))

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        first = item_pointer(context, builder, args[0], builder.mul(args[1], width), width)
        return builder.gep(first, [WORD(-1)])  # a block's fields start at its word 1

    return kind.instance_type(column, types.int64, kind), generate


@intrinsic
def prefetch(typing_context: Any, column: Any, index: Any) -> Any:
    """`prefetch(column, index)`: start to load the cache line of a word that will soon be needed. Any index is safe."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _FLAG, _FLAG, _FLAG])
        hint = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        address = builder.bitcast(builder.gep(builder.extract_value(args[0], 0), [args[1]]), cgutils.voidptr_t)
        builder.call(hint, [address, _FLAG(0), _FLAG(3), _FLAG(1)])  # to read, to keep, and data
        return context.get_dummy_value()

    return types.void(column, types.int64), generate
