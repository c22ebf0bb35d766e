"""Stopping a replay whose queue has grown so long that it would take hours, at the same point on every computer."""

import math
from typing import NamedTuple

from sim_engine import Simulation

LEAST_BUDGET = 2e8  # of effort; a replay below it takes seconds, and is never stopped
TIMES_TODAY = 6.0

_CHECKS = 400  # in the log's period
_PER_INSTANT = 100  # an instant with an empty queue costs as much as this many queued jobs


class Progress(NamedTuple):
    effort: float  # the sum over the instants of the jobs in the queue, which is what a scheduler's time grows with
    longest_queue: int
    stopped_at: float | None  # as a share of the log's period; over 1 if only its backlog was left to run


def budget_for(todays_effort: float) -> float:
    return max(LEAST_BUDGET, TIMES_TODAY * todays_effort)


def run_within(simulation: Simulation, begin: float, end: float, budget: float = math.inf) -> Progress:
    """Run a replay to its end, or until its effort exceeds the budget. Jobs arrive from `begin` to `end`."""
    state, step = simulation.state, (end - begin) / _CHECKS
    until, effort, longest, instants = begin, 0.0, 0, 0
    while not simulation.done:
        until += max(step, (until - end) / 16)
        simulation.run(until)
        if simulation.needs_decision:
            break  # `result` says what is wrong
        effort += (state.instants - instants) * (state.queue.count + _PER_INSTANT)
        instants, longest = state.instants, max(longest, state.queue.count)
        if effort > budget and until < math.inf and state.queue.count:
            return Progress(effort, longest, (until - begin) / (end - begin))
        if until == math.inf:
            break
    return Progress(effort, longest, None)
