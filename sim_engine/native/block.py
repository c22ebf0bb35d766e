"""Named groups of scalars and arrays that Python owns and compiled code reaches through one pointer."""

import copy
import ctypes
import inspect
from typing import Any, ClassVar, Self, TypeAlias, TypeVar, get_args, get_origin

import numpy as np
from numba import config, types
from numpy.typing import NDArray

from sim_engine.native.layout import BlockType, ColumnType, Field

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Stages: TypeAlias = tuple["Stage", ...]

ROOM = 256  # the first length of arrays that grow on demand; a multiple of the queue's GROUP

AnyBlock = TypeVar("AnyBlock", bound="Block")

_word_at = ctypes.c_size_t.from_address
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


def ints(length: int = ROOM) -> Ints:
    return np.zeros(length, np.int64)


def floats(length: int = ROOM) -> Floats:
    return np.zeros(length, np.float64)


def _data_address(array: NDArray[Any]) -> int:
    """As `array.ctypes.data`, which takes ten times as long: the word that follows an array's object header."""
    return _word_at(id(array) + object.__basicsize__).value


def numba_type(annotation: Any) -> types.Type:
    """The compiled type that stands for an annotation."""
    if annotation is None:
        return types.void
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if annotation in (Ints, Stages):
        return ColumnType(types.int64)
    if annotation == Floats:
        return ColumnType(types.float64)
    if get_origin(annotation) is list:
        return types.List(numba_type(*get_args(annotation)))
    if issubclass(annotation, tuple):
        return types.BaseTuple.from_types([numba_type(a) for a in annotation.__annotations__.values()], annotation)
    return annotation._numba_type_


class Block:
    """A table of 64-bit words, one per scalar or nested block and two (address, length) per array.

    A subclass declares fields by annotation: `int`, `float`, `bool`, `Ints`, `Floats`, `Stages` or another block.
    It keeps its parent's fields in place, so compiled code can take it wherever the parent is expected. Names that
    start with an underscore belong to Python alone. Scalars start at zero; every other field must be given.
    """

    _numba_type_: ClassVar[BlockType] = BlockType("Block", (), ())
    _required: ClassVar[tuple[str, ...]] = ()
    _arrays: ClassVar[dict[str, type]] = {}  # the type of each array's items

    def __init_subclass__(cls) -> None:
        parent = cls._numba_type_
        fields = list(parent.fields)
        for name, annotation in inspect.get_annotations(cls).items():
            if not name.startswith("_"):
                field = Field(name, numba_type(annotation), word=fields[-1].next_word if fields else 1)
                fields.append(field)
                setattr(cls, name, _accessor(field, annotation))
                if annotation in (Ints, Floats):
                    cls._arrays = cls._arrays | {name: np.float64 if annotation == Floats else np.int64}
        cls._numba_type_ = BlockType(cls.__name__, tuple(fields), (*parent.ancestors, parent.name))
        cls._required = tuple(field.name for field in fields if not field.is_scalar)

    def __init__(self, **values: Any) -> None:
        self._adopt(np.zeros(self._numba_type_.words, np.int64))
        self._held: dict[str, Any] = {}
        self._retired: list[Any] = []
        if missing := [name for name in self._required if name not in values]:
            raise TypeError(f"{type(self).__name__} needs {', '.join(missing)}")
        for name, value in values.items():
            getattr(type(self), name).fset(self, value)

    @classmethod
    def zeros(cls, length: int, /, **values: Any) -> Self:
        """A block in which each array that `values` does not give is `length` zeros."""
        blank = ((name, item) for name, item in cls._arrays.items() if name not in values)
        return cls(**values, **{name: np.zeros(length, item) for name, item in blank})

    def _adopt(self, table: Ints) -> None:
        table[0] = id(self)  # lets compiled code call this object's methods
        self._table = table
        self._address = _data_address(table)

    def _as(self, parent: type[AnyBlock]) -> AnyBlock:
        """The same memory with a parent's fields only. It is valid while this block lives."""
        narrow = parent.__new__(parent)
        narrow.__dict__.update(_table=self._table, _address=self._address, _held=self._held)
        return narrow

    def grow(self) -> None:
        """Double every array. Compiled code must read the fields again afterwards."""
        for name, value in list(self._held.items()):
            if isinstance(value, np.ndarray):
                self._retired.append(value)  # a caller further up the stack may still point at it
                setattr(self, name, np.concatenate([value, np.zeros_like(value)]))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = type(self).__new__(type(self))
        own = {name: value for name, value in self.__dict__.items() if name not in ("_table", "_held", "_retired")}
        twin.__dict__.update(copy.deepcopy(own, memo), _held={}, _retired=[])
        twin._adopt(self._table.copy())
        for name, value in self._held.items():
            read_only = isinstance(value, np.ndarray) and not value.flags.writeable
            setattr(twin, name, value if read_only else copy.deepcopy(value, memo))
        return twin

    def __reduce__(self) -> Any:
        raise TypeError("a block holds addresses that are valid in this process only")


def _accessor(field: Field, annotation: Any) -> property:
    name, word, item = field.name, field.word, np.float64 if annotation == Floats else np.int64
    convert = np.float64 if annotation is float and config.DISABLE_JIT else annotation  # see interpreter.py

    def get_scalar(block: Block) -> Any:
        return convert((block._table.view(np.float64) if annotation is float else block._table).item(word))

    def set_scalar(block: Block, value: Any) -> None:
        (block._table.view(np.float64) if annotation is float else block._table)[word] = value

    def set_array(block: Block, value: Any) -> None:
        array = np.asarray(value, item, "C")
        array = block._held[name] = array if array.flags.aligned else array.copy()
        block._table[word], block._table[word + 1] = _data_address(array), len(array)

    def set_stages(block: Block, stages: Stages) -> None:
        addresses = np.array([stage._address for stage in stages], np.int64)
        block._held[name] = tuple(stages)
        block._retired.append(addresses)
        block._table[word : word + 2] = _data_address(addresses), len(addresses)

    def set_block(block: Block, value: Block) -> None:
        if not isinstance(value, annotation):
            raise TypeError(f"{name} must be a {annotation.__name__}, not a {type(value).__name__}")
        block._held[name] = value
        block._table[word] = value._address

    if field.is_scalar:
        return property(get_scalar, set_scalar)
    setter = set_stages if annotation == Stages else set_array if annotation in (Ints, Floats) else set_block
    return property(lambda block: block._held[name], setter)


class Stage(Block):
    """A compiled function with its own parameters and memory. The function takes the stage as its first argument."""

    function: int  # address of the machine code; 0 marks a stage that is absent
