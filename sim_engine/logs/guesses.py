"""Run times for the jobs whose log does not show how long they would have run."""

import numpy as np
from numpy.typing import NDArray

from sim_engine.base.units import HOUR

_Floats = NDArray[np.float64]
_Bools = NDArray[np.bool_]


def guessed_runtimes(
    ran: _Floats, limit: _Floats, user: NDArray[np.int64], finished: _Bools, wanted: _Bools
) -> _Floats:
    """`ran`, with a guess in whole seconds for each `wanted` job.

    A job is taken to use the median share of its limit, among the finished jobs that used a larger share than it has
    so far. The user's own jobs count if there are any. A job without a limit gets the median of the longer run times.

    Example:
        >>> ran, limit = np.array([10.0, 30, 90, 0, 40]), np.array([100.0, 100, 100, 600, 100])
        >>> finished = np.arange(5) < 3
        >>> guessed_runtimes(ran, limit, np.zeros(5, int), finished, ~finished).tolist()
        [10.0, 30.0, 90.0, 180.0, 90.0]
    """
    guess, has_limit = ran.copy(), limit > 0
    if (rows := wanted & has_limit).any():
        share, models = np.minimum(ran / np.where(has_limit, limit, 1), 1), finished & has_limit
        guess[rows] = limit[rows] * _median_above(share[models], user[models], share[rows], user[rows], 1)
    if (rows := wanted & ~has_limit).any():
        otherwise = np.where(ran[rows] > 0, ran[rows], HOUR)
        guess[rows] = _median_above(ran[finished], user[finished], ran[rows], user[rows], otherwise)
    return np.where(wanted, np.maximum(np.rint(guess), np.maximum(ran, 1)), ran)


def _median_above(
    values: _Floats, owners: NDArray[np.int64], floors: _Floats, users: NDArray[np.int64], otherwise: _Floats | float
) -> _Floats:
    """For each floor, the median of its user's values above it, or else of anybody's, or else `otherwise`."""
    medians, count = np.broadcast_to(otherwise, len(floors)).astype(np.float64), len(values)
    if not count:
        return medians
    order = np.argsort(values)
    ranked = values[order]
    rank = np.searchsorted(ranked, floors, "right")
    by_owner = np.sort(owners[order] * count + np.arange(count))
    own = np.searchsorted(by_owner, [users * count + rank, (users + 1) * count])
    for sequence, (first, end) in ((ranked, (rank, np.full(len(rank), count))), (ranked[by_owner % count], own)):
        some = first < end
        medians[some] = (sequence[(first + end - 1)[some] // 2] + sequence[(first + end)[some] // 2]) / 2
    return medians
