"""Preferential round robin in slices of time, after Purohit, Svitkina and Kumar (NeurIPS 2018).

Each cycle has a trusted turn, in which jobs rank by the policy's order, and a fair turn, in which they rank by how
long ago they last had one. In both, a job that waits preempts those that rank behind it.
"""

import math
from typing import Annotated

from policies.parameters import Duration
from policies.registry import Role, register_stage
from policies.rules import PREEMPTS
from sim_engine.base.documents import Share
from sim_engine.base.errors import InputError
from sim_engine.base.units import MINUTE, format_duration
from sim_engine.combinations.features import machine_feature
from sim_engine.combinations.rules import Caution, Needs, Trait, Unused
from sim_engine.core.batches import add_job, score, sort
from sim_engine.core.events import wake_at
from sim_engine.core.jobs import fits, start
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.preemption import is_late_to_save, make_room
from sim_engine.core.queue import GAP, order_queue
from sim_engine.core.state import QUEUED, RUNNING, Batch, Selector, View
from sim_engine.native import ROOM, Floats, address_of, compiled, floats, inlined
from sim_engine.workloads.workload import Workload

_SHORTEST_CYCLE = 0.001


class RoundRobin(Selector):
    trust: float
    cycle: float

    is_fair: bool  # the current turn, which lasts from `since` to `until`
    since: float
    until: float
    wake_up: float  # the latest wake-up that it has set
    served: Floats  # per job: the end of the last fair turn that it ran throughout

    ranked: Batch  # scratch: the jobs that run or wait
    victims: Batch  # scratch

    def prepare(self, workload: Workload) -> None:
        self.served = floats(len(workload))
        if self.trust == 1:  # there are no turns, so it preempts only when something has happened
            return
        assert workload.machine
        preemption = workload.machine.preemption
        turn, needed = max(self.trust, 1 - self.trust) * self.cycle, preemption.restart + (preemption.saves_every or 0)
        if turn <= needed:
            raise InputError(
                f"backfill=round-robin has turns of at most {format_duration(turn)}, but a job needs "
                f"{format_duration(needed)} to restart and save, so it might never finish. Raise backfill.cycle."
            )


@inlined
def _begin_turn(stage: RoundRobin, view: View) -> None:
    """Find the current turn. Cycles count from the first submit, and turns in which no job waited are skipped."""
    for at in range(view.running_count if stage.is_fair else 0):
        if view.start[view.running[at]] <= stage.since:
            stage.served[view.running[at]] = stage.until
    number = math.floor((view.now - view.origin) / stage.cycle)
    while view.origin + (number + 1) * stage.cycle <= view.now:  # the division has rounded down
        number += 1
    stage.since = view.origin + (number + stage.trust) * stage.cycle
    stage.is_fair = stage.since <= view.now
    stage.until = view.origin + (number + 1) * stage.cycle if stage.is_fair else stage.since


@inlined
def _rank(stage: RoundRobin, view: View) -> None:
    ranked, queue = stage.ranked, view.queue
    ranked.stop = 0
    for at in range(view.running_count):
        add_job(ranked, view.running[at], 0.0)
    if not stage.is_fair and view.order.function:
        order_queue(view)
        score(view.order, view, ranked)
    for slot in range(queue.first, queue.stop):
        if queue.size[slot] != GAP:
            add_job(ranked, queue.job[slot], queue.key[slot])
    for at in range(ranked.stop if stage.is_fair else 0):
        job = ranked.job[at]
        ranked.key[at] = max(stage.served[job], view.eligible[job] if view.has_dependencies else view.submit[job])
    sort(ranked)


@compiled
def _list_victims(stage: RoundRobin, view: View, behind: int) -> None:
    """List the running jobs that rank from place `behind` on, except those too slow to save work in a turn."""
    ranked, victims = stage.ranked, stage.victims
    victims.stop = 0
    for at in range(behind, ranked.stop):
        job = ranked.job[at]
        if view.status[job] == RUNNING and not (stage.trust < 1 and is_late_to_save(view, job)):
            add_job(victims, job, 0.0)


@compiled
def _round_robin(stage: RoundRobin, view: View) -> int:
    if view.now >= stage.until:
        _begin_turn(stage, view)
    _rank(stage, view)
    room = view.free  # the processors that no job ahead of this one holds
    for at in range(view.running_count):
        room += view.size[view.running[at]]
    for at in range(stage.ranked.stop):
        job = stage.ranked.job[at]
        if view.status[job] == QUEUED and view.size[job] <= room:
            if not fits(view, job):
                _list_victims(stage, view, at + 1)
                make_room(stage.victims, view, job)
            if fits(view, job):
                start(view, job)
        room -= view.size[job] if view.status[job] == RUNNING else 0
    if view.queue.count and view.running_count and stage.wake_up < stage.until < math.inf:
        stage.wake_up = stage.until
        wake_at(view, stage.until)
    return PASS_OVER


_RULES = (
    Needs(
        machine_feature("jobs that can be suspended", lambda machine: machine.preemption.saves_every is not None),
        "it stops jobs after every turn, and they would start afresh and never finish",
        "Set machine.preemption.saves_every=0.",
        key="trust",
        when=lambda own, _: own["trust"] < 1,
    ),
    *PREEMPTS,
    Trait("requeued jobs"),
    Caution(
        "backfill=round-robin never follows order={order}, since backfill.trust is 0",
        unless="order=fcfs",
        when=lambda own, _: own["trust"] == 0,
    ),
    Caution(
        "backfill=round-robin ranks jobs by order.predictor, and not by estimate={estimate}",
        given="order=predicted",
        unless="estimate=limit",
    ),
    Unused("backfill.trust is 1", keys="cycle", when=lambda own, _: own["trust"] == 1),
)


@register_stage(Role.BACKFILL, "round-robin", rules=_RULES)
def _build(
    trust: Annotated[Share, "The share of each cycle in which jobs run in the policy's order."] = 0.5,
    cycle: Annotated[Duration, "The length of one turn in that order plus one turn of round robin."] = 10 * MINUTE,
) -> RoundRobin:
    """Share time by preemption. Jobs run in order for the share `trust` of each `cycle`, and in turn for the rest."""
    if not _SHORTEST_CYCLE <= cycle < math.inf:
        raise InputError(f"backfill.cycle is {cycle:g}; it must be finite, and at least {_SHORTEST_CYCLE} s.")
    return RoundRobin(
        function=address_of(_round_robin),
        trust=trust,
        cycle=cycle,
        until=math.inf if trust == 1 else -math.inf,
        served=(),
        ranked=Batch.zeros(ROOM),
        victims=Batch.zeros(ROOM),
    )
