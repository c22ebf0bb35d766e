"""Logs of failures and tables of alarms, and how a log from another machine is laid over this one."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from sim_engine.base.documents import BadKeyError
from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.files import DataFile
from sim_engine.base.units import DAY, WEEK
from sim_engine.effects.resilience.calendar import FAILURE, WIDE_FAILURE, Incidents
from sim_engine.logs.fields import refuse_spreadsheet_days
from sim_engine.native import Floats, Ints
from sim_engine.tables import as_name, read_columns
from sim_engine.tables.cells import Cells
from sim_engine.tables.dates import read_moments
from sim_engine.tables.lines import is_json, open_log, read_json
from sim_engine.tables.spellings import DURATION, WHOLE, Spelling
from sim_engine.workloads.workload import Workload

INFINITEHBD_NODES = 400  # by its publisher; the file names only those that failed

_COLUMNS = {
    "time": ("prob started", "start", "timestamp"),
    "node": ("nodenumz", "host", "hostname"),
    "repair": ("duration", "downtime seconds"),
    "prob fixed": (),
    "system": (),
    "nodes": (),
}
_AMERICAN = Spelling(
    "a time as M/D/YYYY H:MM", lambda text: datetime.strptime(text, "%m/%d/%Y %H:%M").replace(tzinfo=UTC).timestamp()
)


class FailureLog(NamedTuple):
    time: Floats
    node: Ints
    repair: Floats  # NaN where unknown
    is_dated: bool  # times are seconds since 1970 by the clock that is written
    nodes: int = 0  # of its machine, if the format says
    skipped: int = 0  # rows that name no node
    offset: Floats | float = np.nan  # seconds by which a date is ahead of UTC, if it says

    def on_clock(self, local_epoch: float | None, utc_offset: float | None) -> Floats:
        """The log's times on the clock of a workload with this epoch and offset from UTC."""
        lead = 0 if utc_offset is None else np.nan_to_num(self.offset - utc_offset)
        return self.time - lead - (local_epoch or 0) if self.is_dated else self.time


def read_failures(file: DataFile, system: int | None) -> FailureLog:
    with open_log(file.path, file.content) as source:
        events = read_json(source) if is_json(source) else None
    cells = None if events is not None else read_columns(file, _COLUMNS, optional=list(_COLUMNS)[2:])
    if cells and {"prob fixed", "system", "nodes"} <= cells.columns.keys():
        return _read_lanl(cells, system)
    if system is not None:
        raise BadKeyError(("system",), f"{file.path} is not LANL's log, which has several systems. Drop this key.")
    return _read_own(cells) if cells else _read_infinitehbd(file, events)


def read_alarms(file: DataFile) -> FailureLog:
    return _read_own(read_columns(file, {name: _COLUMNS[name] for name in ("time", "node")}))


def _read_own(cells: Cells) -> FailureLog:
    """A node's number is the last one in its name."""
    names, codes = cells.distinct("node")
    numbers: dict[int, str] = {}
    found = []
    for place, name in enumerate(names.to_pylist()):
        if not (match := re.search(r"(?<!\d)(\d{1,9})\D*$", as_name(name))):
            cells.refuse(int((codes == place).argmax()), "node", "which holds no node's number")
        found.append(int(match[1]))
        if numbers.setdefault(found[-1], name.lower()) != name.lower():
            cells.refuse(int((codes == place).argmax()), "node", f"but {excerpt(numbers[found[-1]])} has that number")
    repair = cells.numbers("repair", DURATION) if "repair" in cells.columns else np.full(len(cells), np.nan)
    cells.refuse_any(repair < 0, "repair", "which is negative")
    time, offset, is_bare = read_moments(cells, "time")
    cells.refuse_any(~(time >= 0), "time", "and must be given and not negative")
    refuse_spreadsheet_days(cells, "time", time, "round them if they are seconds")
    cells.refuse_any(is_bare != is_bare[0], "time", "but dates and seconds cannot be mixed")
    return FailureLog(time, np.array(found, np.int64)[codes], repair, not is_bare[0], offset=offset)


