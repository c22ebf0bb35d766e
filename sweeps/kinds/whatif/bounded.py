"""Bounds on the replays of a scenario, since one with a long queue can take hours.

They go by effort, the sum over a replay's instants of the jobs in its queue, and so are the same on every computer.
"""

import math
from typing import NamedTuple, Self

from sim_engine import Simulation

_LEAST_EFFORT = 1.2e8  # a replay below it takes under about 20 seconds, and is never stopped
_FOR_TODAY, _FOR_A_SCENARIO = 1.5e8, 5e7  # the effort that all of their copies may have in any case
_SHORT_QUEUE = 100
_TIMES_TODAYS_EFFORT, _TIMES_TODAYS_QUEUE = 4, 3
_CHECKS = 400  # in the log's period
_PER_INSTANT = 20  # an instant with an empty queue costs as much as this many queued jobs


class Budget(NamedTuple):
    """A replay is stopped once it exceeds both."""

    effort: float = math.inf
    queue: float = math.inf

    @classmethod
    def beside(cls, effort: float, longest_queue: float, scale: float) -> Self:
        """From today's replay, for one that has `scale` times as many jobs."""
        scale = max(scale, 1)
        queue = _TIMES_TODAYS_QUEUE * max(longest_queue, _SHORT_QUEUE) * scale
        return cls(max(_LEAST_EFFORT, _TIMES_TODAYS_EFFORT * effort * scale), queue)


def copies_of_today(effort: float, most: int) -> int:
    """How many replays of this effort today gets, unless the study says."""
    return min(most, max(2, int(_FOR_TODAY / max(effort, 1))))


def copies_of_scenario(effort: float, todays_effort: float, todays_copies: int) -> int:
    """A scenario that costs over twice as much as today gets fewer. Its change is then far beyond any chaos.

    Example:
        >>> [copies_of_scenario(effort, 1e7, 4) for effort in (2e7, 4e7, 1e8)]
        [4, 2, 1]
    """
    allowed = max(_FOR_A_SCENARIO, 2 * todays_copies * todays_effort)
    return min(todays_copies, max(1, int(allowed / max(effort, 1))))


class Progress(NamedTuple):
    effort: float
    longest_queue: int
    stopped_at: float | None  # as a share of the log's period; over 1 if only its backlog was left to run


def run_within(simulation: Simulation, begin: float, end: float, budget: Budget) -> Progress:
    """Run a replay to its end, or until it exceeds the budget. Jobs arrive from `begin` to `end`."""
    state, step = simulation.state, (end - begin) / _CHECKS
    until, effort, longest, instants = begin, 0.0, 0, 0
    while until < math.inf and not (simulation.done or simulation.needs_decision):
        until += max(step, (until - end) / 16)
        queued = simulation.run(until).state.queue.count
        effort += (state.instants - instants) * (queued + _PER_INSTANT)
        instants, longest = state.instants, max(longest, queued)
        if effort > budget.effort and queued > budget.queue:
            return Progress(effort, longest, (until - begin) / (end - begin))
    return Progress(effort, longest, None)
