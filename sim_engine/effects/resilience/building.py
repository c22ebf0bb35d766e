"""Building this folder's compiled effects for one run, from their settings."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sim_engine.core.state import Sharer
from sim_engine.effects.contention.effect import Contending
from sim_engine.effects.draws import job_draws
from sim_engine.effects.resilience import corruption, failures, phases
from sim_engine.effects.resilience.activities import MOVING, Activities, Level, TimeAccount
from sim_engine.effects.resilience.alarms import Alarms, listed_alarms
from sim_engine.effects.resilience.calendar import AlarmPredictor, Listed, Renewals, new_calendar
from sim_engine.effects.resilience.distributions import GIVE_UP, Failures, failure_process
from sim_engine.effects.resilience.outages import FailureEffect, Health, Outages
from sim_engine.effects.resilience.settings import LEAST_INTERVAL, REPLICAS, Checkpoint, Corruption, Replication
from sim_engine.effects.resilience.transfers import FileSystem, Transfers
from sim_engine.effects.resilience.volumes import Io, demands, phases_of
from sim_engine.effects.section import ActiveEffects, EffectContext
from sim_engine.native import Floats, address_of, floats, ints
from sim_engine.reliability import daly_interval, young_interval
from sim_engine.workloads.arrays import span_of
from sim_engine.workloads.nodes import node_count, nodes_per_job
from sim_engine.workloads.workload import Workload

_INCIDENTS_AT_ONCE = 4096
_MOST_EXTRA_TIMERS = 200_000_000


class _Settings(NamedTuple):
    """The settings of each of this folder's effects, or None where it is off."""

    failures: Failures | None
    alarms: Alarms | None
    checkpoint: Checkpoint | None
    replication: Replication | None
    corruption: Corruption | None
    io: Io | None


def _settings(others: ActiveEffects) -> _Settings:
    return _Settings._make(map(others.sections.get, _Settings._fields))


def _replicas(workload: Workload, effects: _Settings) -> Floats:
    return workload.amounts(REPLICAS) if effects.replication else floats(len(workload))


def _corruption_rates(workload: Workload, effects: _Settings) -> tuple[Floats, Floats]:
    """Per job and second of work, the rate of all incidents and the rate of unnoticed corruptions."""
    if not (silent := effects.corruption):
        return floats(len(workload)), floats(len(workload))
    replicas = _replicas(workload, effects)
    processes = nodes_per_job(workload) - replicas
    rate = processes / silent.node_mtbf * (1 + silent.overhead)
    unguarded = (1 - replicas / processes) ** silent.focus
    return rate + (1 + silent.overhead) / (silent.false_alarm_every or math.inf), rate * unguarded * (1 - silent.recall)


def _rollback_rates(workload: Workload, effects: _Settings) -> tuple[Floats, Floats]:
    """Per job, the rate of the rollbacks that a local checkpoint survives, and the rate of the others."""
    incidents, missed = _corruption_rates(workload, effects)
    if not effects.failures:
        return incidents - missed, floats(len(workload))
    process, replicas, nodes = (
        failure_process(effects.failures, workload, 0),
        _replicas(workload, effects),
        nodes_per_job(workload),
    )
    exposed = nodes - 2 * replicas + np.sqrt(4 * replicas / math.pi)  # the birthday problem, for pairs
    foreseen = effects.alarms.recall if effects.alarms and effects.checkpoint and effects.checkpoint.on_alarm else 0
    unforeseen = 1 if effects.alarms and effects.alarms.file else 1 - foreseen
    return incidents - missed + exposed * process.node_rate * unforeseen, process.wide_job_rate(nodes) * unforeseen


def _level(jobs: int, interval: float | str, cost: ArrayLike, restart: ArrayLike, rate: Floats) -> Level:
    cost, restart = np.broadcast_to(cost, jobs), np.broadcast_to(restart, jobs)
    if interval in ("young", "daly"):
        with np.errstate(divide="ignore"):
            best = (young_interval if interval == "young" else daly_interval)(cost, 1 / rate)
        intervals = np.maximum(best, LEAST_INTERVAL)
    else:
        intervals = np.full(jobs, math.inf if interval == "never" else interval)
    return Level(interval=intervals, cost=cost, restart=restart, left=floats(jobs), worked=floats(jobs))


def _levels(workload: Workload, effects: _Settings) -> dict[str, Level]:
    jobs, plan = len(workload), effects.checkpoint or Checkpoint(interval="never", cost=0)
    narrow = wide = floats(jobs)
    if {plan.interval, plan.local_interval} & {"young", "daly"}:
        narrow, wide = _rollback_rates(workload, effects)
    writing = nodes_per_job(workload) * plan.node_bytes / demands(effects.io, workload) if effects.io else 0
    restart, local_restart = (
        cost if given is None else given
        for cost, given in ((plan.cost, plan.restart), (plan.local_cost, plan.local_restart))
    )
    shared_rate = wide + narrow * (plan.local_interval == "never")
    return {
        "shared": _level(jobs, plan.interval, plan.cost + writing, restart + writing, shared_rate),
        "local": _level(jobs, plan.local_interval, plan.local_cost, local_restart, narrow),
    }


