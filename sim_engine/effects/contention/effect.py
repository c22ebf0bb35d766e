"""The compiled effect `contention`. It slows the jobs that share, tells the monitor, and adds up their delays."""

import math

import numpy as np

from sim_engine.core.effects import set_pace
from sim_engine.core.hooks import BEGIN, STARTED, STOPPED
from sim_engine.core.resizing import resize
from sim_engine.core.state import State
from sim_engine.effects.contention.models import MODELS, TrueSlowdowns, pair_slowdown, pressure_of
from sim_engine.effects.contention.monitor import ALONE, RESOURCES, Monitor, new_monitor
from sim_engine.effects.contention.nodes import END, Tenants, move_in, move_out, on_shared_nodes, worst_slowdown
from sim_engine.effects.contention.settings import Contention, Measurements
from sim_engine.effects.contention.traits import PRESSURES, SENSITIVITIES, applications, traits
from sim_engine.effects.reporting import ReportingEffect
from sim_engine.effects.section import EffectContext
from sim_engine.ledgers.layout import Planner
from sim_engine.metrics.schedule import Schedule
from sim_engine.native import Floats, Ints, address_of, call_python, cast, compiled, floats, ints
from sim_engine.streams import stream, uniform
from sim_engine.workloads.arrays import has_any
from sim_engine.workloads.workload import Workload

_NO_TABLE = Measurements((), ints(0), ints(0), floats(0))


class Contending(ReportingEffect):
    monitor: Monitor  # the part that policies may keep
    truth: TrueSlowdowns
    tenants: Tenants
    has_shared_nodes: bool
    changes: int  # of tenants, so far
    monitor_error: float
    monitor_stream: int
    tolerance: float

    # Per job
    slowdown: Floats  # now; 0 while it shares with nobody
    since: Floats
    worst: Floats  # the highest of those that lasted for any time
    delay: Floats
    visited: Ints  # the last change that has set its pace
    predictions: Ints  # of its co-runs that the scheduler had predicted
    error: Floats  # summed over those
    covered: Ints

    _scales_with_cores: bool

    def begin(self, state: State) -> None:
        if isinstance(planner := state.ledger, Planner) and planner.hardware.tier_shared.any():
            hardware, claims, per_core = planner.hardware, len(planner.claims.counter), floats(len(planner.ready))
            for kind in np.flatnonzero((hardware.counter >= hardware.first_shared) & self._scales_with_cores):
                per_core[hardware.counter[kind] :] = 2 / hardware.capacity[kind * hardware.resources]
            self.tenants = Tenants.zeros(claims, first=np.full(len(per_core), END), per_core=per_core)
            self.has_shared_nodes = True

    def metrics(self, workload: Workload, schedule: Schedule) -> dict[str, float]:
        measured = workload.counted
        run, worst = (schedule.end - workload.submit - schedule.wait)[measured], self.worst[measured]
        delay, predictions = self.delay[measured], self.predictions[measured].sum()
        return {
            "mean_contention_slowdown": float(np.divide(run, run - delay, np.ones(len(run)), where=delay > 0).mean()),
            "max_contention_slowdown": max(1.0, float(worst.max())),
            "sharing_rate": float(np.mean(worst > 0)),
            "over_tolerance_rate": float(np.mean(worst > self.tolerance)),
            "corun_error": float(self.error[measured].sum() / predictions) if predictions else math.nan,
            "corun_coverage": float(self.covered[measured].sum() / predictions) if predictions else math.nan,
        }


@compiled
def _account(effect: Contending, now: float, job: int, slowdown: float) -> None:
    before, seconds = effect.slowdown[job], now - effect.since[job]
    if before > 0 and seconds > 0:
        effect.delay[job] += seconds * (1 - 1 / before)
        effect.worst[job] = max(effect.worst[job], before)
    effect.slowdown[job], effect.since[job] = slowdown, now


@compiled
def _slow_down(effect: Contending, state: State, job: int, slowdown: float) -> None:
    if slowdown != effect.slowdown[job]:
        _account(effect, state.now, job, slowdown)
        set_pace(effect, state, job, 1 / max(1.0, slowdown))


