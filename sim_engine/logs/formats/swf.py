"""The Standard Workload Format: one job per line in 18 numbers, with `;` before comments and header keys."""

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NoReturn
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from sim_engine.base.errors import InputError, excerpt, newer_format
from sim_engine.base.units import MAX_TIME
from sim_engine.logs.formats import codes, left_out
from sim_engine.logs.rows import UNIX_TIMES, Rows
from sim_engine.tables.delimited import MAX_TITLE_LINES
from sim_engine.tables.lines import InputFile
from sim_engine.workloads.arrays import has_limit, predecessor_rows
from sim_engine.workloads.columns import SWF_CODES
from sim_engine.workloads.workload import Workload

VERSION = 1  # of what schedlab's own note in the header means
NOTE = "written by schedlab, format"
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
_ALLOCATED, _REQUESTED, _STATUS = 4, 7, 10
_CONTINUED, _PIECES = 2, (2, 3, 4)  # the statuses of a piece of a job: to be continued, last and done, last and failed
_WHOLE_FIELDS = [*_WHOLE.values(), _ALLOCATED, _REQUESTED]
_OPTIONAL_FIELDS = (6, 9, 15, 16, 17)
_USED_FIELDS = [*_WHOLE_FIELDS, *_TIMES.values()]

_SIZE_KEY = re.compile(r"\s*;+\s*(MaxProcs|MaxNodes)\s*:[\s;,]*(\d{1,3}(?:,\d{3})+(?!\d)|\d{1,18})", re.IGNORECASE)
_TIME_KEY = re.compile(r"\s*;+\s*(UnixStartTime|TimeZoneString|TimeZone|UtcOffset)\s*:(.{0,200})", re.IGNORECASE)
_OWN_NOTE = re.compile(rf"\s*;\s*Note: {NOTE} (\d{{1,9}})(, synthetic)?", re.IGNORECASE)
_SPACE = ord(" ")
_ABSURD_MEMORY = 256 << 30  # bytes per processor; 256 MiB taken for KB

_STATUS_OF = {"COMPLETED": 1, "PASS": 1, "SUCCEEDED": 1, "CANCELLED": 5, "KILLED": 5, "RUNNING": -1, "": -1}
_KEPT = ("recorded_wait", "limit_unknown", "memory", "state", "partition", "depends_on", "think_time")


def first_row(source: InputFile) -> str | None:
    """The first line that is mostly numbers, if it begins with 18 of them."""
    lines = (line for _, line in source.look_ahead() if not line.lstrip().startswith(";"))
    for line in itertools.islice(lines, MAX_TITLE_LINES + 1):
        words = re.split(r"[\s,;]+", line.strip(), maxsplit=999)
        if 2 * sum(map(_is_number, words)) > len(words):
            return line if len(words) >= len(FIELDS) and all(map(_is_number, words[: len(FIELDS)])) else None
    return None


def read_swf(source: InputFile) -> Rows:
    parser = _Parser(source.path)
    parts: dict[str, list[NDArray[Any]]] = defaultdict(list)
    for first, text in source.runs():
        for name, column in _columns(parser.parse(first, text)).items():
            parts[name].append(column)
    if not parser.seen_job:
        raise InputError(f"{source.path} holds no jobs. An SWF log has one job per line, in {len(FIELDS)} numbers.")
    columns = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    if wider := parser.wider_lines:
        parser.warnings.append(
            f"{len(wider):,} rows have more fields than the first job, from line {wider[0]} on, and only their first "
            f"{len(FIELDS)} are read. Check them for a gap inside a number, or for two jobs on one line"
        )

    pieces = _join_pieces(columns, columns.pop("status"))
    preceding = columns["depends_on"]
    is_filler = len(preceding) > 2 and (preceding == preceding[0]).all()
    if is_filler or not (preceding > 0).any():
        del columns["depends_on"], columns["think_time"]
    for name in columns.keys() & {"partition", "depends_on"}:
        numbers = pa.array(columns[name], mask=columns[name] < (name == "depends_on"))
        columns[name] = numbers.cast(pa.string()).fill_null("")
    if 2 * np.count_nonzero(columns["memory"] >= _ABSURD_MEMORY * columns["size"].clip(1)) > len(preceding):
        del columns["memory"]
        parser.warnings.append(
            "most jobs ask for 256 GiB per processor or more, so memory is not in KB and is left out"
        )
    epoch, offset = _clock(parser.keys, columns["submit"])
    size = parser.sizes.get("maxprocs") or parser.sizes.get("maxnodes")
    facts = {"local_epoch": epoch, "utc_offset": offset, "synthetic": parser.synthetic}
    return Rows(columns, size, parser.warnings, reasons={"partial_run": pieces}, facts=facts)


