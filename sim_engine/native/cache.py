"""Compiled code on disk. A file that is damaged counts as absent, so its function is compiled and written again."""

import hashlib
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserProvidedCacheLocator
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from sim_engine.base.atomic import replacing

_SEAL = 4  # bytes


def _seal(path: Path, content: bytes | memoryview) -> bytes:
    """It covers the name too, so one function's code never passes for another's."""
    return zlib.crc32(content, zlib.crc32(path.name.encode())).to_bytes(_SEAL)


class _SealedFiles:
    """In place of Numba's index and data files: one file for each key, which begins with a checksum.

    Garbled machine code can still be unpickled, and would then crash the process or give wrong results.
    """

    def __init__(self, folder: str, stem: str) -> None:
        self._folder, self._stem = Path(folder), stem

    def _path(self, key: Any) -> Path:
        return self._folder / f"{self._stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.code"

    def load(self, key: Any) -> Any:
        path = self._path(key)
        try:
            stored = memoryview(path.read_bytes())
        except OSError:
            return None
        return pickle.loads(stored[_SEAL:]) if stored[:_SEAL] == _seal(path, stored[_SEAL:]) else None

    def save(self, key: Any, code: Any) -> None:
        path, content = self._path(key), dumps(code)
        with replacing(path, public=True, durable=False) as partial:  # the checksum catches what a crash leaves
            partial.write_bytes(_seal(path, content) + content)


class _AnyCopy(UserProvidedCacheLocator):
    """Numba keeps code apart by the path of its source. Our folder is named after the content, so copies can share."""

    @classmethod
    def get_suitable_cache_subpath(cls, py_file: str) -> str:
        return Path(py_file).parent.name


class _Storage(CompileResultCacheImpl):
    _locator_classes = (_AnyCopy, *CompileResultCacheImpl._locator_classes)


class CodeCache(FunctionCache):
    _impl_class = _Storage

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _SealedFiles(self._cache_path, f"{function.__module__}.{self._impl.filename_base}")

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Without importing all of Numba's implementations first, which only compiling needs."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # with a full disk the code is still there for this process
            self._save_overload(signature, result)
