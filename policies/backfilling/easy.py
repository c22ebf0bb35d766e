"""EASY backfilling: the first jobs that cannot start get reservations, and later ones may not delay those."""

from typing import Annotated

from pydantic import Field

from policies.backfilling.greedy import start_heads, worth_a_pass
from policies.parameters import Order
from policies.registry import Role, register_stage
from sim_engine.base.documents import Whole
from sim_engine.core.batches import add_job, score, sort
from sim_engine.core.ledger import within_limits
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.plan import (
    BackfillPlan,
    begin_plan,
    clear_plan,
    fits_plan,
    new_plan,
    next_candidate,
    refusals_last,
    reserve,
    start_in_plan,
)
from sim_engine.core.queue import GAP, find_small
from sim_engine.core.state import QUEUED, Batch, Scorer, Selector, View
from sim_engine.native import ROOM, address_of, compiled, inlined
from sim_engine.workloads.workload import Workload

_EVERY_JOB = 1 << 53


class Easy(Selector):
    plan: BackfillPlan
    depth: int  # how many reservations to make
    has_own_order: bool  # the jobs behind the reservations are tried in `order`, and not in the queue's
    order: Scorer
    candidates: Batch  # scratch for sorting them

    # At the end of the last pass that left jobs waiting beside free processors
    head: int
    arrived: int
    version: int

    def prepare(self, workload: Workload) -> None:
        self.order.prepare(workload)

    def knows_every_job(self) -> bool:
        return self.order.knows_every_job()


@compiled
def _backfill_in_own_order(stage: Easy, view: View, slot: int) -> None:
    candidates = stage.candidates
    candidates.stop = 0
    while slot >= 0:
        add_job(candidates, view.queue.job[slot], 0.0)
        slot = next_candidate(stage.plan, view, slot + 1)
    if stage.order.function:
        score(stage.order, view, candidates)
    sort(candidates)
    for at in range(candidates.stop):
        if fits_plan(stage.plan, view, candidates.job[at]):
            start_in_plan(stage.plan, view, candidates.job[at])


@inlined
def _version(view: View) -> int:
    """A counter that changes at any event except an arrival. While it is unchanged, the last reservation is valid."""
    return 2 * view.finished_count + view.running_count + view.timers + 2 * view.disruptions + view.queue.reorders


@inlined
def _first_untried(stage: Easy, view: View) -> int:
    """The first slot behind the head that is worth trying. If jobs have only arrived, that is the first new one's."""
    queue = view.queue
    if stage.version != _version(view) or stage.head != queue.job[queue.first] or not refusals_last(stage.plan, view):
        return queue.first + 1
    slot = queue.stop
    for job in range(stage.arrived, view.arrived):
        slot = min(slot, view.place[job]) if view.status[job] == QUEUED else slot
    return slot


@inlined
def _backfill(stage: Easy, view: View, candidate: int) -> None:
    """Go down the queue, starting each job that can start, and reserving for the first `depth` that cannot.

    `candidate` is the first slot whose job may be able to start. Room only shrinks, so the pass ends if there is none.
    """
    plan, queue, slot = stage.plan, view.queue, view.queue.first
    while candidate >= 0 and plan.count < stage.depth:
        if slot == candidate:
            start_in_plan(plan, view, queue.job[slot])
        elif queue.size[slot] != GAP and within_limits(view, queue.job[slot]):
            reserve(plan, view, queue.job[slot])
        slot += 1
        candidate = next_candidate(plan, view, max(candidate, slot))
    if candidate >= 0 and stage.has_own_order:
        _backfill_in_own_order(stage, view, candidate)
        return
    while candidate >= 0:
        start_in_plan(plan, view, queue.job[candidate])
        candidate = next_candidate(plan, view, candidate + 1)


@compiled
def _easy(stage: Easy, view: View) -> int:
    if not worth_a_pass(view):
        return PASS_OVER
    start_heads(view)
    queue = view.queue
    if queue.count < 2 or view.free == 0:
        return PASS_OVER
    candidate = find_small(view, _first_untried(stage, view))
    if candidate >= 0:
        begin_plan(stage.plan, view)
        _backfill(stage, view, candidate)
        clear_plan(stage.plan, view)
    stage.head, stage.arrived, stage.version = queue.job[queue.first], view.arrived, _version(view)
    return PASS_OVER


@register_stage(Role.BACKFILL, "easy")
def new_easy(
    depth: Annotated[Whole, Field(ge=1), "How many jobs get a reservation."] = 1,
    order: Annotated[Order, "The order in which the other jobs are tried. `queue` means the policy's order."] = None,
) -> Easy:
    """Reserve for the first `depth` jobs that cannot start, then start later jobs that delay no reservation."""
    return Easy(
        function=address_of(_easy),
        books_many=depth > 1,
        plan=new_plan(holds_many=depth > 1, screens=True, is_tunable=True),
        depth=depth,
        has_own_order=order is not None,
        order=order or Scorer(),
        candidates=Batch.zeros(ROOM),
        head=-1,
    )


@register_stage(Role.BACKFILL, "replan")
def _new_replan() -> Easy:
    """Give every job its earliest slot afresh at each pass, in queue order. This is EASY with no limit on depth."""
    return new_easy(_EVERY_JOB)
