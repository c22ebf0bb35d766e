"""The pass that all searches share: take a window, force what is overdue, start what is picked, backfill the rest."""

import math
from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from policies.backfilling.easy import Easy, new_easy
from policies.backfilling.greedy import worth_a_pass
from policies.common.demands import Demands
from policies.common.draws import WINDOW_DRAWS
from policies.parameters import NumberOrInf
from policies.windows.window import MAX_SUBSET, Window, WindowSearch, measure_room
from sim_engine.base.documents import Number, Whole
from sim_engine.core.jobs import fits
from sim_engine.core.ledger import within_limits
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.plan import BackfillPlan, begin_plan, clear_plan, fits_plan, new_plan, reserve, start_in_plan
from sim_engine.core.queue import GAP, find_small
from sim_engine.core.state import QUEUED, Effect, Selector, View
from sim_engine.native import Ints, address_of, call_stage, compiled, ints, shared
from sim_engine.workloads.workload import Workload

# The types of the parameters that the searches share. Those that cost memory or time have an upper bound.
WindowLength = Annotated[Whole, Field(ge=1), "How many jobs from the front of the queue are searched."]
SubsetWindowLength = Annotated[WindowLength, Field(le=MAX_SUBSET)]
Patience = Annotated[
    NumberOrInf,
    Field(ge=0),
    "How often a job may be passed over before it is [forced](../models/windows.md#a-scheduling-pass).",
]
Population = Annotated[Whole, Field(ge=4, le=500), "The number of members in each generation."]
Generations = Annotated[Whole, Field(ge=0, le=5000), "How many generations are bred after the first."]
Factor = Annotated[Number, Field(ge=0, le=1e6)]


class Windowed(Selector):
    window: Window
    search: WindowSearch
    plan: BackfillPlan
    patience: float
    passed_over: Ints  # per job: how often a later job of the window has started before it
    overdue: int  # the job that has been passed over too often and must start first, or -1
    easy: Easy

    def prepare(self, workload: Workload) -> None:
        self.window.prepare(workload)
        self.search.prepare(self.window)
        self.passed_over = ints(len(workload))

    def connect(self, effects: Mapping[str, Effect]) -> None:
        self.search.connect(effects)


@shared
def _offer(plan: BackfillPlan, view: View, job: int, reserves: bool) -> int:
    """Start a job and return 1, if it fits and delays no reservation. Otherwise reserve for it, if `reserves`."""
    if fits_plan(plan, view, job):
        start_in_plan(plan, view, job)
        return 1
    if reserves and within_limits(view, job):
        if plan.count == 0:
            begin_plan(plan, view)
        reserve(plan, view, job)
    return 0


@compiled
def _round(stage: Windowed, view: View) -> bool:
    """Deal with one window, and return whether another is to follow."""
    window, queue, search = stage.window, view.queue, stage.search
    if stage.overdue >= 0 and not (view.status[stage.overdue] == QUEUED and within_limits(view, stage.overdue)):
        stage.overdue = -1
    slot = queue.first
    window.count = 0
    while slot < queue.stop and window.count < len(window.job):
        job = window.job[window.count] = queue.job[slot]
        if queue.size[slot] != GAP and within_limits(view, job):
            window.count += 1
            if stage.overdue < 0 and stage.passed_over[job] >= stage.patience:
                stage.overdue = job
        slot += 1
    if stage.overdue >= 0:
        return _offer(stage.plan, view, stage.overdue, True) == 1

    left, again = window.count, True
    while again:
        window.candidates = window.picks = started = 0
        for at in range(window.count):
            job = window.candidate[window.candidates] = window.job[at]
            window.candidates += view.status[job] == QUEUED and fits(view, job)
        if window.candidates or (search.reserves and queue.count > window.count > 0):
            measure_room(window, view)
            call_stage(search, view, window)
        for at in range(window.picks):
            started += _offer(stage.plan, view, window.pick[at], search.reserves)
        left -= started
        again = started > 0 and not search.reserves and (search.picks_one or started < window.picks)

    overtaken = False
    for at in range(window.count - 1, -1, -1):
        overtaken |= view.status[window.job[at]] != QUEUED
        stage.passed_over[window.job[at]] += overtaken and view.status[window.job[at]] == QUEUED
    return window.count > 0 and left == 0


@compiled
def _windowed(stage: Windowed, view: View) -> int:
    if not worth_a_pass(view):
        return PASS_OVER
    while find_small(view, 0) >= 0:
        if not _round(stage, view):
            break
    slot = find_small(view, 0)
    if slot >= 0 and stage.plan.count == 0:
        return call_stage(stage.easy, view)
    while slot >= 0:
        _offer(stage.plan, view, view.queue.job[slot], False)
        slot = find_small(view, slot + 1)
    clear_plan(stage.plan, view)
    return PASS_OVER


def windowed(search: WindowSearch, window: int, patience: float = math.inf) -> Windowed:
    return Windowed(
        function=address_of(_windowed),
        books_many=search.reserves,
        window=Window.zeros(window, demands=Demands.zeros(0), draws=WINDOW_DRAWS, node_type=()),
        search=search,
        plan=new_plan(holds_many=True),
        patience=patience,
        passed_over=ints(0),
        overdue=-1,
        easy=new_easy(1),
    )
