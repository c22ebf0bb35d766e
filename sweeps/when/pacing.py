"""Running one future for no more than a given amount of work. Work is counted from events, and never by a clock.

A long queue makes every pass of Slurm's scheduler slow. So that a replay still looks far ahead, the passes then become
rarer the further ahead they lie. Jobs end half a gap between passes sooner, which makes up for the nodes' idling.
"""

import math
from collections.abc import Iterator

import numpy as np

from policies.backfilling.slurm.state import SlurmSelector
from sim_engine import Simulation
from sim_engine.base.units import MINUTE
from sim_engine.core.events import wake_at
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.state import FINISHED, RUNNING, Selector, State, View
from sim_engine.ledgers.node_map.layout import NodeMap
from sim_engine.native import address_of, compiled
from sweeps.when.rewinding import is_in_arrays

_GROWTH = 1.4  # from one stretch of a replay to the next
_EXACT_SHARE, _THINNED_SHARE = (
    1 / 10,
    1 / 25,
)  # of the allowed work: the most for a stretch with all passes, or with few
_FEWEST_PASSES = 4  # in a stretch
_IN_PYTHON = 20  # the work of a pass for each waiting job
_CALL = 10  # the work of a call into compiled code


class Costs:
    """What the steps of a replay take, in units of work. One unit is about a microsecond."""

    def __init__(self, state: State) -> None:
        rows, ledger = len(state.work), state.ledger
        self.setup = 15_000 + 5.0 * rows if ledger.plans else 5000 + 1.5 * rows
        self.rewind = 400 + 0.08 * rows if ledger.plans else 200 + 0.02 * rows
        self._each = 0.1 + (len(ledger.facts.kind) / 300 if isinstance(ledger, NodeMap) else 0)  # job that is planned
        self._most = state.selector.max_job_test if isinstance(state.selector, SlurmSelector) else math.inf
        self._plans = ledger.plans or state.selector.books_many
        if not is_in_arrays(state):  # a stage in plain Python
            self.rewind, self._each, self._plans = 2000 + 0.3 * rows, _IN_PYTHON, True

    def of_pass(self, queue: int) -> float:
        """A pass that has much to do, with so many jobs in the queue."""
        return 8 + self._each * min(queue, self._most) + 0.05 * queue if self._plans else 1 + 0.008 * queue

    def of_instant(self, queue: int) -> float:
        return self.of_pass(queue) / 4


def stretches(
    simulation: Simulation, costs: Costs, time: float, horizon: float, allowed: float, longest_gap: float
) -> Iterator[tuple[float, float]]:
    """Run ever longer stretches from `time` on. After each, yield how far ahead the replay is, and all work so far."""
    state = simulation.state
    reached, ahead, work, last, gap = 0.0, MINUTE, 0.0, 0.0, 0.0
    while reached < horizon and work <= allowed:
        instants, queue = state.instants, state.queue.count
        is_slow = gap or _GROWTH * last > _EXACT_SHARE * allowed
        if is_slow and isinstance(state.selector, SlurmSelector):
            each, step = costs.of_pass(queue) + 4 * _CALL, state.selector.interval or MINUTE
            wanted = (ahead - reached) / max(_THINNED_SHARE * allowed / each, _FEWEST_PASSES)
            wider = max(math.ceil(min(wanted, longest_gap) / step) * step, gap)
            is_left = (state.status != RUNNING) & (state.status != FINISHED)
            state.work[is_left] = np.maximum(state.work[is_left] - (wider - gap) / 2, 1)
            passes, gap = math.ceil(min((ahead - reached) / wider, (allowed - work) / each + 1)), wider
            ahead = _run_with_gaps(simulation, time + reached, passes, gap) - time
            last = passes * each + 0.5 * (state.instants - instants) + 0.01 * len(state.work)
        else:
            simulation.run(until=time + ahead)
            last = _CALL + (state.instants - instants) * costs.of_instant(max(queue, state.queue.count))
        reached, ahead, work = ahead, min(ahead * _GROWTH, horizon), work + last
        yield reached, work


@compiled
def _no_pass(stage: Selector, view: View) -> int:
    return PASS_OVER


def _run_with_gaps(simulation: Simulation, since: float, passes: int, gap: float) -> float:
    """Let the scheduler act only at the next multiples of `gap`, which are times of its cycles. Returns the last."""
    state, selector = simulation.state, simulation.state.selector
    assert isinstance(selector, SlurmSelector)
    function, time = selector.function, since // selector.interval * selector.interval if selector.interval else since
    for _ in range(passes):
        time += gap
        selector.function = address_of(_no_pass)
        simulation.run(until=math.nextafter(time, 0))
        selector.function = function
        wake_at(state, time)
        simulation.run(until=time)
    return time
