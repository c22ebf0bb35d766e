"""Compiling annotated functions on first use, with a disk cache that cannot go stale.

SCHEDLAB_STOCK_NUMBA=1 compiles with Numba's own pipeline in place of `pipeline.py`, which takes longer.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

from sim_engine.base.folders import cache_folder
from sim_engine.base.garbage_collection import collector_paused
from sim_engine.native.block import Block, numba_type
from sim_engine.native.cache import CodeCache
from sim_engine.native.interpreter import interpret, new_address
from sim_engine.native.linking import Shared

STOCK_NUMBA = os.environ.get("SCHEDLAB_STOCK_NUMBA") == "1"
if STOCK_NUMBA:
    CalleeCompiler, EntryCompiler, quick_typing = Compiler, Compiler, contextlib.nullcontext
else:
    from sim_engine.native.pipeline import CalleeCompiler, EntryCompiler, quick_typing  # type: ignore[assignment]

Function = TypeVar("Function", bound=Callable[..., Any])

_ENGINE = __name__.partition(".")[0]
_TYPED_BY_CLASS = (Block, int, float)  # a list's or tuple's type depends on what it holds

_DEFAULTS = {
    "nopython": True,
    "error_model": "numpy",
    "boundscheck": None,
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    # Unless these two are given, Numba takes them from whichever caller happens to be compiled first.
    "forceinline": False,
    "_nrt": True,
}


class Kernel(CPUDispatcher):
    """A Numba function with the one signature that its annotations give, compiled or loaded when first needed.

    It serves compiled callers and has no machine code of its own. Python and stages each get a twin that has.
    """

    def __init__(self, function: Callable[..., Any], cache: bool, *, entry: bool = False, **options: bool) -> None:
        compiler = EntryCompiler if entry else CalleeCompiler
        super().__init__(function, targetoptions=_DEFAULTS | options, pipeline_class=compiler)
        self._wants_cache, self._options = cache, options
        self._accepted: dict[tuple[type, ...], Callable[..., Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        """Numba takes longer to check a block's type than most calls take to run, so classes are checked once."""
        classes = tuple(map(type, arguments))
        if (unchecked := self._accepted.get(classes)) is not None:
            return unchecked(*arguments)
        if numba.config.DISABLE_JIT:
            return self._accepted.setdefault(classes, interpret(self.py_func))(*arguments)
        result = CPUDispatcher.__call__(self._for_python, *arguments)
        if all(issubclass(kind, _TYPED_BY_CLASS) for kind in classes):
            self._accepted[classes] = self._for_python._prepare().entry_point
        return result

    @functools.cached_property
    def _for_python(self) -> "Kernel":
        """A twin with the wrapper that Python needs. Few functions are called so, and wrappers are slow to compile.

        It releases the GIL, so that another thread can end a process whose compiled code loops.
        """
        return self._entry_point("python", no_cpython_wrapper=False, nogil=True)

    @functools.cached_property
    def _for_stages(self) -> "Kernel":
        return self._entry_point("stage")

    def _entry_point(self, label: str, **options: bool) -> "Kernel":
        twin = Kernel(_copy(self.py_func, label), self._wants_cache, entry=True, **self._options, **options)
        twin._prepare()
        return twin

    @functools.cached_property
    def signature(self) -> Any:
        *arguments, result = map(numba_type, inspect.get_annotations(self.py_func, eval_str=True).values())
        return result(*arguments)

    def _prepare(self) -> Any:
        if not self.overloads:
            if self._wants_cache:
                self._open_cache()
            with collector_paused(), quick_typing():
                self.compile(self.signature)
            self.disable_compile()
        return next(iter(self.overloads.values()))

    def _open_cache(self) -> None:
        # Numba checks only a function's own file, so it would run the old code after an edit to a callee.
        packages = sorted({_ENGINE, self.py_func.__module__.partition(".")[0]})
        modes = {"checked": numba.config.BOUNDSCHECK, "stock": STOCK_NUMBA}
        name = "-".join([*map(source_digest, packages), *(mode for mode, is_on in modes.items() if is_on)])
        settings: Any = numba.config
        users_choice, settings.CACHE_DIR = settings.CACHE_DIR, str(cache_folder() / "compiled" / name)
        try:
            self._cache = CodeCache(self.py_func)
        finally:
            settings.CACHE_DIR = users_choice

    def get_call_template(self, args: Any, kws: Any) -> Any:
        self._prepare()
        return super().get_call_template(args, kws)

    @functools.cached_property
    def address(self) -> int:
        """The machine code's address, for `Stage.function`."""
        if numba.config.DISABLE_JIT:
            return new_address(self)
        result = self._for_stages._prepare()
        return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


@functools.cache
def source_digest(package: str) -> str:
    """A hash of an imported package's source files and of Numba's version."""
    module = Path(inspect.getfile(sys.modules[package]))
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(module.parent.rglob("*.py")) if module.name == "__init__.py" else [module]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def compiled(function: Function) -> Function:
    """Compile a function of blocks and numbers. It cannot allocate: scratch space lives in blocks."""
    return cast(Function, Kernel(function, cache=True, _nrt=False))


def inlined(function: Function) -> Function:
    """Like `compiled`, for a small function that is merged into its callers."""
    return cast(Function, Kernel(function, cache=True, _nrt=False, forceinline=True))


def shared(function: Function) -> Function:
    """Like `compiled`, for a large function with many callers. It becomes machine code once, and they link to that."""
    kernel = Kernel(function, cache=True, _nrt=False)
    return cast(Function, kernel if STOCK_NUMBA else Shared(kernel))


def allocating(function: Function) -> Function:
    """Like `compiled`, for a function off the hot path that makes lists or arrays."""
    return cast(Function, Kernel(function, cache=True))


def specialize(template: Callable[..., Any], label: str, names: dict[str, Any], cache: bool, **kinds: Any) -> Kernel:
    """Compile a copy of `template` with other values for some global `names` and other argument `kinds`.

    Unlike a closure, the copy can be cached; `label` must then stand for everything that `names` holds. The copy
    may allocate, since it runs users' code.
    """
    function = _copy(template, label, names)
    function.__annotations__ = template.__annotations__ | kinds
    return Kernel(function, cache)


def _copy(function: Any, label: str, names: dict[str, Any] | None = None) -> Any:
    """The same code under a name of its own in the cache."""
    known = function.__globals__ | names if names else function.__globals__
    twin = types.FunctionType(function.__code__, known, function.__name__, closure=function.__closure__)
    twin.__qualname__, twin.__annotations__ = f"{function.__qualname__}_{label}", function.__annotations__
    return twin


def address_of(function: Callable[..., Any]) -> int:
    """The address of a `compiled` function, for `Stage.function`."""
    return cast(Kernel, function).address
