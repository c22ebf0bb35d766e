"""Closed forms for checkpointing under exponential failures.

An interval is the useful work between two checkpoints. Every argument is in seconds, as a number or an array.

Args:
    cost: The time to write a checkpoint.
    mtbf: The job's mean time between failures, which is a node's divided by the number of nodes. It may be infinite.

Example:
    >>> import schedlab
    >>> float(schedlab.reliability.young_interval(cost=50, mtbf=10_000))
    1000.0
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_SERIES_BELOW = 1e-7  # of cost / mtbf; there Daly's series is more exact than a root found in floats
_NEWTON_STEPS = 6


def young_interval(cost: ArrayLike, mtbf: ArrayLike) -> NDArray[np.float64]:
    """Young's first-order approximation of the best interval."""
    cost, mtbf = np.asarray(cost, float), np.asarray(mtbf, float)
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(mtbf), np.inf, np.sqrt(2 * cost * mtbf))[()]


def daly_interval(cost: ArrayLike, mtbf: ArrayLike) -> NDArray[np.float64]:
    """Daly's higher-order approximation of the best interval."""
    cost, mtbf = np.asarray(cost, float), np.asarray(mtbf, float)
    x = cost / (2 * mtbf)
    return np.where(x < 1, young_interval(cost, mtbf) * (1 + np.sqrt(x) / 3 + x / 9) - cost, mtbf)[()]


def best_interval(cost: ArrayLike, mtbf: ArrayLike) -> NDArray[np.float64]:
    """The interval with the least `segment_time` per second of work: mtbf * (1 + W(-exp(-cost / mtbf - 1))).

    Lambert's W loses half its digits near its branch point, where real machines are. So this solves the same equation
    for v = (interval + cost) / mtbf, which is v + expm1(-v) = cost / mtbf.
    """
    cost, mtbf = np.asarray(cost, float), np.asarray(mtbf, float)
    ratio = np.maximum(cost / mtbf, _SERIES_BELOW)
    v = ratio + np.minimum(np.sqrt(2 * ratio), 1)
    for _ in range(_NEWTON_STEPS):
        v = v + (v + np.expm1(-v) - ratio) / np.expm1(-v)
    return np.where(ratio > _SERIES_BELOW, -mtbf * np.expm1(-v), daly_interval(cost, mtbf))[()]


def segment_time(
    work: ArrayLike, cost: ArrayLike, restart: ArrayLike, downtime: ArrayLike, mtbf: ArrayLike
) -> NDArray[np.float64]:
    """The expected time to do `work` and then write a checkpoint.

    A failure costs `downtime` and then `restart`. It can strike during work, checkpoint and restart, but not downtime.
    """
    mtbf, length = np.asarray(mtbf, float), np.add(work, cost, dtype=float)
    with np.errstate(invalid="ignore", over="ignore"):
        expected = np.add(mtbf, downtime) * np.exp(np.divide(restart, mtbf)) * np.expm1(length / mtbf)
    return np.where(np.isinf(mtbf), length, expected)[()]
