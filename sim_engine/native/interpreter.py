"""Kernels as plain Python, for stepping through them in a debugger. NUMBA_DISABLE_JIT=1 turns this on.

Each intrinsic has a twin of the same name here. Floats are NumPy's, so that dividing by zero gives infinity as it
does in compiled code.
"""

import ast
import ctypes
import functools
import inspect
import math
import operator
from collections.abc import Callable
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from sim_engine.native.block import Block, Floats, Ints, Stage

LANES = 8  # the width of `add_product`

_CONVERSIONS: dict[Any, Callable[[Any], Any]] = {int: int, float: np.float64, bool: bool}
_functions: dict[int, Callable[..., int]] = {}


class _PlainComparisons(ast.NodeTransformer):
    """Turns `a < b` into `not not a < b`. Kernels do arithmetic on comparisons, which NumPy's bool gets wrong."""

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        negated = ast.copy_location(ast.UnaryOp(ast.Not(), node), node)
        return ast.copy_location(ast.UnaryOp(ast.Not(), negated), node)


class _Math:
    """The module `math` as compiled code has it: an argument outside the domain gives NaN or infinity."""

    def __getattr__(self, name: str) -> Any:
        def call(*arguments: Any) -> Any:
            try:
                return getattr(math, name)(*arguments)
            except (ValueError, OverflowError):
                return getattr(np, name)(*arguments)

        return call if callable(getattr(math, name)) else getattr(math, name)


@functools.cache
def _code_by_line(path: str) -> dict[tuple[int, str], CodeType]:
    """The code of each function in a file, with the file's own line numbers."""
    found = [compile(_PlainComparisons().visit(ast.parse(Path(path).read_bytes())), path, "exec")]
    for code in found:
        found += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    return {(code.co_firstlineno, code.co_name): code for code in found}


def interpret(original: Any) -> Callable[..., Any]:
    """Wrap a function so that its arguments and its result are converted to the types of its annotations."""
    code = original.__code__
    code = _code_by_line(code.co_filename)[code.co_firstlineno, code.co_name]
    function = FunctionType(code, original.__globals__ | {"math": _Math()}, closure=original.__closure__)
    annotations = inspect.get_annotations(original, eval_str=True).values()
    *inputs, output = (_CONVERSIONS.get(annotation, lambda value: value) for annotation in annotations)
    return np.errstate(all="ignore")(lambda *arguments: output(function(*map(operator.call, inputs, arguments))))


def new_address(function: Callable[..., int]) -> int:
    _functions[id(function)] = function
    return id(function)


def call_address(address: int, *arguments: Any) -> int:
    return _functions[address](*arguments)


def call_stage(stage: Stage, *arguments: Any) -> int:
    return _functions[stage.function](stage, *arguments)


def call_python(block: Block, method: str, *arguments: Any) -> None:
    getattr(cast(block, Block), method)(*arguments)


def block_address(block: Block) -> int:
    return block._address


def cast(block: Block | int, subclass: type[Block]) -> Any:
    """Word 0 of a block points to the Python object that owns it."""
    return ctypes.py_object.from_address(block._address if isinstance(block, Block) else int(block)).value


def move(column: Ints | Floats, target: int, source: int, count: int) -> None:
    column[target : target + count] = column[source : source + count]


@functools.cache
def _structure(kind: type[Block]) -> Any:
    fields = [(field.name, ctypes.c_int64) for field in kind._numba_type_.fields]
    return type(kind.__name__, (ctypes.Structure,), {"_fields_": fields})


def record(column: Ints, index: int, kind: Any) -> Any:
    return _structure(kind).from_buffer(column, index * ctypes.sizeof(_structure(kind)))


def count_bits(word: int) -> int:
    return int(word).bit_count()


def lowest_bit(word: int) -> int:
    return int(word & -word).bit_length() - 1


def bits_at_most(column: Floats, first: int, bound: float) -> int:
    return sum(1 << int(bit) for bit in np.flatnonzero(column[first : first + 63] <= bound))


def bits_below(column: Floats, first: int, bound: float) -> int:
    return sum(1 << int(bit) for bit in np.flatnonzero(column[first : first + 63] < bound))


def prefetch(column: Ints, index: int) -> None:
    """It is only a hint to the processor."""


def add_product(
    memory: Floats, target: int, base: int, source: int, count: int, matrix: Floats, first: int, floor: float
) -> None:
    total = memory[base : base + LANES].copy()
    for row in range(count):
        total += memory[source + row] * matrix[first + LANES * row :][:LANES]
    memory[target : target + LANES] = np.where(total > floor, total, floor)
