"""Arithmetic on several numbers at once, which LLVM does not find by itself in loops as short as a small network's."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from sim_engine.native.interpreter import LANES
from sim_engine.native.intrinsics import intrinsic
from sim_engine.native.layout import WORD, item_pointer

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


def _spread(builder: Any, number: Any) -> Any:
    vector = builder.insert_element(_VECTOR(None), number, WORD(0))
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), LANES), [0] * LANES))


@intrinsic
def add_product(
    typing_context: Any,
    memory: Any,
    target: Any,
    base: Any,
    source: Any,
    count: Any,
    matrix: Any,
    first: Any,
    floor: Any,
) -> Any:
    """`add_product(memory, target, base, source, count, matrix, first, floor)`: set each `memory[target + j]` to

        max(floor, memory[base + j] + sum(memory[source + i] * matrix[first + LANES * i + j] for i < count))

    for j < LANES. The terms are rounded and added in order, so that every processor gives the same bits.
    """

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        memory, target, base, source, count, matrix, first, floor = args

        def vectors(column: Any, index: Any, length: Any) -> Any:
            pointer = item_pointer(context, builder, column, index, builder.mul(length, WORD(LANES)))
            return builder.bitcast(pointer, _VECTOR.as_pointer())

        inputs, rows = item_pointer(context, builder, memory, source, count), vectors(matrix, first, count)
        total = cgutils.alloca_once_value(builder, builder.load(vectors(memory, base, WORD(1)), align=8))
        with cgutils.for_range(builder, count) as loop:
            value = _spread(builder, builder.load(builder.gep(inputs, [loop.index])))
            row = builder.load(builder.gep(rows, [loop.index]), align=8)
            term = builder.fmul(value, row)
            builder.store(builder.fadd(builder.load(total), term), total)
        result, floor = builder.load(total), _spread(builder, floor)
        larger = builder.select(builder.fcmp_ordered(">", result, floor), result, floor)
        builder.store(larger, vectors(memory, target, WORD(1)), align=8)
        return context.get_dummy_value()

    return types.void(memory, *[types.int64] * 4, matrix, types.int64, types.float64), generate