def _file_system(workload: Workload, io: Io | None) -> FileSystem:
    lists = {name: floats() for name in ("demand", "left", "length", "asked_at", "age", "delay", "share")}
    return FileSystem(
        transfers=Transfers(job=ints(), **lists, bandwidth=io.bandwidth if io else 0),
        sharer=Sharer(),
        node_demand=min(io.node_bandwidth, io.bandwidth) if io else 0,
        demand=demands(io, workload) if io else floats(0),
        **{name: floats(len(workload) if io else 0) for name in ("ends", "granted", "delay", "moved")},
    )


def new_activities(context: EffectContext) -> Activities:
    workload, seed, effects = context.workload, context.seed, _settings(context.others)
    jobs, levels = len(workload), _levels(workload, effects)
    counts, io_fraction = phases_of(effects.io, workload, seed) if effects.io else (ints(jobs), floats(jobs))
    stops = counts.sum() + sum((workload.runtime / level.interval).sum() for level in levels.values())
    activities = Activities(
        function=address_of(phases.follow),
        timers=min(int(100 * stops), _MOST_EXTRA_TIMERS + int(4 * stops)),  # work is redone, and timers go stale
        activity=np.full(jobs, MOVING),
        furthest=np.full(jobs, math.inf),
        **{name: floats(jobs) for name in ("due", "whole", "saved_at")},
        **{name: ints(jobs) for name in ("recovery", "fruitless", "waiting", "is_waiting")},
        **levels,
        give_up=effects.failures.give_up if effects.failures else GIVE_UP,
        account=TimeAccount(
            size=ints(jobs), **{name: floats(jobs) for name in ("worked", "lost", "saving", "recovering", "since")}
        ),
        phases=counts,
        io_fraction=io_fraction,
        has_files=effects.io is not None,
        files=_file_system(workload, effects.io),
        staggers=bool(effects.checkpoint and effects.checkpoint.stagger),
        writer=-1,
    )
    activities._replica_share = _replicas(workload, effects) / workload.size
    return activities


def new_failures(given: Failures, context: EffectContext) -> FailureEffect:
    workload, seed, effects, built = context.workload, context.seed, _settings(context.others), context.built
    process, alarms, nodes, jobs = (
        failure_process(given, workload, seed),
        effects.alarms,
        node_count(workload),
        len(workload),
    )
    (first, last), sources, predictor = span_of(workload), process.sources, None
    rate = 1 / (1 / (process.node_rate + process.wide_rate) + process.usual_repair * (not given.log))  # per node
    if alarms and (listed := listed_alarms(alarms, workload)):
        sources = [*sources, Listed(listed)]
    elif alarms:
        false_rate = alarms.recall * rate * (1 - alarms.precision) / alarms.precision
        false = Renewals(nodes, 1, 1 / false_rate, 1, 0, first, seed, "false alarms") if false_rate else None
        predictor, rate = AlarmPredictor(alarms.recall, alarms.lead, false, seed), 2 * rate + false_rate
    return FailureEffect(
        function=address_of(failures.follow),
        timers=int(10 * nodes * rate * (last - first)) + min(100 * given.give_up * jobs, _MOST_EXTRA_TIMERS),
        calendar=new_calendar(
            sources, predictor, first, min(_INCIDENTS_AT_ONCE / (nodes * rate), last - first), process.covered
        ),
        health=Health(
            **{name: np.full(nodes, -math.inf) for name in ("failed_at", "suspect_from", "suspect_until")},
            suspects=ints(nodes + 1),
            precision=alarms.precision if alarms else 0,
            spares=given.spares,
        ),
        outages=Outages(time=floats(), down=ints()),
        nodes=built["nodes"],
        jobs=built["activities"],
        usual_repair=process.usual_repair,
        saves_on_alarm=bool(effects.checkpoint and effects.checkpoint.on_alarm),
        **{name: ints(nodes) for name in ("condition", "twin", "leaver", "broken")},
        **{name: floats(nodes) for name in ("back_at", "expected", "due", "leaves_at")},
        replicas=_replicas(workload, effects),
        partner=contending.monitor.partner
        if isinstance(contending := built.get("contention"), Contending)
        else ints(0),
        struck=ints(jobs),
        migrations=ints(jobs),
        watched_from=first,
    )


def new_corruptions(given: Corruption, context: EffectContext) -> corruption.Corruptions:
    workload, seed, effects, built = context.workload, context.seed, _settings(context.others), context.built
    jobs, (rate, missed) = len(workload), _corruption_rates(workload, effects)
    return corruption.Corruptions(
        function=address_of(corruption.follow),
        timers=min(int(100 * (rate @ workload.runtime)) + 10 * GIVE_UP * jobs, _MOST_EXTRA_TIMERS),
        jobs=built["activities"],
        pace=1 / (1 + given.overhead),
        rate=rate,
        missed=missed / rate,
        stream=job_draws(workload, seed, "corruption") * 2.0**62,
        draws=ints(jobs),
        **{name: floats(jobs) for name in ("next", "due", "tainted")},
    )
