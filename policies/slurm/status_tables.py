"""The tables in which Slurm's commands print node events, reservations and the live queue, and their dates."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine.base.errors import InputError
from sim_engine.logs.rows import UNIX_TIMES
from sim_engine.tables.cells import Cells
from sim_engine.tables.dates import read_moments
from sim_engine.tables.delimited import MAX_TITLE_LINES, TableHeader, split_line
from sim_engine.tables.headers import find_header
from sim_engine.tables.lines import open_log
from sim_engine.tables.spellings import plain

Lines = list[tuple[int, str]]  # each with its number

MAX_ROWS = 2_000_000

_FREE_TEXT = ("features", "name", "comment", "command", "reason", "nodelistreason", "workdir")
_HEADINGS = {
    *("cluster", "nodename", "nodenames", "nodelist", "timestart", "timeend", "start", "end", "state", "tres", "flags"),
    *("jobid", "partition", "user", "account", "priority", "share", "rawshares", "rawusage", "name", "reason"),
}
_ALIASES = {"timestart": "start", "timeend": "end", "nodenames": "nodename"}
_REMEDY = "Mend the line, or run the command again with -P."


def numbered_lines(path: Path) -> Lines:
    """The lines of a file, which may be compressed, without blank ones and comments."""
    lines: Lines = []
    with open_log(path) as source:
        for first, text in source.runs():
            numbered = enumerate(text.split("\n"), first)
            lines += [item for item in numbered if item[1].strip(" \t|,;")[:1] not in ("", "#", "`")]
            if len(lines) > MAX_ROWS:
                raise InputError(f"{path} has over {MAX_ROWS:,} lines. Dump a shorter period.")
    return lines


def header_of(lines: Lines) -> TableHeader | None:
    head = lines[: MAX_TITLE_LINES + 1]
    for (number, line), (_, below) in zip(head, [*head[1:], (0, "")], strict=False):
        names, is_bare = line.split(), line.isupper() and not re.search("[|,;\t]", line) and "--" not in below
        if is_bare and sum(name.lower() in _HEADINGS for name in names) > 1:
            return TableHeader(names, " ", number, line)  # sinfo and squeue line their columns up with spaces
    return find_header(head, lambda name: plain(name) in _HEADINGS)


def headings(header: TableHeader | None) -> list[str]:
    return [_ALIASES.get(plain(name), plain(name)) for name in header.names] if header else []


def read_table(path: Path, lines: Lines, wanted: Collection[str], skips_broken: bool = False) -> Cells:
    """The `wanted` columns, by their headings in lower case without punctuation. One that is absent is empty.

    Slurm escapes nothing, so the surplus fields of a row are taken for part of its first column of free text.
    """
    header, rows = header_of(lines), []
    names = headings(header)
    free = next((place for place, name in enumerate(names) if name in _FREE_TEXT), len(names))
    for number, line in lines if header else ():
        assert header
        if number <= header.line or line.lstrip("\ufeff") == header.text or re.fullmatch(r"[- ]+", line):
            continue
        cells = _split(line, header)
        if (surplus := len(cells) - len(names)) > 0 and free < len(names):
            cells[free : free + surplus + 1] = [(header.delimiter or " ").join(cells[free : free + surplus + 1])]
        if len(cells) == len(names):
            rows.append((number, dict(zip(names, map(str.strip, cells), strict=True))))
        elif not skips_broken:
            problem = f"it has {len(cells)} fields, and the header has {len(names)}"
            raise InputError(f"{path}, line {number}: {problem}. {_REMEDY}")
    return as_cells(path, rows, wanted)


def as_cells(path: Path, rows: Sequence[tuple[int, Mapping[str, str]]], wanted: Iterable[str]) -> Cells:
    columns = {name: pa.array([row.get(name, "") for _, row in rows], pa.string()) for name in wanted}
    return Cells(path, np.array([number for number, _ in rows], np.int64), columns, remedy=_REMEDY)


def _split(line: str, header: TableHeader) -> list[str]:
    if header.spans:
        return [line[begin:end] for begin, end in header.spans]
    if not header.delimiter.strip(" "):
        return line.split()
    is_quoted = header.delimiter != "|" or '"' in header.text
    cells = split_line(line, header.delimiter) if is_quoted else line.split("|")
    return cells[:-1] if header.trailing and not cells[-1].strip() else cells


def of_cluster(cells: Cells, cluster: str) -> Cells:
    """The rows of one cluster, since a database often serves several. A name that ends in + was cut short."""
    names = [name.lower() for name in cells.text("cluster").to_pylist()]
    is_own = {name: name in ("", cluster) or (name[-1] == "+" and cluster.startswith(name[:-1])) for name in set(names)}
    return cells.only(np.array([not cluster or is_own[name] for name in names], bool))


class Clock(NamedTuple):
    """How the dates in a site's files fall on the clock of its log."""

    epoch: float  # the log's `local_epoch`
    log_offset: float | None  # by which the log's clock is ahead of UTC, if its times are Unix times or name a zone
    site_offset: float | None  # by which the site's wall clock is ahead of UTC

    def times(self, cells: Cells, name: str) -> NDArray[np.float64]:
        """A column of dates or Unix times as times of the log, with NaN where a cell is empty or unknown."""
        if not len(cells):
            return np.zeros(0)
        wall, offset, is_bare = read_moments(cells, name)
        wall = np.where(is_bare & (wall == 0), math.nan, wall)
        cells.refuse_any(is_bare & (wall < UNIX_TIMES), name, "which is neither a date nor a Unix time")
        if self.log_offset is None:
            return wall + is_bare * (self.site_offset or 0) - self.epoch
        assumed = self.log_offset if self.site_offset is None else self.site_offset
        return wall - np.where(is_bare, 0, np.nan_to_num(offset, nan=assumed)) + self.log_offset - self.epoch

    def date(self, time: float) -> datetime:
        """A time of the log as a machine file's periods state it."""
        return datetime(1970, 1, 1) + timedelta(seconds=time + self.epoch)
