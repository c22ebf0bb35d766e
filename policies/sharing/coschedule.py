"""EASY backfilling, after which jobs that would have to wait join running jobs on their processors.

Two jobs that EASY has left waiting cannot start as a pair either, since that takes no fewer processors and no less
time than each alone. So every possible pair has one running job, which may have started at this instant.
"""

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import Field

from policies.backfilling.easy import Easy, new_easy
from policies.common.demands import Demands, amount_of, demands_of
from policies.parameters import NumberOrInf, Order
from policies.registry import Role, register_stage
from policies.rules import MOVES_PROCESSORS
from policies.sharing.forecasts import Forecast, new_learner, new_oracle, no_forecast
from policies.sharing.head import Head, reserve_head
from policies.sharing.matching import UNMATCHED, Matching, match
from sim_engine.base.documents import Number, Share, Whole
from sim_engine.combinations.features import feature
from sim_engine.combinations.rules import Conflicts, Needs, Trait
from sim_engine.core.ledger import within_limits
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.queue import GAP
from sim_engine.core.resizing import would_fit
from sim_engine.core.state import Scorer, Selector, View
from sim_engine.effects.contention.models import TrueSlowdowns
from sim_engine.effects.contention.monitor import ALONE, Monitor, hand_over, join, new_monitor
from sim_engine.native import ROOM, Ints, address_of, call_python, call_stage, compiled, inlined, ints
from sim_engine.workloads.workload import Workload


class Coschedule(Selector):
    easy: Easy
    monitor: Monitor
    forecast: Forecast
    tolerance: float
    explore: float
    explored: int  # pairs that have started with a bound above the tolerance

    head: Head
    demands: Demands
    spare: Ints  # per resource of `demands`: what the head leaves over. For processors, `head.spare` is used.

    matching: Matching
    guests: Ints  # per row; as long as the window
    hosts: Ints  # per column

    _new_forecast: Callable[[Monitor, TrueSlowdowns], Forecast]

    def prepare(self, workload: Workload) -> None:
        self.easy.prepare(workload)
        self.hosts, self.demands = ints(len(workload)), demands_of(workload)
        self.spare = ints(len(self.demands.capacity))

    def connect(self, effects: Mapping[str, Any]) -> None:
        self.easy.order.connect(effects)
        self.monitor = effects["contention"].monitor
        self.forecast = self._new_forecast(self.monitor, effects["contention"].truth)
        if "power" in effects:
            effects["power"].model.pairs = True


@compiled
def _reserve(stage: Coschedule, view: View) -> None:
    head = stage.head
    reserve_head(head, view)
    for pool in range(1, len(stage.spare) if head.job >= 0 else 0):
        spare = stage.demands.capacity[pool] - amount_of(stage.demands, head.job, pool)
        for at in range(view.running_count):
            job = view.running[at]
            spare -= amount_of(stage.demands, job, pool) * (view.planned_end[job] > head.shadow)
        stage.spare[pool] = spare


@inlined
def _spares_head(stage: Coschedule, view: View, guest: int, host: int, guest_end: float, host_end: float) -> bool:
    """Whether the head keeps its reservation if the two are planned to end at these times."""
    head = stage.head
    if guest == head.job:
        return True
    was_late, guest_is_late = view.planned_end[host] > head.shadow, guest_end > head.shadow
    host_is_late = was_late or host_end > head.shadow
    held = max(view.size[guest] * guest_is_late, view.size[host] * host_is_late)
    spares = held - view.size[host] * was_late <= head.spare
    for pool in range(1, len(stage.spare)):
        more = amount_of(stage.demands, guest, pool) * guest_is_late
        spares &= more + amount_of(stage.demands, host, pool) * (host_is_late and not was_late) <= stage.spare[pool]
    return spares


@inlined
def _is_tolerable(stage: Coschedule, job: int, partner: int, explores: bool) -> bool:
    """Note the job's slowdown beside the partner, and return whether it is within the tolerance."""
    forecast = stage.forecast
    if forecast.function:
        call_stage(forecast, job, partner)
    stage.monitor.expected[job], stage.monitor.bound[job] = forecast.expected, forecast.bound
    return (forecast.expected if explores else forecast.bound) <= stage.tolerance


@compiled
def _saving(stage: Coschedule, view: View, guest: int, host: int) -> float:
    """The processor-seconds that the pair is expected to save, or 0 if it may not start now."""
    monitor, now = stage.monitor, view.now
    size, time, left = view.size[guest], view.estimate[guest], view.planned_end[host] - now
    own = max(0, size - view.size[host])
    if own > view.free or not _spares_head(stage, view, guest, host, now + time, now):
        return 0.0
    explores = stage.explored < stage.explore * view.arrived
    if not (_is_tolerable(stage, host, guest, explores) and _is_tolerable(stage, guest, host, explores)):
        return 0.0
    host_end = view.planned_end[host] + left * (monitor.bound[host] - 1)
    if not _spares_head(stage, view, guest, host, now + time * monitor.bound[guest], host_end):
        return 0.0
    if not would_fit(view, guest, own, 0):
        return 0.0
    together = min(time * monitor.expected[guest], left * monitor.expected[host])
    worth = size / monitor.expected[guest] + view.size[host] / monitor.expected[host]
    return max(0.0, together * (worth - max(size, view.size[host])))


