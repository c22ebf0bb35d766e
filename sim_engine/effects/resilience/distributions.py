"""The keys of the effect `failures`, and the sources of failures and the rates that follow from them."""

import functools
import math
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from sim_engine.base.documents import BadKeyError, Number, Whole, at_key
from sim_engine.base.errors import InputError
from sim_engine.base.files import DataFile, open_file
from sim_engine.base.units import DAY, HOUR, WEEK, YEAR, format_duration
from sim_engine.effects.nodes import check_node_count
from sim_engine.effects.resilience.calendar import WIDE_FAILURE, Incidents, Listed, Renewals, Source
from sim_engine.effects.resilience.logs import Overlay, as_incidents, check_calendar, own_nodes, read_failures
from sim_engine.effects.resilience.settings import Mean, Span
from sim_engine.effects.section import ActiveEffects, DatedSection
from sim_engine.workloads.arrays import span_of
from sim_engine.workloads.nodes import node_count
from sim_engine.workloads.workload import Workload

MAX_FAILURES = 20_000_000  # expected in one replay
MAX_COPIES = 10_000
GIVE_UP = 1000


class Failures(DatedSection):
    """Nodes fail, at random or as a log says. Their jobs are queued again, and they are repaired."""

    node_mtbf: Mean | None = None
    """A node's mean time from repair to failure. Absent: nodes do not fail one by one at random."""
    shape: Number = Field(default=1, ge=0.1, le=20)
    """The shape of the Weibull distribution of the times to failure: 1 is exponential, and 0.7 is typical."""
    repair: Span = HOUR
    """The time that a repair takes, also for the rows of a log that state none."""
    rack_size: Whole | None = Field(default=None, ge=2, le=10**9)
    """The number of consecutive nodes in a rack. A rack also fails as a whole."""
    rack_mtbf: Mean | None = None
    """A rack's mean time from repair to failure."""
    log: str | None = None
    """A [file of failures](../models/resilience.md#logs-of-failures), in place of the random ones."""
    system: Whole | None = None
    """The number of the system to read from LANL's log."""
    log_nodes: Whole | None = Field(default=None, ge=1, le=10**7)
    """The nodes of the machine that the log is from. Absent: what its format says, or else it is this machine's own."""
    shift_weeks: Whole | None = Field(default=None, ge=-(10**6), le=10**6)
    """Whole weeks that are added to the workload's dates to meet the log's. Absent: 0 for this machine's own log, else
    the fewest with which it covers the first submit."""
    gap_weeks: Whole | None = Field(default=None, ge=0, le=10**6)
    """Weeks between the copies of a smaller machine's log. Absent: the copies are spread over its whole length."""
    spares: Whole = Field(default=0, ge=0, le=10**9)
    """Further nodes, each of which takes a failed one's place at once."""
    give_up: Whole = Field(default=GIVE_UP, ge=1, le=10**9)
    """A job is abandoned after this many further interruptions that take it back to the same point, or when too few
    nodes are up for it throughout this many failures."""

    files: ClassVar = ("log",)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.rack_size is None) != (self.rack_mtbf is None):
            raise ValueError("give both 'rack_size' and 'rack_mtbf', or neither.")
        if self.log and (self.node_mtbf or self.rack_mtbf or self.shape != 1):
            raise BadKeyError(("log",), "a log says when nodes fail, so drop node_mtbf, shape and the racks' keys.")
        for key in ("system", "log_nodes", "shift_weeks", "gap_weeks"):
            if not self.log and getattr(self, key) is not None:
                raise BadKeyError((key,), "it says how to read a log of failures, so it needs failures.log.")
        return self

    def settled(self, workload: Workload, others: ActiveEffects) -> Self:
        if not (self.log or self.node_mtbf or self.rack_mtbf):
            raise BadKeyError((), "say when nodes fail: give node_mtbf, as 5y, or rack_mtbf, or a log.")
        with at_key("log") if self.log else at_key():
            return self.model_copy(update=_place_log(self, workload))

    def notes(self, workload: Workload) -> list[str]:
        return [_describe_log(self, workload) if self.log else "failures are synthetic"]


class FailureProcess(NamedTuple):
    """The sources of a run's failures, and their rates per second."""

    sources: list[Source]
    node_rate: float  # of one node's failures other than wide ones
    wide_rate: float  # of one node's wide failures
    width: float  # the mean number of nodes in one of those
    usual_repair: float
    covered: tuple[float, str] = (math.inf, "")  # the end of a log, and the error for a run that passes it


