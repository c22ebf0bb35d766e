"""EASY backfilling: the first jobs that cannot start get reservations, and later ones may not delay those."""

import math
from typing import Annotated, Any

from pydantic import Field

from policies.backfilling.greedy import start_heads, worth_a_pass
from policies.backfilling.profile import Profile, change, has_room_now, new_profile, place, reset
from policies.parameters import Order
from policies.registry import Role, register_stage
from sim_engine.base.documents import Whole
from sim_engine.core.batches import score, sort
from sim_engine.core.hooks import announce
from sim_engine.core.jobs import earliest, fits, start
from sim_engine.core.ledger import CLEAR, SEEK, ask, book, within_limits
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.queue import GAP, find, find_small
from sim_engine.core.releases import free_at
from sim_engine.core.state import QUEUED, Batch, Scorer, Selector, View
from sim_engine.native import address_of, call_python, compiled, floats, inlined, ints
from sim_engine.workloads.workload import Workload

_EVERY_JOB = 1 << 53


class Easy(Selector):
    depth: int  # reservations to make
    has_own_order: bool
    order: Scorer
    candidates: Batch
    profile: Profile  # used when depth > 1, unless there is a ledger
    uses_profile: bool

    # The tightest moment of the plan: a job that runs past `shadow` must fit in `spare` processors.
    shadow: float
    spare: int

    # As of the end of the last pass that reserved
    head: int
    arrived: int
    changes: int

    def prepare(self, workload: Workload) -> None:
        self.order.prepare(workload)

    def knows_every_job(self) -> bool:
        return self.order.knows_every_job()


@inlined
def harmless(stage: Easy, view: View, job: int) -> bool:
    """Whether a job can start now and delay no reservation."""
    size, end = view.size[job], view.now + view.estimate[job]
    if end > stage.shadow and size > stage.spare:
        return False
    return fits(view, job) and (not stage.uses_profile or has_room_now(stage.profile, size, end))


@inlined
def backfill_job(stage: Easy, view: View, job: int) -> None:
    size, end = view.size[job], view.now + view.estimate[job]
    start(view, job)
    if end > stage.shadow:
        stage.spare -= size
    if stage.uses_profile:
        change(stage.profile, view.now, end, -size)


@inlined
def _next_candidate(stage: Easy, view: View, slot: int) -> int:
    if view.has_ledger and view.ledger.seeks:
        return ask(view, SEEK, slot)
    return find(view, slot, stage.shadow, stage.spare)


@inlined
def next_harmless(stage: Easy, view: View, slot: int) -> int:
    slot = _next_candidate(stage, view, slot)
    while slot >= 0 and not harmless(stage, view, view.queue.job[slot]):
        slot = _next_candidate(stage, view, slot + 1)
    return slot


@inlined
def reserve(stage: Easy, view: View, job: int) -> float:
    return place(stage.profile, view, job, math.inf) if stage.uses_profile else book(view, job)


@inlined
def note_shadow(stage: Easy, view: View, job: int, begin: float) -> None:
    """Record the first reservation, which rules most jobs out by their size and estimate alone."""
    stage.shadow, stage.spare = begin, free_at(view, begin) - view.size[job]
    announce(view, job, begin)
    if view.has_ledger and view.ledger.top_speed != 1:  # a job may need less than its estimate
        stage.shadow = (view.now + (begin - view.now) * view.ledger.top_speed) * (1 + 1e-12)


@compiled
def _reserve_many(stage: Easy, view: View, hope: int) -> int:
    """Go down the queue, starting or reserving, until `depth` jobs hold reservations.

    Room only shrinks, so planning stops once no job is left that could start now. `hope` is the first slot that
    may hold one; the result is the first such slot among the jobs left over, or -1.
    """
    queue = view.queue
    if stage.uses_profile:
        reset(stage.profile, view)
    stage.shadow, stage.spare = math.inf, GAP
    slot, reserved = queue.first, 0
    while reserved < stage.depth:
        job = queue.job[slot]
        if slot == hope and harmless(stage, view, job):
            backfill_job(stage, view, job)
        elif queue.size[slot] != GAP and within_limits(view, job):
            begin = reserve(stage, view, job)
            reserved += 1
            if reserved == 1:
                note_shadow(stage, view, job, begin)
        slot += 1
        hope = next_harmless(stage, view, max(hope, slot))
        if hope < 0:
            break
    return hope


