"""Try a few orders of the queue on the look-ahead copy, among jobs that are forecast to arrive, and play the best."""

import math
from typing import Annotated, NamedTuple

from pydantic import Field

from policies.backfilling.easy import new_easy
from policies.forecasting.clusters import MOST_CLUSTERS, new_clusters
from policies.forecasting.holt_winters import new_holt_winters
from policies.lookahead.placeholders import Forecaster, Placeholders, draw_forecast, learn, read_log
from policies.lookahead.portfolio import KEEP_ORDER, PLAY, SORT_ALL, TRY, Portfolio, Starvation, Weight, new_portfolio
from policies.parameters import Duration, Order
from policies.registry import ORACLE, Role, register_stage
from policies.rules import looks_ahead, unused_at_zero
from sim_engine.base.documents import Number, Share, Whole
from sim_engine.base.errors import InputError
from sim_engine.base.units import DAY, HOUR, WEEK
from sim_engine.core.loop import NEED_DECISION, PASS_OVER
from sim_engine.core.queue import find_small, order_queue
from sim_engine.core.state import QUEUED, Selector, View
from sim_engine.metrics.definitions import SLOWDOWN_BOUND
from sim_engine.native import Floats, Ints, address_of, call_address, call_stage, cast, compiled, inlined
from sim_engine.replay.lookahead import Lookahead, LookaheadSelector, capture, new_lookahead, rewind, run_ahead

_PLAYED = -1  # as the action of a `Playout`: the first pass is over


class Playout(Selector):
    """The selector of the copy: one action, then EASY. It pauses the copy once every job has started."""

    portfolio: Portfolio
    action: int
    easy: Selector


class Predictive(LookaheadSelector):
    playout: Playout
    placeholders: Placeholders
    scenarios: int
    slowdown: float  # weights in the cost
    wait: float
    backlog: float

    alternatives: Ints  # the actions to consider
    action: Ints  # the first `choices` are the alternatives that start different jobs
    fingerprint: Ints
    cost: Floats
    choices: int
    plans: int  # passes so far in which there was a choice
    learn: int  # the address of that function, or 0 if there is nothing to learn


@compiled
def _play_out(playout: Playout, view: View) -> int:
    if playout.action == _PLAYED:
        call_stage(playout.easy, view)
    else:
        call_stage(playout.portfolio, view, playout.action, PLAY)
        playout.action = _PLAYED
    is_over = view.queue.count == 0 and cast(view, Lookahead).log_submit[view.arrived] == math.inf
    return NEED_DECISION if is_over else PASS_OVER


@inlined
def _cost(stage: Predictive, began: float) -> float:
    """The cost of a finished copy: its waits from `began` on, and the work that outlasts the horizon.

    Nothing arrives after the horizon, so without the latter it would always pay to put wide jobs off until then.
    """
    copy, cost = stage.copy, 0.0
    for job in range(copy.arrived):
        start = copy.now if copy.status[job] == QUEUED else copy.start[job]
        per_second = stage.slowdown / max(copy.estimate[job], SLOWDOWN_BOUND) + stage.wait / HOUR
        cost += per_second * max(0.0, start - max(copy.submit[job], began))
        beyond = start + copy.work[job] - max(start, began + stage.placeholders.horizon)
        cost += stage.backlog * max(0.0, beyond) / HOUR * copy.size[job] / copy.machine_size
    return cost


@inlined
def _find_choices(stage: Predictive) -> None:
    stage.choices = 0
    for alternative in range(len(stage.alternatives)):
        action = stage.alternatives[alternative]
        fingerprint, at = call_stage(stage.playout.portfolio, stage.copy, action, TRY), 0
        while at < stage.choices and stage.fingerprint[at] != fingerprint:
            at += 1
        if at == stage.choices:
            stage.action[at], stage.fingerprint[at], stage.cost[at] = action, fingerprint, 0.0
            stage.choices += 1


@compiled
def _choose(stage: Predictive, view: View) -> int:
    """The action to play; at equal cost, the earliest. It only reads the view."""
    copy = stage.copy
    capture(copy, view)
    rewind(copy, view)
    _find_choices(stage)
    if stage.choices == 1:
        return KEEP_ORDER
    stage.plans += 1
    for scenario in range(stage.scenarios):
        copy.expected = 0
        call_stage(stage.placeholders, view, copy, scenario)
        for at in range(stage.choices):
            stage.playout.action = stage.action[at]
            steps = 2 * (rewind(copy, view) + copy.expected)  # an arrival and an end for each
            run_ahead(copy, math.inf, steps)
            stage.cost[at] += _cost(stage, view.now)
    best = 0
    for at in range(1, stage.choices):
        best = at if stage.cost[at] < stage.cost[best] else best
    return stage.action[best]


