"""The files of a site folder: which there are, what kind a file is, and what they say of the dump itself."""

import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Self

from policies.slurm.conf import MAX_BYTES
from policies.slurm.status_tables import Clock, as_cells, header_of, headings, numbered_lines
from sim_engine.base.errors import InputError, excerpt, newer_format
from sim_engine.base.text import read_bytes
from sim_engine.logs.catalogue import CATALOGUE
from sim_engine.logs.folders import find_jobs_file
from sim_engine.tables.cells import Cells
from sim_engine.tables.spellings import utc_offset
from sim_engine.workloads.workload import Workload

FOLDER_VERSION = 1

CONF, ASSOC, QOS, SSHARE = "slurm.conf", "assoc.txt", "qos.txt", "sshare.txt"
EVENTS, RESERVATIONS, SDIAG, SQUEUE, SINFO = "events.txt", "reservations.txt", "sdiag.txt", "squeue.txt", "sinfo.txt"
FACTS, TIME = "site.txt", "time.txt"
NAMES = (CONF, "gres.conf", SSHARE, ASSOC, QOS, EVENTS, RESERVATIONS, SDIAG, SQUEUE, SINFO, FACTS, TIME)

_LIVE_RESERVATIONS = "reservations-live.txt"
_ENDINGS = ("", ".gz", ".bz2", ".xz")
_SDIAG_TIME = re.compile(r"sdiag output at \w+ (\w+) +(\d\d?) (\d\d:\d\d:\d\d) (\d{4})(?: \((\d{9,11})\))?")
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905


