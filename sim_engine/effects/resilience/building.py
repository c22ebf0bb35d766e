"""Building this folder's compiled effects for one run, from their settings."""

import math

import numpy as np
from numpy.typing import ArrayLike

from sim_engine.core.state import Sharer
from sim_engine.effects.contention.effect import Contending
from sim_engine.effects.draws import job_draws
from sim_engine.effects.resilience import corruption, failures, phases
from sim_engine.effects.resilience.activities import MOVING, Activities, Level, TimeAccount
from sim_engine.effects.resilience.calendar import AlarmPredictor, Listed, Renewals, new_calendar
from sim_engine.effects.resilience.distributions import GIVE_UP, Failures, failure_process
from sim_engine.effects.resilience.outages import FailureEffect, Health, Outages
from sim_engine.effects.resilience.settings import LEAST_INTERVAL, REPLICAS, Alarms, Checkpoint, Corruption, Replication
from sim_engine.effects.resilience.transfers import FileSystem, Transfers
from sim_engine.effects.resilience.volumes import Io, demands, phases_of
from sim_engine.effects.section import ActiveEffects, EffectContext
from sim_engine.native import ROOM, Floats, address_of, floats, ints
from sim_engine.reliability import daly_interval, young_interval
from sim_engine.workloads.arrays import span_of
from sim_engine.workloads.nodes import node_count, nodes_per_job
from sim_engine.workloads.workload import Workload

_INCIDENTS_AT_ONCE = 4096
_MOST_EXTRA_TIMERS = 200_000_000
_NO_CHECKPOINTS = Checkpoint(interval="never", cost=0)


def _replicas(workload: Workload, effects: ActiveEffects) -> Floats:
    return workload.amounts(REPLICAS) if effects.get(Replication) else floats(len(workload))


def _corruption_rates(workload: Workload, effects: ActiveEffects) -> tuple[Floats, Floats]:
    """Per job and second of work, the rate of all incidents and the rate of unnoticed corruptions."""
    if not (silent := effects.get(Corruption)):
        return floats(len(workload)), floats(len(workload))
    replicas = _replicas(workload, effects)
    processes = nodes_per_job(workload) - replicas
    rate = processes / silent.node_mtbf * (1 + silent.overhead)
    unguarded = (1 - replicas / processes) ** silent.focus
    return rate + (1 + silent.overhead) / (silent.false_alarm_every or math.inf), rate * unguarded * (1 - silent.recall)


def _rollback_rates(workload: Workload, effects: ActiveEffects, saves_on_alarm: bool) -> tuple[Floats, Floats]:
    """Per job, the rate of the rollbacks that a local checkpoint survives, and the rate of the others."""
    incidents, missed = _corruption_rates(workload, effects)
    if not (given := effects.get(Failures)):
        return incidents - missed, floats(len(workload))
    process, alarms = failure_process(given, workload, 0), effects.get(Alarms)
    replicas, nodes = _replicas(workload, effects), nodes_per_job(workload)
    exposed = nodes - 2 * replicas + np.sqrt(4 * replicas / math.pi)  # the birthday problem, for pairs
    unforeseen = 1 - alarms.recall if alarms and saves_on_alarm and not alarms.file else 1
    wide_rate = np.ceil(nodes / process.width) * process.wide_rate  # as for a job whose nodes are consecutive
    return incidents - missed + exposed * process.node_rate * unforeseen, wide_rate * unforeseen


def _level(jobs: int, interval: float | str, cost: ArrayLike, restart: ArrayLike, rate: Floats) -> Level:
    cost, restart = np.broadcast_to(cost, jobs), np.broadcast_to(restart, jobs)
    if interval in ("young", "daly"):
        with np.errstate(divide="ignore"):
            best = (young_interval if interval == "young" else daly_interval)(cost, 1 / rate)
        intervals = np.maximum(best, LEAST_INTERVAL)
    else:
        intervals = np.full(jobs, math.inf if interval == "never" else interval)
    return Level.zeros(jobs, interval=intervals, cost=cost, restart=restart)


def _levels(workload: Workload, effects: ActiveEffects, plan: Checkpoint) -> tuple[Level, Level]:
    """The checkpoints on the file system, and the local ones."""
    jobs, io = len(workload), effects.get(Io)
    narrow = wide = floats(jobs)
    if {plan.interval, plan.local_interval} & {"young", "daly"}:
        narrow, wide = _rollback_rates(workload, effects, plan.on_alarm)
    writing = nodes_per_job(workload) * plan.node_bytes / demands(io, workload) if io else 0
    restart = plan.cost if plan.restart is None else plan.restart
    local_restart = plan.local_cost if plan.local_restart is None else plan.local_restart
    shared_rate = wide + narrow * (plan.local_interval == "never")
    shared = _level(jobs, plan.interval, plan.cost + writing, restart + writing, shared_rate)
    return shared, _level(jobs, plan.local_interval, plan.local_cost, local_restart, narrow)


