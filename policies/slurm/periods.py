"""Node events and reservations as Slurm's commands print them, as spans of time on a log's clock."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from policies.slurm.status_tables import (
    Clock,
    Lines,
    as_cells,
    header_of,
    headings,
    numbered_lines,
    of_cluster,
    read_table,
)
from sim_engine.base.errors import InputError
from sim_engine.base.units import parse_prefixed
from sim_engine.machine.hostlist import expand_hosts
from sim_engine.tables.cells import Cells

_OUT_OF_SERVICE = {
    *("DOWN", "DRAIN", "DRAINED", "DRAINING", "DRNG", "FAIL", "FAILG", "FAILING"),
    *("INVAL", "INVALID_REG", "BOOT", "REBOOT", "FUTR", "FUTURE"),
}
_EVENT = ("cluster", "nodename", "state", "reason")
_RESERVATION = ("cluster", "name", "nodename", "tres", "flags", "users", "accounts")
_LIVE = {"reservationname": "name", "nodes": "nodename", "starttime": "start", "endtime": "end"}
_NOTHING = ("", "(null)")


class Outage(NamedTuple):
    """A time in which one node took no new job."""

    host: str
    start: float
    end: float  # infinite if it had not ended at the dump


class Booking(NamedTuple):
    """One row of a reservation, which has a row for each change and for each repeat."""

    name: str
    start: float
    end: float
    hosts: tuple[str, ...] | None  # None if the dump has no column of nodes
    cpus: float  # NaN if unknown
    flags: frozenset[str]
    users: tuple[str, ...]
    accounts: tuple[str, ...]
    is_live: bool  # it comes from scontrol, which shows only the next of its repeats


def read_events(path: Path, clock: Clock, cluster: str) -> list[Outage]:
    """From `sacctmgr show events`. The cluster's own rows and those of power saving are left out."""
    cells = _dated_table(path, numbered_lines(path), _EVENT, ["nodename", "state"], "sacctmgr -P show events")
    cells = of_cluster(cells, cluster)
    states, reasons = (cells.text(name).to_pylist() for name in ("state", "reason"))
    is_out = [
        _is_out(state) and reason.lower() != "powered down" for state, reason in zip(states, reasons, strict=True)
    ]
    cells = cells.only(np.array(is_out, bool))
    rows = zip(_host_lists(cells, "nodename"), *_spans(cells, clock), strict=True)
    return [Outage(host, start, end) for hosts, start, end in rows for host in hosts if start < end]


def read_nodes_out(path: Path, time: float) -> list[Outage]:
    """From `sinfo`: the nodes that were out of service at the `time` of the dump."""
    cells = read_table(path, numbered_lines(path), ["nodelist", "state"], skips_broken=True)
    cells = cells.only(np.array([_is_out(state) for state in cells.text("state").to_pylist()], bool))
    return [Outage(host, time, math.inf) for hosts in _host_lists(cells, "nodelist") for host in hosts]


def joined(outages: Iterable[Outage]) -> Iterator[Outage]:
    """One outage for those of a node that overlap or touch. Slurm writes a new row whenever the reason changes."""
    last = None
    for outage in sorted(outages):
        if last and last.host == outage.host and outage.start <= last.end:
            last = last._replace(end=max(last.end, outage.end))
            continue
        if last:
            yield last
        last = outage
    if last:
        yield last


def read_reservations(path: Path, clock: Clock, cluster: str) -> list[Booking]:
    """From `sacctmgr show reservations`, from `scontrol show reservations`, or from both in one file."""
    table: Lines = []
    live: list[tuple[int, dict[str, str]]] = []
    is_live = False
    for number, line in numbered_lines(path):
        if line.startswith("ReservationName="):
            live.append((number, {}))
        is_live = line.startswith("ReservationName=") or (is_live and bool(re.match(r"\s+\w+=", line)))
        if is_live:
            for key, value in re.findall(r"(?<!\S)(\w+)=(\S*)", line):
                live[-1][1].setdefault(_LIVE.get(key.lower(), key.lower()), value)
        elif not line.startswith("No reservations in"):
            table.append((number, line))
    rows = of_cluster(_dated_table(path, table, _RESERVATION, ["name"], "sacctmgr -P show reservations"), cluster)
    shown = as_cells(path, live, [*_RESERVATION, "start", "end"])
    has_nodes = "nodename" in headings(header_of(table))
    return [*_bookings(rows, clock, has_nodes, False), *_bookings(shown, clock, True, True)]


def _bookings(cells: Cells, clock: Clock, has_nodes: bool, is_live: bool) -> Iterator[Booking]:
    texts = (cells.text(name).to_pylist() for name in ("name", "tres", "flags", "users", "accounts"))
    rows = zip(*texts, _host_lists(cells, "nodename"), *_spans(cells, clock), strict=True)
    for name, tres, flags, users, accounts, hosts, start, end in rows:
        match = re.search(r"(?:^|,)cpu=(\d{1,12}(?:\.\d{1,6})?[KM]?)(?:,|$)", tres)
        cpus, owners = parse_prefixed(match[1]) if match else math.nan, (_names(users), _names(accounts))
        if start < end:
            own_flags = frozenset(flags.upper().split(","))
            yield Booking(name, start, end, hosts if has_nodes else None, cpus, own_flags, *owners, is_live)


def _names(text: str) -> tuple[str, ...]:
    """A list of those who may not use a reservation, as in `-ann,-bob`, gives none."""
    return tuple(name for name in text.split(",") if name not in _NOTHING and not name.startswith("-"))


@lru_cache(256)
def _is_out(state: str) -> bool:
    """Flags follow a plus sign, as in IDLE+DRAIN, or are marks such as the * of a node that does not respond."""
    return not _OUT_OF_SERVICE.isdisjoint(re.findall(r"[A-Z_]+", state.upper()))


def _dated_table(path: Path, lines: Lines, wanted: Iterable[str], needed: list[str], command: str) -> Cells:
    present = headings(header_of(lines))
    if lines and (missing := [name for name in (*needed, "start", "end") if name not in present]):
        raise InputError(f"{path} has no column {' or '.join(missing)}. Give the output of '{command}', or remove it.")
    return read_table(path, lines, [*wanted, "start", "end"])


def _spans(cells: Cells, clock: Clock) -> tuple[list[float], list[float]]:
    start, end = clock.times(cells, "start"), clock.times(cells, "end")
    cells.refuse_any(np.isnan(start), "start", "which is no date")
    return start.tolist(), np.where(np.isnan(end), math.inf, end).tolist()


def _host_lists(cells: Cells, column: str) -> list[tuple[str, ...]]:
    texts, known = cells.text(column).to_pylist(), dict.fromkeys(_NOTHING, tuple[str, ...]())
    for row, text in enumerate(texts):
        if text.endswith("+"):
            cells.refuse(row, column, "which is cut short")
        try:
            known[text] = known[text] if text in known else tuple(expand_hosts(text))
        except InputError:
            cells.refuse(row, column, "which is not a list of nodes")
    return [known[text] for text in texts]