def _read_lanl(cells: Cells, system: int | None) -> FailureLog:
    systems, sizes = cells.numbers("system", WHOLE), cells.numbers("nodes", WHOLE)
    usable = {int(number): int(size) for number, size in zip(systems, sizes, strict=True) if number >= 0 and size > 0}
    if system not in usable:
        choices = ", ".join(f"{number} ({size:,} nodes)" for number, size in sorted(usable.items()))
        raise BadKeyError(("system",), f"choose one of the systems in {cells.path}: {choices}.")
    cells = cells.only(systems == system)
    node = cells.numbers("node", WHOLE)
    named = cells.only(node >= 0)
    if not len(named):
        raise BadKeyError(("system",), f"no failure of system {system} names its node. Choose another.")
    time, numbers = named.numbers("time", _AMERICAN), node[node >= 0].astype(np.int64)
    named.refuse_any(~(time >= 0), "time", "and must be given and not negative")
    repair = np.maximum(named.numbers("prob fixed", _AMERICAN) - time, 0)
    return FailureLog(time, numbers, repair, True, max(usable[system], int(numbers.max()) + 1), len(cells) - len(named))


def _read_infinitehbd(file: DataFile, events: object) -> FailureLog:
    """Each fault's end closes the oldest open fault of its node. Nodes are spread evenly, in the order of their ids."""
    rows: list[list[float]] = []
    open_faults: dict[str, list[list[float]]] = {}
    owners = []
    try:
        for event in sorted(events, key=lambda event: event["event_time"]):  # type: ignore[call-overload]
            time, faults = float(event["event_time"]) * DAY, open_faults.setdefault(str(event["node_id"]), [])
            if not 0 <= time < np.inf or event["event_type"] not in ("fault_start", "fault_end"):
                raise ValueError
            if event["event_type"] == "fault_start":
                rows.append([time, np.nan])
                faults.append(rows[-1])
                owners.append(str(event["node_id"]))
            elif faults:
                fault = faults.pop(0)
                fault[1] = time - fault[0]
        time, repair = np.array(rows).T
    except (KeyError, TypeError, ValueError, OverflowError):
        raise InputError(
            f"{file.path} is not InfiniteHBD's trace: a list of events with node_id, event_time in days, and "
            "event_type fault_start or fault_end. Give other logs as CSV with the columns time, node and repair."
        ) from None
    names, node = np.unique(owners, return_inverse=True)
    nodes = max(INFINITEHBD_NODES, len(names))
    return FailureLog(time, node * nodes // len(names), repair, False, nodes)


def check_calendar(log: FailureLog, workload: Workload) -> None:
    if log.is_dated and workload.local_epoch is None:
        raise InputError(f"its times are dates, and {workload.name} has no calendar. Give seconds on that log's clock.")


def own_nodes(file: DataFile, log: FailureLog, nodes: int) -> Ints:
    """The log's nodes on a machine of `nodes`. The log may count them from 0 or from 1."""
    if log.node.max() > nodes - (log.node.min() == 0):
        raise InputError(f"{file.path} names node {log.node.max():,}, and the machine has {nodes:,}.")
    return log.node % nodes


class Overlay(NamedTuple):
    """Copy c of the log's machine covers the nodes from c * `log_nodes`, and is `shift` + c * `gap` weeks ahead."""

    log_nodes: int
    shift: int
    gap: int

    def copies(self, nodes: int) -> int:
        return -(-nodes // self.log_nodes)

    def covers(self, time: Floats, nodes: int) -> tuple[float, float]:
        """The span of the workload's clock in which every copy has data."""
        last_shift = self.shift + (self.copies(nodes) - 1) * self.gap
        return float(time.min() - self.shift * WEEK), float(time.max() - last_shift * WEEK)

    def lay(self, failures: Incidents, nodes: int) -> Incidents:
        """A last copy that is not whole takes evenly spaced nodes of the log's machine."""
        parts = []
        for copy in range(self.copies(nodes)):
            count = min(self.log_nodes, nodes - copy * self.log_nodes)
            place = np.full(self.log_nodes, -1)
            place[(2 * np.arange(count) + 1) * self.log_nodes // (2 * count)] = copy * self.log_nodes + np.arange(count)
            time, until = (times - (self.shift + copy * self.gap) * WEEK for times in (failures.time, failures.until))
            parts.append(Incidents.of(time, place[failures.node], failures.kind, until).only(place[failures.node] >= 0))
        return Incidents.joined(*parts)


def as_incidents(time: Floats, node: Ints, repair: Floats) -> Incidents:
    """Repeated rows count once, and failures of several nodes at one moment are wide."""
    order = np.lexsort((-repair, node, time))
    time, node, repair = time[order], node[order], repair[order]
    first = np.append(True, (np.diff(time) != 0) | (np.diff(node) != 0))
    time, node, repair = time[first], node[first], repair[first]
    _, moment, counts = np.unique(time, return_inverse=True, return_counts=True)
    return Incidents.of(time, node, np.where(counts[moment] > 1, WIDE_FAILURE, FAILURE), time + repair)
