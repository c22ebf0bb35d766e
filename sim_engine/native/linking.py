"""Functions that callers reach by name, in place of each holding a copy."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from llvmlite import binding as llvm
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import make_concrete_template

_PREFIX = "schedlab:"


class Shared:
    """It must be a global of its module, since a process that loads a caller from the cache finds it by that name."""

    def __init__(self, kernel: CPUDispatcher) -> None:
        self._kernel, self.py_func = kernel, kernel.py_func
        self._symbol = f"{_PREFIX}{kernel.py_func.__module__}:{kernel.py_func.__name__}"

    def __call__(self, *arguments: Any) -> Any:
        return self._kernel(*arguments)

    @property
    def address(self) -> int:
        return self._kernel.address

    @functools.cached_property
    def _numba_type_(self) -> types.Function:
        signature = self._kernel.signature
        lower_builtin(self, *signature.args)(self._generate_call)
        return types.Function(make_concrete_template(self._symbol, self, [signature]))

    def _generate_call(self, context: Any, builder: Any, call: Any, values: Any) -> Any:
        _define(self._symbol)
        convention = context.call_conv
        kind = convention.get_function_type(call.return_type, call.args)
        function = cgutils.get_or_insert_function(builder.module, kind, self._symbol)
        status, result = convention.call_function(builder, function, call.return_type, call.args, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result


@functools.cache
def _define(symbol: str) -> None:
    _, module, name = symbol.split(":")
    llvm.add_symbol(symbol, getattr(importlib.import_module(module), name).address)


def definitions(code: llvm.ModuleRef) -> list[Callable[[], None]]:
    """What must be called before this code is loaded. They can be pickled."""
    return [functools.partial(_define, item.name) for item in code.functions if item.name.startswith(_PREFIX)]
