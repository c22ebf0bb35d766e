"""The Standard Workload Format: one job per line in 18 numbers, with `;` before comments and header keys."""

import re
from pathlib import Path
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from sim_engine.errors import InputError, excerpt
from sim_engine.workloads.lines import Source
from sim_engine.workloads.rows import Rows
from sim_engine.workloads.workload import MAX_TIME

FIELDS = (
    "job number",
    "submit time",
    "wait time",
    "run time",
    "allocated processors",
    "CPU time",
    "used memory",
    "requested processors",
    "requested time",
    "requested memory",
    "status",
    "user",
    "group",
    "executable",
    "queue",
    "partition",
    "preceding job",
    "think time",
)
_TIMES = {"submit": 1, "runtime": 3, "limit": 8, "recorded_wait": 2}
_WHOLE = {"job_id": 0, "user": 11, "group": 12, "executable": 13, "queue": 14}
_ALLOCATED, _REQUESTED = 4, 7
_WHOLE_FIELDS = [*_WHOLE.values(), _ALLOCATED, _REQUESTED]
_USED_FIELDS = [*_WHOLE_FIELDS, *_TIMES.values()]

_SIZE_KEY = re.compile(r"\s*;+\s*(MaxProcs|MaxNodes)\s*:[\s;,]*(\d{1,3}(?:,\d{3})+(?!\d)|\d{1,18})", re.IGNORECASE)
_MAX_TITLE_LINES = 20


def has_rows(source: Source) -> bool:
    """Whether the first line that is mostly numbers begins with 18 of them."""
    for _, line in source.head:
        words = re.split(r"[\s,;]+", line.strip(), maxsplit=99)
        if words[0] and 2 * sum(map(_is_number, words)) > len(words):
            return len(words) >= len(FIELDS) and all(map(_is_number, words[: len(FIELDS)]))
    return False


def read_swf(source: Source) -> Rows:
    path = source.path
    parser = _Parser(path)
    parts: dict[str, list[NDArray[np.generic]]] = {name: [] for name in (*_WHOLE, *_TIMES, "size")}
    for first, text in source.runs():
        table = parser.parse(first, text.split("\n"))
        for name, field in _TIMES.items():
            parts[name].append(table[:, field].copy())
        for name, field in _WHOLE.items():
            parts[name].append(table[:, field].astype(np.int64))
        requested = table[:, _REQUESTED]
        parts["size"].append(np.where(requested > 0, requested, table[:, _ALLOCATED]).astype(np.int64))
    if not parser.seen_job:
        raise InputError(f"{path} holds no jobs. An SWF log has one job per line, in {len(FIELDS)} numbers.")
    columns = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    return Rows(columns, parser.sizes.get("maxprocs") or parser.sizes.get("maxnodes"), parser.warnings)


class _Parser:
    """Turns runs of lines into rows of numbers, noting the header as it passes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.sizes: dict[str, int] = {}
        self.warnings: list[str] = []
        self.seen_job = False
        self._titles: list[tuple[int, str]] = []
        self._separator: str | None = None  # a spreadsheet's comma or semicolon

    def parse(self, first: int, lines: list[str]) -> NDArray[np.float64]:
        rows, numbers = [], []
        for number, line in enumerate(lines, first):
            start = line.lstrip()[:1]
            if start == ";":
                if (match := _SIZE_KEY.match(line)) and (size := int(match[2].replace(",", ""))):
                    self.sizes.setdefault(match[1].lower(), size)
            elif start and (self.seen_job or self._is_first_job(number, line)):
                rows.append(line)
                numbers.append(number)
        if not rows:
            return np.empty((0, len(FIELDS)))
        try:
            return self._numbers(rows)
        except ValueError:
            pass
        while len(rows) > 1:  # halve the run until the first bad line is left
            half = len(rows) // 2
            try:
                self._numbers(rows[:half])
                rows, numbers = rows[half:], numbers[half:]
            except ValueError:
                rows, numbers = rows[:half], numbers[:half]
        self._refuse(numbers[0], rows[0])

    def _is_first_job(self, number: int, line: str) -> bool:
        """Tell a title or column headings above the jobs from a job, even from a damaged one."""
        words = re.split(r"[\s,;]+", line.strip())
        if 2 * sum(map(_is_number, words)) <= len(words):
            self._titles.append((number, line))
            if len(self._titles) > _MAX_TITLE_LINES:
                self._refuse(*self._titles[0])
            return False
        if self._titles:
            skipped = ", ".join(str(number) for number, _ in self._titles)
            self.warnings.append(f"text above the first job was skipped (line {skipped})")
        if len(line.partition(";")[0].replace(", ", ",").split()) < len(FIELDS):
            self._separator = next((mark for mark in ";," if line.count(mark) >= len(FIELDS) - 1), None)
        self.seen_job = True
        return True

    def _numbers(self, rows: list[str]) -> NDArray[np.float64]:
        comments = None if self._separator == ";" else ";"
        table = np.loadtxt(rows, usecols=range(len(FIELDS)), delimiter=self._separator, comments=comments, ndmin=2)
        if not (np.abs(table[:, _USED_FIELDS]) <= MAX_TIME).all() or (table[:, _WHOLE_FIELDS] % 1).any():
            raise ValueError
        return table

    def _refuse(self, number: int, line: str) -> NoReturn:
        words = (line if self._separator == ";" else line.partition(";")[0]).split(self._separator)
        problem = f"{excerpt(line.strip())} is not a row of {len(FIELDS)} numbers"
        if len(words) < len(FIELDS):
            problem = f"{excerpt(line.strip())} has {len(words)} fields, and an SWF row has {len(FIELDS)}"
        else:
            for field, word in enumerate(words[: len(FIELDS)]):
                if fault := _fault(field, word.strip()):
                    problem = f"field {field + 1} ({FIELDS[field]}) is {excerpt(word)}, {fault}"
                    break
        raise InputError(
            f"{self.path}, line {number}: {problem}. Mend it (-1 means unknown), or start the line with ';' to skip it."
        )


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return word.isascii() and "_" not in word


def _fault(field: int, word: str) -> str | None:
    if not _is_number(word):
        return "which is not a number"
    if field in _USED_FIELDS and not abs(float(word)) <= MAX_TIME:
        return f"which is not between -{MAX_TIME:g} and {MAX_TIME:g}"
    if field in _WHOLE_FIELDS and float(word) % 1:
        return "which is not a whole number"
    return None
