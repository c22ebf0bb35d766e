"""The files and the environment as one program sees them, and how to tell which program is asking."""

import errno
import os
import re
import sys
import threading
import types
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from sim_engine.base.privacy import note_read
from sim_engine.programs import places
from sim_engine.programs.disk import copies_folder, is_copy, stamp_of, thread, unwatched
from sim_engine.programs.record import Question, Record

MARK = "__schedlab_program__"  # among the builtins of a program's modules, and on the threads that it starts

# What these look at on a program's behalf does not reach its results.
_BYSTANDERS = {"numba", "llvmlite", "linecache", "traceback", "warnings", "inspect", "logging", "bdb", "pdb"}

_getcwd = os.getcwd


def caller(through: str = "") -> "RecordedView | None":
    """The program on whose behalf this runs. A library that is being imported acts for itself.

    `through` names a bystander that acts for the program this time.
    """
    if thread.is_ours:
        return None
    frame: types.FrameType | None = sys._getframe(1)
    while frame:
        if view := frame.f_builtins.get(MARK):
            return view
        name = str(frame.f_globals.get("__name__"))
        if ((top := name.partition(".")[0]) in _BYSTANDERS and top != through) or name.startswith("importlib.metadata"):
            return None
        if frame.f_code.co_name == "<module>" and places.is_installed(frame.f_code.co_filename):
            return None
        frame = frame.f_back
    return getattr(threading.current_thread(), MARK, None)


def not_found(path: Any) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))


class RecordedView(ABC):
    def __init__(self, record: Record) -> None:
        self.record = record
        self.sources: dict[str, bytes] = {}  # that have run, by path
        self.stamps: dict[str, object] = {}  # of the files that it has read, if its record is not kept
        self.variables: set[str] = set()  # that it has set
        self.lists_variables = False
        self._written: set[str] = set()  # files whose whole content is its own
        self._made: set[str] = set()  # folders

    @abstractmethod
    def execute(self, module: types.ModuleType, path: str, source: bytes) -> None:
        """Run a module's source as a part of the program."""

    def absolute(self, path: str, records_cwd: bool = True) -> str:
        if os.path.isabs(path):
            return os.path.normpath(path)
        known = self.record.is_kept and (records_cwd or Question("cwd") in self.record.answers)
        return os.path.normpath(os.path.join(self.record.path(self.record.ask("cwd")) if known else _getcwd(), path))

    def key_of(self, path: Any) -> str | None:
        """The record's name for a path; None if it is no input, such as a library's file or the program's output."""
        if not (self.record.is_kept and isinstance(path, str | bytes | os.PathLike) and (name := os.fsdecode(path))):
            return None
        with unwatched():
            if "\0" in name or "://" in name or is_copy(name) or self._is_own(self.absolute(name, records_cwd=False)):
                return None
            whole = self.absolute(name)
            is_beside = places.is_installed(self.record.home) and places.is_below(whole, self.record.home)
            return self.record.key(whole) if is_beside or places.is_users(whole) else None

    def _is_own(self, path: str) -> bool:
        if path in self._written:
            return not self.record.answers.get(Question("read", self.record.key(path)))
        return any(places.is_below(path, folder) for folder in self._made)

    def to_read(self, path: Any) -> Any:
        """What to open in place of a path."""
        if not self.record.is_kept and isinstance(path, str | os.PathLike):
            whole = os.path.abspath(path)
            if places.is_users(whole) and not self._is_own(whole) and self.stamps.setdefault(whole, stamp_of(whole)):
                note_read(whole)
        if (key := self.key_of(path)) is None:
            return path
        if copy := self.record.copy_of(key):
            return copy
        if self.record.ask("kind", key) == "folder":
            return path
        raise not_found(path)

    def has_no_place(self, path: Any) -> bool:
        """Whether an output's folder is missing because the program runs from a copy, away from its original."""
        if not (self.record.is_kept and isinstance(path, str | os.PathLike)):
            return False
        with unwatched():
            return not (os.path.isdir(os.path.dirname(os.path.abspath(path))) or os.path.exists(self.record.file))

    def to_write(self, path: Any) -> Any:
        """What to open in place of an output, such as a log. One that has no place here goes to a temporary file."""
        if not self.has_no_place(path):
            return path
        with unwatched():
            os.makedirs(folder := os.path.join(copies_folder(), "written"), exist_ok=True)
        return os.path.join(folder, os.path.basename(os.fsdecode(path)))

    def kind_of(self, key: str) -> str | None:
        if Question("output", key) in self.record.answers:
            return self.record.look(Question("kind", key))
        return "file" if self.record.answers.get(Question("read", key)) else self.record.ask("kind", key)

    def note_output(self, path: str, is_whole: bool, is_folder: bool = False) -> None:
        with unwatched():
            whole = self.absolute(path, records_cwd=False)
            if is_folder and not os.path.exists(path):
                self._made.add(whole)
            elif is_whole:
                self._written.add(whole)
            if Question("kind", key := self.record.key(whole)) in self.record.answers:
                self.record.ask("output", key)

    def note_command(self, words: Iterable[Any]) -> None:
        """Another process reads unseen, so the user's files that its command names count as read."""
        with unwatched():
            names = {part for word in map(os.fsdecode, words) for part in (word, *word.split()) if os.path.isfile(part)}
            for name in sorted(names - {sys.executable}):
                if os.path.basename(os.path.dirname(name)) not in ("bin", "sbin") and (key := self.key_of(name)):
                    self.record.require_in_place(key)

    def is_input(self, variable: str, value: str) -> bool:
        """A program that goes through the whole environment does not get all of it recorded, but what it names."""
        if not self.record.is_kept or variable in self.variables or places.is_secret(variable, value):
            return False
        name = re.compile(rb"['\"${]%b['\"}/]" % re.escape(os.fsencode(variable)))
        return not self.lists_variables or variable == "HOME" or any(map(name.search, self.sources.values()))
