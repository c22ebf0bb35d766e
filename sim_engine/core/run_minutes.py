"""The timer by which running jobs give back the minutes that have passed, under a limit on running minutes."""

import math

from sim_engine.core.events import MINUTES_TIMER, push
from sim_engine.core.ledger import count_minutes
from sim_engine.core.state import State, UsageCounters
from sim_engine.native import compiled

UPDATE_PERIOD = 300.0  # the default of Slurm's PriorityCalcPeriod


@compiled
def serve_minutes(limits: UsageCounters, state: State) -> int:
    """Bring the counters up to the last multiple of the period. Return whether jobs run, and if so set the timer."""
    for at in range(state.running_count):
        count_minutes(state, state.running[at], -1)
    limits.updated = math.floor(state.now / UPDATE_PERIOD) * UPDATE_PERIOD
    for at in range(state.running_count):
        count_minutes(state, state.running[at], 1)
    limits.needs_timer = state.running_count == 0
    if state.running_count:
        push(state.events, limits.updated + UPDATE_PERIOD, MINUTES_TIMER, 0)
    return state.running_count > 0
