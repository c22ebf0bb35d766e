"""Detectors that learn from healthy readings: void search after Berrocal et al., and two distances to compare with."""

import numpy as np

from sim_engine.models.detection.readings import Flags, Floats

_FINEST = 1e-6  # in standard deviations: along a direction with less spread than this, readings are constant
_COVERED = 0.999  # the share of the healthy readings that a distance's bound takes in


def _rotated(healthy: Floats, readings: Floats) -> tuple[Floats, Floats]:
    """Both arrays in standard deviations along the healthy readings' principal axes, the widest axis first."""
    centre = healthy.mean(axis=0)
    scale = np.maximum(healthy.std(axis=0), _FINEST * np.maximum(np.abs(centre), _FINEST))
    healthy, readings = (healthy - centre) / scale, (readings - centre) / scale
    axes = np.linalg.eigh(healthy.T @ healthy)[1][:, ::-1]
    return healthy @ axes, readings @ axes


def far_from_mean(healthy: Floats, readings: Floats, whiten: bool) -> Flags:
    """Which readings are outliers, by Euclidean distance on scaled sensors, or with `whiten` by Mahalanobis's."""
    healthy, readings = _rotated(healthy, readings)
    scale = np.maximum(healthy.std(axis=0), _FINEST) if whiten else 1
    bound = np.quantile(np.linalg.norm(healthy / scale, axis=1), _COVERED)
    return np.linalg.norm(readings / scale, axis=1) > bound + _FINEST


def in_void(healthy: Floats, readings: Floats, dimensions: int, bins: int, threshold: int, min_void: int) -> Flags:
    """Whether each reading lies where healthy ones hardly do."""
    from scipy import ndimage

    healthy, readings = _rotated(healthy, readings)
    if healthy.shape[1] > dimensions:
        # A fault often breaks a correlation, which the widest axes cannot show. So the last is the distance from them.
        kept = dimensions - 1
        scale = np.maximum(healthy[:, kept:].std(axis=0), _FINEST)
        healthy, readings = (
            np.column_stack([some[:, :kept], np.linalg.norm(some[:, kept:] / scale, axis=1)])
            for some in (healthy, readings)
        )
    width = (np.ptp(healthy, axis=0) + 2 * _FINEST) / (bins - 2)
    low = healthy.min(axis=0) - _FINEST - width  # leaves a margin of one cell on each side

    counts = np.zeros((bins,) * healthy.shape[1], np.int64)
    np.add.at(counts, tuple(((healthy - low) / width).astype(int).T), 1)
    around = ndimage.correlate(counts, np.ones((3,) * counts.ndim, np.int64), mode="constant")
    voids = ndimage.label(around < threshold)[0]
    is_void = (voids > 0) & (np.bincount(voids.ravel())[voids] >= min_void)

    cells = (readings - low) / width
    outside = ((cells < 0) | (cells >= bins)).any(axis=1)
    return outside | is_void[tuple(cells.clip(0, bins - 1).astype(int).T)]
