"""Backfilling by virtual deadlines: EASY that lets brief jobs go first, and reserves for a job that can start soon.

The *first* job is the one with the earliest deadline that no usage limit holds. The *head* is the one that is to start
next, and gets the reservation.
"""

import math
from typing import Annotated

from pydantic import Field

from policies.backfilling.greedy import worth_a_pass
from policies.common.deadlines import Deadlines, catch_up, typical_run
from policies.parameters import Duration
from policies.registry import Role, register_stage
from policies.rules import unused_at_zero
from sim_engine.base.documents import Number, Whole
from sim_engine.base.units import MINUTE
from sim_engine.combinations.rules import Needs
from sim_engine.core.batches import add_job, sort
from sim_engine.core.jobs import earliest, fits, start
from sim_engine.core.ledger import within_limits
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.plan import (
    BackfillPlan,
    begin_plan,
    clear_plan,
    fits_plan,
    new_plan,
    next_candidate,
    reserve,
    start_in_plan,
)
from sim_engine.core.queue import GAP, find_small, find_within
from sim_engine.core.releases import free_at
from sim_engine.core.state import Batch, Selector, View
from sim_engine.native import ROOM, address_of, cast, compiled, inlined


class ByDeadline(Selector):
    brief: float
    grace: float
    readiness: float
    wide: float
    window: int
    plan: BackfillPlan
    candidates: Batch  # scratch for sorting them
    shadow: float  # on a count of processors, the start of the second reservation; else infinite
    taken: int  # the processors that are reserved at that time


@compiled
def _squared_length(view: View, job: int) -> float:
    """A job's length is the geometric mean of its limit and its typical run time, by all that has finished so far."""
    return view.limit[job] * typical_run(cast(view.order, Deadlines), view, job)


@compiled
def _next_allowed(view: View, slot: int) -> int:
    """The first slot from `slot` on whose job no usage limit holds, or the end of the queue."""
    queue = view.queue
    slot = max(slot, queue.first)
    while slot < queue.stop and (queue.size[slot] == GAP or not within_limits(view, queue.job[slot])):
        slot += 1
    return slot


@compiled
def _start_candidates(stage: ByDeadline, view: View) -> int:
    """Start those that fit beside the reservations, shortest first, and return how many did."""
    candidates, started = stage.candidates, 0
    sort(candidates)
    for at in range(candidates.stop):
        if fits_plan(stage.plan, view, candidates.job[at]):
            start_in_plan(stage.plan, view, candidates.job[at])
            started += 1
    candidates.stop = 0
    return started


@inlined
def _start_brief_jobs(stage: ByDeadline, view: View, slot: int, until: float) -> None:
    """Start the brief jobs that end by `until`, a window at a time, until a window has none that can start."""
    per_processor = stage.brief * stage.brief / view.machine_size
    slot = find_within(view, slot, view.free, until, -1)
    while slot >= 0:
        looked_at = 0
        while slot >= 0 and looked_at < stage.window:
            job = view.queue.job[slot]
            length = _squared_length(view, job)
            if length <= per_processor * view.size[job]:
                add_job(stage.candidates, job, length)
            slot, looked_at = find_within(view, slot + 1, view.free, until, -1), looked_at + 1
        if not (stage.candidates.stop and _start_candidates(stage, view)) or slot < 0:
            return
        slot = find_within(view, slot, view.free, until, -1)


@inlined
def _choose_head(stage: ByDeadline, view: View, slot: int) -> int:
    """Of a window of jobs from `slot` on, the one with the least deadline plus a penalty for not being ready.

    The penalty is `readiness` times the time until the job could start, but at most the horizon.
    """
    queue, horizon, head, least = view.queue, cast(view.order, Deadlines).horizon, -1, math.inf
    for _ in range(stage.window):
        slot = _next_allowed(view, slot)
        if slot >= queue.stop or queue.key[slot] >= least:
            break
        job, due = queue.job[slot], queue.key[slot]
        slot += 1
        if stage.readiness == 0 or fits(view, job):
            return job
        if head >= 0 and view.has_ledger and free_at(view, view.now + (least - due) / stage.readiness) < view.size[job]:
            continue  # it cannot win, and asking a ledger is slow
        cost = due + min(stage.readiness * (earliest(view, job) - view.now), horizon)
        if cost < least:
            head, least = job, cost
    return head


@inlined
def _first_wide(stage: ByDeadline, view: View, slot: int, head: int) -> int:
    """Of a window of jobs from `slot` on, the first wide one other than the head that lacks processors, or -1."""
    queue, least = view.queue, max(stage.wide * view.machine_size, view.free + 1)
    for _ in range(stage.window if least <= view.machine_size else 0):
        slot = _next_allowed(view, slot)
        if slot >= queue.stop:
            break
        if queue.size[slot] >= least and queue.job[slot] != head:
            return queue.job[slot]
        slot += 1
    return -1


