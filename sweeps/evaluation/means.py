"""Geometric means that stay defined, and continuous, where values are zero or negative.

Each metric has a floor. Beyond it a value counts by its logarithm, and within it by its size.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from sim_engine.metrics.definitions import Metric
from sim_engine.native import Floats

_WHOLE_UNITS = ("s", "jobs", "processor-s")
_TINY = 1e-6


def floors_of(metrics: Iterable[Metric]) -> Floats:
    """For each metric, the size below which ratios mean nothing: one second or job, or else a millionth."""
    return np.array([1.0 if metric.unit in _WHOLE_UNITS else _TINY for metric in metrics])


def to_log(values: Floats, floors: Floats) -> Floats:
    """A scale on which the difference of two values beyond the floor is the logarithm of their ratio.

    Args:
        values: Numbers of any sign.
        floors: Positive numbers, which are broadcast against the values.

    Example:
        >>> to_log(np.array([-np.e, 0, 0.5, 1, np.e]), np.ones(1)).tolist()
        [-2.0, 0.0, 0.5, 1.0, 2.0]
    """
    sizes = np.abs(values) / floors
    return np.copysign(np.minimum(sizes, 1) + np.log(np.maximum(sizes, 1)), values)


def _from_log(logs: Floats, floors: Floats) -> Floats:
    sizes = np.abs(logs)
    return np.copysign(np.minimum(sizes, 1) * np.exp(np.maximum(sizes, 1) - 1), logs) * floors


def weighted_mean(values: Floats, floors: Floats, weights: Sequence[float]) -> Floats:
    """The weighted geometric mean over the last axis, in units of the floors.

    Args:
        values: Numbers of any sign.
        floors: One for each place on that axis.
        weights: Likewise.

    Example:
        >>> weighted_mean(np.array([[8.0, 1], [1, 8]]), np.ones(2), [1, 2]).round(9).tolist()
        [2.0, 4.0]
    """
    return _from_log(np.average(to_log(values, floors), axis=-1, weights=weights), np.ones(()))


def arithmetic_mean(values: Floats) -> Floats:
    """The mean of each column's values that are not NaN."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.where(known, values, 0).sum(axis=0) / known.sum(axis=0)


def geometric_mean(values: Floats, floors: Floats) -> Floats:
    """The mean of each column on the scale of `to_log`. NaN does not count.

    Args:
        values: A row for each replica or workload.
        floors: One for each column. The mean is exactly geometric beyond it, and exactly arithmetic within it.

    Example:
        >>> geometric_mean(np.array([[2, 0.0, -2, np.nan], [8, 0.5, -8, 7]]), np.ones(4)).round(9).tolist()
        [4.0, 0.25, -4.0, 7.0]
    """
    mean = _from_log(arithmetic_mean(to_log(values, floors)), floors)
    return np.minimum(np.maximum(mean, np.fmin.reduce(values)), np.fmax.reduce(values))  # equal values stay exact
