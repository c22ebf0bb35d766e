"""The actions of a search: sort the front of the queue by a heuristic, for one pass, and backfill as EASY does.

Action 0 keeps the queue's order. The others go through the heuristics for the first 2 jobs, then for 4, and so on.
"""

import math
from typing import Annotated

from pydantic import Field

from policies.common.waiting import waited
from policies.parameters import Duration
from policies.registry import STAGES
from sim_engine.base.documents import Number
from sim_engine.core.batches import sort
from sim_engine.core.ledger import within_limits
from sim_engine.core.plan import (
    BackfillPlan,
    begin_plan,
    clear_plan,
    fits_plan,
    new_plan,
    pretend_start,
    reserve,
    start_in_plan,
    undo_start,
)
from sim_engine.core.queue import GAP
from sim_engine.core.state import Batch, Scorer, View
from sim_engine.native import ROOM, Stage, Stages, address_of, call_python, call_stage, compiled, inlined
from sim_engine.streams import uniform

KEEP_ORDER = 0

TRY = 0  # take the resources of the jobs that an action would start, and give them back; only in a look-ahead copy
PLAY = 1  # start those jobs

_ORDERS = ("sjf", "ljf", "smallest-area", "wfp3", "unicep", "f1", "f2", "f3", "f4")
_WEIGHTS = ({"size": 1}, {"size": -1}, {"area": -1}, {"submit": 1}, {"submit": -1})
_HEURISTICS = len(_ORDERS) + len(_WEIGHTS)

# KEEP_ORDER, then for each heuristic the action that sorts the whole queue (2**41 jobs), whatever the window
SORT_ALL = (KEEP_ORDER, *range(1 + 40 * _HEURISTICS, 1 + 41 * _HEURISTICS))

# Parameters of the stages that use a portfolio
Weight = Annotated[Number, Field(ge=0, le=1_000_000)]
Starvation = Annotated[Duration, "Jobs that have waited this long go first, oldest first. `inf` turns that off."]


class Linear(Scorer):
    size: float  # weights
    area: float
    submit: float


class Portfolio(Stage):
    """`function(portfolio, view, action, mode)` returns a fingerprint of the set of jobs that the action starts."""

    plan: BackfillPlan
    heuristics: Stages
    actions: int
    starvation: float  # jobs that have waited this long go first, oldest first, and are not sorted
    lineup: Batch  # scratch


@compiled
def _score_linear(stage: Linear, view: View, batch: Batch) -> int:
    for at in range(batch.first, batch.stop):
        job = batch.job[at]
        batch.key[at] = (
            view.size[job] * (stage.size + stage.area * view.estimate[job]) + stage.submit * view.submit[job]
        )
    return 0


@inlined
def window_of(portfolio: Portfolio, action: int) -> int:
    """How many jobs the action sorts."""
    return 0 if action == KEEP_ORDER else 2 << (action - 1) // len(portfolio.heuristics)


@inlined
def _line_up(portfolio: Portfolio, view: View, action: int) -> None:
    lineup, queue = portfolio.lineup, view.queue
    while len(lineup.job) < queue.count:
        call_python(lineup, "grow")
    count = starving = 0
    for wanted in range(portfolio.starvation < math.inf, -1, -1):  # the starving, then the others
        starving = count
        for slot in range(queue.first, queue.stop):
            job = queue.job[slot]
            if queue.size[slot] != GAP and (waited(view, job, view.now) >= portfolio.starvation) == wanted:
                lineup.job[count], lineup.key[count] = job, 0.0
                count += 1
    if starving > 1:
        lineup.first, lineup.stop = 0, starving
        sort(lineup)
    if action != KEEP_ORDER:
        lineup.first, lineup.stop = starving, min(starving + window_of(portfolio, action), count)
        call_stage(portfolio.heuristics[(action - 1) % len(portfolio.heuristics)], view, lineup)
        sort(lineup)


@compiled
def _act(portfolio: Portfolio, view: View, action: int, mode: int) -> int:
    _line_up(portfolio, view, action)
    plan, jobs, pretended, fingerprint = portfolio.plan, portfolio.lineup.job, 0, 0
    begin_plan(plan, view)
    for at in range(view.queue.count):
        job = jobs[at]
        if view.size[job] <= view.free and fits_plan(plan, view, job):
            if mode == PLAY:
                start_in_plan(plan, view, job)
            else:
                pretend_start(plan, view, job)
                jobs[pretended] = job
                pretended += 1
            fingerprint ^= int(uniform(0, job) * 2.0**53)  # a fixed hash of the job's number
            if view.free == 0:
                break
        elif plan.count == 0 and within_limits(view, job):
            reserve(plan, view, job)
    clear_plan(plan, view)
    for at in range(pretended):
        undo_start(view, jobs[at])
    return fingerprint


def new_portfolio(window: int, starvation: float) -> Portfolio:
    """The actions that sort at most `window` jobs."""
    heuristics = [STAGES["order"][name].build() for name in _ORDERS]
    heuristics += [Linear(function=address_of(_score_linear), **weights) for weights in _WEIGHTS]
    return Portfolio(
        function=address_of(_act),
        plan=new_plan(holds_many=False),
        heuristics=heuristics,
        actions=1 + len(heuristics) * (window.bit_length() - 1),
        starvation=starvation,
        lineup=Batch.zeros(ROOM),
    )
