"""The time that a site's figures over time and of idle resources cover.

After its last submission a replay runs empty, as the site never did. That time would pass for idle, so it is left out.
"""

from typing import NamedTuple, Self

import numpy as np

from sim_engine import Workload
from sim_engine.causes.results import Causes
from sim_engine.native import Floats
from sim_engine.workloads.arrays import work

_BINS, _LATER_BINS = 100, 50


class Period(NamedTuple):
    """The measured jobs arrive from `first` to `last`. By `end`, they could all have ended."""

    first: float
    last: float
    end: float

    @classmethod
    def of(cls, jobs: Workload) -> Self:
        first = max(float(jobs.submit[jobs.measured][0]), jobs.resumed_at)
        last, own = max(float(jobs.submit[jobs.counted][-1]), first), jobs.counted
        ends = (jobs.submit + jobs.replayed_runtime)[own].max(), first + work(jobs)[own].sum() / jobs.machine_size
        return cls(first, last, float(max(ends)))

    @property
    def edges(self) -> Floats:
        """For the observer. The bins go on after `last`, for a log whose jobs come nearly at once."""
        later = np.linspace(self.last, self.end, _LATER_BINS + 1)
        return np.unique(np.concatenate([np.linspace(self.first, self.last, _BINS + 1), later]))

    def shown_bins(self, causes: Causes) -> slice:
        """Those up to `last`, unless most of the waiting comes later."""
        waiting = causes.over_time.seconds.sum(axis=1)
        begin, stop = np.searchsorted(causes.edges[:-1], [self.first, self.last]).tolist()
        return slice(begin, stop if stop > begin and 2 * waiting[begin:stop].sum() >= waiting.sum() else len(waiting))
