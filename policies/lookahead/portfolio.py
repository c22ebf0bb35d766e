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
from sim_engine.core.hooks import announce
from sim_engine.core.jobs import earliest, fits, start
from sim_engine.core.ledger import CLEAR, RELEASE, TAKE, ask, book, record, within_limits
from sim_engine.core.queue import GAP
from sim_engine.core.releases import add_release, drop_release, free_at
from sim_engine.core.state import Batch, Scorer, View
from sim_engine.native import Stage, Stages, address_of, call_python, call_stage, compiled, floats, inlined, ints
from sim_engine.streams import uniform

KEEP_ORDER = 0
TRY, PLAY = range(2)

_ORDERS = ("sjf", "ljf", "smallest-area", "wfp3", "unicep", "f1", "f2", "f3", "f4")
_WEIGHTS = ({"size": 1}, {"size": -1}, {"area": -1}, {"submit": 1}, {"submit": -1})
HEURISTICS = len(_ORDERS) + len(_WEIGHTS)

# Parameters of the stages that use a portfolio
Weight = Annotated[Number, Field(ge=0, le=1_000_000)]
Starvation = Annotated[Duration, "Jobs that have waited this long go first, oldest first. `inf` turns that off."]


class Linear(Scorer):
    size: float  # weights
    area: float
    submit: float


class Portfolio(Stage):
    """`function(portfolio, view, action, mode)` returns a fingerprint of the set of jobs that the action starts.

    PLAY starts them. TRY takes their resources and gives them back, and is for look-ahead copies only.
    """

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
def sorting_all(heuristic: int) -> int:
    """The action that sorts the whole queue by a heuristic, whatever the portfolio's window."""
    return 1 + 40 * HEURISTICS + heuristic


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
    jobs, chosen, fingerprint = portfolio.lineup.job, 0, 0
    reserved, shadow, spare = False, math.inf, GAP
    for at in range(view.queue.count):
        job = jobs[at]
        size, end = view.size[job], view.now + view.estimate[job]
        if size <= view.free and (end <= shadow or size <= spare) and fits(view, job):
            spare -= size * (end > shadow)
            if mode == PLAY:
                start(view, job)
            else:
                view.free -= size
                add_release(view.releases, end, size)
                if view.has_ledger:
                    record(view, TAKE, job)
                jobs[chosen] = job
                chosen += 1
            fingerprint ^= int(uniform(0, job) * 2.0**53)  # a fixed hash of the job's number
            if view.free == 0:
                break
        elif not reserved and within_limits(view, job):
            reserved = True
            if view.has_ledger:  # from now on `fits` knows of the reservation
                book(view, job)
            else:
                shadow = earliest(view, job)
                spare = free_at(view, shadow) - size
                announce(view, job, shadow)
    if view.has_ledger:
        ask(view, CLEAR, 0)
    for at in range(chosen):
        job = jobs[at]
        view.free += view.size[job]
        drop_release(view.releases, view.now + view.estimate[job], view.size[job])
        if view.has_ledger:
            record(view, RELEASE, job)
    return fingerprint


def new_portfolio(window: int, starvation: float) -> Portfolio:
    """The actions that sort at most `window` jobs."""
    heuristics = [STAGES["order"][name].build() for name in _ORDERS]
    heuristics += [Linear(function=address_of(_score_linear), **weights) for weights in _WEIGHTS]
    return Portfolio(
        function=address_of(_act),
        heuristics=heuristics,
        actions=1 + len(heuristics) * (window.bit_length() - 1),
        starvation=starvation,
        lineup=Batch(job=ints(), key=floats()),
    )
