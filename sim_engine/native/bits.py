"""The processor's own instructions for sets that are kept as the bits of a word."""

from typing import Any

from llvmlite import ir
from numba import types

from sim_engine.native.intrinsics import intrinsic
from sim_engine.native.layout import WORD, item_pointer

COMPARED = 64  # how many numbers `bits_at_most` and `bits_below` read
_LANES = 4  # how many of them one instruction compares; LLVM gathers the bits of wider vectors more slowly


@intrinsic
def count_bits(typing_context: Any, word: Any) -> Any:
    """`count_bits(word)`: how many bits are set in a word that is not negative."""
    return types.int64(types.int64), lambda context, builder, call, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(typing_context: Any, word: Any) -> Any:
    """`lowest_bit(word)`: the place of the lowest bit that is set in a positive word."""
    return types.int64(types.int64), lambda context, builder, call, args: builder.cttz(args[0], ir.IntType(1)(1))


def _comparison(operator: str) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), _LANES)
        first = item_pointer(context, builder, args[0], args[1], WORD(COMPARED))
        bound = builder.insert_element(vector(None), args[2], WORD(0))
        bounds = builder.shuffle_vector(bound, bound, ir.Constant(ir.VectorType(ir.IntType(32), _LANES), None))
        vectors, word = builder.bitcast(first, vector.as_pointer()), WORD(0)
        for at in range(COMPARED // _LANES):
            values = builder.load(builder.gep(vectors, [WORD(at)]), align=8)
            bits = builder.bitcast(builder.fcmp_ordered(operator, values, bounds), ir.IntType(_LANES))
            word = builder.or_(word, builder.shl(builder.zext(bits, WORD), WORD(at * _LANES)))
        return builder.and_(word, WORD(2**63 - 1))

    return generate


@intrinsic
def bits_at_most(typing_context: Any, column: Any, first: Any, bound: Any) -> Any:
    """`bits_at_most(column, first, bound)`: a word whose bit i < 63 says whether `column[first + i] <= bound`.

    It compares the numbers all at once, and so reads 64 of them.
    """
    return types.int64(column, types.int64, types.float64), _comparison("<=")


@intrinsic
def bits_below(typing_context: Any, column: Any, first: Any, bound: Any) -> Any:
    """`bits_below(column, first, bound)`: the same for `column[first + i] < bound`."""
    return types.int64(column, types.int64, types.float64), _comparison("<")