def _columns(table: NDArray[np.float64]) -> dict[str, NDArray[Any]]:
    """Nonsense in a field that a replay can do without counts as unknown."""
    columns: dict[str, NDArray[Any]] = {name: table[:, field].astype(np.int64) for name, field in _WHOLE.items()}
    columns |= {name: table[:, field].copy() for name, field in _TIMES.items()}
    columns["size"] = np.where(table[:, _REQUESTED] > 0, table[:, _REQUESTED], table[:, _ALLOCATED]).astype(np.int64)
    never_started = (table[:, _STATUS] == _STATUS_OF["CANCELLED"]) | (table[:, _ALLOCATED] <= 0)
    columns["runtime"][never_started & (columns["runtime"] == 0)] = -1  # unlike a job that ended at once
    used, asked, partition, preceding, think = (
        np.where(np.abs(values := table[:, field]) <= MAX_TIME, values, -1) for field in _OPTIONAL_FIELDS
    )
    return columns | {
        "memory": np.where(asked > 0, asked, used).clip(0) * 1024 * columns["size"].clip(0),
        "partition": partition.astype(np.int64),
        "depends_on": preceding.astype(np.int64),
        "think_time": think.clip(0),
        "status": np.where(np.isin(status := table[:, _STATUS], _PIECES), status, 0).astype(np.int8),
    }


def _join_pieces(columns: Mapping[str, NDArray[Any]], status: NDArray[np.int8]) -> NDArray[np.bool_]:
    """The rows that are pieces of a job that another row stands for: its summary, or else its first piece.

    That row gets the pieces' run time unless it is a summary that has one. Some logs keep exit codes in the status,
    so a piece must share its job number and user with that row.
    """
    ids, users, runtime, spare = columns["job_id"], columns["user"], columns["runtime"], np.zeros(len(status), bool)
    if not status.any():
        return spare
    rows = np.flatnonzero(np.isin(ids, ids[status > 0]) & (ids >= 0))
    summaries = {ids[row]: row for row in rows[status[rows] == 0][::-1]}
    heads: dict[int, int] = {}  # of the jobs whose last piece is still to come
    summed: set[int] = set()
    for row in rows:
        job = ids[row]
        if not status[row]:
            summaries[job] = row
            continue
        head = summaries.get(job, heads.get(job, row))
        if head == row or users[row] not in (users[head], -1):
            head = row
        else:
            spare[row] = True
            if status[head] or runtime[head] <= 0 or head in summed:
                runtime[head] = max(runtime[head], 0) + max(runtime[row], 0)
                summed.add(head)
        if status[row] == _CONTINUED:
            heads[job] = head
        else:
            heads.pop(job, None)
    return spare


def _clock(keys: Mapping[str, str], submit: NDArray[np.float64]) -> tuple[float | None, float | None]:
    """Time 0 by the site's clock, and that clock's lead over UTC in the season that the log begins in.

    A log without a zone is taken as UTC.
    """
    first = submit.min(where=submit >= 0, initial=MAX_TIME)
    stated = _leading_number(keys.get("unixstarttime", ""))
    if "schedlab" in keys:
        return stated, _leading_number(keys.get("utcoffset", ""))
    start = 0.0 if first >= UNIX_TIMES else stated if stated and stated > 0 else None
    if start is None:
        return None, None
    try:
        zone = ZoneInfo(keys.get("timezonestring", "").split()[0].strip(",;"))
        offset = datetime.fromtimestamp(start or first, zone).utcoffset() or timedelta()
    except (LookupError, ValueError, OSError, OverflowError):
        offset = timedelta(seconds=(_leading_number(keys.get("timezone", "")) or 0))
    ahead = offset.total_seconds() if abs(offset) < timedelta(days=1) else 0.0
    return start + ahead, ahead


def _leading_number(text: str) -> float | None:
    match = re.match(r"[\s;,]*([-+]?\d{1,12}(\.\d+)?)(?!\d)", text)
    return float(match[1]) if match else None


