"""From the keys of `failures` and `alarms` to sources of incidents, and to the rates that they imply."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from sim_engine.base.documents import BadKeyError
from sim_engine.base.errors import InputError
from sim_engine.base.files import DataFile, open_file
from sim_engine.base.units import DAY, WEEK, YEAR, format_duration
from sim_engine.effects.nodes import check_node_count
from sim_engine.effects.resilience.calendar import ALARM, WIDE_FAILURE, Incidents, Listed, Renewals, Source
from sim_engine.effects.resilience.logs import (
    FailureLog,
    Overlay,
    as_incidents,
    on_clock,
    own_nodes,
    read_alarms,
    read_failures,
)
from sim_engine.effects.resilience.settings import Alarms, Failures
from sim_engine.effects.spans import span_of
from sim_engine.native import Floats, Ints
from sim_engine.workloads.nodes import node_count
from sim_engine.workloads.workload import Workload

MAX_FAILURES = 20_000_000  # expected in one replay
MAX_COPIES = 10_000


class Law(NamedTuple):
    """Rates are per second."""

    sources: list[Source]
    node_rate: float  # of one node's failures other than wide ones
    wide_rate: float  # of one node's wide failures
    width: float  # the mean number of nodes in one of those
    usual_repair: float
    covered: tuple[float, str] = (math.inf, "")  # until when, and what to say beyond

    def wide_job_rate(self, nodes: Ints) -> Floats:
        """For a job whose nodes lie together."""
        return np.ceil(nodes / self.width) * self.wide_rate


def _log(failures: Failures) -> FailureLog:
    assert failures.log
    return open_file(failures.log).parsed(read_failures, failures.system)


def _overlay(failures: Failures) -> Overlay | None:
    """None if the log is this machine's own."""
    return (
        Overlay(failures.log_nodes, failures.shift_weeks or 0, failures.gap_weeks or 0) if failures.log_nodes else None
    )


Calendar = tuple[float | None, float | None]


def _calendar(workload: Workload) -> Calendar:
    return workload.local_epoch, workload.utc_offset


def _check_calendar(log: FailureLog, workload: Workload) -> None:
    if log.is_dated and workload.local_epoch is None:
        raise InputError(f"its times are dates, and {workload.name} has no calendar. Give seconds on that log's clock.")