def _file_system(workload: Workload, io: Io | None) -> FileSystem:
    if not io:
        return FileSystem.zeros(0, transfers=Transfers.zeros(0), sharer=Sharer())
    return FileSystem.zeros(
        len(workload),
        transfers=Transfers.zeros(ROOM, bandwidth=io.bandwidth),
        sharer=Sharer(),
        node_demand=min(io.node_bandwidth, io.bandwidth),
        demand=demands(io, workload),
    )


def new_activities(context: EffectContext) -> Activities:
    workload, seed, effects, _ = context
    jobs, io, given = len(workload), effects.get(Io), effects.get(Failures)
    plan = effects.get(Checkpoint) or _NO_CHECKPOINTS
    shared, local = _levels(workload, effects, plan)
    counts, io_fraction = phases_of(io, workload, seed) if io else (ints(jobs), floats(jobs))
    stops = counts.sum() + sum((workload.runtime / level.interval).sum() for level in (shared, local))
    activities = Activities.zeros(
        jobs,
        function=address_of(phases.follow),
        timers=min(int(100 * stops), _MOST_EXTRA_TIMERS + int(4 * stops)),  # work is redone, and timers go stale
        activity=np.full(jobs, MOVING),
        furthest=np.full(jobs, math.inf),
        shared=shared,
        local=local,
        give_up=given.give_up if given else GIVE_UP,
        account=TimeAccount.zeros(jobs),
        phases=counts,
        io_fraction=io_fraction,
        has_files=io is not None,
        files=_file_system(workload, io),
        staggers=plan.stagger,
        writer=-1,
    )
    activities._replica_share = _replicas(workload, effects) / workload.size
    return activities


def new_failures(given: Failures, context: EffectContext) -> FailureEffect:
    workload, seed, effects, built = context
    process, nodes, jobs = failure_process(given, workload, seed), node_count(workload), len(workload)
    alarms, contention = effects.get(Alarms), built.get("contention")
    (first, last), sources, predictor = span_of(workload), process.sources, None
    rate = 1 / (1 / (process.node_rate + process.wide_rate) + process.usual_repair * (not given.log))  # per node
    if alarms and (listed := alarms.listed(workload)):
        sources = [*sources, Listed(listed)]
    elif alarms:
        false_rate = alarms.recall * rate * (1 - alarms.precision) / alarms.precision
        false = Renewals(nodes, 1, 1 / false_rate, 1, 0, first, seed, "false alarms") if false_rate else None
        predictor, rate = AlarmPredictor(alarms.recall, alarms.lead, false, seed), 2 * rate + false_rate
    stride = min(_INCIDENTS_AT_ONCE / (nodes * rate), last - first)
    return FailureEffect.zeros(
        nodes,
        function=address_of(failures.follow),
        timers=int(10 * nodes * rate * (last - first)) + min(100 * given.give_up * jobs, _MOST_EXTRA_TIMERS),
        calendar=new_calendar(sources, predictor, first, stride, process.covered),
        health=Health(
            **{name: np.full(nodes, -math.inf) for name in ("failed_at", "suspect_from", "suspect_until")},
            suspects=ints(nodes + 1),
            precision=alarms.precision if alarms else 0,
            spares=given.spares,
        ),
        outages=Outages.zeros(ROOM),
        nodes=built["nodes"],
        jobs=built["activities"],
        usual_repair=process.usual_repair,
        saves_on_alarm=(effects.get(Checkpoint) or _NO_CHECKPOINTS).on_alarm,
        replicas=_replicas(workload, effects),
        partner=contention.monitor.partner if isinstance(contention, Contending) else ints(0),
        struck=ints(jobs),
        migrations=ints(jobs),
        watched_from=first,
    )


def new_corruptions(given: Corruption, context: EffectContext) -> corruption.Corruptions:
    workload, seed, effects, built = context
    jobs, (rate, missed) = len(workload), _corruption_rates(workload, effects)
    return corruption.Corruptions.zeros(
        jobs,
        function=address_of(corruption.follow),
        timers=min(int(100 * (rate @ workload.runtime)) + 10 * GIVE_UP * jobs, _MOST_EXTRA_TIMERS),
        jobs=built["activities"],
        pace=1 / (1 + given.overhead),
        rate=rate,
        missed=missed / rate,
        stream=job_draws(workload, seed, "corruption") * 2.0**62,
    )
