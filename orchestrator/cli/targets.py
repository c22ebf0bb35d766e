"""The files that a command is told to write.

Not even with --force can one replace another, a part of a study's record, or a file that the command reads. Readers
need do nothing for that: Python's audit hook reports every file that is opened, also by a user's policy.
"""

import functools
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sim_engine.base.errors import InputError

Identity = tuple[int, int]  # a file's device and inode, which all links to it share


class _Clash(BaseException):
    """Not an Exception, so that no reader takes it for a fault of the file."""


@dataclass
class _Command:
    targets: set[str] = field(default_factory=set)
    doomed: dict[Identity, Path] = field(default_factory=dict)  # the targets that exist


_command = _Command()


@contextmanager
def guarding_targets() -> Iterator[None]:
    """The span of one command."""
    try:
        yield
    except _Clash as clash:
        raise InputError(str(clash)) from None
    finally:
        _command.targets.clear()
        _command.doomed.clear()


def claim(path: Path | None, suffixes: Collection[str] | None, force: bool) -> None:
    """Take a name for an output, or refuse it. Call this before the command reads anything."""
    if path is None:
        return
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name must end in {' or '.join(suffixes)}.")
    place, identity = os.path.realpath(path), _identity(path)
    if place in _command.targets or identity in _command.doomed:
        raise InputError(f"{path} is named for two files. Choose another name for the output.")
    if study := _study_of(Path(place)) or _study_of(Path(os.path.realpath(path.parent), path.name)):
        raise InputError(f"{path} is part of the record of the study in {study}. Choose another name for the output.")
    if os.path.lexists(path) and not force:
        raise InputError(f"{path} exists. Choose another name, or replace it with --force.")
    _command.targets.add(place)
    if identity:
        _command.doomed[identity] = path
        _listen()


def _identity(path: Any) -> Identity | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


@functools.cache
def _listen() -> None:
    """A hook cannot be removed, so there is one for the life of the process, and only if a file is at risk."""
    sys.addaudithook(_on_event)


def _on_event(event: str, details: tuple[Any, ...]) -> None:
    if event != "open" or not _command.doomed or (identity := _identity(details[0])) not in _command.doomed:
        return
    if _identity(target := _command.doomed[identity]) == identity:  # once it is replaced, a new file may get its inode
        raise _Clash(f"{target} is an input of this command. Choose another name for the output.")


def _study_of(place: Path) -> Path | None:
    """The study's folder whose record has this file, or would take it for its own."""
    for inside, folder in zip((place, *place.parents), place.parents, strict=False):
        if _is_study(folder) and inside.name in _record():
            return folder
    return None


def _is_study(folder: Path) -> bool:
    """Other programs write files called manifest.json too."""
    return os.path.isfile(folder / "manifest.json") and any(
        os.path.exists(folder / name) for name in ("trials.parquet", "journal.bin")
    )


def _record() -> set[str]:
    """The names at the top of a study's folder that belong to schedlab."""
    from orchestrator import places
    from orchestrator.store import checkpoints, journal, lock
    from sweeps.stored import folder as layout

    names = [value for key, value in vars(layout).items() if key.isupper() and isinstance(value, str)]
    names += [layout.trained_file("", 0), places.BATCH, places.MLFLOW]
    return {name.partition("/")[0] for name in (*names, checkpoints.CHECKPOINTS, journal.JOURNAL, lock.LOCK)}