@compiled
def _report_corun(effect: Contending, job: int) -> None:
    monitor, coruns, slowdown = effect.monitor, effect.monitor.coruns, effect.slowdown[job]
    if coruns.count == len(coruns.slowdown):
        call_python(coruns, "grow")
    at = coruns.count
    radius, angle = uniform(effect.monitor_stream, 2 * at), uniform(effect.monitor_stream, 2 * at + 1)
    normal = math.sqrt(-2 * math.log1p(-radius)) * math.cos(2 * math.pi * angle)
    coruns.application[at], coruns.partner[at] = monitor.application[job], monitor.application[monitor.partner[job]]
    coruns.slowdown[at], coruns.bound[at] = slowdown * math.exp(effect.monitor_error * normal), monitor.bound[job]
    coruns.count += 1
    if monitor.expected[job]:
        effect.predictions[job] += 1
        effect.error[job] += abs(monitor.expected[job] - slowdown)
        effect.covered[job] += slowdown <= monitor.bound[job]


@compiled
def _stop(effect: Contending, state: State, job: int) -> None:
    monitor = effect.monitor
    application, partner = monitor.application[job], monitor.partner[job]
    monitor.stops[application] += 1
    for resource in range(RESOURCES):
        at, pressure = application * RESOURCES + resource, pressure_of(effect.truth, job, resource, 1.0)
        monitor.pressure[at] += (pressure - monitor.pressure[at]) / monitor.stops[application]
    if partner != ALONE:
        _report_corun(effect, job)
        _report_corun(effect, partner)
        monitor.partner[job] = monitor.partner[partner] = ALONE
        resize(state, partner, monitor.size[partner])
        _slow_down(effect, state, partner, 0.0)
    _account(effect, state.now, job, 0.0)


@compiled
def _pace_tenants(effect: Contending, state: State, job: int) -> None:
    """Set the pace of all that run on the nodes that a job has taken or left."""
    planner, tenants = cast(state.ledger, Planner), effect.tenants
    effect.changes += 1
    for own in range(planner.claims.first[job], planner.claims.stop[job]):
        claim = tenants.first[planner.claims.counter[own]]
        while claim != END:
            tenant = tenants.job[claim]
            if effect.visited[tenant] != effect.changes:
                effect.visited[tenant] = effect.changes
                _slow_down(effect, state, tenant, worst_slowdown(tenants, planner, effect.truth, tenant))
            claim = tenants.following[claim]


@compiled
def _contend(effect: Contending, state: State, event: int, job: int) -> int:
    if event == BEGIN:
        call_python(effect, "begin", state)
    if event != STARTED and event != STOPPED:
        return 0
    partner, planner = effect.monitor.partner[job], cast(state.ledger, Planner)
    if event == STOPPED:
        _stop(effect, state, job)
    elif partner != ALONE:
        _slow_down(effect, state, job, pair_slowdown(effect.truth, job, partner))
        _slow_down(effect, state, partner, pair_slowdown(effect.truth, partner, job))
    if effect.has_shared_nodes and on_shared_nodes(planner, job):
        if event == STARTED:
            move_in(effect.tenants, planner, job)
        else:
            move_out(effect.tenants, planner, job)
        _pace_tenants(effect, state, job)
    return 0


def _truth(keys: Contention, workload: Workload, seed: int, application: Ints, count: int) -> TrueSlowdowns:
    table = (keys.table() if keys.model == "table" else None) or _NO_TABLE
    pair, row = np.unique(table.application * count + table.partner, return_inverse=True)
    measured = np.bincount(row, table.slowdown) / np.bincount(row)
    pressure, sensitivity = (
        floats(RESOURCES * len(workload))
        if keys.model == "table"
        else factor * traits(workload, columns, keys.application, keys.noise, seed).ravel()
        for factor, columns in ((keys.pressure, PRESSURES), (keys.sensitivity, SENSITIVITIES))
    )
    return TrueSlowdowns(
        model=MODELS.index(keys.model),
        pressure=pressure,
        sensitivity=sensitivity,
        application=application,
        applications=count,
        pair=pair,
        measured=measured,
        unmeasured=measured.mean() if len(measured) else 1.0,
        others=floats(RESOURCES),
    )


def new_contention(keys: Contention, context: EffectContext) -> Contending:
    workload, seed, table = context.workload, context.seed, keys.table() or _NO_TABLE
    names, application = applications(workload, keys.application, table.names)
    known = table if keys.pretrain else _NO_TABLE
    effect = Contending.zeros(
        len(workload),
        function=address_of(_contend),
        monitor=new_monitor(application, len(names), known[1:]),
        truth=_truth(keys, workload, seed, application, len(names)),
        tenants=Tenants.zeros(0),
        monitor_error=keys.monitor_error,
        monitor_stream=stream(seed, "contention monitor"),
        tolerance=keys.tolerance,
    )
    effect._scales_with_cores = not has_any(workload, PRESSURES)
    return effect
