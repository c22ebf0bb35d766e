"""Stopping a replay whose queue has grown so long that it would take hours, at the same point on every computer."""

import math
from typing import NamedTuple, Self

from sim_engine import Simulation

_LEAST_EFFORT = 2e8  # a replay below it takes seconds, and is never stopped
_TIMES_TODAYS_EFFORT, _TIMES_TODAYS_QUEUE = 4, 3
_CHECKS = 400  # in the log's period
_PER_INSTANT = 100  # an instant with an empty queue costs as much as this many queued jobs


class Budget(NamedTuple):
    """A replay is stopped once it exceeds both. Effort is the sum over the instants of the jobs in the queue."""

    effort: float = math.inf
    queue: float = math.inf

    @classmethod
    def beside(cls, effort: float, longest_queue: float, scale: float) -> Self:
        """From today's replay, for one that has `scale` times as many jobs."""
        scale = max(scale, 1)
        queue = _TIMES_TODAYS_QUEUE * max(longest_queue, _PER_INSTANT) * scale
        return cls(max(_LEAST_EFFORT, _TIMES_TODAYS_EFFORT * effort * scale), queue)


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
