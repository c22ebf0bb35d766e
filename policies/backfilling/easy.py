"""EASY backfilling: the first jobs that cannot start get reservations, and later ones may not delay those."""

import math

from policies.backfilling.greedy import start_heads, worth_a_pass
from policies.backfilling.profile import Profile, change, has_room_now, new_profile, place, reset
from policies.parameters import Parameter
from policies.registry import STAGES, StageKind, register
from sim_engine.core.allocation import floats, ints
from sim_engine.core.batches import score, sort
from sim_engine.core.jobs import earliest, fits, start
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.queue import GAP, find, find_small
from sim_engine.core.releases import free_at
from sim_engine.core.state import Batch, Scorer, Selector, View
from sim_engine.native import address_of, call_python, compiled, inlined

_EVERY_JOB = 1 << 53


class Easy(Selector):
    depth: int  # reservations to make
    has_own_order: bool
    order: Scorer
    candidates: Batch
    profile: Profile  # used when depth > 1

    # The tightest moment of the plan: a job that runs past `shadow` must fit in `spare` processors.
    shadow: float
    spare: int


@inlined
def _harmless(stage: Easy, view: View, job: int) -> bool:
    """Whether a job can start now and delay no reservation."""
    size, end = view.size[job], view.now + view.estimate[job]
    if end > stage.shadow and size > stage.spare:
        return False
    return fits(view, job) and (stage.depth == 1 or has_room_now(stage.profile, size, end))


@inlined
def _backfill(stage: Easy, view: View, job: int) -> None:
    size, end = view.size[job], view.now + view.estimate[job]
    start(view, job)
    if end > stage.shadow:
        stage.spare -= size
    if stage.depth > 1:
        change(stage.profile, view.now, end, -size)


@inlined
def _next_harmless(stage: Easy, view: View, slot: int) -> int:
    slot = find(view, slot, stage.shadow, stage.spare)
    while slot >= 0 and not _harmless(stage, view, view.queue.job[slot]):
        slot = find(view, slot + 1, stage.shadow, stage.spare)
    return slot


@compiled
def _reserve_many(stage: Easy, view: View, hope: int) -> int:
    """Go down the queue, starting or reserving, until `depth` jobs hold reservations.

    Room only shrinks, so planning stops once no job is left that could start now. `hope` is the first slot that
    may hold one; the result is the first such slot among the jobs left over, or -1.
    """
    queue, profile = view.queue, stage.profile
    reset(profile, view)
    stage.shadow, stage.spare = math.inf, GAP
    slot, reserved = queue.first, 0
    while reserved < stage.depth:
        job = queue.job[slot]
        if slot == hope and _harmless(stage, view, job):
            _backfill(stage, view, job)
        elif queue.size[slot] != GAP:
            begin = place(profile, view, job, math.inf)
            reserved += 1
            if reserved == 1:
                stage.shadow, stage.spare = begin, free_at(view, begin) - view.size[job]
        slot += 1
        hope = _next_harmless(stage, view, max(hope, slot))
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
        slot = _next_harmless(stage, view, slot + 1)
    if stage.order.function:
        score(stage.order, view, candidates)
    sort(candidates)
    for at in range(candidates.stop):
        if _harmless(stage, view, candidates.job[at]):
            _backfill(stage, view, candidates.job[at])


@compiled
def _easy(stage: Easy, view: View) -> int:
    if not worth_a_pass(view):
        return PASS_OVER
    start_heads(view)
    queue = view.queue
    if queue.count < 2 or view.free == 0:
        return PASS_OVER

    if stage.depth == 1:
        head = queue.job[queue.first]
        stage.shadow = earliest(view, head)
        stage.spare = free_at(view, stage.shadow) - view.size[head]
        slot = _next_harmless(stage, view, queue.first + 1)
    else:
        slot = find_small(view, queue.first + 1)
        if slot >= 0:
            slot = _reserve_many(stage, view, slot)

    if slot >= 0 and stage.has_own_order:
        _backfill_in_own_order(stage, view, slot)
        return PASS_OVER
    while slot >= 0:
        _backfill(stage, view, queue.job[slot])
        slot = _next_harmless(stage, view, slot + 1)
    return PASS_OVER


def _build(depth: int, order: Scorer | None) -> Easy:
    return Easy(
        function=address_of(_easy),
        depth=depth,
        has_own_order=order is not None,
        order=order or Scorer(),
        candidates=Batch(job=ints(), key=floats()),
        profile=new_profile(),
    )


register(
    STAGES["backfill"],
    StageKind(
        "easy",
        "Reserve for the first `depth` jobs that cannot start; try the rest in `order`, if they delay none of those.",
        (Parameter("depth", "int", 1, minimum=1), Parameter("order", "order", "queue")),
        _build,
        __file__,
    ),
)
register(
    STAGES["backfill"],
    StageKind(
        "replan",
        "Give every job its earliest slot afresh at each pass, in order: EASY with no limit on depth.",
        (),
        lambda: _build(_EVERY_JOB, None),
        __file__,
    ),
)
