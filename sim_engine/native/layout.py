"""Numba types for blocks and their arrays, and the machine code that reads and writes them."""

import hashlib
import operator
from typing import Any, NamedTuple

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_cast
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global, signature
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

WORD = ir.IntType(64)
TABLE = WORD.as_pointer()


class ColumnType(types.Type):
    """An array as compiled code sees it: indexing and `len`, with no reference count and no negative indices."""

    def __init__(self, item: types.Type) -> None:
        self.item = item
        super().__init__(f"Column[{item}]")


class Field(NamedTuple):
    name: str
    type: types.Type
    word: int

    @property
    def is_scalar(self) -> bool:
        return not isinstance(self.type, ColumnType | BlockType)

    @property
    def next_word(self) -> int:
        return self.word + (2 if isinstance(self.type, ColumnType) else 1)


class BlockType(types.Type):
    def __init__(self, label: str, fields: tuple[Field, ...], ancestors: tuple[str, ...]) -> None:
        self.fields = fields
        self.ancestors = ancestors
        self.words = fields[-1].next_word if fields else 1
        digest = hashlib.sha256(repr((fields, ancestors)).encode()).hexdigest()[:8]
        super().__init__(f"{label}_{digest}")

    def field(self, name: str) -> Field | None:
        return next((field for field in self.fields if field.name == name), None)

    def can_convert_to(self, context: Any, other: types.Type) -> Conversion | None:
        return Conversion.safe if other.name in self.ancestors else None


@register_model(BlockType)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: BlockType) -> None:
        super().__init__(manager, kind, TABLE)


@register_model(ColumnType)
class _ColumnModel(models.StructModel):
    def __init__(self, manager: Any, kind: ColumnType) -> None:
        super().__init__(manager, kind, [("data", types.CPointer(kind.item)), ("length", types.int64)])


@infer_getattr
class _BlockFields(AttributeTemplate):
    key = BlockType

    def generic_resolve(self, kind: BlockType, name: str) -> types.Type | None:
        field = kind.field(name)
        return field.type if field else None


def _apart(builder: Any, access: Any, region: str) -> Any:
    """Tell LLVM that an access overlaps only others of its region, so that values stay in registers."""
    module = builder.module
    node = module.add_metadata([region, module.add_metadata(["schedlab"]), WORD(0)])
    access.set_metadata("tbaa", module.add_metadata([node, node, WORD(0)]))
    return access


def load_word(builder: Any, table: Any, word: int, kind: Any = WORD) -> Any:
    pointer = builder.bitcast(builder.gep(table, [WORD(word)], inbounds=True), kind.as_pointer())
    return _apart(builder, builder.load(pointer), f"word {word}")


@lower_getattr_generic(BlockType)
def read_field(context: Any, builder: Any, kind: Any, table: Any, name: str) -> Any:
    field = kind.field(name)
    if isinstance(field.type, ColumnType):
        column = cgutils.create_struct_proxy(field.type)(context, builder)
        column.data = load_word(builder, table, field.word, context.get_value_type(field.type.item).as_pointer())
        column.length = load_word(builder, table, field.word + 1)
        return column._getvalue()
    if field.type == types.boolean:
        return builder.icmp_signed("!=", load_word(builder, table, field.word), WORD(0))
    return load_word(builder, table, field.word, context.get_value_type(field.type))


@lower_setattr_generic(BlockType)
def _write_field(context: Any, builder: Any, call: Any, args: Any, name: str) -> None:
    field = call.args[0].field(name)
    if not field.is_scalar:
        raise TypeError(f"compiled code cannot replace '{name}': Python owns arrays and nested blocks")
    value = context.cast(builder, args[1], call.args[1], types.int64 if field.type == types.boolean else field.type)
    pointer = builder.bitcast(builder.gep(args[0], [WORD(field.word)], inbounds=True), value.type.as_pointer())
    _apart(builder, builder.store(value, pointer), f"word {field.word}")


@lower_cast(BlockType, BlockType)
def _cast_to_parent(context: Any, builder: Any, source: Any, target: Any, table: Any) -> Any:
    return table


@unbox(BlockType)
def _unbox_block(kind: BlockType, block: Any, c: Any) -> NativeValue:
    boxed = c.pyapi.object_getattr_string(block, "_address")
    address = c.pyapi.long_as_longlong(boxed)
    c.pyapi.decref(boxed)
    return NativeValue(c.builder.inttoptr(address, TABLE))


def _is_column_call(args: tuple[types.Type, ...]) -> bool:
    return isinstance(args[0], ColumnType) and all(isinstance(index, types.Integer) for index in args[1:2])


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):
    def generic(self, args: Any, kws: Any) -> Any:
        return signature(args[0].item, args[0], types.int64) if _is_column_call(args) else None


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):
    def generic(self, args: Any, kws: Any) -> Any:
        return signature(types.void, args[0], types.int64, args[0].item) if _is_column_call(args) else None


@infer_global(len)
class _Length(AbstractTemplate):
    def generic(self, args: Any, kws: Any) -> Any:
        return signature(types.int64, args[0]) if _is_column_call(args) else None


def item_pointer(context: Any, builder: Any, column: Any, index: Any, count: Any = None) -> Any:
    """The address of `count` items (one by default). With NUMBA_BOUNDSCHECK=1 they must lie inside the column."""
    if config.BOUNDSCHECK:
        last_start = builder.sub(builder.extract_value(column, 1), WORD(1) if count is None else count)
        outside = builder.or_(builder.icmp_signed("<", index, WORD(0)), builder.icmp_signed(">", index, last_start))
        with cgutils.if_unlikely(builder, outside):
            context.call_conv.return_user_exc(builder, IndexError, ("index is outside the column",))
    return builder.gep(builder.extract_value(column, 0), [index], inbounds=True)


@lower_builtin(operator.getitem, ColumnType, types.Integer)
def _get_item(context: Any, builder: Any, call: Any, args: Any) -> Any:
    return _apart(builder, builder.load(item_pointer(context, builder, *args)), call.args[0].name)


@lower_builtin(operator.setitem, ColumnType, types.Integer, types.Any)
def _set_item(context: Any, builder: Any, call: Any, args: Any) -> Any:
    _apart(builder, builder.store(args[2], item_pointer(context, builder, *args[:2])), call.args[0].name)
    return context.get_dummy_value()


@lower_builtin(len, ColumnType)
def _length(context: Any, builder: Any, call: Any, args: Any) -> Any:
    return builder.extract_value(args[0], 1)
