"""Keeps a command's output files from overwriting anything of value.

Even with --force, an output cannot replace another output, a study's stored results, or a file that the command reads.
Readers need not report their files, because Python's audit hook sees every file that is opened, even by a policy.
"""

import functools
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sim_engine.base.errors import InputError

Identity = tuple[int, int]  # a file's device and inode, which all links to it share


class _OutputIsInput(BaseException):
    """This is not an Exception, so that a reader cannot catch it and report the file as damaged."""


_outputs: set[str] = set()  # the resolved paths that the current command will write
_existing: dict[Identity, Path] = {}  # the outputs that exist already, and that --force will replace


@contextmanager
def guarding_outputs() -> Iterator[None]:
    """Protect files for the duration of one command."""
    try:
        yield
    except _OutputIsInput as clash:
        raise InputError(str(clash)) from None
    finally:
        _outputs.clear()
        _existing.clear()


def check_output_path(path: Path | None, suffixes: Collection[str] | None, force: bool) -> None:
    """Register an output file, or raise an error if it may not be written. Call this before reading any input."""
    if path is None:
        return
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name must end in {' or '.join(suffixes)}.")
    place, identity = os.path.realpath(path), _identity(path)
    if place in _outputs or identity in _existing:
        raise InputError(f"{path} is given for two outputs. Choose another name for one of them.")
    if study := _study_of(Path(place)) or _study_of(Path(os.path.realpath(path.parent), path.name)):
        raise InputError(f"{path} belongs to the results of the study in {study}. Choose another name for the output.")
    if os.path.lexists(path) and not force:
        raise InputError(f"{path} exists. Choose another name, or replace it with --force.")
    _outputs.add(place)
    if identity:
        _existing[identity] = path
        _listen()


def _identity(path: Any) -> Identity | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


@functools.cache
def _listen() -> None:
    """Install the audit hook. Hooks cannot be removed, so this happens once, and only if an output exists."""
    sys.addaudithook(_on_event)


def _on_event(event: str, details: tuple[Any, ...]) -> None:
    if event != "open" or not _existing or (identity := _identity(details[0])) not in _existing:
        return
    if _identity(target := _existing[identity]) == identity:  # once it is replaced, a new file may get its inode
        raise _OutputIsInput(f"{target} is an input of this command. Choose another name for the output.")


def _study_of(place: Path) -> Path | None:
    """The study's folder in which this path is, or would be mistaken for, one of schedlab's own files."""
    for inside, folder in zip((place, *place.parents), place.parents, strict=False):
        if _is_study(folder) and inside.name in _reserved_names():
            return folder
    return None


def _is_study(folder: Path) -> bool:
    """A manifest.json alone does not prove a study, because other programs use that name too."""
    return os.path.isfile(folder / "manifest.json") and any(
        os.path.exists(folder / name) for name in ("trials.parquet", "journal.bin")
    )


def _reserved_names() -> set[str]:
    """The names at the top of a study's folder that belong to schedlab."""
    from orchestrator import places
    from orchestrator.store import asked, checkpoints, journal, lock
    from sweeps.stored import folder as layout

    names = [value for key, value in vars(layout).items() if key.isupper() and isinstance(value, str)]
    names += [layout.trained_file("", 0), places.BATCH, places.MLFLOW, asked.ASKED]
    return {name.partition("/")[0] for name in (*names, checkpoints.CHECKPOINTS, journal.JOURNAL, lock.LOCK)}
