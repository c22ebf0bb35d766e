"""Made-up sensor readings with labelled faults, and the failures that end them."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from sim_engine.base.documents import BadKeyError, Number, Seconds, Section, Share, Whole, validate
from sim_engine.base.units import DAY, HOUR, MINUTE
from sim_engine.streams import stream

MAX_ROWS = 4_000_000  # as CSV, within the size that the reader takes

_SENSORS = ("cpu", "memory", "power", "temperature", "fan")
_NOISE = np.array([2, 2, 5, 1, 100])
_PHASE = 2 * HOUR  # the mean time for which a group's load stays the same
_FAULTS = np.array(
    [
        [25, 0, 50, 8, 750],  # a stray process, which looks like more load
        [0, 25, 0, 0, 0],  # a memory leak
        [0, 0, 0, 10, -1000],  # a slowing fan
        [0, 0, 50, 0, 0],  # a failing power supply
    ]
)


class SensorSettings(Section):
    nodes: Whole = Field(default=64, ge=1)
    """How many nodes."""
    groups: Whole = Field(default=2, ge=1)
    """How many groups the nodes form. The nodes of a group share a changing load."""
    length: Seconds = Field(default=7 * DAY, gt=0)
    """The time that the readings cover."""
    period: Seconds = Field(default=5 * MINUTE, ge=1)
    """The time between a node's readings."""
    healthy: Seconds = DAY
    """How much time passes at the start before any node is faulty."""
    node_mtbf: Seconds = Field(default=10 * DAY, ge=1)
    """A node's mean time between failures."""
    repair: Seconds = HOUR
    """How long a failed node is silent."""
    lead: Seconds = Field(default=2 * HOUR, gt=0)
    """How long a fault grows before its failure."""
    announced: Share = 0.8
    """The share of failures that follow a visible fault; the others come without warning."""
    severity: Number = Field(default=1, ge=0, le=1000)
    """A factor on how far a fault moves the readings."""
    seed: Whole = Field(default=0, ge=0)
    """The seed of the loads, the noise and the failures."""

    @model_validator(mode="after")
    def _sized(self) -> Self:
        if self.nodes > MAX_ROWS or self.nodes * np.ceil(self.length / self.period) > MAX_ROWS:
            raise BadKeyError((), f"nodes * length / period is above {MAX_ROWS:,} rows. Ask for fewer.")
        if self.groups > self.nodes:
            raise BadKeyError(("groups",), f"it is {self.groups:,}, and must be at most the nodes, {self.nodes:,}.")
        if self.node_mtbf < self.period:
            raise BadKeyError(("node_mtbf",), "it is below period, so no reading would show a fault. Raise it.")
        return self


def generate_readings(settings: Mapping[str, Any] | None = None) -> tuple[pa.Table, pa.Table]:
    """The readings and the failure log. A group runs one job at a time; a node that is down reports nothing."""
    given = validate(SensorSettings, settings or {})
    random = np.random.default_rng(stream(given.seed, "sensors"))
    time = np.arange(0, given.length, given.period)
    shape = len(time), given.nodes
    group = np.arange(given.nodes) * given.groups // given.nodes

    phase = np.cumsum(random.random((len(time), given.groups)) < given.period / _PHASE, axis=0).astype(int)
    levels = (phase.max() + 1, given.groups)
    busy = random.random(levels) < 0.75
    load, used = (
        np.take_along_axis(np.where(busy, random.uniform(low, 0.95, levels), 0.08), phase, axis=0)[:, group]
        for low in (0.6, 0.3)
    )
    values = np.stack([100 * load, 100 * used, 100 + 200 * load, 35 + 32 * load, 3000 + 3000 * load], axis=-1)
    values += _NOISE * (random.normal(size=values.shape) + 0.5 * random.normal(size=values.shape[1:]))

    faulty, up, failures = np.zeros(shape, bool), np.ones(shape, bool), []
    for node in range(given.nodes):
        back = given.healthy
        while (failure := np.ceil(back + random.exponential(given.node_mtbf))) < given.length:
            kind, is_announced = random.integers(len(_FAULTS)), random.random() < given.announced
            onset = max(failure - given.lead, back) if is_announced else failure
            back = failure + given.repair
            first, last, again = np.searchsorted(time, [onset, failure, back])
            growth = 1 - 0.75 * (failure - time[first:last]) / given.lead
            values[first:last, node] += given.severity * growth[:, None] * _FAULTS[kind]
            faulty[first:last, node], up[last:again, node] = True, False
            failures.append((failure, node))

    step, number = np.nonzero(up)
    readings = {"time": time[step], "node": number, "group": group[number], "faulty": faulty[up].astype(np.int8)}
    readings |= dict(zip(_SENSORS, values[up].round(1).T, strict=True))
    when, where = np.array(sorted(failures)).reshape(-1, 2).T
    log = {"time": when, "node": where.astype(np.int64), "repair": np.full(len(when), given.repair)}
    return pa.table(readings), pa.table(log)
