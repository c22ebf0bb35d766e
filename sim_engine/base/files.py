"""Files that settings name, such as prices, failure logs and traffic matrices.

Settings refer to one as `PATH` or `PATH#DIGEST`. A file that this process holds is found by the digest alone, so a
study that keeps its files works where they are not.
"""

import hashlib
import os
import re
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

from sim_engine.base.errors import InputError, MissingDataError
from sim_engine.base.text import read_bytes

MAX_BYTES = 256 << 20

Parsed = TypeVar("Parsed")

_REFERENCE = re.compile(r"(.*?)(?:#([0-9a-f]{16}))?", re.DOTALL)

_held: "weakref.WeakValueDictionary[str, DataFile]" = weakref.WeakValueDictionary()
_recent: "deque[DataFile]" = deque(maxlen=8)  # so that a loop of replays parses each once


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def split_reference(reference: str) -> tuple[str, str | None]:
    """The path, and the digest if there is one."""
    match = _REFERENCE.fullmatch(reference)
    assert match
    return match[1], match[2]


class DataFile:
    """The content of a file that settings name. `open_file` and `hold_file` make one."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.path, self.content, self.digest = path, content, digest_of(content)
        self._parsed: dict[Any, Any] = {}

    def __reduce__(self) -> Any:
        return hold_file, (self.path, self.content)

    def reference(self, path: str) -> str:
        return f"{split_reference(path)[0]}#{self.digest}"

    def parsed(self, reader: Callable[..., Parsed], *options: Hashable) -> Parsed:
        """What `reader(self, *options)` gives. It is read once, so nobody may change it."""
        if (reader, options) not in self._parsed:
            self._parsed[reader, options] = reader(self, *options)
        return self._parsed[reader, options]


def hold_file(path: Path, content: bytes) -> DataFile:
    """Register content that is already in memory, so that its digest finds it."""
    file = DataFile(path, content)
    file = _held.setdefault(file.digest, file)
    file.path = path  # a skeleton imports from beside the file that was asked for
    if file not in _recent:
        _recent.append(file)
    return file


def open_file(reference: str, folder: str | os.PathLike[str] = "") -> DataFile:
    """The file that a reference stands for. A path counts from `folder`, or failing that from `$SCHEDLAB_DATA`."""
    name, digest = split_reference(reference)
    if digest and (found := _held.get(digest)):
        return found
    places = [Path(root, os.path.expanduser(name)) for root in (folder, os.environ.get("SCHEDLAB_DATA") or folder)]
    path = next(filter(os.path.exists, places), places[0])
    try:
        content = read_bytes(path, MAX_BYTES, "Keep the rows that are needed, or compress it.")
    except InputError as error:
        if not isinstance(error.__cause__, FileNotFoundError):
            raise
        is_absolute = os.path.isabs(os.path.expanduser(name))
        remedy = "" if is_absolute else f" Put it there, or at {name} under $SCHEDLAB_DATA."
        raise MissingDataError(f"{error}{remedy}") from None
    if digest and digest_of(content) != digest:
        raise InputError(f"{path} has changed: its digest is {digest_of(content)}. Restore it, or drop '#{digest}'.")
    return hold_file(path, content)
