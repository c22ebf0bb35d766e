"""What a user's program has asked of the computer, and the answers. Each question is put to the disk once."""

import hashlib
import importlib
import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.machinery import PathFinder
from typing import Any, Literal, NamedTuple, NoReturn

from sim_engine.base.errors import InputError
from sim_engine.base.files import MAX_BYTES
from sim_engine.base.privacy import note_read
from sim_engine.programs import disk, places

MAX_TOTAL_BYTES = 1 << 30
MAX_QUESTIONS = 20_000

Verb = Literal["read", "kind", "match", "resolve", "cwd", "variable", "module", "library", "output", "in place"]


class Question(NamedTuple):
    """Paths, here and in answers, count from the record's home, so that a project may move.

    | Verb | Answer, or None if there is no such thing |
    |---|---|
    | read | the file's SHA-256 |
    | kind | "file" or "folder" |
    | match | the paths in a folder that match the pattern in `detail` |
    | resolve, cwd | a path |
    | variable | its value in the environment |
    | module | the file and the package's folders, if it is the user's; `detail` has the folders to search first |
    | library | the version of an installed one |
    | output | True: the program makes this path, so whether it is there is no input |
    | in place | True: a library may read this file by itself, so the original must not change |
    """

    verb: Verb
    subject: str = ""
    detail: str = ""

    def __str__(self) -> str:
        nouns = {"module": "the module", "library": "the library", "variable": "the variable", "match": "the list of"}
        subject = os.path.normpath(os.path.join(self.subject, self.detail)) if self.verb == "match" else self.subject
        return "the working folder" if self.verb == "cwd" else f"{nouns.get(self.verb, 'the file')} {subject}"


class Answers(NamedTuple):
    """Some of a record, on its way to another."""

    answers: dict[Question, Any]
    contents: dict[str, bytes]