@compiled
def _backfill_in_own_order(stage: Easy, view: View, slot: int) -> None:
    candidates = stage.candidates
    candidates.stop = 0
    while slot >= 0:
        if candidates.stop == len(candidates.job):
            call_python(candidates, "grow")
        candidates.job[candidates.stop], candidates.key[candidates.stop] = view.queue.job[slot], 0.0
        candidates.stop += 1
        slot = next_harmless(stage, view, slot + 1)
    if stage.order.function:
        score(stage.order, view, candidates)
    sort(candidates)
    for at in range(candidates.stop):
        if harmless(stage, view, candidates.job[at]):
            backfill_job(stage, view, candidates.job[at])


@inlined
def _changes(view: View) -> int:
    """A count that rises with all but arrivals."""
    return 2 * view.finished_count + view.running_count + view.timers + 2 * view.disruptions + view.queue.reorders


@inlined
def _first_untried(stage: Easy, view: View) -> int:
    """If jobs have only arrived since the last pass, the one reservation stands, and those it ruled out stay out."""
    queue = view.queue
    if stage.changes != _changes(view) or stage.head != queue.job[queue.first] or view.is_gated:
        return queue.first + 1
    slot = queue.stop
    for job in range(stage.arrived, view.arrived):
        slot = min(slot, view.place[job]) if view.status[job] == QUEUED else slot
    return slot


@compiled
def _easy(stage: Easy, view: View) -> int:
    if not worth_a_pass(view):
        return PASS_OVER
    start_heads(view)
    queue = view.queue
    if queue.count < 2 or view.free == 0:
        return PASS_OVER

    stage.uses_profile = stage.depth > 1 and not view.has_ledger
    is_simple = stage.depth == 1 and (not view.has_ledger or view.ledger.seeks) and not view.has_limits
    slot = find_small(view, _first_untried(stage, view) if is_simple else queue.first + 1)
    if slot >= 0 and is_simple:
        head = queue.job[queue.first]
        note_shadow(stage, view, head, book(view, head) if view.has_ledger else earliest(view, head))
        slot = next_harmless(stage, view, slot)
    elif slot >= 0:
        slot = _reserve_many(stage, view, slot)

    if slot >= 0 and stage.has_own_order:
        _backfill_in_own_order(stage, view, slot)
        slot = -1
    while slot >= 0:
        backfill_job(stage, view, queue.job[slot])
        slot = next_harmless(stage, view, slot + 1)
    if view.has_ledger:
        ask(view, CLEAR, 0)
    stage.head, stage.arrived, stage.changes = queue.job[queue.first], view.arrived, _changes(view)
    return PASS_OVER


def easy_fields(depth: int, order: Scorer | None = None) -> dict[str, Any]:
    """All of an `Easy` but its function."""
    return {
        "depth": depth,
        "head": -1,
        "books_many": depth > 1,
        "has_own_order": order is not None,
        "order": order or Scorer(),
        "candidates": Batch(job=ints(), key=floats()),
        "profile": new_profile(),
    }


@register_stage(Role.BACKFILL, "easy")
def new_easy(
    depth: Annotated[Whole, Field(ge=1), "How many jobs get a reservation."] = 1,
    order: Annotated[Order, "The order in which the other jobs are tried. `queue` means the policy's order."] = None,
) -> Easy:
    """Reserve for the first `depth` jobs that cannot start, then start later jobs that delay no reservation."""
    return Easy(function=address_of(_easy), **easy_fields(depth, order))


@register_stage(Role.BACKFILL, "replan")
def _new_replan() -> Easy:
    """Give every job its earliest slot afresh at each pass, in queue order. This is EASY with no limit on depth."""
    return new_easy(_EVERY_JOB)
