"""A handle stands for a job, a node or the like in users' compiled code, which pays only for the attributes it reads.

It is two blocks and a number. A `Facade` says which attributes it has, and is asked for each one that the code reads.
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from numba import types
from numba.extending import intrinsic, lower_getattr_generic, models, overload, register_model

from sim_engine.native.block import Block
from sim_engine.native.layout import WORD
from sim_engine.native.objects.calls import TypeWithMethods, call_kernel, objection
from sim_engine.native.objects.texts import TEXT
from sim_engine.native.objects.words import from_word

_KINDS = {bool: types.boolean, int: types.int64, float: types.float64, str: TEXT}


class Getter(NamedTuple):
    """`kernel(view, scope, number, argument)` gives an attribute: as it is, or as the word of a value of `kind`."""

    kernel: Any
    argument: int = 0
    kind: type | None = None


Facade = Callable[[str], Getter]
"""It raises an AttributeError, with a message for the user, if there is no attribute of the name."""


class HandleType(TypeWithMethods):
    """Its methods reach its parts as `_view`, `_scope` and `_number`."""

    def __init__(
        self,
        label: str,
        view: type[Block],
        scope: type[Block],
        facade: Facade,
        methods: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        self.parts = {"_view": view._numba_type_, "_scope": scope._numba_type_, "_number": types.int64}
        self.facade = facade
        super().__init__(label, methods or {})

    def attribute(self, name: str) -> Any:
        if name in self.parts:
            return self.parts[name]
        try:
            getter = self.facade(name)
        except AttributeError as error:
            raise objection(str(error).rstrip(".")) from None
        return _KINDS[getter.kind] if getter.kind else getter.kernel.signature.return_type

    def maker(self) -> Any:
        """A function for compiled code, which makes a handle from its three parts."""
        call = self(*self.parts.values())

        def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
            handle = context.make_helper(builder, self)
            handle.view, handle.scope, handle.number = args
            return handle._getvalue()

        return intrinsic(lambda typing_context, view, scope, number: (call, generate))


@register_model(HandleType)
class _HandleModel(models.StructModel):
    def __init__(self, manager: Any, kind: HandleType) -> None:
        super().__init__(manager, kind, [(name[1:], part) for name, part in kind.parts.items()])


@lower_getattr_generic(HandleType)
def _read_attribute(context: Any, builder: Any, kind: HandleType, value: Any, name: str) -> Any:
    handle = context.make_helper(builder, kind, value)
    if name in kind.parts:
        return getattr(handle, name[1:])
    kernel, argument, result = kind.facade(name)
    answer = call_kernel(context, builder, kernel, handle.view, handle.scope, handle.number, WORD(argument))
    return from_word(context, builder, _KINDS[result], answer) if result else answer


def _allow_comparison(compare: Any) -> None:
    @overload(compare, strict=False)
    def by_number(left: Any, right: Any) -> Any:
        is_handle = isinstance(left, HandleType) and left == right
        return (lambda left, right: compare(left._number, right._number)) if is_handle else None


for _compare in (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge):
    _allow_comparison(_compare)


@overload(hash, strict=False)
def _hash(handle: Any) -> Any:
    return (lambda handle: handle._number) if isinstance(handle, HandleType) else None
