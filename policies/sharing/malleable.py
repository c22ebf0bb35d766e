"""Shrink running jobs to admit the head of the queue, and let them grow on processors that would be idle."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from policies.registry import Role, register_stage
from policies.rules import MOVES_PROCESSORS
from policies.sharing.head import NOBODY, Head, first_waiting, reserve_head
from policies.sharing.portions import Portions, enter, new_portions, share_out
from sim_engine.base.documents import Number
from sim_engine.combinations.rules import Conflicts, Needs
from sim_engine.core.batches import add_job, sort
from sim_engine.core.ledger import growth_within_limits
from sim_engine.core.resizing import hide_reservations, resize, show_reservations, start_with, would_fit
from sim_engine.core.state import Batch, Controller, View
from sim_engine.effects.energy.cap import Cap, no_cap, room_to_grow
from sim_engine.effects.malleability.effect import Elasticity, Resizing, time_on
from sim_engine.native import address_of, compiled, inlined


class Malleable(Controller):
    elasticity: Elasticity
    payback: float
    lend: bool
    head: Head
    cap: Cap
    portions: Portions
    growing: Batch  # the jobs that may grow, keyed by the seconds that they would gain

    def connect(self, effects: Mapping[str, Any]) -> None:
        resizing: Resizing = effects["malleability"]
        self.elasticity, resizing.steered = resizing.elasticity, True
        self.cap = getattr(effects.get("power"), "cap", self.cap)
        jobs = len(self.elasticity.least)
        self.portions, self.growing = new_portions(jobs), Batch.zeros(jobs)


@compiled
def _admit_head(stage: Malleable, view: View) -> bool:
    """Start the head if it lacks only processors, and it and the running jobs can shrink by that many."""
    elasticity, portions, head = stage.elasticity, stage.portions, first_waiting(view)
    if head == NOBODY or view.size[head] <= view.free:
        return False
    missing, portions.count = view.size[head] - view.free, 0
    slack = max(0, view.size[head] - elasticity.least[head])
    for at in range(view.running_count):
        job = view.running[at]
        if view.size[job] > elasticity.least[job]:
            enter(portions, job, view.size[job], elasticity.least[job])
            slack += view.size[job] - elasticity.least[job]
    if slack < missing:
        return False
    enter(portions, head, view.size[head], min(view.size[head], elasticity.least[head]))
    share_out(portions, elasticity, missing)
    size = portions.size[head]
    if not would_fit(view, head, size, size - view.free):
        return False
    for at in range(portions.count - 1):
        resize(view, portions.job[at], portions.size[portions.job[at]])
    if not would_fit(view, head, size, 0):  # an effect may object to what the others have become
        return False
    start_with(view, head, size)
    view.disruptions += 1
    return True


@inlined
def _profit(stage: Malleable, view: View, job: int, size: int) -> float:
    """The seconds by which growing brings the planned end forward, less what it must repay."""
    elasticity = stage.elasticity
    left = max(0.0, view.planned_end[job] - max(view.now, elasticity.resumes[job]))
    saved = left * (1 - time_on(elasticity, job, size) / time_on(elasticity, job, view.size[job]))
    return saved - stage.payback * elasticity.pause * (elasticity.changed[job] < view.now)


@compiled
def _largest(stage: Malleable, view: View, job: int) -> int:
    """The size that a job could have if no other grew."""
    head, size = stage.head, view.size[job]
    room = min(view.free, head.spare) if view.planned_end[job] > head.shadow else view.free
    room = growth_within_limits(view, job, room)
    room = room_to_grow(stage.cap, view, job, room) if stage.cap.function and room > 0 else room
    most = stage.elasticity.most[job] if stage.lend or head.job == NOBODY else stage.elasticity.asked[job]
    return max(size, min(size + room, most))


@compiled
def _plan_growth(stage: Malleable, view: View) -> None:
    """Share out the free processors. Jobs that run past the head's start get only those that it leaves over."""
    growing, portions, shadow = stage.growing, stage.portions, stage.head.shadow
    portions.count = 0
    for at in range(growing.stop):
        job = growing.job[at]
        if view.planned_end[job] > shadow:
            enter(portions, job, view.size[job], _largest(stage, view, job))
    share_out(portions, stage.elasticity, min(view.free, stage.head.spare))
    portions.count = 0
    for at in range(growing.stop):
        job = growing.job[at]
        goal = portions.size[job] if view.planned_end[job] > shadow else _largest(stage, view, job)
        enter(portions, job, view.size[job], goal)
    share_out(portions, stage.elasticity, view.free)


@compiled
def _drop_losers(stage: Malleable, view: View) -> bool:
    """Of the jobs whose portion would not repay its pause, drop the worse half. Return whether there were any."""
    growing, sizes, losers = stage.growing, stage.portions.size, 0
    for at in range(growing.stop):
        job = growing.job[at]
        profit = _profit(stage, view, job, sizes[job])
        loses = sizes[job] > view.size[job] and profit <= 0
        growing.key[at] = -profit if loses else -1.0
        losers += loses
    if losers:
        sort(growing)
        growing.stop -= (losers + 1) // 2
    return losers > 0


@compiled
def _grow(stage: Malleable, view: View) -> None:
    growing = stage.growing
    reserve_head(stage.head, view)
    growing.stop = 0
    for at in range(view.running_count):
        job = view.running[at]
        if view.size[job] < stage.elasticity.most[job] and _profit(stage, view, job, _largest(stage, view, job)) > 0:
            add_job(growing, job, 0.0)
    while growing.stop:
        _plan_growth(stage, view)
        if not _drop_losers(stage, view):
            break
    for at in range(growing.stop):
        job = growing.job[at]
        size = min(stage.portions.size[job], _largest(stage, view, job))  # another may have used up a limit or the cap
        if _profit(stage, view, job, size) > 0:
            resize(view, job, size)


@compiled
def _control(stage: Malleable, view: View, after: bool) -> int:
    hide_reservations(view)
    while view.queue.count and _admit_head(stage, view):
        pass
    if after and view.free > 0:
        _grow(stage, view)
    show_reservations(view)
    return 0


_RULES = (
    Needs(
        "malleability", "that effect gives jobs their ranges of sizes", "Turn it on, as with --set malleability=true."
    ),
    Conflicts("paired jobs", "it cannot resize two jobs that share processors"),
    MOVES_PROCESSORS,
)


@register_stage(Role.RESIZE, "malleable", rules=_RULES)
def _build(
    payback: Annotated[
        Number, Field(ge=1, le=1e9), "A job grows only if that brings its planned end forward by this many pauses."
    ] = 30.0,
    lend: Annotated[bool, "Whether jobs may grow beyond their logged size while others wait."] = False,
) -> Malleable:
    """Shrink the jobs that lose least to admit the queue's head; grow those that gain most on idle processors."""
    return Malleable(
        function=address_of(_control),
        elasticity=Elasticity.zeros(0),
        payback=payback,
        lend=lend,
        head=Head(),
        cap=no_cap(),
        portions=new_portions(0),
        growing=Batch.zeros(0),
    )