@compiled
def _predictive(stage: Predictive, view: View) -> int:
    if stage.learn:
        call_address(stage.learn, cast(stage.placeholders, Forecaster), view)
    if find_small(view, 0) >= 0:
        order_queue(view)
        action = _choose(stage, view) if view.queue.count > 1 else KEEP_ORDER
        call_stage(stage.playout.portfolio, view, action, PLAY)
    return PASS_OVER


class _Planning(NamedTuple):
    alternatives: Annotated[
        Whole,
        Field(ge=1, le=len(SORT_ALL)),
        "How many orders are tried: the queue's own, `sjf`, `ljf`, `smallest-area`, `wfp3`, and so on. "
        "With 1, the stage is `easy` plus `starvation`.",
    ] = len(SORT_ALL)
    then: Annotated[
        Order, "The order in the copy after the first pass, or `queue`. It cannot use classes, accounts or graphs."
    ] = "sjf"
    horizon: Annotated[Duration, "How far ahead jobs arrive in the copy; at most `7d`."] = 4 * HOUR
    slowdown: Annotated[Weight, "The cost of each job's further wait divided by max(estimate, 10 s)."] = 1.0
    wait: Annotated[Weight, "The cost of each job's further wait, per hour."] = 10.0
    backlog: Annotated[Weight, "The cost of the work left after the horizon, per hour of the whole machine."] = 300.0
    starvation: Starvation = 3 * DAY


def _new_predictive(placeholders: Placeholders, planning: _Planning, **fields: int) -> Predictive:
    if not (planning.slowdown or planning.wait or planning.backlog):
        raise InputError("backfill.slowdown, backfill.wait and backfill.backlog are all 0; make one positive.")
    if planning.horizon > WEEK:
        raise InputError(f"backfill.horizon is {planning.horizon:.15g} s; it must be at most 7d.")
    if planning.then and planning.then.knows_every_job():
        raise InputError(
            "backfill.then is an order that needs more of a job than its size, times and user, which are all that "
            "a forecast job has. Choose another order, or queue."
        )
    playout = Playout(function=address_of(_play_out), portfolio=new_portfolio(1, planning.starvation), easy=new_easy(1))
    return Predictive.zeros(
        planning.alternatives,
        function=address_of(_predictive),
        playout=playout,
        copy=new_lookahead(playout, planning.then),
        placeholders=placeholders,
        slowdown=planning.slowdown,
        wait=planning.wait,
        backlog=planning.backlog,
        alternatives=SORT_ALL[: planning.alternatives],
        **fields,
    )


_NO_FORECAST = unused_at_zero("forecast", "weekly", "alpha", "beta", "gamma", "clusters", "half_life")


@register_stage(Role.BACKFILL, "predictive", rules=(_NO_FORECAST, looks_ahead()))
def _with_forecasts(
    planning: _Planning,
    forecast: Annotated[
        Number, Field(ge=0, le=100), "The factor on the forecast arrival rates. With 0, no jobs arrive in the copy."
    ] = 1.0,
    scenarios: Annotated[Whole, Field(ge=1, le=1000), "How many streams of arrivals each order is tried on."] = 4,
    weekly: Annotated[bool, "Forecast with a period of 168 hours, and not of 24."] = True,
    alpha: Annotated[Share, "The gain of [the forecast's](../models/forecasts.md#hourly-forecasts) level."] = 0.03,
    beta: Annotated[Share, "The gain of the forecast's trend."] = 0.0,
    gamma: Annotated[Share, "The gain of the forecast's season."] = 0.05,
    clusters: Annotated[
        Whole,
        Field(ge=1, le=MOST_CLUSTERS),
        "The most [clusters](../models/forecasts.md#users-and-clusters) that forecast jobs are drawn from.",
    ] = 8,
    half_life: Annotated[Duration, "A finished job's weight in its cluster halves in this time."] = WEEK,
) -> Predictive:
    """Sort the queue before EASY in the way that does best on a copy in which forecast jobs arrive."""
    if not half_life:
        raise InputError("backfill.half_life is 0; it must be positive, such as 7d.")
    forecaster = Forecaster(
        function=address_of(draw_forecast),
        horizon=planning.horizon,
        weight=forecast,
        arrivals=new_holt_winters(168 if weekly else 24, alpha, beta, gamma),
        clusters=new_clusters(clusters, half_life),
    )
    scenarios = scenarios if forecast and planning.horizon else 1  # without arrivals, all scenarios are alike
    return _new_predictive(forecaster, planning, scenarios=scenarios, learn=address_of(learn))


@register_stage(Role.BACKFILL, f"{ORACLE}-predictive", rules=(looks_ahead(),))
def _with_the_log(planning: _Planning) -> Predictive:
    """As `predictive`, with the jobs that will truly arrive. No real scheduler knows them."""
    return _new_predictive(Placeholders(function=address_of(read_log), horizon=planning.horizon), planning, scenarios=1)
