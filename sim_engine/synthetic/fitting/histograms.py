"""Many distributions of a positive amount at once, one per pool of jobs."""

import numpy as np

from sim_engine.native import Floats, Ints
from sim_engine.workloads.arrays import groups

COMMON = 5  # jobs that must share something for the model to keep it as it is

_BINS_PER_OCTAVE = 32  # 1 is an edge, so a ratio stays below 1, at 1 or above 1


def ranks(pool: Ints, key: Floats) -> Ints:
    """Each item's place by `key` within its pool, from 0."""
    counts = np.bincount(pool)
    rank = np.empty(len(pool), np.int64)
    rank[np.lexsort((key, pool))] = np.arange(len(pool))
    return rank - (counts.cumsum() - counts)[pool]


class Histograms:
    """Keeps a value that is common in its pool, and of any other only the bin. Pools count from 0; none is empty."""

    def __init__(self, pool: Ints, values: Floats) -> None:
        alike = groups(pool, values)
        order = np.argsort(alike)
        steps = _BINS_PER_OCTAVE * np.log2(values[order])
        self._binned = (np.bincount(alike)[alike[order]] < COMMON) & (steps % 1 > 0)
        self._lows = np.where(self._binned, np.exp2(np.floor(steps) / _BINS_PER_OCTAVE), values[order])
        self._counts = np.bincount(pool)
        self._firsts = self._counts.cumsum() - self._counts

    def at(self, pool: Ints, quantile: Floats) -> Floats:
        """The values at these quantiles, below 1. Even quantiles spread evenly within the bins."""
        counts = self._counts[pool]
        place, within = np.divmod(quantile * counts, 1)
        entry = self._firsts[pool] + np.minimum(place.astype(np.int64), counts - 1)
        return self._lows[entry] * np.exp2(within * self._binned[entry] / _BINS_PER_OCTAVE)
