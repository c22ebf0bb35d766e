"""Selection without reservations."""

from policies.registry import Role, register_stage
from sim_engine.combinations.rules import Trait
from sim_engine.core.jobs import fits, start
from sim_engine.core.ledger import within_limits
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.queue import GAP, find_small, order_queue, reorder_after_starts
from sim_engine.core.state import Selector, View
from sim_engine.native import address_of, compiled, inlined


@inlined
def worth_a_pass(view: View) -> bool:
    """Order the queue and return True, unless that would be wasted because no job has free processors."""
    if view.queue.stale and find_small(view, 0) < 0:
        return False
    order_queue(view)
    return True


@inlined
def start_heads(view: View) -> None:
    """Start jobs from the front of the queue until one does not fit."""
    queue = view.queue
    while queue.count and fits(view, queue.job[queue.first]):
        start(view, queue.job[queue.first])
        reorder_after_starts(view)


@compiled
def _in_order(stage: Selector, view: View) -> int:
    if not worth_a_pass(view):
        return PASS_OVER
    start_heads(view)
    queue = view.queue
    for slot in range(queue.first, queue.stop if view.has_limits else 0):  # pass over the jobs that limits hold
        if queue.size[slot] != GAP and within_limits(view, queue.job[slot]):
            if not fits(view, queue.job[slot]):
                break
            start(view, queue.job[slot])
    return PASS_OVER


@compiled
def _first_fit(stage: Selector, view: View) -> int:
    slot = find_small(view, 0) if worth_a_pass(view) else -1
    while slot >= 0:
        if fits(view, view.queue.job[slot]):
            start(view, view.queue.job[slot])
        slot = find_small(view, slot + 1)
    return PASS_OVER


_RULES = (Trait("backfilling independent of estimates"),)


@register_stage(Role.BACKFILL, "none", rules=_RULES)
def _new_in_order() -> Selector:
    """Start jobs strictly in order."""
    return Selector(function=address_of(_in_order))


@register_stage(Role.BACKFILL, "first-fit", rules=_RULES)
def _new_first_fit() -> Selector:
    """Start every job that fits, in order, with no reservation."""
    return Selector(function=address_of(_first_fit))