@compiled
def _reserve(stage: ByDeadline, view: View, head: int, wide: int) -> None:
    """Plan afresh, for the head and, unless it is -1, for the wide job."""
    plan = stage.plan
    clear_plan(plan, view)
    plan.holds_many = wide >= 0
    begin_plan(plan, view)
    stage.shadow = math.inf
    end = reserve(plan, view, head) + view.estimate[head]
    if wide >= 0:
        begin = reserve(plan, view, wide)
        if not view.has_ledger:
            stage.shadow, stage.taken = begin, view.size[wide] + view.size[head] * (plan.shadow <= begin < end)


@compiled
def _next_candidate(stage: ByDeadline, view: View, slot: int) -> int:
    """As `next_candidate`, but it also skips whole groups of jobs that would delay the second reservation."""
    plan = stage.plan
    if stage.shadow == math.inf:
        return next_candidate(plan, view, slot)
    spare = free_at(view, stage.shadow) - stage.taken
    while True:
        slot = find_within(view, slot, view.free, plan.shadow, plan.spare)
        found = find_within(view, slot, view.free, stage.shadow, spare) if slot >= 0 else -1
        if found < 0 or (found == slot and fits_plan(plan, view, view.queue.job[slot])):
            return found
        slot = max(found, slot + 1)


@inlined
def _backfill(stage: ByDeadline, view: View, slot: int) -> None:
    """Start the jobs that delay no reservation, a window at a time."""
    slot = _next_candidate(stage, view, slot)
    while slot >= 0:
        while slot >= 0 and stage.candidates.stop < stage.window:
            add_job(stage.candidates, view.queue.job[slot], _squared_length(view, view.queue.job[slot]))
            slot = _next_candidate(stage, view, slot + 1)
        _start_candidates(stage, view)
        if slot >= 0:
            slot = _next_candidate(stage, view, slot)


@compiled
def _by_deadline(stage: ByDeadline, view: View) -> int:
    queue, plan, order = view.queue, stage.plan, cast(view.order, Deadlines)
    small = find_small(view, 0) if worth_a_pass(view) else -1
    first = _next_allowed(view, 0) if small >= 0 else queue.stop
    if first >= queue.stop:
        return PASS_OVER
    catch_up(order, view)
    until = queue.key[first] + stage.grace * order.horizon
    if stage.brief and until > view.now:
        _start_brief_jobs(stage, view, small, until)

    while True:
        small = find_small(view, small)
        if small < 0:
            return PASS_OVER
        first = _next_allowed(view, first)
        head = _choose_head(stage, view, first)
        if head < 0 or not fits(view, head):
            break
        start(view, head)

    if head >= 0:
        _reserve(stage, view, head, -1)  # one reservation is much cheaper than two, and often leaves no candidate
        small = next_candidate(plan, view, small)
        wide = _first_wide(stage, view, first, head) if small >= 0 else -1
        if wide >= 0:
            _reserve(stage, view, head, wide)
        if small >= 0:
            _backfill(stage, view, small)
        clear_plan(plan, view)
    return PASS_OVER


_RULES = (
    Needs("order=deadline", "it weighs that order's deadlines", "Set order=deadline, or choose another backfill."),
    unused_at_zero("brief", "grace"),
)
_Factor = Annotated[Number, Field(ge=0)]


@register_stage(Role.BACKFILL, "deadline", rules=_RULES)
def _new_by_deadline(
    brief: Annotated[Duration, "A job goes first if its length is at most this * sqrt(its share)."] = 30 * MINUTE,
    grace: Annotated[_Factor, "Such a job must end by the earliest deadline + this * order.horizon."] = 0.5,
    readiness: Annotated[_Factor, "The weight of the time until a job could start, in choosing the head."] = 3.0,
    wide: Annotated[_Factor, "The first job of this share of the machine gets a second reservation."] = 0.25,
    window: Annotated[Whole, Field(ge=1), "How many jobs each step compares, which keeps deep queues fast."] = 100,
) -> ByDeadline:
    """Start brief jobs, reserve for a job that is due and can start soon and for a wide one, then backfill."""
    return ByDeadline(
        function=address_of(_by_deadline),
        books_many=wide <= 1,
        brief=brief,
        grace=grace,
        readiness=readiness,
        wide=wide,
        window=window,
        plan=new_plan(holds_many=True, screens=True),
        candidates=Batch.zeros(ROOM),
    )
