"""The processor's own instructions for sets that are kept as the bits of a word."""

from typing import Any

from llvmlite import ir
from numba import types

from sim_engine.native.intrinsics import intrinsic


@intrinsic
def count_bits(typing_context: Any, word: Any) -> Any:
    """`count_bits(word)`: how many bits are set in a word that is not negative."""
    return types.int64(types.int64), lambda context, builder, call, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(typing_context: Any, word: Any) -> Any:
    """`lowest_bit(word)`: the place of the lowest bit that is set in a positive word."""
    return types.int64(types.int64), lambda context, builder, call, args: builder.cttz(args[0], ir.IntType(1)(1))
