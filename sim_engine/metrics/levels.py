"""How much is in use over time."""

import numpy as np

from sim_engine.native import Floats


def mean_level(begin: Floats, end: Floats, amount: Floats, edges: Floats) -> Floats:
    """Per bin, the time average of the sum of `amount` over the intervals that are open."""
    times = np.concatenate([begin, end])
    order = np.argsort(times, kind="stable")
    level = np.concatenate([amount, -amount])[order].cumsum()
    area = np.concatenate([[0], (level[:-1] * np.diff(times[order])).cumsum()])
    return np.diff(np.interp(edges, times[order], area)) / np.diff(edges)
