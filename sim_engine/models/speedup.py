"""Amdahl's and Gustafson's laws on nodes that fail, after Zheng, Yu and Lan."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from sim_engine.base.documents import (
    BadKeyError,
    Number,
    Quantity,
    Seconds,
    Section,
    Share,
    Whole,
    lower_case,
    validate,
)
from sim_engine.base.units import YEAR
from sim_engine.reliability import best_interval, segment_time

_Floats = NDArray[np.float64]

_LIFETIMES = 20_000  # simulated between Weibull failures
_SIZES = 49  # tried in each round of the search for the best


class Scaling(Section):
    law: Annotated[Literal["amdahl", "gustafson"], lower_case] = "amdahl"
    """The speed-up on n nodes without failures, where a is `serial`: 1 / (a + (1 - a) / n) or a + (1 - a) n."""
    serial: Share = 1e-4
    """The share of the work that one node does alone."""
    node_mtbf: Seconds = Field(default=5 * YEAR, ge=1)
    """A node's mean time between failures."""
    shape: Number = Field(default=1, ge=0.3, le=10)
    """The shape of the Weibull distribution of the times between the job's failures. Their mean stays the same."""
    downtime: Seconds = 60
    """The time from a failure until the restart can begin."""
    storage: Annotated[Literal["local", "shared", "none"], lower_case] = "local"
    """Where checkpoints go. A transfer takes `node_bytes` / `bandwidth` if `local`, and n times that if `shared`. With
    `none`, the job starts over at each failure."""
    cost: Seconds = Field(default=600, ge=1e-6)
    """The time to write a checkpoint, not counting the transfer."""
    restart: Seconds | None = None
    """The time to restart, not counting the transfer. Absent: `cost`, or 0 without checkpoints."""
    node_bytes: Quantity | None = Field(default=None, gt=0)
    """Bytes of a checkpoint per node. Absent: there is no transfer."""
    bandwidth: Quantity | None = Field(default=None, gt=0)
    """Bytes per second of the storage."""
    work: Seconds | None = Field(default=None, gt=0)
    """Only with `storage: none`: the job's time on one node."""
    max_nodes: Whole = Field(default=10**6, ge=1, le=10**9)
    """The largest size that is tried."""
    seed: Whole = Field(default=0, ge=0)
    """The seed of the failures, which are simulated only with checkpoints and a `shape` other than 1."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.storage == "none":
            if key := min({"cost", "node_bytes", "bandwidth"} & self.model_fields_set, default=None):
                raise BadKeyError((key,), "with storage none there are no checkpoints. Drop one of the two.")
            if self.work is None:
                raise BadKeyError(("work",), "without checkpoints the job's length matters. Give its time on one node.")
        elif self.work is not None:
            raise BadKeyError(("work",), "with checkpoints the job is taken to be long. Drop it, or set storage none.")
        elif not all(transfer := (self.node_bytes, self.bandwidth)) and (any(transfer) or self.storage == "shared"):
            key = "bandwidth" if self.node_bytes else "node_bytes"
            raise BadKeyError((key,), "a checkpoint takes node_bytes / bandwidth. Give both, as 16G and 250G.")
        return self

    def at(self, nodes: _Floats) -> dict[str, _Floats]:
        """The columns of the curve for these sizes."""
        serial, mtbf = self.serial, self.node_mtbf / nodes
        ideal = 1 / (serial + (1 - serial) / nodes) if self.law == "amdahl" else serial + (1 - serial) * nodes
        if self.work:
            length = self.work / ideal if self.law == "amdahl" else np.full(len(nodes), self.work)
            inflation = _time_from_scratch(length, self.restart or 0, self.downtime, mtbf, self.shape) / length
            cost = interval = np.full(len(nodes), math.nan)
        else:
            writers = nodes if self.storage == "shared" else np.ones(len(nodes))
            transfer = writers * (self.node_bytes or 0) / (self.bandwidth or 1)
            cost, restart = self.cost + transfer, (self.cost if self.restart is None else self.restart) + transfer
            interval = best_interval(cost, mtbf)
            inflation = segment_time(interval, cost, restart, self.downtime, mtbf) / interval
            if self.shape != 1:
                lives = _lifetimes(self.shape, self.seed)
                rows = zip(interval, cost, restart, mtbf, strict=True)
                interval, inflation = np.array([_simulated(lives * m, w, c, r, self.downtime) for w, c, r, m in rows]).T
        return {"nodes": nodes, "ideal": ideal, "speedup": ideal / inflation, "cost": cost, "interval": interval}

    def best_size(self) -> int:
        low, high = 1.0, float(self.max_nodes)
        while True:
            whole = high - low < _SIZES
            sizes = np.arange(low, high + 1) if whole else np.unique(np.geomspace(low, high, _SIZES).round())
            best = int(self.at(sizes)["speedup"].argmax())
            if whole:
                return int(sizes[best])
            low, high = sizes[max(best - 1, 0)], sizes[min(best + 1, len(sizes) - 1)]


def _time_from_scratch(length: _Floats, restart: float, downtime: float, mtbf: _Floats, shape: float) -> _Floats:
    """The expected time of a job that starts over at each failure, which renews its nodes."""
    from scipy.special import gammainc

    scale = mtbf / math.gamma(1 + 1 / shape)
    with np.errstate(over="ignore"):
        first, later = (length / scale) ** shape, ((restart + length) / scale) ** shape  # cumulative hazards
        retries = mtbf * gammainc(1 / shape, later) * np.exp(later) + (downtime and downtime * np.expm1(later))
    return mtbf * gammainc(1 / shape, first) - np.expm1(-first) * (downtime + retries)


def _lifetimes(shape: float, seed: int) -> _Floats:
    """Weibull times with a mean of 1, one from each of equally likely strata."""
    shares = (np.arange(_LIFETIMES) + np.random.default_rng(seed).random(_LIFETIMES)) / _LIFETIMES
    lives = (-np.log1p(-shares)) ** (1 / shape)
    return lives / lives.mean()


def _simulated(lives: _Floats, guess: float, cost: float, restart: float, downtime: float) -> tuple[float, float]:
    """The best interval and its time per second of work. Between two failures, only whole segments count."""
    usable = lives[lives > restart + cost] - restart
    if not len(usable):
        return math.nan, math.inf
    for reach in (32, 2**0.5):
        intervals = guess * np.geomspace(1 / reach, reach, 21)
        saved = [interval * np.floor(usable / (interval + cost)).sum() for interval in intervals]
        guess = intervals[np.argmax(saved)]
    return (guess, (lives + downtime).sum() / max(saved)) if max(saved) else (math.nan, math.inf)


def reliable_speedup(settings: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Compute a job's speed-up against its size on nodes that fail, and find the best size.

    Args:
        settings: The keys of `schedlab speedup`, such as `serial`, `node_mtbf` and `cost`.

    Returns:
        A mapping with the row of the `best` size, and the `curve`: rows for that size and the powers of two.

    Example:
        >>> import schedlab
        >>> schedlab.reliable_speedup({"serial": 0, "max_nodes": 1000})["best"]["nodes"]
        1000
    """
    scaling = validate(Scaling, settings or {})
    best = scaling.best_size()
    sizes = sorted({best, scaling.max_nodes, *(2**power for power in range(scaling.max_nodes.bit_length()))})
    columns = {name: values.tolist() for name, values in scaling.at(np.array(sizes, float)).items()}
    curve = [{name: values[at] for name, values in columns.items()} | {"nodes": size} for at, size in enumerate(sizes)]
    return {"settings": scaling.model_dump(), "best": curve[sizes.index(best)], "curve": curve}
