"""How much is in use over time."""

import numpy as np

from sim_engine.native import Floats, Ints


def area_until(begin: Floats, end: Floats, amount: Floats | Ints, moments: Floats) -> Floats:
    """Up to each moment, the integral of the sum of `amount` over the intervals that are open."""
    times = np.concatenate([begin, end])
    order = np.argsort(times, kind="stable")
    level = np.concatenate([amount, -amount])[order].cumsum()
    area = np.concatenate([[0], (level[:-1] * np.diff(times[order])).cumsum()])
    return np.interp(moments, times[order], area)


def mean_level(begin: Floats, end: Floats, amount: Floats, edges: Floats) -> Floats:
    """Per bin, the time average of that sum."""
    return np.diff(area_until(begin, end, amount, edges)) / np.diff(edges)