def settle_failures(failures: Failures, workload: Workload) -> dict[str, Any]:
    """The keys that place a log on the workload's machine and calendar."""
    check_node_count(workload)
    nodes, (first, last) = node_count(workload), span_of(workload)
    if not failures.log:
        rate = sum(nodes / (mtbf + failures.repair) for mtbf in (failures.node_mtbf, failures.rack_mtbf) if mtbf)
        if rate * (last - first) > MAX_FAILURES:
            raise InputError(f"over {MAX_FAILURES:,} nodes would fail in this replay. Raise the mean time between.")
        return {}
    log = _log(failures)
    time, log_nodes = on_clock(log, *_calendar(workload)), failures.log_nodes or log.nodes
    if not log_nodes:
        _check_calendar(log, workload)
        own_nodes(open_file(failures.log), log, nodes)
        if failures.gap_weeks is not None:
            raise BadKeyError(("gap_weeks",), "it parts the copies of another machine's log, so it needs log_nodes.")
        time = time - (failures.shift_weeks or 0) * WEEK
        if failures.shift_weeks is None and (time.max() < first or time.min() > last):
            raise InputError(
                f"no failure falls in the time of {workload.name}. If the log is another machine's, give log_nodes."
            )
        return {"shift_weeks": failures.shift_weeks or 0}

    own_nodes(open_file(failures.log), log, log_nodes)
    shift = math.ceil((time.min() - first) / WEEK) if failures.shift_weeks is None else failures.shift_weeks
    copies, spare_weeks = Overlay(log_nodes, 0, 0).copies(nodes), math.floor((time.max() - last) / WEEK - shift)
    gap = max(1, spare_weeks // copies) * (copies > 1) if failures.gap_weeks is None else failures.gap_weeks
    begin, end = Overlay(log_nodes, shift, gap).covers(time, nodes)
    if begin > first or end < last or copies > MAX_COPIES:
        more = f", and {(copies - 1) * gap:,} more for {copies:,} copies of its {log_nodes:,} nodes" * (copies > 1)
        shifted = f" With a shift of {shift:,} weeks it starts or ends too soon." * (failures.shift_weeks is not None)
        raise InputError(
            f"it covers {np.ptp(time) / WEEK:.1f} weeks, and {workload.name} needs {(last - first) / WEEK:.1f}{more}."
            f"{shifted} Replay a shorter period, or use a longer log."
        )
    return {"log_nodes": log_nodes, "shift_weeks": shift, "gap_weeks": gap}


def _logged(failures: Failures, workload: Workload) -> Incidents:
    """On the log's own nodes, and not yet shifted."""
    return _placed(open_file(failures.log or ""), failures, node_count(workload), _calendar(workload))[0]


@functools.lru_cache(maxsize=4)  # the windows of a log, and its episodes, all have the same
def _placed(file: DataFile, failures: Failures, nodes: int, calendar: Calendar) -> tuple[Incidents, Incidents]:
    """As `_logged`, and as laid on the machine. Nobody may change them."""
    log = file.parsed(read_failures, failures.system)
    node = log.node % (failures.log_nodes or nodes)
    logged = as_incidents(on_clock(log, *calendar), node, np.nan_to_num(log.repair, nan=failures.repair))
    return logged, (_overlay(failures) or Overlay(nodes, failures.shift_weeks or 0, 0)).lay(logged, nodes)


def _node_seconds(failures: Failures, workload: Workload, logged: Incidents) -> float:
    """That the log has watched. One of this machine is taken to cover the workload."""
    if failures.log_nodes:
        return failures.log_nodes * max(float(np.ptp(logged.time)), DAY)
    first, last = span_of(workload)
    return node_count(workload) * max(float(np.ptp(logged.time)), last - first)


def describe_log(failures: Failures, workload: Workload) -> str:
    logged, log = _logged(failures, workload), _log(failures)
    mtbf = _node_seconds(failures, workload, logged) / len(logged.time)
    mean = f"{mtbf / YEAR:.2g}y" if mtbf > YEAR else format_duration(mtbf)
    text = f"failures replay a log of {len(logged.time):,}, one per node in {mean}"
    if overlay := _overlay(failures):
        text += f", from another machine of {overlay.log_nodes:,} nodes, shifted by {overlay.shift:,} weeks"
        if (copies := overlay.copies(node_count(workload))) > 1:
            text += f" and laid {copies} times side by side, {overlay.gap} weeks apart"
    if log.skipped:
        text += f"; {log.skipped:,} rows name no node and are left out"
    if unstated := np.isnan(log.repair).sum():
        text += f"; {unstated:,} rows state no repair, and take failures.repair"
    return text


def law_of(failures: Failures, workload: Workload, seed: int) -> Law:
    nodes, origin = node_count(workload), float(workload.submit[0])
    if not failures.log:
        kinds = {"nodes": (1, failures.node_mtbf), "racks": (failures.rack_size or 1, failures.rack_mtbf)}
        sources: list[Source] = [
            Renewals(nodes, width, mtbf, failures.shape, failures.repair, origin, seed, f"failures of {name}")
            for name, (width, mtbf) in kinds.items()
            if mtbf
        ]
        node_rate, wide_rate = (1 / mtbf if mtbf else 0.0 for _, mtbf in kinds.values())
        return Law(sources, node_rate, wide_rate, kinds["racks"][0], failures.repair)

    logged, laid = _placed(open_file(failures.log), failures, nodes, _calendar(workload))
    overlay = _overlay(failures)
    wide, watched = logged.time[logged.kind == WIDE_FAILURE], _node_seconds(failures, workload, logged)
    end = overlay.covers(logged.time, nodes)[1] if overlay else math.inf
    beyond = (
        f"failures.log ends {format_duration(end - origin)} after the first submit, and jobs still run then. "
        "Replay a shorter period, lower failures.gap_weeks, or use a longer log."
    )
    return Law(
        [Listed(laid.only((laid.time >= origin) | (laid.until > origin)))],
        (len(logged.time) - len(wide)) / watched,
        len(wide) / watched,
        len(wide) / len(np.unique(wide)) if len(wide) else 1,
        float(np.median(logged.until - logged.time)),
        (end, beyond),
    )


def listed_alarms(alarms: Alarms, workload: Workload) -> Incidents | None:
    """Each says that its node fails within `lead`."""
    if not alarms.file:
        return None
    file = open_file(alarms.file)
    log = file.parsed(read_alarms)
    _check_calendar(log, workload)
    time = on_clock(log, *_calendar(workload))
    listed = Incidents.of(time, own_nodes(file, log, node_count(workload)), ALARM, time + alarms.lead)
    return Incidents.joined(listed.only(listed.until >= workload.submit[0]))


def describe_alarms(alarms: Alarms, workload: Workload) -> list[str]:
    if (listed := listed_alarms(alarms, workload)) is None:
        return ["alarms come from an emulated predictor, which is told the failures"]
    if not (listed.time <= span_of(workload)[1]).any():
        return [f"no alarm of the file falls in the time of {workload.name}"]
    return []