def _place_log(failures: Failures, workload: Workload) -> dict[str, Any]:
    """The keys that place a log on the workload's machine and calendar."""
    check_node_count(workload)
    nodes, (first, last) = node_count(workload), span_of(workload)
    if not failures.log:
        rate = sum(nodes / (mtbf + failures.repair) for mtbf in (failures.node_mtbf, failures.rack_mtbf) if mtbf)
        if rate * (last - first) > MAX_FAILURES:
            raise InputError(f"over {MAX_FAILURES:,} nodes would fail in this replay. Raise node_mtbf or rack_mtbf.")
        return {}
    file = open_file(failures.log)
    log = file.parsed(read_failures, failures.system)
    time, log_nodes = log.on_clock(workload.local_epoch, workload.utc_offset), failures.log_nodes or log.nodes
    if not log_nodes:
        check_calendar(log, workload)
        own_nodes(file, log, nodes)
        if failures.gap_weeks is not None:
            raise BadKeyError(("gap_weeks",), "it separates copies of another machine's log, so it needs log_nodes.")
        time = time - (failures.shift_weeks or 0) * WEEK
        if failures.shift_weeks is None and (time.max() < first or time.min() > last):
            raise InputError(
                f"no failure falls in the time of {workload.name}. If the log is another machine's, give log_nodes."
            )
        return {"shift_weeks": failures.shift_weeks or 0}

    own_nodes(file, log, log_nodes)
    shift = math.ceil((time.min() - first) / WEEK) if failures.shift_weeks is None else failures.shift_weeks
    copies, spare_weeks = Overlay(log_nodes, 0, 0).copies(nodes), math.floor((time.max() - last) / WEEK - shift)
    gap = max(1, spare_weeks // copies) * (copies > 1) if failures.gap_weeks is None else failures.gap_weeks
    begin, end = Overlay(log_nodes, shift, gap).covers(time, nodes)
    if ((begin > first or end < last) and not failures._is_open_ended) or copies > MAX_COPIES:
        problem = f"it covers {np.ptp(time) / WEEK:.1f} weeks, and {workload.name} needs {(last - first) / WEEK:.1f}"
        if copies > 1:
            problem += f", and {(copies - 1) * gap:,} more for {copies:,} copies of its {log_nodes:,} nodes"
        if failures.shift_weeks is not None:
            problem += f". With a shift of {shift:,} weeks it starts or ends too soon"
        raise InputError(f"{problem}. Replay a shorter period, or use a longer log.")
    return {"log_nodes": log_nodes, "shift_weeks": shift, "gap_weeks": gap}


def _overlay(failures: Failures, nodes: int) -> Overlay:
    return Overlay(failures.log_nodes or nodes, failures.shift_weeks or 0, failures.gap_weeks or 0)


def _incidents(failures: Failures, workload: Workload) -> tuple[Incidents, Incidents]:
    """The log's failures on its own nodes and unshifted, and as laid on this machine. Callers must not change them."""
    calendar = workload.local_epoch, workload.utc_offset
    return _lay_log(open_file(failures.log or ""), failures, node_count(workload), *calendar)


@functools.lru_cache(maxsize=4)  # the segments of a log, and its episodes, all have the same
def _lay_log(file: DataFile, failures: Failures, nodes: int, *calendar: float | None) -> tuple[Incidents, Incidents]:
    log, overlay = file.parsed(read_failures, failures.system), _overlay(failures, nodes)
    repair = np.nan_to_num(log.repair, nan=failures.repair)
    logged = as_incidents(log.on_clock(*calendar), log.node % overlay.log_nodes, repair)
    return logged, overlay.lay(logged, nodes)


def _node_seconds(failures: Failures, workload: Workload, logged: Incidents) -> float:
    """The node-seconds that the log covers. This machine's own log is taken to cover the whole workload."""
    if failures.log_nodes:
        return failures.log_nodes * max(float(np.ptp(logged.time)), DAY)
    first, last = span_of(workload)
    return node_count(workload) * max(float(np.ptp(logged.time)), last - first)


def _describe_log(failures: Failures, workload: Workload) -> str:
    log = open_file(failures.log or "").parsed(read_failures, failures.system)
    logged, overlay = _incidents(failures, workload)[0], _overlay(failures, node_count(workload))
    mtbf = _node_seconds(failures, workload, logged) / len(logged.time)
    mean = f"{mtbf / YEAR:.2g}y" if mtbf > YEAR else format_duration(mtbf)
    text = f"failures replay a log of {len(logged.time):,}, one per node in {mean}"
    if failures.log_nodes:
        text += f", from another machine of {overlay.log_nodes:,} nodes, shifted by {overlay.shift:,} weeks"
        if (copies := overlay.copies(node_count(workload))) > 1:
            text += f" and laid {copies} times side by side, {overlay.gap} weeks apart"
    if log.skipped:
        text += f"; {log.skipped:,} rows name no node and are left out"
    if unstated := np.isnan(log.repair).sum():
        text += f"; {unstated:,} rows state no repair, and take failures.repair"
    return text


def failure_process(failures: Failures, workload: Workload, seed: int) -> FailureProcess:
    nodes, origin = node_count(workload), float(workload.submit[0])
    if not failures.log:
        kinds = {"nodes": (1, failures.node_mtbf), "racks": (failures.rack_size or 1, failures.rack_mtbf)}
        sources: list[Source] = [
            Renewals(nodes, width, mtbf, failures.shape, failures.repair, origin, seed, f"failures of {name}")
            for name, (width, mtbf) in kinds.items()
            if mtbf
        ]
        node_rate, wide_rate = (1 / mtbf if mtbf else 0.0 for _, mtbf in kinds.values())
        return FailureProcess(sources, node_rate, wide_rate, kinds["racks"][0], failures.repair)

    logged, laid = _incidents(failures, workload)
    wide, watched = logged.time[logged.kind == WIDE_FAILURE], _node_seconds(failures, workload, logged)
    has_end = failures.log_nodes and not failures._is_open_ended
    end = _overlay(failures, nodes).covers(logged.time, nodes)[1] if has_end else math.inf
    beyond = (
        f"failures.log ends {format_duration(end - origin)} after the first submit, and jobs still run then. "
        "Replay a shorter period, lower failures.gap_weeks, or use a longer log."
    )
    return FailureProcess(
        [Listed(laid.only((laid.time >= origin) | (laid.until > origin)))],
        (len(logged.time) - len(wide)) / watched,
        len(wide) / watched,
        len(wide) / len(np.unique(wide)) if len(wide) else 1,
        float(np.median(logged.until - logged.time)),
        (end, beyond),
    )
