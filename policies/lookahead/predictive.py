"""Try a few orders of the queue on the look-ahead copy, among jobs that are forecast to arrive, and play the best."""

import math
from typing import Any

from policies.backfilling.easy import new_easy
from policies.forecasting.clusters import MOST_CLUSTERS, new_clusters
from policies.forecasting.holt_winters import new_holt_winters
from policies.lookahead.placeholders import Forecaster, Placeholders, draw_forecast, learn, read_log
from policies.lookahead.portfolio import HEURISTICS, KEEP_ORDER, PLAY, TRY, Portfolio, new_portfolio, sorting_all
from policies.parameters import Parameter
from policies.registry import ORACLE, STAGES, StageKind, register
from sim_engine.base.errors import InputError
from sim_engine.base.units import DAY, HOUR, WEEK
from sim_engine.core.loop import NEED_DECISION, PASS_OVER
from sim_engine.core.queue import find_small, order_queue
from sim_engine.core.state import QUEUED, Scorer, Selector, View
from sim_engine.metrics.definitions import SLOWDOWN_BOUND
from sim_engine.native import Floats, Ints, address_of, call_address, call_stage, cast, compiled, floats, inlined, ints
from sim_engine.replay.lookahead import Lookahead, capture, new_lookahead, rewind, run_ahead
from sim_engine.workloads.workload import Workload

_MOST = 1_000_000
_PLAYED = -1


class Playout(Selector):
    """The selector of the copy: one action, then EASY. It pauses the copy once every job has started."""

    portfolio: Portfolio
    action: int
    easy: Selector


