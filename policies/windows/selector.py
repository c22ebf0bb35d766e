"""The pass that all searches share: take a window, force what is overdue, start what is picked, backfill the rest."""

import math
from collections.abc import Mapping

from policies.backfilling.easy import Easy, new_easy
from policies.backfilling.greedy import worth_a_pass
from policies.windows.room import measure_room, set_columns
from policies.windows.window import Window, WindowSearch, new_window
from sim_engine.core.jobs import fits
from sim_engine.core.ledger import within_limits
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.plan import BackfillPlan, begin_plan, clear_plan, fits_plan, new_plan, reserve, start_in_plan
from sim_engine.core.queue import GAP, find_small
from sim_engine.core.state import QUEUED, Effect, Selector, View
from sim_engine.native import Ints, Stage, address_of, call_stage, compiled, ints
from sim_engine.workloads.workload import Workload


class Starter(Stage):
    """`function(starter, view, job, reserves)` is `_offer`. It is reached by address, so that it is compiled once."""

    plan: BackfillPlan


class Round(Stage):
    """`function(round, view)` deals with one window, and returns 1 if another is to follow."""

    window: Window
    search: WindowSearch
    starter: Starter
    patience: float
    passed_over: Ints  # per job
    overdue: int  # the job that is being forced, or -1


class Windowed(Selector):
    round: Round
    easy: Easy

    def prepare(self, workload: Workload) -> None:
        set_columns(self.round.window, workload)
        self.round.search.prepare(workload, self.round.window)
        self.round.passed_over = ints(len(workload))

    def connect(self, effects: Mapping[str, Effect]) -> None:
        self.round.search.connect(effects)


@compiled
def _offer(starter: Starter, view: View, job: int, reserves: bool) -> int:
    """Start a job and return 1, if it fits and delays no reservation. Otherwise reserve for it, if `reserves`."""
    if fits_plan(starter.plan, view, job):
        start_in_plan(starter.plan, view, job)
        return 1
    if reserves and within_limits(view, job):
        if starter.plan.count == 0:
            begin_plan(starter.plan, view)
        reserve(starter.plan, view, job)
    return 0


@compiled
def _round(stage: Round, view: View) -> int:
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
        return call_stage(stage.starter, view, stage.overdue, True)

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
            started += call_stage(stage.starter, view, window.pick[at], search.reserves)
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
    starter, slot, in_rounds = stage.round.starter, 0, True
    while True:
        slot = find_small(view, slot)
        if slot < 0:
            break
        if in_rounds:
            in_rounds, slot = call_stage(stage.round, view) == 1, 0
        elif starter.plan.count:
            call_stage(starter, view, view.queue.job[slot], False)
            slot += 1
        else:
            return call_stage(stage.easy, view)
    clear_plan(starter.plan, view)
    return PASS_OVER


def windowed(search: WindowSearch, window: int, patience: float = math.inf) -> Windowed:
    one_round = Round(
        function=address_of(_round),
        window=new_window(window),
        search=search,
        starter=Starter(function=address_of(_offer), plan=new_plan(holds_many=True)),
        patience=patience,
        passed_over=ints(0),
        overdue=-1,
    )
    return Windowed(function=address_of(_windowed), books_many=search.reserves, round=one_round, easy=new_easy(1))