class _Parser:
    """Turns runs of lines into rows of numbers, noting the header as it passes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.sizes: dict[str, int] = {}
        self.keys: dict[str, str] = {}
        self.synthetic = False
        self.warnings: list[str] = []
        self.seen_job = False
        self._titles: list[tuple[int, str]] = []
        self._separator: str | None = None  # a spreadsheet's comma or semicolon
        self._width = len(FIELDS)  # of the first job's row
        self.wider_lines: list[int] = []

    def parse(self, first: int, text: str) -> NDArray[np.float64]:
        if self.seen_job and not self._separator and ";" not in text and (table := _in_bulk(text)) is not None:
            return table
        rows, numbers = [], []
        for number, line in enumerate(text.split("\n"), first):
            start = line.lstrip()[:1]
            if start == ";":
                self._note(number, line)
            elif start and (self.seen_job or self._is_first_job(number, line)):
                rows.append(line)
                numbers.append(number)
        if not rows:
            return np.empty((0, len(FIELDS)))
        if not self._separator and len(rows) > 1 and (table := _in_bulk("\n".join(rows))) is not None:
            return table
        try:
            table = self._numbers(rows)
        except ValueError:
            self._refuse(*self._first_bad(numbers, rows))
        widths = np.array([len(self._words(row)) for row in rows])
        self.wider_lines += np.array(numbers)[widths > self._width].tolist()
        return table

    def _first_bad(self, numbers: list[int], rows: list[str]) -> tuple[int, str]:
        while len(rows) > 1:  # halve the run until the first bad line is left
            half = len(rows) // 2
            try:
                self._numbers(rows[:half])
                rows, numbers = rows[half:], numbers[half:]
            except ValueError:
                rows, numbers = rows[:half], numbers[:half]
        return numbers[0], rows[0]

    def _note(self, number: int, line: str) -> None:
        if (match := _SIZE_KEY.match(line)) and (size := int(match[2].replace(",", ""))):
            self.sizes.setdefault(match[1].lower(), size)
        elif match := _TIME_KEY.match(line):
            self.keys.setdefault(match[1].lower(), match[2])
        elif match := _OWN_NOTE.match(line):
            if int(match[1]) != VERSION:
                raise newer_format(f"{self.path}, line {number}: it", match[1], VERSION)
            self.keys["schedlab"] = match[1]
            self.synthetic |= bool(match[2])

    def _is_first_job(self, number: int, line: str) -> bool:
        """Tell a title or column headings above the jobs from a job, even from a damaged one."""
        words = re.split(r"[\s,;]+", line.strip())
        if 2 * sum(map(_is_number, words)) <= len(words):
            self._titles.append((number, line))
            if len(self._titles) > MAX_TITLE_LINES:
                self._refuse(*self._titles[0])
            return False
        if self._titles:
            skipped = ", ".join(str(number) for number, _ in self._titles)
            self.warnings.append(f"text above the first job was skipped (line {skipped})")
        if len(line.partition(";")[0].replace(", ", ",").split()) < len(FIELDS):
            self._separator = next((mark for mark in ";," if line.count(mark) >= len(FIELDS) - 1), None)
        self.seen_job, self._width = True, len(self._words(line))
        return True

    def _words(self, line: str) -> list[str]:
        return (line if self._separator == ";" else line.partition(";")[0]).split(self._separator)

    def _numbers(self, rows: list[str]) -> NDArray[np.float64]:
        comments = None if self._separator == ";" else ";"
        table = np.loadtxt(rows, usecols=range(len(FIELDS)), delimiter=self._separator, comments=comments, ndmin=2)
        if not _in_range(table):
            raise ValueError
        return table

    def _refuse(self, number: int, line: str) -> NoReturn:
        words = self._words(line)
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


def _in_bulk(text: str) -> NDArray[np.float64] | None:
    """Rows that are all sound and have equally many fields, several times faster than `loadtxt`; else None."""
    marks = np.frombuffer(b"\n" + text.encode().replace(b"\t", b" ") + b"\n", np.uint8)
    if (spare := (marks[1:] == _SPACE) & (marks[:-1] <= _SPACE)).any():
        marks = np.compress(~spare, marks[1:])
    names = [f"f{field}" for field in range(len(FIELDS))]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(marks),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(marks) + 1, autogenerate_column_names=True),
            pyarrow.csv.ParseOptions(delimiter=" ", quote_char=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.float64()), include_columns=names, null_values=[]
            ),
        )
    except pa.ArrowException:
        return None
    numbers = np.array([column.to_numpy() for column in table.columns]).T
    return numbers if _in_range(numbers) else None


def _in_range(table: NDArray[np.float64]) -> bool:
    return all((np.abs(table[:, field]) <= MAX_TIME).all() for field in _USED_FIELDS) and all(
        (np.trunc(table[:, field]) == table[:, field]).all() for field in _WHOLE_FIELDS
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


def write_swf(workload: Workload, path: Path) -> list[str]:
    jobs, notes = workload.jobs, list[str]()
    unknown = np.full(len(workload), -1)
    numbered = []

    def column(name: str) -> NDArray[Any]:
        return jobs[name].fill_null(-1).to_numpy() if name in jobs.column_names else unknown

    def numbers(name: str) -> NDArray[Any]:
        """A column's own numbers where SWF can hold them, else codes from 1."""
        if name not in jobs.column_names:
            return unknown
        texts = jobs[name].cast(pa.string()).fill_null("")
        if pc.all(pc.match_substring_regex(texts, r"^(0|-?[1-9]\d{0,14})?$")).as_py():
            return pc.if_else(pc.equal(texts, ""), "-1", texts).cast(pa.int64()).to_numpy()
        numbered.append(name)
        return np.arange(1, len(jobs) + 1) if name == "job_id" else codes(jobs[name])

    ids = numbers("job_id")
    group = "group" if "group" in jobs.column_names else "account"
    preceding = _preceding(jobs, ids, notes) if "depends_on" in jobs.column_names else unknown
    memory = column("memory") / workload.size / 1024
    fields = [
        ids,
        workload.submit,
        column("recorded_wait"),
        workload.runtime,
        workload.size,
        unknown,
        unknown,
        workload.size,
        np.where(has_limit(workload), workload.limit, -1),
        np.where(memory > 0, memory, -1),
        _status(jobs["state"]) if "state" in jobs.column_names else unknown,
        *map(numbers, ("user", group, "executable", "queue", "partition")),
        preceding,
        np.where(preceding > 0, column("think_time"), -1),
    ]
    table = pa.table({str(place): _compact(values) for place, values in enumerate(fields)})
    with path.open("wb") as file:
        file.write("".join(f"; {line}\n" for line in _header(workload)).encode())
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False, delimiter=" "))
    if numbered:
        notes.append(f"SWF holds only numbers, so {', '.join(numbered)} became numbers from 1")
    if group == "account" and group in jobs.column_names:
        notes.append("account is written as SWF's group")
    if "state" in jobs.column_names:
        notes.append("state is reduced to SWF's done, failed or cancelled")
    return notes + left_out(workload, "SWF", [*SWF_CODES, group, *_KEPT])


