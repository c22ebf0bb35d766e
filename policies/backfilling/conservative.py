"""Conservative backfilling: a job gets a reservation on arrival, and it only ever moves earlier."""

import math

from policies.registry import Role, register_stage
from sim_engine.core.hooks import announce
from sim_engine.core.jobs import fits
from sim_engine.core.ledger import within_limits
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.plan import (
    BackfillPlan,
    begin_plan,
    clear_plan,
    move_reservation,
    new_plan,
    release,
    reserve,
    resume_plan,
    start_reserved,
)
from sim_engine.core.queue import GAP, order_queue
from sim_engine.core.state import Selector, View
from sim_engine.native import ROOM, Floats, Ints, address_of, call_python, compiled, inlined


class Conservative(Selector):
    """A job gets its reservation once it is in the queue and no usage limit holds it."""

    plan: BackfillPlan
    is_reserved: Ints  # per job
    reserved_start: Floats  # per job
    next_start: float  # the earliest of those

    # The view's counts at the last pass
    finished: int
    disruptions: int


@inlined
def _holds_reservation(stage: Conservative, view: View, slot: int) -> bool:
    return view.queue.size[slot] != GAP and stage.is_reserved[view.queue.job[slot]] == 1


@inlined
def _reserve_all(stage: Conservative, view: View, moves: bool) -> None:
    """In queue order, give the jobs without a reservation their earliest slots or, if `moves`, the jobs with one."""
    queue, plan, starts = view.queue, stage.plan, stage.reserved_start
    for slot in range(queue.first, queue.stop):
        job = queue.job[slot]
        if stage.is_reserved[job] == moves and queue.size[slot] != GAP and within_limits(view, job):
            starts[job] = move_reservation(plan, view, job, starts[job]) if moves else reserve(plan, view, job)
            stage.is_reserved[job], stage.next_start = 1, min(stage.next_start, starts[job])


@inlined
def _start_due(stage: Conservative, view: View) -> None:
    stage.next_start = math.inf
    for slot in range(view.queue.first, view.queue.stop):
        if _holds_reservation(stage, view, slot):
            job = view.queue.job[slot]
            if stage.reserved_start[job] == view.now and fits(view, job):
                stage.is_reserved[job] = 0
                start_reserved(stage.plan, view, job)
            else:
                stage.next_start = min(stage.next_start, stage.reserved_start[job])


@inlined
def _release_limited(stage: Conservative, view: View) -> bool:
    """Give up the reservations of the jobs that a usage limit now holds. Return whether there were any."""
    before = stage.plan.count
    for slot in range(view.queue.first, view.queue.stop):
        job = view.queue.job[slot]
        if _holds_reservation(stage, view, slot) and not within_limits(view, job):
            release(stage.plan, view, job, stage.reserved_start[job])
            stage.is_reserved[job] = 0
    return stage.plan.count < before


@compiled
def _conservative(stage: Conservative, view: View) -> int:
    plan, queue = stage.plan, view.queue
    while len(stage.is_reserved) < view.arrived:
        call_python(stage, "grow")
    order_queue(view)

    if stage.disruptions != view.disruptions or stage.next_start < view.now:
        # A job has outlived its plan, or a reservation could not be kept. No promise holds, so begin again.
        clear_plan(plan, view)
        begin_plan(plan, view)
        stage.next_start = math.inf
        for slot in range(queue.first, queue.stop):
            stage.is_reserved[queue.job[slot]] = 0
    else:
        resume_plan(plan, view)
        for slot in range(queue.first, queue.stop if view.is_gated else 0):
            if _holds_reservation(stage, view, slot):  # effects forget reservations after each instant
                announce(view, queue.job[slot], stage.reserved_start[queue.job[slot]])
    has_gained_room = stage.finished < view.finished_count
    stage.finished, stage.disruptions = view.finished_count, view.disruptions

    while True:
        if has_gained_room:
            stage.next_start = math.inf
            _reserve_all(stage, view, True)
        if plan.count < queue.count:
            _reserve_all(stage, view, False)
        if stage.next_start == view.now:
            _start_due(stage, view)
        has_gained_room = view.has_limits and _release_limited(stage, view)
        if not has_gained_room:
            return PASS_OVER


@register_stage(Role.BACKFILL, "conservative")
def _build() -> Conservative:
    """Give every job a reservation on arrival. After completions, move each in queue order to its earliest slot."""
    return Conservative.zeros(
        ROOM, function=address_of(_conservative), books_many=True, plan=new_plan(holds_many=True), disruptions=-1
    )
