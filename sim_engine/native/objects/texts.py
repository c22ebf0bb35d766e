"""A text in compiled code is the address of the one Python string with its content, so comparing two is quick."""

import ctypes
import operator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_cast
from numba.core.typeconv import Conversion
from numba.extending import box, intrinsic, models, overload, overload_method, register_model

from sim_engine.native.layout import WORD

STRINGS = (types.StringLiteral, types.UnicodeType)

_texts: dict[str, str] = {}  # machine code and tables hold their addresses, so they are never freed


def text_at(word: int) -> str:
    text: str = ctypes.cast(word, ctypes.py_object).value
    return text


def text_word(text: str) -> int:
    """The number that stands for a text in this process. Compiled code can call this too."""
    return id(_texts.setdefault(text, text))


class TextType(types.Type):
    def can_convert_from(self, context: Any, other: types.Type) -> Conversion | None:
        return Conversion.safe if isinstance(other, STRINGS) else None

    def can_convert_to(self, context: Any, other: types.Type) -> Conversion | None:
        return Conversion.safe if other == types.unicode_type else None


TEXT = TextType("text")


@register_model(TextType)
class WordModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: types.Type) -> None:
        super().__init__(manager, kind, WORD)


@box(TextType)
def _box_text(kind: TextType, word: Any, c: Any) -> Any:
    string = c.builder.inttoptr(word, c.pyapi.pyobj)
    c.pyapi.incref(string)
    return string


@lower_cast(types.StringLiteral, TextType)
def _from_literal(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return WORD(text_word(source.literal_value))


@lower_cast(types.UnicodeType, TextType)
def _from_string(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    python, parts = context.get_python_api(builder), cgutils.create_struct_proxy(source)(context, builder, value)
    gil = python.gil_ensure()
    string = python.string_from_kind_and_data(parts.kind, parts.data, parts.length)
    answer = python.call_function_objargs(builder.inttoptr(WORD(id(text_word)), python.pyobj), [string])
    word = python.long_as_longlong(answer)
    python.decref(answer)
    python.decref(string)
    python.gil_release(gil)
    return word


@lower_cast(TextType, types.UnicodeType)
def _to_string(context: Any, builder: Any, source: Any, target: Any, word: Any) -> Any:
    python, parts = context.get_python_api(builder), cgutils.create_struct_proxy(target)(context, builder)
    found = python.string_as_string_size_and_kind(builder.inttoptr(word, python.pyobj))
    _, parts.data, parts.length, parts.kind, parts.is_ascii, parts.hash = found
    return parts._getvalue()


@intrinsic(prefer_literal=True)
def _word_of(typing_context: Any, text: Any) -> Any:
    return types.int64(text), lambda context, builder, call, args: context.cast(builder, args[0], text, TEXT)


@intrinsic
def _string_of(typing_context: Any, text: Any) -> Any:
    return types.unicode_type(types.unicode_type), lambda context, builder, call, args: _own(context, builder, args[0])


def _own(context: Any, builder: Any, string: Any) -> Any:
    context.nrt.incref(builder, types.unicode_type, string)
    return string


def _are_texts(*kinds: Any) -> bool:
    return TEXT in kinds and all(isinstance(kind, (TextType, *STRINGS)) for kind in kinds)


@overload(text_word, prefer_literal=True, strict=False)
def _text_word(text: Any) -> Any:
    return (lambda text: _word_of(text)) if _are_texts(text, TEXT) else None


@overload(operator.eq, prefer_literal=True, strict=False)
def _equal(left: Any, right: Any) -> Any:
    if not _are_texts(left, right):
        return None
    if types.unicode_type in (left, right):
        return lambda left, right: _string_of(left) == _string_of(right)
    return lambda left, right: _word_of(left) == _word_of(right)


@overload(operator.ne, prefer_literal=True, strict=False)
def _unequal(left: Any, right: Any) -> Any:
    return (lambda left, right: not left == right) if _are_texts(left, right) else None  # noqa: SIM201


@overload(operator.contains, strict=False)
def _contains(whole: Any, part: Any) -> Any:
    return (lambda whole, part: _string_of(part) in _string_of(whole)) if _are_texts(whole, part) else None


@overload(bool, strict=False)
def _truth(text: Any) -> Any:
    return (lambda text: text != "") if text == TEXT else None


@overload(len, strict=False)
def _length(text: Any) -> Any:
    return (lambda text: len(_string_of(text))) if text == TEXT else None


@overload_method(TextType, "__str__", strict=False)
def _str(text: Any) -> Any:
    return lambda text: _string_of(text)


@overload_method(TextType, "startswith", strict=False)
def _starts_with(text: Any, part: Any) -> Any:
    return lambda text, part: _string_of(text).startswith(_string_of(part))


@overload_method(TextType, "endswith", strict=False)
def _ends_with(text: Any, part: Any) -> Any:
    return lambda text, part: _string_of(text).endswith(_string_of(part))


@overload_method(TextType, "lower", strict=False)
def _lower(text: Any) -> Any:
    return lambda text: _string_of(text).lower()