class Predictive(Selector):
    playout: Playout
    copy: Lookahead
    placeholders: Placeholders
    scenarios: int
    slowdown: float  # weights in the cost
    wait: float
    backlog: float

    action: Ints  # room for every alternative; the first `choices` are those that start different jobs
    fingerprint: Ints
    cost: Floats
    choices: int
    plans: int  # passes so far in which there was a choice

    learn: int  # addresses; this one is 0 if there is nothing to learn
    choose: int
    capture: int
    rewind: int

    def prepare(self, workload: Workload) -> None:
        self.copy.prepare(workload)

    def knows_every_job(self) -> bool:
        return False  # as for `Mcts`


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
    """Of the waits from `began` on, in a copy that has run to its end, and of the work that outlasts the horizon.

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
    for alternative in range(len(stage.action)):
        action = sorting_all(alternative - 1) if alternative else KEEP_ORDER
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
    call_address(stage.capture, copy, view)
    call_address(stage.rewind, copy, view)
    _find_choices(stage)
    if stage.choices == 1:
        return KEEP_ORDER
    stage.plans += 1
    for scenario in range(stage.scenarios):
        copy.expected = 0
        call_stage(stage.placeholders, view, copy, scenario)
        for at in range(stage.choices):
            stage.playout.action = stage.action[at]
            steps = 2 * (call_address(stage.rewind, copy, view) + copy.expected)  # an arrival and an end for each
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
        action = call_address(stage.choose, stage, view) if view.queue.count > 1 else KEEP_ORDER
        call_stage(stage.playout.portfolio, view, action, PLAY)
    return PASS_OVER


def _planner(placeholders: Placeholders, values: dict[str, Any], **fields: int) -> Predictive:
    if not (values["slowdown"] or values["wait"] or values["backlog"]):
        raise InputError("backfill.slowdown, backfill.wait and backfill.backlog are all 0; make one positive.")
    if values["horizon"] > WEEK:
        raise InputError(f"backfill.horizon is {values['horizon']:.15g} s; it must be at most 7d.")
    then: Scorer | None = values["then"]
    if then and then.knows_every_job():
        raise InputError(
            "backfill.then is an order that needs more of a job than its size, times and user, and placeholders have "
            "no more. Choose another, or queue."
        )
    portfolio, count = new_portfolio(1, values["starvation"]), values["alternatives"]
    playout = Playout(function=address_of(_play_out), portfolio=portfolio, easy=new_easy(1))
    return Predictive(
        function=address_of(_predictive),
        playout=playout,
        copy=new_lookahead(playout, then),
        placeholders=placeholders,
        slowdown=values["slowdown"],
        wait=values["wait"],
        backlog=values["backlog"],
        action=ints(count),
        fingerprint=ints(count),
        cost=floats(count),
        choose=address_of(_choose),
        capture=address_of(capture),
        rewind=address_of(rewind),
        **fields,
    )


def _with_forecasts(**values: Any) -> Predictive:
    if not values["half_life"]:
        raise InputError("backfill.half_life is 0; it must be positive, such as 7d.")
    forecaster = Forecaster(
        function=address_of(draw_forecast),
        horizon=values["horizon"],
        weight=values["forecast"],
        arrivals=new_holt_winters(168 if values["weekly"] else 24, values["alpha"], values["beta"], values["gamma"]),
        clusters=new_clusters(values["clusters"], values["half_life"]),
    )
    scenarios = values["scenarios"] if values["forecast"] and values["horizon"] else 1  # else they are all alike
    return _planner(forecaster, values, scenarios=scenarios, learn=address_of(learn))


def _with_the_log(**values: Any) -> Predictive:
    return _planner(Placeholders(function=address_of(read_log), horizon=values["horizon"]), values, scenarios=1)


_PLANNING = (
    Parameter(
        "alternatives",
        "int",
        1 + HEURISTICS,
        minimum=1,
        maximum=1 + HEURISTICS,
        meaning="How many are tried: the queue's order, `sjf`, `ljf`, `smallest-area`, `wfp3`, and so on. "
        "With 1 the stage is `easy`, but for the guard.",
    ),
    Parameter(
        "then",
        "order",
        "sjf",
        meaning="The order in the copy after the first pass, or `queue`. It cannot use classes, accounts or graphs.",
    ),
    Parameter("horizon", "duration", 4 * HOUR, meaning="How far ahead jobs arrive in the copy; at most `7d`."),
    Parameter(
        "slowdown",
        "float",
        1.0,
        minimum=0,
        maximum=_MOST,
        meaning="The cost of each job's further wait over max(estimate, 10 s).",
    ),
    Parameter(
        "wait", "float", 10.0, minimum=0, maximum=_MOST, meaning="The cost of each job's further wait, per hour."
    ),
    Parameter(
        "backlog",
        "float",
        300.0,
        minimum=0,
        maximum=_MOST,
        meaning="The cost of the work left after the horizon, per hour of the whole machine.",
    ),
    Parameter(
        "starvation",
        "duration",
        3 * DAY,
        meaning="The guard: jobs that have waited this long go first, oldest first; `inf` turns it off.",
    ),
)
_FORECASTING = (
    Parameter(
        "forecast",
        "float",
        1.0,
        minimum=0,
        maximum=100,
        meaning="Multiplies the forecast rates; 0 looks ahead without placeholders.",
    ),
    Parameter("scenarios", "int", 4, minimum=1, maximum=1000, meaning="Streams of placeholders per choice."),
    Parameter("weekly", "bool", True, meaning="Forecast with a period of 168 hours, and not of 24."),
    Parameter(
        "alpha",
        "float",
        0.03,
        minimum=0,
        maximum=1,
        meaning="The gain of [the forecast's](../forecasts.md#hourly-forecasts) level.",
    ),
    Parameter("beta", "float", 0.0, minimum=0, maximum=1, meaning="The gain of its trend."),
    Parameter("gamma", "float", 0.05, minimum=0, maximum=1, meaning="The gain of its season."),
    Parameter(
        "clusters",
        "int",
        8,
        minimum=1,
        maximum=MOST_CLUSTERS,
        meaning="The most [clusters](../forecasts.md#characterisation) that placeholders are drawn from.",
    ),
    Parameter("half_life", "duration", WEEK, meaning="A finished job's weight in its cluster halves in this time."),
)

register(
    STAGES["backfill"],
    StageKind(
        "predictive",
        "Sort the queue before EASY in the way that does best on a copy in which forecast jobs arrive.",
        _PLANNING + _FORECASTING,
        _with_forecasts,
        __file__,
    ),
)
register(
    STAGES["backfill"],
    StageKind(
        f"{ORACLE}-predictive",
        "As predictive, with the jobs that will truly arrive. No real scheduler knows them.",
        _PLANNING,
        _with_the_log,
        __file__,
    ),
)
