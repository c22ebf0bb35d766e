"""Whether a site keeps up with its jobs."""

import numpy as np
from numpy.typing import NDArray

from sim_engine.native import Floats

GROWTH = 0.03  # of all that is submitted in the log's period


def troughs(backlog: Floats) -> Floats:
    """The lowest backlog in each quarter of the period. A queue that is merely busy empties now and then."""
    return backlog.reshape(4, -1, backlog.shape[-1]).min(axis=1)


def grows(backlog: Floats) -> NDArray[np.bool_]:
    """For each measure of the backlog, whether it rises through the period without falling back.

    Args:
        backlog: By step of time and by measure, the share of all that was submitted that is waiting.

    Example:
        >>> rising, peak = np.linspace(0, 0.1, 96), np.hanning(96) / 2
        >>> grows(np.transpose([rising, peak])).tolist()
        [True, False]
    """
    _, second, third, last = troughs(backlog)
    is_steady = (np.diff([second, third, last, backlog[-1]], axis=0) >= GROWTH / 4).all(axis=0)
    return is_steady & (last - second >= GROWTH)


def falls_behind(backlog: Floats, today: Floats) -> bool:
    """Whether a backlog grows, and through the last quarter is clearly longer than today's."""
    return bool((grows(backlog) & (troughs(backlog)[-1] >= troughs(today)[-1] + GROWTH)).any())