class Record:
    def __init__(self, file: str, is_kept: bool = True) -> None:
        """`file` is the program's. A record that is not kept serves only to notice edits, and has no limits."""
        self.file, self.home, self.is_kept = file, os.path.dirname(file), is_kept
        self.answers: dict[Question, Any] = {}
        self.contents: dict[str, bytes] = {}  # by digest
        self.digest: str | None = None  # of what the program had read when it first finished loading
        self.libraries: list[str] = []  # that its sources import
        self.is_orphan = False  # restored from a study's folder, and the program's original has gone
        self.refusal: str | None = None  # kept here, since the program may catch the error

    def key(self, path: str) -> str:
        return os.path.relpath(path, self.home)

    def path(self, key: str) -> str:
        return os.path.normpath(os.path.join(self.home, key))

    def ask(self, verb: Verb, subject: str = "", detail: str = "") -> Any:
        if (question := Question(verb, subject, detail)) not in self.answers:
            answer = self.look(question)
            if answer is None and self.is_orphan and verb in ("read", "kind"):
                self.refuse(f"asks for {self.path(subject)}, of which the study has no copy. Put the originals back")
            if self.is_kept and len(self.answers) >= MAX_QUESTIONS:
                self.refuse(f"looks at over {MAX_QUESTIONS:,} files. Join its data into fewer")
            self.answers[question] = answer
        return self.answers[question]

    def refuse(self, problem: str) -> NoReturn:
        self.refusal = f"{self.file} {problem}."
        raise InputError(self.refusal)

    def look(self, question: Question) -> Any:
        """The answer that this computer gives now."""
        verb, subject, detail = question
        path = self.path(subject)
        with disk.unwatched():
            match verb:
                case "read":
                    return self._read(path)
                case "kind":
                    return "folder" if os.path.isdir(path) else "file" if os.path.exists(path) else None
                case "match":
                    return disk.matches(path, detail)
                case "resolve":
                    return self.key(os.path.realpath(path))
                case "cwd":
                    return self.key(os.getcwd())
                case "variable":
                    return os.environ.get(subject)
                case "module":
                    return self._module(subject, detail)
                case "library":
                    return disk.library_version(subject) if disk.is_library(subject) else None
        return True

    def _read(self, path: str) -> str | None:
        try:
            status = os.stat(path)
            if stat.S_ISDIR(status.st_mode):
                return None
            if self.is_kept:
                self._check_copying(path, status)
            with open(path, "rb") as file:
                content = file.read()
        except OSError:
            return None
        note_read(path)
        digest = hashlib.sha256(content).hexdigest()
        self.contents.setdefault(digest, content)
        if self.is_kept and sum(map(len, self.contents.values())) > MAX_TOTAL_BYTES:
            self.refuse(f"reads over {MAX_TOTAL_BYTES >> 30} GiB in all, the most that a study keeps. Read less")
        return digest

    def _check_copying(self, path: str, status: os.stat_result) -> None:
        reads = f"reads {path}, and a study keeps a copy of all that it reads"
        if places.holds_credentials(path):
            self.refuse(f"{reads}. By its name, this file holds credentials. Do without it, or rename it if it is data")
        if not stat.S_ISREG(status.st_mode):
            self.refuse(f"{reads}. This is a pipe, a socket or a device. Put its data in a file")
        if status.st_size > MAX_BYTES:
            self.refuse(f"{reads}, up to {MAX_BYTES >> 20} MiB a file. Keep only what is needed, or compress it")

    def find_module(self, name: str, folders: Sequence[str]) -> list[Any] | None:
        """Find one of the user's modules. The program is in the last folder, and has put the others on its path."""
        for (verb, subject, detail), answer in self.answers.items():
            if verb == "module" and subject == name and answer and detail.split(os.pathsep)[-1] == folders[-1]:
                return answer
        return self.ask("module", name, os.pathsep.join(folders))

    def _module(self, name: str, detail: str) -> list[Any] | None:
        importlib.invalidate_caches()
        (parent, _, last), searched = name.rpartition("."), detail.split(os.pathsep)
        if parent:
            package = self.find_module(parent, searched)
            spec = package and package[1] and PathFinder.find_spec(last, list(map(self.path, package[1])))
        elif disk.is_library(name):
            return None
        else:
            specs = [PathFinder.find_spec(name, list(map(self.path, searched))), disk.ordinary_spec(name)]
            spec = min(filter(None, specs), key=lambda item: not item.has_location, default=None)
        if not spec:
            return None
        origin, folders = spec.origin if spec.has_location else None, spec.submodule_search_locations
        if origin and (origin.endswith(".pyc") or not os.path.isfile(origin)):
            if self.is_kept:
                remedy = "Unpack its source, or install it"
                self.refuse(f"imports {origin}, and a study keeps modules as plain files. {remedy}")
            return None
        return [origin and self.key(origin), folders and list(map(self.key, folders))]

    def content(self, key: str) -> bytes | None:
        return self.contents.get(self.ask("read", key))

    def copy_of(self, key: str) -> str | None:
        """A file with the recorded content and the original's name, for whoever needs a path."""
        if (digest := self.ask("read", key)) is None:
            return None
        return disk.write_once(os.path.join(digest, os.path.basename(key)), self.contents[digest])

    def copy_of_folder(self, key: str) -> str:
        inside = {name: self.ask("read", self.key(self.path(f"{key}/{name}"))) for name in self.ask("match", key, "**")}
        folder = hashlib.sha256(repr(inside).encode()).hexdigest()
        for name, digest in inside.items():
            if digest:
                disk.write_once(os.path.join(folder, name), self.contents[digest])
        return os.path.join(disk.copies_folder(), folder)

    def _is_in_place(self, key: str) -> bool:
        with disk.unwatched():
            return disk.digest_on_disk(self.path(key), disk.stamp_of(self.path(key))) == self.ask("read", key)

    def loadable(self, key: str) -> str | None:
        """The path of a shared library: the original if it can be, since it may look for others beside it."""
        return self.path(key) if not self.is_kept or self._is_in_place(key) else self.copy_of(key)

    def require_in_place(self, key: str) -> None:
        """Refuse if the original file has changed. This is for readers that cannot be given the recorded copy."""
        if not self._is_in_place(key):
            self.refuse(
                f"has other code read {self.path(key)} directly, and on {os.uname().nodename} that is not the file "
                "that the study began with. Restore it from the folder's inputs, or read it with open()"
            )

    def is_output(self, question: Question) -> bool:
        return question.verb == "kind" and Question("output", question.subject) in self.answers

    def differences(self, answers: Mapping[Question, Any]) -> Iterator[Question]:
        """The questions of another record to which this one gives other answers. It keeps those that it comes to."""
        self.answers |= {question: True for question in answers if question.verb == "output"}
        return (item for item, answer in answers.items() if not self.is_output(item) and self.ask(*item) != answer)

    def after(self, count: int) -> Answers:
        """The answers after the first `count`, with the contents that they refer to."""
        answers = dict(list(self.answers.items())[count:])
        return Answers(answers, {key: self.contents[key] for key in digests_in(answers.items())})


def digests_in(answers: Iterable[tuple[Question, Any]]) -> dict[str, str]:
    """The contents that answers refer to, each with the name of a file that has it."""
    return {answer: os.path.basename(item.subject) for item, answer in answers if item.verb == "read" and answer}
