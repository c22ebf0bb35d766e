"""What compiled code can do with blocks beyond reading and writing them. None of it is callable from Python."""

from collections.abc import Callable
from typing import Any

from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic as numba_intrinsic
from numba.extending import typeof_impl

import sim_engine.native.interpreter as interpreter
from sim_engine.native.block import Block, Stage
from sim_engine.native.layout import TABLE, WORD, BlockType, item_pointer, load_word

_FUNCTION_WORD = Stage._numba_type_.fields[0].word


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Declare a function that emits its own machine code. `interpreter` must have a twin of the same name."""
    twin = getattr(interpreter, typer.__name__)
    return twin if config.DISABLE_JIT else numba_intrinsic(prefer_literal=True)(typer)


def _call(context: Any, builder: Any, address: Any, kinds: tuple[Any, ...], values: Any) -> Any:
    convention = context.call_conv
    function = builder.inttoptr(address, convention.get_function_type(types.int64, kinds).as_pointer())
    status, result = convention.call_function(builder, function, types.int64, kinds, values)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result


@intrinsic
def call_stage(typing_context: Any, stage: Any, *arguments: Any) -> Any:
    """`call_stage(stage, ...)`: call a stage, or an item of `Stages`, which returns an integer.

    The call uses Numba's own convention, so exceptions pass through, which they would not from a `cfunc`.
    """
    kinds = [types.unliteral(kind) for kind in arguments]

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        table = args[0] if isinstance(stage, BlockType) else builder.inttoptr(args[0], TABLE)
        values = [table, *cgutils.unpack_tuple(builder, args[1])]
        return _call(context, builder, load_word(builder, table, _FUNCTION_WORD), (Stage._numba_type_, *kinds), values)

    return types.int64(stage, types.StarArgTuple.from_types(kinds)), generate


@intrinsic
def call_address(typing_context: Any, address: Any, *arguments: Any) -> Any:
    """`call_address(address, ...)`: like `call_stage`, for any compiled function that returns an integer.

    The callee is not linked in, and so not compiled again. Unchecked: the arguments must have just its types.
    """
    kinds = tuple(types.unliteral(kind) for kind in arguments)

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return _call(context, builder, args[0], kinds, cgutils.unpack_tuple(builder, args[1]))

    return types.int64(types.int64, types.StarArgTuple.from_types(kinds)), generate


@intrinsic
def call_python(typing_context: Any, block: Any, method: Any, *arguments: Any) -> Any:
    """`call_python(block, "method", ...)`: call a method of the block's owner with blocks and numbers."""
    if not isinstance(method, types.StringLiteral):
        return None
    kinds = [types.unliteral(kind) for kind in arguments]

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        python = context.get_python_api(builder)
        gil = python.gil_ensure()

        def box(kind: Any, value: Any) -> Any:
            if not isinstance(kind, BlockType):
                return python.from_native_value(kind, value)
            owner = load_word(builder, value, 0, python.pyobj)
            python.incref(owner)
            return owner

        values = [args[0], *cgutils.unpack_tuple(builder, args[2])]
        boxed = [box(kind, value) for kind, value in zip([block, *kinds], values, strict=True)]
        result = python.call_method(boxed[0], method.literal_value, boxed[1:])
        for item in (*boxed, result):
            python.decref(item)
        python.gil_release(gil)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.void(block, method, types.StarArgTuple.from_types(kinds)), generate


@typeof_impl.register(type)
def _typeof_class(value: type, context: Any, fallback: Any = typeof_impl.dispatch(type)) -> Any:  # noqa: B008
    return types.TypeRef(value._numba_type_) if issubclass(value, Block) else fallback(value, context)


@intrinsic
def cast(typing_context: Any, block: Any, subclass: Any) -> Any:
    """`cast(block, Subclass)`: a block, or its address, as the class that it is known to be. Unchecked."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return args[0] if isinstance(block, BlockType) else builder.inttoptr(args[0], TABLE)

    return subclass.instance_type(block, subclass), generate


@intrinsic
def block_address(typing_context: Any, block: Any) -> Any:
    """`block_address(block)`: an integer that `cast` turns back into the block."""
    return types.int64(block), lambda context, builder, call, args: builder.ptrtoint(args[0], WORD)


@intrinsic
def move(typing_context: Any, column: Any, target: Any, source: Any, count: Any) -> Any:
    """`move(column, target, source, count)`: copy items within a column; the two ranges may overlap."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        to, start = (item_pointer(context, builder, args[0], index, args[3]) for index in args[1:3])
        cgutils.raw_memmove(builder, to, start, args[3], WORD(8))
        return context.get_dummy_value()

    return types.void(column, types.int64, types.int64, types.int64), generate
