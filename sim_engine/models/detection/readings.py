"""A table of sensor readings."""

import os
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.files import open_file
from sim_engine.logs.fields import refuse_milliseconds, refuse_spreadsheet_days
from sim_engine.tables import read_cells
from sim_engine.tables.cells import Cells, matches
from sim_engine.tables.dates import read_moments
from sim_engine.tables.spellings import NUMBER, UNKNOWN, plain

Floats = NDArray[np.float64]  # as in `native`, whose import of Numba nothing here needs
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

MAX_SENSORS = 256

_ROLES = {"time": "time", "timestamp": "time", "node": "node", "host": "node", "hostname": "node"}
_ROLES |= {"group": "group", "faulty": "faulty"}
_LABEL = NUMBER._replace(wanted="0 or 1", parse=lambda text: float(["false", "true"].index(text.lower())))


@dataclass(frozen=True, eq=False)
class SensorReadings:
    """Rows in order of time, then of the node's name, so that nothing depends on the order of the file."""

    name: str
    time: Floats
    time_text: pa.Array  # as the file spells it
    node: Ints  # a place in `nodes`
    nodes: list[str]
    group: Ints
    sensors: list[str]
    ignored: list[str]  # columns of words
    values: Floats  # a gap holds the node's last reading, and NaN before its first
    faulty: Flags | None

    @cached_property
    def by_node(self) -> Ints:
        """The rows of each node in turn."""
        return np.argsort(self.node, kind="stable")

    @cached_property
    def complete(self) -> Flags:
        return ~np.isnan(self.values.sum(axis=1))


def read_readings(path: str | os.PathLike[str]) -> SensorReadings:
    cells = read_cells(open_file(os.fspath(path)), lambda heading: plain(heading) in _ROLES, all_matter=True)
    named: dict[str, str] = {}
    for heading in cells.columns:
        if (role := _ROLES.get(plain(heading))) and named.setdefault(role, heading) != heading:
            raise InputError(f"{path}: both {excerpt(named[role])} and {excerpt(heading)} give the {role}. Keep one.")
    for role in ("time", "node"):
        if role not in named:
            raise InputError(f"{path} has no column {role}; its columns are {excerpt(', '.join(cells.columns), 300)}.")
    others = [heading for heading in cells.columns if heading and plain(heading) not in _ROLES]
    ignored = [heading for heading in others if _is_words(cells, heading)]
    sensors = [heading for heading in others if heading not in ignored]
    if not 1 <= len(sensors) <= MAX_SENSORS:
        raise InputError(f"{path} has {len(sensors):,} columns of sensors. Give from 1 to {MAX_SENSORS}.")

    time = read_moments(cells, named["time"]).on_clock(0)
    refuse_milliseconds(cells, named["time"], time, "divide it by 1,000")
    refuse_spreadsheet_days(cells, named["time"], time, "round them if they are seconds")
    nodes, node = _names(cells, named["node"])
    cells.refuse_any(~(time >= 0), named["time"], "and every row needs a time of 0 or more")
    cells.refuse_any((node == 0) & (nodes[0] == ""), named["node"], "and every row needs a node")
    order = np.lexsort((node, time))
    repeated = np.zeros(len(order), bool)
    repeated[order[1:]] = (np.diff(time[order]) == 0) & (np.diff(node[order]) == 0)
    cells.refuse_any(repeated, named["node"], "which has a row for this time already")

    values = np.column_stack([cells.numbers(sensor, NUMBER) for sensor in sensors])[order]
    if (silent := np.isnan(values).all(axis=0)).any():
        raise InputError(f"{path}: the sensor {excerpt(sensors[silent.argmax()])} has no readings. Remove its column.")
    faulty = None
    if "faulty" in named:
        labels = cells.numbers(named["faulty"], _LABEL)
        cells.refuse_any((labels != 0) & (labels != 1), named["faulty"], "which is not 0 or 1")
        faulty = labels[order] == 1
    group = _names(cells, named["group"])[1] if "group" in named else np.zeros(len(order), np.int64)
    text = cells.text(named["time"]).take(order)
    readings = SensorReadings(
        os.fspath(path), time[order], text, node[order], nodes, group[order], sensors, ignored, values, faulty
    )
    _fill_gaps(readings)
    return readings


def _is_words(cells: Cells, column: str) -> bool:
    texts = cells.distinct(column)[0]
    return not matches(texts, r"^[-+.,]*\d").any() and any(text.lower() not in UNKNOWN for text in texts.to_pylist())


def _names(cells: Cells, column: str) -> tuple[list[str], Ints]:
    """The distinct texts, with node2 before node10, and each row's place among them."""
    distinct, places = cells.distinct(column)
    texts = distinct.to_pylist()
    names = sorted(set(texts), key=lambda text: (len(text), text))
    number = {name: place for place, name in enumerate(names)}
    return names, np.array([number[text] for text in texts], np.int64)[places]


def _fill_gaps(readings: SensorReadings) -> None:
    rows = readings.by_node
    is_first = np.diff(readings.node[rows], prepend=-1) != 0
    for column in readings.values.T:
        source = np.maximum.accumulate(np.where(is_first | ~np.isnan(column[rows]), np.arange(len(rows)), 0))
        column[rows] = column[rows[source]]
