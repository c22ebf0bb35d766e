"""The first job of the queue, and the reservation that changes to running jobs must leave it."""

import math

from sim_engine.core.jobs import earliest
from sim_engine.core.ledger import within_limits
from sim_engine.core.queue import GAP, order_queue
from sim_engine.core.releases import free_at
from sim_engine.core.state import View
from sim_engine.native import Block, compiled

NOBODY = -1


class Head(Block):
    job: int
    shadow: float  # its earliest start
    spare: int  # the processors that it leaves over then


@compiled
def first_waiting(view: View) -> int:
    """The first job that no limit holds."""
    order_queue(view)
    queue = view.queue
    for slot in range(queue.first, queue.stop):
        if queue.size[slot] != GAP and within_limits(view, queue.job[slot]):
            return queue.job[slot]
    return NOBODY


@compiled
def reserve_head(head: Head, view: View) -> None:
    head.job, head.shadow, head.spare = first_waiting(view), math.inf, GAP
    if head.job != NOBODY:
        head.shadow = earliest(view, head.job)
        head.spare = free_at(view, head.shadow) - view.size[head.job]