def _header(workload: Workload) -> list[str]:
    lines = [
        "Version: 2.2",
        f"Note: {NOTE} {VERSION}{', synthetic' if workload.synthetic else ''}",
        f"MaxJobs: {len(workload)}",
        f"MaxRecords: {len(workload)}",
        f"MaxProcs: {workload.machine_size}",
    ]
    if workload.local_epoch is not None:
        lines += [
            f"UnixStartTime: {np.format_float_positional(float(workload.local_epoch), trim='-')}",
            "TimeZoneString: UTC",
            "Note: the start time is by the site's wall clock",
        ]
    if workload.utc_offset is not None:
        lines.append(f"UtcOffset: {workload.utc_offset:g}")
    return lines


def _compact(values: NDArray[Any]) -> NDArray[Any]:
    """Whole numbers as integers, which other readers expect."""
    return values if (values % 1).any() or np.abs(values).max() > MAX_TIME else values.astype(np.int64)


def _status(states: pa.ChunkedArray) -> NDArray[np.int64]:
    """SWF's code for each state. A state that is not listed counts as failed, which is 0."""
    places = pc.index_in(states.fill_null(""), pa.array(list(_STATUS_OF))).fill_null(len(_STATUS_OF)).to_numpy()
    return np.array([*_STATUS_OF.values(), 0])[places]


def _preceding(jobs: pa.Table, ids: NDArray[np.int64], notes: list[str]) -> NDArray[np.int64]:
    named = jobs["depends_on"].fill_null("")
    first = pc.replace_substring_regex(named, " .*", "")
    rows = predecessor_rows(first, np.arange(len(jobs)), jobs["job_id"])
    is_lost = pc.not_equal(named, "").to_numpy() & ((rows < 0) | pc.not_equal(first, named).to_numpy())
    if lost := np.count_nonzero(is_lost):
        notes.append(f"SWF holds one preceding job, which must be in the log, so {lost:,} jobs lose a dependency")
    return np.where(rows < 0, -1, ids[rows])
