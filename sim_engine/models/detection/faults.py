"""From sensor readings to alarms. An alarm depends on no reading later than itself."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from sim_engine.base.documents import BadKeyError, Number, Seconds, Section, Share, Whole, lower_case, validate
from sim_engine.base.errors import InputError
from sim_engine.base.units import DAY, HOUR, format_duration
from sim_engine.models.detection.peers import MIN_PEERS, unlike_peers
from sim_engine.models.detection.readings import Flags, Ints, SensorReadings, read_readings
from sim_engine.models.detection.voids import far_from_mean, in_void

MIN_HEALTHY = 100  # readings to learn from

_OWN_KEYS = {
    "void": {"train", "dimensions", "bins", "threshold", "min_void"},
    "peers": {"period", "set_size", "bandwidth", "tolerance"},
    "distance": {"train"},
    "mahalanobis": {"train"},
}


class FaultSettings(Section):
    method: Annotated[Literal["void", "peers", "distance", "mahalanobis"], lower_case] = "void"
    """[What makes a reading anomalous](../models/detection.md#faulty-nodes)."""
    successive: Whole = Field(default=3, ge=1)
    """A node is flagged while this many of its last readings are all anomalous."""
    repeat: Seconds = Field(default=HOUR, ge=1e-3)
    """The time between the alarms of a node that stays flagged."""
    train: Seconds = Field(default=DAY, gt=0)
    """For all but `peers`: how much time at the start of the table is taken as healthy, and is not judged."""
    dimensions: Whole = Field(default=3, ge=2, le=4)
    """For `void`: the number of axes of the grid."""
    bins: Whole = Field(default=12, ge=4, le=32)
    """For `void`: cells along each axis."""
    threshold: Whole = Field(default=5, ge=1)
    """For `void`: a cell is void if it and its neighbours hold fewer healthy readings."""
    min_void: Whole = Field(default=3, ge=1)
    """For `void`: the fewest adjoining cells that make a void."""
    period: Seconds | None = Field(default=None, ge=1e-3)
    """For `peers`: the time between a node's readings. Absent: readings of one time are compared, or if the nodes
    report at different times, it is the usual time between a node's first two."""
    set_size: Whole = Field(default=16, ge=4, le=256)
    """For `peers`: about how many nodes are clustered together."""
    bandwidth: Number = Field(default=1.5, ge=0.01, le=1000)
    """For `peers`: the radius of a cluster, divided by the square root of the number of sensors."""
    tolerance: Share = 0.01
    """For `peers`: the least scale of a sensor, as a share of its median."""

    @property
    def unused(self) -> set[str]:
        return set().union(*_OWN_KEYS.values()) - _OWN_KEYS[self.method]

    @model_validator(mode="after")
    def _all_used(self) -> Self:
        if key := min(self.unused & self.model_fields_set, default=None):
            owner = next(method for method, keys in _OWN_KEYS.items() if key in keys)
            raise BadKeyError((key,), f"the method {self.method} does not use it. Drop it, or set method to {owner}.")
        return self


@dataclass(frozen=True, eq=False)
class Faults:
    """The arrays have an item per judged reading, those of each node in turn."""

    readings: SensorReadings
    settings: FaultSettings
    rows: Ints
    dated: Ints  # the row at whose time the verdict is known
    flagged: Flags  # it and enough of the node's readings just before it are anomalous

    @cached_property
    def alarms(self) -> pa.Table:
        """`time` and `node` as the table spells them: when a node is first flagged, and each `repeat` while it is."""
        node, time = self.readings.node[self.rows], self.readings.time[self.dated]
        began = _run_starts(self.flagged, node)
        lap = (time - time[began]) // self.settings.repeat
        raised = np.flatnonzero(self.flagged & ((began == np.arange(len(node))) | (np.diff(lap, prepend=0) != 0)))
        raised = raised[np.lexsort((node[raised], time[raised]))]
        names = pa.array(self.readings.nodes).take(node[raised])
        return pa.table({"time": self.readings.time_text.take(self.dated[raised]), "node": names})

    def scores(self, since: float = -math.inf) -> dict[str, float]:
        """Against the column `faulty`, over the judged readings from a time on. A fault is a run of faulty readings."""
        if self.readings.faulty is None:
            return {}
        counted = self.readings.time[self.rows] >= since
        rows, flagged = self.rows[counted], self.flagged[counted]
        faulty = self.readings.faulty[rows]
        fault = _run_starts(faulty, self.readings.node[rows])
        return {
            "sensitivity": float(flagged[faulty].mean()) if faulty.any() else math.nan,
            "specificity": float(1 - flagged[~faulty].mean()) if not faulty.all() else math.nan,
            "faults": len(np.unique(fault[faulty])),
            "faults_found": len(np.unique(fault[faulty & flagged])),
        }

    def account(self) -> dict[str, Any]:
        return {
            "settings": self.settings.model_dump(exclude=self.settings.unused),
            "sensors": self.readings.sensors,
            "ignored_columns": self.readings.ignored,
            "nodes": len(self.readings.nodes),
            "readings": len(self.readings.time),
            "judged": len(self.rows),
            "alarms": len(self.alarms),
            "nodes_with_alarms": len(self.alarms["node"].unique()),
            **self.scores(),
        }


def _run_starts(values: Flags, node: Ints) -> Ints:
    """For each place, where its run of one value on one node began."""
    begins = (np.diff(values.astype(int), prepend=-1) != 0) | (np.diff(node, prepend=-1) != 0)
    return np.maximum.accumulate(np.where(begins, np.arange(len(values)), 0))


def _against_history(readings: SensorReadings, settings: FaultSettings) -> tuple[Ints, Ints, Flags]:
    early = readings.time < readings.time[0] + settings.train
    healthy, rows = readings.values[early & readings.complete], np.flatnonzero(~early & readings.complete)
    if len(healthy) < MIN_HEALTHY or not len(rows):
        raise InputError(
            f"train is {format_duration(settings.train)}, which leaves {len(healthy):,} complete readings of "
            f"{readings.name} to learn from and {len(rows):,} to judge; it needs {MIN_HEALTHY} and 1. "
            f"Set it to a healthy start of the table's {format_duration(np.ptp(readings.time))}."
        )
    if settings.method == "void":
        grid = settings.dimensions, settings.bins, settings.threshold, settings.min_void
        return rows, rows, in_void(healthy, readings.values[rows], *grid)
    return rows, rows, far_from_mean(healthy, readings.values[rows], whiten=settings.method == "mahalanobis")


def _usual_period(readings: SensorReadings) -> float | None:
    """The usual time between a node's readings, or None if most readings have enough others at the same time."""
    _, together = np.unique(readings.time, return_counts=True)
    enough = max(MIN_PEERS, len(readings.nodes) / (readings.group.max() + 1) / 2)  # half of an average group
    if 2 * together[together >= enough].sum() >= len(readings.time):
        return None
    node, time = readings.node[readings.by_node], readings.time[readings.by_node]
    firsts = np.flatnonzero((np.diff(node, prepend=-1) != 0) & (np.diff(node, append=-1) == 0))
    return max(float(np.median(time[firsts + 1] - time[firsts])), 1e-3) if len(firsts) else None


def _against_peers(readings: SensorReadings, settings: FaultSettings) -> tuple[Ints, Ints, Flags]:
    rounds = readings.time // settings.period if settings.period else readings.time
    rows = readings.by_node[readings.complete[readings.by_node]]
    rows = rows[(np.diff(readings.node[rows], append=-1) != 0) | (np.diff(rounds[rows], append=-1) != 0)]  # the latest
    if settings.period:  # a round is known to be over only when the next has begun
        rows = rows[rounds[rows] < rounds[-1]]
    rows = rows[np.lexsort((readings.group[rows], rounds[rows]))]
    edges = np.flatnonzero((np.diff(rounds[rows]) != 0) | (np.diff(readings.group[rows]) != 0)) + 1
    groups = [some for some in np.split(rows, edges) if len(some) >= MIN_PEERS]
    if not groups:
        raise InputError(
            f"{readings.name} never has complete readings of {MIN_PEERS} nodes of one group at one time. "
            "Check its groups, or set period to the time between a node's readings."
        )
    options = settings.set_size, settings.bandwidth, settings.tolerance
    anomalous = np.concatenate([unlike_peers(readings.values[some], *options) for some in groups])
    rows = np.concatenate(groups)
    return rows, np.searchsorted(rounds, rounds[rows], side="right") if settings.period else rows, anomalous


def find_faults(table: str | os.PathLike[str] | SensorReadings, settings: Mapping[str, Any] | None = None) -> Faults:
    """Find faulty nodes in a table of sensor readings.

    Args:
        table: The path of a table with the columns `time` and `node`, and one for each sensor.
        settings: The keys of `schedlab detect faults`, such as `method` and `successive`.

    Returns:
        A result with the Arrow table `alarms`. If the table has a column `faulty`, `scores()` compares the two.

    Example:
        >>> import schedlab
        >>> import pathlib
        >>> rows = [f"0,n{node},{90 if node == 7 else 40}" for node in range(8)]
        >>> _ = pathlib.Path("sensors.csv").write_text("\\n".join(["time,node,temperature", *rows]))
        >>> schedlab.find_faults("sensors.csv", {"method": "peers", "successive": 1}).alarms["node"].to_pylist()
        ['n7']
    """
    chosen = validate(FaultSettings, settings or {})
    readings = table if isinstance(table, SensorReadings) else read_readings(table)
    if chosen.method == "peers" and not chosen.period:
        chosen = chosen.model_copy(update={"period": _usual_period(readings)})
    rows, dated, anomalous = (_against_peers if chosen.method == "peers" else _against_history)(readings, chosen)
    order = np.lexsort((rows, readings.node[rows]))
    rows, dated, anomalous = rows[order], dated[order], anomalous[order]
    streak = np.arange(len(rows)) + 1 - _run_starts(anomalous, readings.node[rows])
    return Faults(readings, chosen, rows, dated, anomalous & (streak >= chosen.successive))
