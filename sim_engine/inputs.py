"""Which of the user's files this process has read."""

import os
from collections.abc import Collection
from pathlib import Path

_read: dict[Path, None] = {}


def note_read(path: str | os.PathLike[str]) -> None:
    """Whatever opens a log, a document or another file of the user's calls this."""
    _read[Path(path).absolute()] = None


def files_read() -> Collection[Path]:
    return tuple(_read)


def forget_reads() -> None:
    """A command begins with this."""
    _read.clear()
