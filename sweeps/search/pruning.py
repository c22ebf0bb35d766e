"""Stopping a trial that is clearly poor on its first segments."""

import numpy as np

from sim_engine.native import Floats

MIN_HISTORY = 20
HISTORY = 200  # the latest trials that a decision looks at


class Pruner:
    """Prunes a trial if at least `share` of the earlier trials beat it on every objective over the first segments.

    An earlier trial that broke a constraint in the end is no reason to prune, so it beats nothing.
    """

    def __init__(self, share: float) -> None:
        self._share = share
        self._history: list[Floats] = []

    def remember(self, values: Floats, infeasible: bool) -> None:
        self._history.append(np.full_like(values, np.inf) if infeasible else values)

    @property
    def known(self) -> int:
        return len(self._history)

    def is_poor(self, values: Floats, known: int) -> bool:
        """Decide from the first `known` trials only, so that the answer does not depend on timing."""
        if known < MIN_HISTORY:
            return False
        earlier = np.array(self._history[max(0, known - HISTORY) : known])
        beaten_by = (earlier <= values).all(axis=1) & (earlier < values).any(axis=1)
        return bool(beaten_by.mean() >= self._share)
