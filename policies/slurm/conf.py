"""The syntax of slurm.conf. Values are taken one by one, so that those which nobody took can be listed."""

import itertools
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, NoReturn

from policies.slurm.printed import SHOWN, as_conf
from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.text import read_bytes
from sim_engine.base.units import DAY, HOUR, MINUTE
from sim_engine.tables.lines import open_log

MAX_BYTES = 16 << 20
MAX_FILES = 200

RECORDS = ("nodename", "partitionname", "nodeset", "downnodes", "frontendname")
_NODE_SYNONYMS = {"feature": "features", "procs": "cpus"}
_PAIR = re.compile(r'\s*([A-Za-z][\w.]*)\s*=\s?("[^"]*"|(?![A-Za-z]\w*\s*=)\S*|(?<==)\S*|)')
_TIME = re.compile(r"(?:(\d{1,6})-)?(\d{1,9})(?::(\d{1,9}))?(?::(\d{1,9}))?")


class Value(NamedTuple):
    key: str  # as it is spelt
    text: str
    where: str

    def refuse(self, wanted: str) -> NoReturn:
        raise InputError(f"{self.where}: {self.key} is {excerpt(self.text)}; it must be {wanted}.")

    def whole(self, low: int = 0, high: int = 2**32 - 1) -> int:
        if not re.fullmatch(r"-?[0-9]{1,12}", self.text) or not low <= int(self.text) <= high:
            self.refuse(f"a whole number from {low:,} to {high:,}")
        return int(self.text)

    def yes(self) -> bool:
        if self.text.lower() not in ("yes", "no", "true", "false", "1", "0"):
            self.refuse("YES or NO")
        return self.text.lower() in ("yes", "true", "1")

    def seconds(self) -> float:
        """Minutes, minutes:seconds, hours:minutes:seconds, or days- before hours[:minutes[:seconds]]."""
        if self.text.lower() in ("infinite", "unlimited"):
            return math.inf
        if not (match := _TIME.fullmatch(self.text)):
            self.refuse("a time such as 90, 12:00:00 or 7-0")
        parts = [int(part) for part in match.groups()[1:] if part]
        units = (HOUR, MINUTE, 1.0) if match[1] or len(parts) == 3 else (MINUTE, 1.0)
        return int(match[1] or 0) * DAY + sum(part * unit for part, unit in zip(parts, units, strict=False))

    def options(self) -> "KeyValues":
        """A list such as `bf_window=2880,defer`. Of two items with one name, Slurm finds the first."""
        entries = KeyValues()
        for key, _, text in (item.partition("=") for item in self.text.split(",") if item):
            entries.setdefault(key.lower(), Value(key, text, self.where))
        return entries


ABSENT = Value("", "", "")  # stands in for a key that the file lacks


class KeyValues(dict[str, Value]):
    """Values by their key in lower case."""

    def take(self, key: str) -> Value | None:
        return self.pop(key.lower(), None)


@dataclass
class SlurmConf:
    settings: KeyValues = field(default_factory=KeyValues)
    records: dict[str, list[KeyValues]] = field(default_factory=lambda: {kind: [] for kind in RECORDS})
    unread: list[str] = field(default_factory=list)  # included files that are not there

    def copy(self) -> "SlurmConf":
        """A copy whose values can be taken or changed."""
        records = {kind: [*map(KeyValues, own)] for kind, own in self.records.items()}
        return SlurmConf(KeyValues(self.settings), records, self.unread)


def read_text(path: Path) -> str:
    """The text of a file, which may be compressed."""
    with open_log(path, read_bytes(path, MAX_BYTES)) as source:
        return source.text(MAX_BYTES)


def included_file(name: str, folder: Path, also_in: Sequence[Path] = ()) -> Path | None:
    """An absolute path refers to the cluster, so a copy beside the including file is preferred to it."""
    copies = [own / Path(name).name for own in (folder, *also_in)]
    named = [own / name for own in (folder, *also_in)]
    places = [*copies, named[0]] if Path(name).is_absolute() else [*itertools.chain(*zip(named, copies, strict=True))]
    return next((Path(own) for place in places for own in (f"{place}", f"{place}.gz") if os.path.isfile(own)), None)


def _lines(path: Path, also_in: Sequence[Path], opened: list[Path], unread: list[str]) -> Iterator[tuple[str, str]]:
    """Each statement with its place, through included files."""
    opened.append(path)
    if len(opened) > MAX_FILES:
        raise InputError(f"{opened[0]} includes over {MAX_FILES} files. Does {path.name} include itself?")
    pending, text = "", read_text(path)
    if SHOWN.search(re.sub("#.*", "", text)):
        text = as_conf(text)
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        line = (pending + re.split(r"(?<!\\)#", raw, maxsplit=1)[0]).strip()
        line, pending = ("", line[:-1]) if line.endswith("\\") else (line, "")
        if match := re.fullmatch(r"include\s+(\S.*)", line, re.IGNORECASE):
            if found := included_file(match[1], path.parent, also_in):
                yield from _lines(found, also_in, opened, unread)
            else:
                unread.append(match[1])
        elif line:
            yield f"{path}, line {number}", line


def self_contained(path: Path, also_in: Sequence[Path] = ()) -> str:
    """The statements of a file and of those that it includes. An include that is not there stays."""
    unread: list[str] = []
    lines = [line for _, line in _lines(path, also_in, [], unread)]
    return "\n".join([*lines, *(f"include {name}" for name in unread), ""])


def statements(path: Path, unread: list[str], also_in: Sequence[Path] = ()) -> Iterator[dict[str, Value]]:
    """The values of each line by their key in lower case. Included files that are not there are added to `unread`."""
    for where, line in _lines(path, also_in, [], unread):
        values, at = {}, 0
        while at < len(line):
            if not (match := _PAIR.match(line, at)):
                raise InputError(
                    f"{where}: {excerpt(line[at:].strip())} is not KEY=VALUE. Mend it, or put # before it."
                )
            values[match[1].lower()], at = Value(match[1], match[2].strip('"'), where), match.end()
        yield values


def parse_conf(path: Path, also_in: Sequence[Path] = ()) -> SlurmConf:
    """Included files that are not where the file says, nor beside it, are looked for in the folders `also_in`."""
    conf = SlurmConf()
    defaults: dict[str, dict[str, Value]] = {kind: {} for kind in RECORDS}
    for values in statements(path, conf.unread, also_in):
        if doubled := values.get("schedulerparameters"):  # Slurm searches this text, so a second = does no harm
            values["schedulerparameters"] = doubled._replace(text=doubled.text.lstrip("="))
        kind = next(iter(values))
        if kind == "nodename":  # so that a node's own value replaces a default under the other name
            values = {_NODE_SYNONYMS.get(key, key): value for key, value in values.items()}
        if kind not in RECORDS:
            conf.settings |= values
        elif values[kind].text.upper() == "DEFAULT":
            defaults[kind] |= values
        else:
            conf.records[kind].append(KeyValues(defaults[kind] | values))
    if not conf.settings and not conf.records["nodename"]:
        raise InputError(f"{path} holds no settings. Give the slurm.conf that the controller uses.")
    return conf