@dataclass(frozen=True)
class SiteFolder:
    """A site's files by their names in a site folder. Without `jobs` it holds only files that were named one by one."""

    jobs: Path | None = None
    files: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)
    copies: tuple[object, ...] = ()  # the temporary folders that hold what pipes gave

    @classmethod
    def find(cls, log: str | os.PathLike[str]) -> Self | None:
        """The site folder that the name of a log stands for, or None if it is another kind of log."""
        path = Path(os.path.expanduser(log))
        if not log or not os.path.isdir(path) or str(log).lower() in CATALOGUE or not (jobs := find_jobs_file(path)):
            return None
        files: dict[str, tuple[Path, ...]] = {}
        for name in (*NAMES, _LIVE_RESERVATIONS):
            if found := next(filter(os.path.lexists, (path / (name + end) for end in _ENDINGS)), None):
                kind = RESERVATIONS if name == _LIVE_RESERVATIONS else name
                files[kind] = (*files.get(kind, ()), found)
        folder = cls(jobs, files)
        _ = folder.facts  # a later version is refused before anything else is read
        return folder

    def replaced(self, conf: Path | None, dumps: Iterable[Path]) -> Self:
        """The folder with these files in place of its own of the same kinds. They come last, and so take precedence."""
        given: dict[str, tuple[Path, ...]] = {}
        copies = list(self.copies)
        for path in dumps:
            if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):  # a pipe is read twice
                copies.append(holder := tempfile.TemporaryDirectory(prefix="schedlab-"))
                content, path = read_bytes(path, MAX_BYTES), Path(holder.name, path.name)
                path.write_bytes(content)
            kind = kind_of(path)
            given[kind] = (*given.pop(kind, ()), path)
        given |= {CONF: (conf,)} if conf else {}
        kept = {name: paths for name, paths in self.files.items() if name not in given}
        return replace(self, files=kept | given, copies=tuple(copies))

    def file(self, name: str) -> Path | None:
        return self.files[name][-1] if name in self.files else None

    @property
    def dumps(self) -> list[Path]:
        """The dumps of accounts and QOS, in the order for `read_slurm`."""
        return [path for name, paths in self.files.items() if name in (ASSOC, QOS, SSHARE) for path in paths]

    @cached_property
    def facts(self) -> dict[str, Cells]:
        """The values of site.txt, each as a table of one cell, which knows its place."""
        facts = {}
        for number, line in numbered_lines(path) if (path := self.file(FACTS)) else ():
            key, equals, value = (part.strip() for part in line.partition("="))
            if not equals:
                raise InputError(f"{path}, line {number}: {excerpt(line)} is not KEY=VALUE. Mend or remove it.")
            assert path
            if (key := key.lower()) == "version" and value != str(FOLDER_VERSION):
                raise newer_format(path, value if value.isdecimal() else excerpt(value), FOLDER_VERSION)
            facts[key] = as_cells(path, [(number, {key: value})], [key])
        return facts

    def fact(self, key: str) -> str:
        return self.facts[key].text(key)[0].as_py() if key in self.facts else ""

    @cached_property
    def _sdiag(self) -> str:
        return "\n".join(line for _, line in numbered_lines(path)) if (path := self.file(SDIAG)) else ""

    @cached_property
    def _sdiag_time(self) -> tuple[datetime, float | None] | None:
        """When sdiag ran, by the wall clock, and how far that clock was ahead of UTC."""
        if not (match := _SDIAG_TIME.search(self._sdiag)):
            return None
        try:
            wall = datetime.fromisoformat(f"{match[4]}-{_MONTHS.index(match[1]) + 1:02}-{match[2]:0>2}T{match[3]}")
        except ValueError:
            return None
        return wall, wall.replace(tzinfo=UTC).timestamp() - int(match[5]) if match[5] else None

    @property
    def test_time(self) -> float | None:
        """The seconds that a backfill cycle needs for each job that it tries."""
        backfilling = self._sdiag.partition("Backfilling stats")[2]
        cycle, depth = (
            re.search(rf"{label}:\s*(\d{{1,15}})\b", backfilling) for label in ("Mean cycle", r"Mean \(try depth\)")
        )
        return int(cycle[1]) / 1e6 / int(depth[1]) if cycle and depth and int(depth[1]) else None

    def clock(self, log: Workload) -> Clock:
        if log.local_epoch is None:
            raise InputError(
                f"{log.name} has no dates, so the dates in Slurm's files mean nothing. Give sacct's output."
            )
        offset = utc_offset(self.fact("time"))
        if offset is None and self._sdiag_time:
            offset = self._sdiag_time[1]
        return Clock(log.local_epoch, log.utc_offset, offset)

    def is_zone_unknown(self, log: Workload) -> bool:
        """Whether the log and the dumps of periods are on different clocks, and nothing says how those differ."""
        if self.clock(log).site_offset is not None or log.utc_offset:
            return False
        other = r"\d{10}\b" if log.utc_offset is None else r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?![Z+-])"
        paths = [path for name in (EVENTS, RESERVATIONS) for path in self.files.get(name, ())]
        return any(re.search(f"[|=]{other}", line) for path in paths for _, line in numbered_lines(path)[:3])

    def start(self, log: Workload) -> float | None:
        """The time of the log at which the period begins that was dumped. Earlier jobs are history."""
        return self._time(log, self.facts.get("start"))

    def stated_time(self, log: Workload) -> float | None:
        """The time of the log at which the folder was dumped, if one of its files says so."""
        if (time := self._time(log, self.facts.get("time"))) is not None:
            return time
        if (path := self.file(TIME)) and (lines := numbered_lines(path)):
            return self._time(log, as_cells(path, [(lines[0][0], {"time": lines[0][1].strip()})], ["time"]))
        if (path := self.file(SDIAG)) and self._sdiag_time and log.local_epoch is not None:
            return self._time(log, as_cells(path, [(1, {"time": self._sdiag_time[0].isoformat()})], ["time"]))
        return None

    def time(self, log: Workload) -> float:
        """As `stated_time`, or else the earliest time by which all jobs that the log shows as ended can have ended."""
        if (time := self.stated_time(log)) is not None:
            return time
        return float((log.submit + log.runtime * ~log.flags("runtime_guessed")).max())

    def _time(self, log: Workload, cell: Cells | None) -> float | None:
        if cell is None:
            return None
        cell = replace(cell, remedy="Write it as in 2026-03-01T08:00:00.")
        time = float(self.clock(log).times(cell, next(iter(cell.columns)))[0])
        return time if time == time else None


def kind_of(path: Path) -> str:
    """The name that a dump would have in a site folder. What is not recognised is left to the reader of accounts."""
    lines = numbered_lines(path)
    if any(line.startswith(("ReservationName=", "No reservations in")) for _, line in lines[:5]):
        return RESERVATIONS
    if any(_SDIAG_TIME.match(line) for _, line in lines[:5]):
        return SDIAG
    if lines and all(line.startswith("QOS - ") for _, line in lines):
        return QOS
    names = set(headings(header_of(lines)))
    if names & {"jobid", "jobidraw"}:
        if names & {"submit", "elapsed", "elapsedraw"} or not names & {"reason", "nodelistreason", "dependency"}:
            raise InputError(f"{path} lists jobs, but is not the output of squeue. Leave it out of the dumps.")
        return SQUEUE
    if {"nodelist", "state"} <= names and "start" not in names:
        return SINFO
    if "start" in names:
        return EVENTS if "state" in names else RESERVATIONS
    if "account" not in names and {"name", "priority"} <= names:
        return QOS
    return SSHARE if names & {"rawshares", "rawusage"} else ASSOC