@compiled
def _weigh_pairs(stage: Coschedule, view: View) -> None:
    """A row for each job of the window, and a column for each running job that one of them may join."""
    matching, queue = stage.matching, view.queue
    matching.rows = matching.columns = 0
    for slot in range(queue.first, queue.stop):
        if matching.rows == len(stage.guests):
            break
        if queue.size[slot] != GAP and within_limits(view, queue.job[slot]):
            stage.guests[matching.rows] = queue.job[slot]
            matching.rows += 1
    for at in range(view.running_count):
        host, best = view.running[at], 0.0
        while (matching.rows + 1) * (matching.rows + matching.columns + 2) > len(matching.weight):
            call_python(matching, "grow")
        for row in range(matching.rows if stage.monitor.partner[host] == ALONE else 0):
            saving = _saving(stage, view, stage.guests[row], host)
            matching.weight[matching.columns * matching.rows + row], best = saving, max(best, saving)
        if best > 0:
            stage.hosts[matching.columns] = host
            matching.columns += 1


@compiled
def _start_pairs(stage: Coschedule, view: View) -> bool:
    """Start the matched pairs in queue order, as far as those before them leave room. Return whether any started."""
    matching, monitor, started = stage.matching, stage.monitor, False
    _reserve(stage, view)
    _weigh_pairs(stage, view)
    if matching.columns == 0:
        return False
    match(matching)
    for row in range(matching.rows):
        if matching.column_of[row] != UNMATCHED:
            guest, host = stage.guests[row], stage.hosts[matching.column_of[row]]
            if _saving(stage, view, guest, host) > 0:
                if not stage.forecast.function:
                    monitor.expected[guest] = monitor.expected[host] = 0.0
                stage.explored += max(monitor.bound[guest], monitor.bound[host]) > stage.tolerance
                join(monitor, view, guest, host)
                view.disruptions += 1
                _reserve(stage, view)
                started = True
    return started


@compiled
def _coschedule(stage: Coschedule, view: View) -> int:
    for at in range(view.running_count):  # corrections and other effects move planned ends
        if stage.monitor.partner[view.running[at]] != ALONE:
            hand_over(stage.monitor, view, view.running[at])
    while view.queue.count:
        call_stage(stage.easy, view)
        if view.queue.count == 0 or not _start_pairs(stage, view):
            break
    return PASS_OVER


def _build(
    forecast: Callable[[Monitor, TrueSlowdowns], Forecast],
    window: int,
    order: Scorer,
    tolerance: float,
    explore: float = 0.0,
) -> Coschedule:
    stage = Coschedule.zeros(
        0,
        function=address_of(_coschedule),
        easy=new_easy(1, order),
        monitor=new_monitor(ints(0), 0),
        forecast=no_forecast(),
        head=Head(),
        matching=Matching.zeros(ROOM),
        guests=ints(window),
        demands=Demands.zeros(0),
        tolerance=tolerance,
        explore=explore,
    )
    stage._new_forecast = forecast
    return stage


_Window = Annotated[Whole, Field(ge=1, le=1000), "How many waiting jobs are considered as partners."]
_Order = Annotated[Order, "The order in which EASY tries jobs for backfilling."]
_Tolerance = Annotated[NumberOrInf, Field(ge=1), "The highest slowdown that either job of a pair may suffer."]


_PROCESSOR_LIMITS = feature(
    "max_in_use or user_max_in_use", lambda workload: workload.machine and workload.requests.counters.by_size.any()
)
_RULES = (
    Needs("contention", "that effect models the pairs", "Turn it on, as with --set contention=true."),
    MOVES_PROCESSORS,
    Conflicts(
        _PROCESSOR_LIMITS, "a job takes over processors when its partner stops", "Use max_running or user_max_running."
    ),
    Trait("paired jobs"),
)


@register_stage(Role.BACKFILL, "coschedule", rules=_RULES)
def _learning(
    window: _Window = 20,
    order: _Order = None,
    tolerance: _Tolerance = 1.3,
    risk: Annotated[Number, Field(ge=0.001, le=0.5), "The share of slowdowns that may exceed their bound."] = 0.05,
    explore: Annotated[Share, "How many pairs per job may start with a bound above the tolerance."] = 0.03,
) -> Coschedule:
    """EASY; then the first `window` jobs join running ones, if learnt bounds keep both slowdowns in `tolerance`."""
    return _build(lambda monitor, _: new_learner(monitor, risk), window, order, tolerance, explore)


@register_stage(Role.BACKFILL, "blind-coschedule", rules=_RULES)
def _blind(window: _Window = 20, order: _Order = None) -> Coschedule:
    """As `coschedule`, but it expects no slowdown of any pair."""
    return _build(lambda *_: no_forecast(), window, order, math.inf)


@register_stage(Role.BACKFILL, "oracle-coschedule", rules=_RULES)
def _oracle(window: _Window = 20, order: _Order = None, tolerance: _Tolerance = 1.3) -> Coschedule:
    """As `coschedule`, with the true slowdowns. No real scheduler knows them."""
    return _build(lambda _, truth: new_oracle(truth), window, order, tolerance)
