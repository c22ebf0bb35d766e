"""Edits as a unified diff of a site's own slurm.conf and the files that it includes.

Files are held as Latin-1, so that every byte that is not edited stays as it is. The diff has no lines of context,
since those may hold passwords.
"""

import codecs
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from policies.slurm.conf import MAX_BYTES, MAX_FILES, RECORDS, included_file
from policies.slurm.edits import Edit, by_key, edited_value, stand_in
from policies.slurm.printed import SHOWN

_BOM = codecs.BOM_UTF8.decode("latin-1")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_CODE = re.compile(r"(?:\\.|[^#\n])*")  # up to a comment
_PAIR = re.compile(r'\s*([A-Za-z][\w.]*)\s*=\s*(?:"([^"]*)"|(\S+))', re.ASCII)
_SCHEDULING = ("priority", "scheduler", "fairshare")


class NoDiffError(Exception):
    """Says why a file cannot be patched, as a clause."""


class Patch(NamedTuple):
    folder: Path  # in which `patch -p0` applies it
    content: bytes


@dataclass
class _File:
    path: Path
    old: str
    new: list[str]  # what each character becomes


@dataclass
class _Statement:
    """A line with those that continue it, without comments."""

    file: _File
    text: str
    places: list[int]  # of each character in the file
    lines: slice  # of the file's characters

    def pairs(self) -> Iterator[re.Match[str]]:
        """Those before any record, such as a node or a partition."""
        return itertools.takewhile(lambda pair: pair[1].lower() not in RECORDS, self.all_pairs())

    def all_pairs(self) -> Iterator[re.Match[str]]:
        at = 0
        while match := _PAIR.match(self.text, at):
            yield match
            at = match.end()

    def rewrite(self, start: int, stop: int, text: str) -> None:
        """Item by item, so that a list over several lines keeps its breaks."""
        old, new = (re.findall(r"[^,]*,|[^,]+", own) for own in (self.text[start:stop], text))
        before_names, after_names = ([re.split("[=,]", item)[0].lower() for item in items] for items in (old, new))
        matcher = SequenceMatcher(None, before_names, after_names, autojunk=False)
        for kind, first, last, begin, end in matcher.get_opcodes():
            pieces = [(old[first:last], new[begin:end])]
            if kind == "equal":
                pieces = [([one], [other]) for one, other in zip(old[first:last], new[begin:end], strict=True)]
            for before, after in (map("".join, piece) for piece in pieces):
                kept = len(os.path.commonprefix([before, after]))  # noqa: RUF071 - these are no paths
                for place in self.places[start + kept : start + len(before)]:
                    self.file.new[place] = ""
                if kept < len(before):
                    self.file.new[self.places[start + kept]] = after[kept:]
                else:
                    self.file.new[self.places[start + kept - 1]] += after[kept:]
                start += len(before)

    def drop_if_empty(self) -> None:
        if not "".join(self.file.new[self.lines]).strip(" \t\r\n\\"):
            self.file.new[self.lines] = [""] * (self.lines.stop - self.lines.start)


