"""EASY backfilling in which an agent chooses the jobs. The pass pauses at each action that can matter.

The agent first chooses from the front of the queue. Each chosen job starts, until one cannot and gets the reservation.
It then chooses among the jobs that would not delay that one, until none is left. Always taking action 0 gives `easy`.

The horizon narrows only the first kind of choice. It takes jobs out of the window, so no agent can get around it.
"""

import math

from policies.backfilling.greedy import worth_a_pass
from policies.common.waiting import waited
from sim_engine.core.jobs import fits
from sim_engine.core.ledger import within_limits
from sim_engine.core.loop import NEED_DECISION, PASS_OVER
from sim_engine.core.plan import BackfillPlan, begin_plan, clear_plan, new_plan, next_candidate, reserve, start_in_plan
from sim_engine.core.queue import GAP, find_small
from sim_engine.core.state import Selector, View
from sim_engine.native import Ints, address_of, compiled, inlined, ints


class Choices(Selector):
    plan: BackfillPlan
    starvation: float  # a job that has waited this long is chosen without asking the agent
    horizon: float  # until one is reserved, no job is offered that was submitted more than this after the oldest
    offer: Ints  # the window: its first `offered` entries are the jobs to choose from, in queue order
    offered: int  # 0 between passes
    backfilling: bool
    action: int  # a place in `offer`


def new_choices(window: int, starvation: float, horizon: float) -> Choices:
    plan = new_plan(holds_many=False, screens=True)
    return Choices(function=address_of(_choose), plan=plan, starvation=starvation, horizon=horizon, offer=ints(window))


@compiled
def _anything_fits(view: View) -> bool:
    slot = find_small(view, 0)
    while slot >= 0 and not fits(view, view.queue.job[slot]):
        slot = find_small(view, slot + 1)
    return slot >= 0


@inlined
def _is_by_submit(view: View) -> bool:
    return not (view.order.function or len(view.displaced))


@compiled
def _oldest_submit(view: View) -> float:
    """That of the waiting jobs, without those that a usage limit holds back, since they delay no other job."""
    queue, oldest = view.queue, math.inf
    for slot in range(queue.first, queue.stop):
        if queue.size[slot] != GAP and view.submit[queue.job[slot]] < oldest and within_limits(view, queue.job[slot]):
            oldest = view.submit[queue.job[slot]]
            if _is_by_submit(view):
                break
    return oldest


@compiled
def _make_offer(stage: Choices, view: View) -> None:
    """Nothing is offered once no job can start, since a reservation lasts only for its pass."""
    queue, stage.offered = view.queue, 0
    if stage.backfilling:
        slot = next_candidate(stage.plan, view, 0)
        while slot >= 0 and stage.offered < len(stage.offer):
            stage.offer[stage.offered] = queue.job[slot]
            stage.offered += 1
            slot = next_candidate(stage.plan, view, slot + 1)
    elif _anything_fits(view):
        latest = _oldest_submit(view) + stage.horizon if stage.horizon < math.inf else math.inf
        for slot in range(queue.first, queue.stop):
            if queue.size[slot] == GAP:
                continue
            if view.submit[queue.job[slot]] > latest:
                if _is_by_submit(view):
                    break
            elif within_limits(view, queue.job[slot]):
                stage.offer[stage.offered] = queue.job[slot]
                stage.offered += 1
                if stage.offered == len(stage.offer):
                    break


@inlined
def _forced(stage: Choices, view: View) -> int:
    """The action if there is only one job or the starvation guard applies, and otherwise -1."""
    place, longest = 0, -math.inf
    for at in range(stage.offered):
        wait = waited(view, stage.offer[at], view.now)
        if wait > longest:
            place, longest = at, wait
    return place if stage.offered == 1 or longest >= stage.starvation else -1


@compiled
def _take(stage: Choices, view: View, job: int) -> None:
    if stage.backfilling or fits(view, job):
        start_in_plan(stage.plan, view, job)
    else:
        begin_plan(stage.plan, view)
        reserve(stage.plan, view, job)
        stage.backfilling = True


@compiled
def _choose(stage: Choices, view: View) -> int:
    if stage.offered:
        _take(stage, view, stage.offer[stage.action])
    elif not worth_a_pass(view):
        return PASS_OVER
    while True:
        _make_offer(stage, view)
        if stage.offered == 0:
            break
        place = _forced(stage, view)
        if place < 0:
            return NEED_DECISION
        _take(stage, view, stage.offer[place])
    stage.backfilling = False
    clear_plan(stage.plan, view)
    return PASS_OVER
