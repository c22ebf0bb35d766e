"""Today is one number, that of `schedlab simulate`, although scenarios are compared with it on several copies."""

import math


def carried(wait: float, of_copies: float, of_log: float) -> float:
    """Carry a wait over from today's mean over the copies to today's replay of the log itself.

    A fall keeps its ratio and a rise keeps its amount, so no wait becomes negative, and no large rise is scaled.

    Args:
        wait: A scenario's mean over the copies.
        of_copies: Today's mean over the same copies.
        of_log: Today's wait on the log itself.

    Example:
        >>> [carried(wait, of_copies=100, of_log=90) for wait in (50, 100, 300)]
        [45.0, 90, 290]
    """
    if math.isclose(wait, of_copies, rel_tol=1e-12):
        return of_log
    return of_log * wait / of_copies if wait < of_copies else of_log + wait - of_copies