class SiteFiles:
    """A slurm.conf with its included files. It raises NoDiffError if one is missing or disagrees with `written`."""

    def __init__(self, conf: Path, written: Mapping[str, str]) -> None:
        self._conf = conf
        self._files: dict[Path, _File] = {}
        self._opened = 0
        statements = list(self._read(conf))  # those of a file that is included twice come twice
        distinct = {(own.file.path, own.lines.start): own for own in statements}
        self._statements = list(distinct.values())
        self._pairs = [(own, pair) for own in distinct.values() for pair in own.pairs()]
        found = {pair[1].lower(): pair[pair.lastindex or 0] for own in statements for pair in own.pairs()}
        for key, value in written.items():
            if key.startswith(_SCHEDULING) and found.get(key, "").lstrip("=") != value.lstrip("="):
                raise NoDiffError(f"{conf.name} is not written as slurmctld reads it")

    def _open(self, path: Path) -> _File:
        self._opened += 1
        if (real := path.resolve()) not in self._files:  # `patch` refuses a link
            try:
                if not real.is_file() or real.stat().st_size > MAX_BYTES:
                    raise NoDiffError(f"{path} is not a plain file")
                text = real.read_bytes().decode("latin-1")
            except OSError as error:
                raise NoDiffError(f"{path.name} cannot be read ({error.strerror})") from None
            if SHOWN.search(re.sub("#.*", "", text)):
                raise NoDiffError(f"{path.name} is the output of 'scontrol show config', not the file itself")
            if re.search("\0|\r[^\r\n]", text):
                raise NoDiffError(f"{path.name} is not written as slurmctld reads it")
            self._files[real] = _File(real, text, list(text))
        if self._opened > MAX_FILES:
            raise NoDiffError(f"{self._conf.name} includes over {MAX_FILES} files")
        return self._files[real]

    def _read(self, path: Path) -> Iterator[_Statement]:
        for statement in _statements(self._open(path)):
            if match := re.fullmatch(r"\s*include\s+(\S.*?)\s*", statement.text, re.IGNORECASE | re.ASCII):
                if not (included := included_file(os.fsdecode(match[1].encode("latin-1")), path.parent)):
                    raise NoDiffError(f"a file that {path.name} includes is not there, and may hold the same keys")
                yield from self._read(included)
            else:
                yield statement

    def patch(self, edits: Sequence[Edit]) -> Patch:
        """A repeated key is edited wherever it stands, so that no earlier line takes over or is left to mislead."""
        for file in self._files.values():
            file.new = list(file.old)
        added = []
        for key, own in by_key(edits).items():
            found = [(statement, pair) for statement, pair in self._pairs if pair[1].lower() == key.lower()]
            if not found and (value := edited_value("", own)):
                added.append(f"{key}={value}")
            values = [edited_value(pair[pair.lastindex or 0], own) for _, pair in found]
            for (statement, pair), value in zip(found, values, strict=True):
                if value or any(values):  # an emptied list must go on hiding the others
                    statement.rewrite(*pair.span(pair.lastindex or 0), value or stand_in(key))
                else:
                    statement.rewrite(pair.start(1), pair.end(), "")
                    statement.drop_if_empty()
        for edit in (edit for edit in edits if edit.partition):
            self._edit_partition(edit)
        self._add(added)
        changed = [file for file in self._files.values() if "".join(file.new) != file.old]
        folder = Path(os.path.commonpath([file.path.parent for file in (self._files[self._conf.resolve()], *changed)]))
        return Patch(folder, "".join(_diff(file, folder) for file in changed).encode("latin-1"))

    def _edit_partition(self, edit: Edit) -> None:
        """The partition's own line gets the value, which there overrides that of PartitionName=DEFAULT."""
        opening = "partitionname", edit.partition.encode().decode("latin-1")
        for statement in self._statements:
            pairs = list(itertools.dropwhile(lambda pair: pair[1].lower() not in RECORDS, statement.all_pairs()))
            if pairs and (pairs[0][1].lower(), pairs[0][pairs[0].lastindex or 0]) == opening:
                if not (found := [pair for pair in pairs if pair[1].lower() == edit.key.lower()]):
                    statement.file.new[statement.places[pairs[-1].end() - 1]] += f" {edit.written}"
                for pair in found:
                    statement.rewrite(*pair.span(pair.lastindex or 0), edit.value or "")
                return
        raise NoDiffError(f"{self._conf.name} has no line for the partition {edit.partition}")

    def _add(self, lines: list[str]) -> None:
        """In the main file, after its last setting of the scheduler, or else its last setting of any kind."""
        file = self._files[self._conf.resolve()]
        text = "".join(line + ("\r\n" if "\r\n" in file.old else "\n") for line in lines)
        ends = [
            (pair[1].lower().startswith(_SCHEDULING), statement.lines.stop)
            for statement, pair in self._pairs
            if statement.file is file and not re.search(r"\\\s*(#.*)?\n\Z|[^\n]\Z", file.old[statement.lines])
        ]
        if ends:
            file.new[max(ends)[1] - 1] += text
        else:
            first = len(_BOM) if file.old.startswith(_BOM) else 0
            file.new[first] = text + file.new[first]


def _statements(file: _File) -> Iterator[_Statement]:
    places: list[int] = []
    start = len(_BOM) if file.old.startswith(_BOM) else 0
    for line in _LINE.finditer(file.old, start):
        code = _CODE.match(line[0])[0]  # type: ignore[index]
        stripped = code.rstrip(" \t\r")
        goes_on = (len(stripped) - len(stripped.rstrip("\\"))) % 2
        places += range(line.start(), line.start() + (len(stripped) - 1 if goes_on else len(code)))
        if not goes_on or line.end() == len(file.old):
            yield _Statement(file, "".join(file.old[place] for place in places), places, slice(start, line.end()))
            places, start = [], line.end()


def _diff(file: _File, folder: Path) -> str:
    """Lines are paired by their place, so one that has not changed never shows."""
    name = os.fsencode(file.path.relative_to(folder)).decode("latin-1")
    name += "\t" if " " in name else ""
    hunks: list[tuple[int, list[str], list[str]]] = []  # the lines before each, those that go and those that come
    for number, line in enumerate(_LINE.finditer(file.old)):
        old, new = [line[0]], _LINE.findall("".join(file.new[line.start() : line.end()]))
        if new[:1] == old:
            number, old, new = number + 1, [], new[1:]
        elif new[-1:] == old:
            old, new = [], new[:-1]
        if hunks and (old or new) and hunks[-1][0] + len(hunks[-1][1]) == number:
            hunks[-1][1].extend(old)
            hunks[-1][2].extend(new)
        elif old or new:
            hunks.append((number, old, new))
    text, shift = f"--- {name}\n+++ {name}\n", 0
    for before, old, new in hunks:
        text += f"@@ -{before + bool(old)},{len(old)} +{before + shift + bool(new)},{len(new)} @@\n"
        for own in (*(f"-{own}" for own in old), *(f"+{own}" for own in new)):
            text += own if own.endswith("\n") else f"{own}\n\\ No newline at end of file\n"
        shift += len(new) - len(old)
    return text
