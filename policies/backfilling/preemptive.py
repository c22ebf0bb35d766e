"""EASY backfilling in which on-demand jobs start at once, if need be by preempting others."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from policies.backfilling.easy import Easy, new_easy
from policies.common.job_classes import BATCH_CLASSES, NEEDS_CLASSES, by_class
from policies.parameters import Duration
from policies.registry import Role, register_stage
from policies.rules import PREEMPTS
from sim_engine.base.documents import Whole
from sim_engine.combinations.features import ON_DEMAND_JOBS
from sim_engine.combinations.rules import Unused
from sim_engine.core.batches import add_job, sort
from sim_engine.core.events import wake_at
from sim_engine.core.jobs import fits, start
from sim_engine.core.ledger import within_limits
from sim_engine.core.preemption import make_room
from sim_engine.core.state import HELD, QUEUED, Batch, Selector, View
from sim_engine.native import ROOM, Ints, address_of, call_stage, compiled
from sim_engine.workloads.workload import Workload


class Preemptive(Selector):
    easy: Easy
    victims: Batch  # scratch
    grace: float
    urgent: Ints  # the on-demand jobs, ascending
    served: int  # how many jobs at the front of `urgent` have started
    woken: int  # how many jobs of `urgent` have had a wake-up set for the end of their grace
    preemptions_left: Ints  # per job: how often it may still be preempted

    _allowances: dict[str, float]

    def prepare(self, workload: Workload) -> None:
        allowed = by_class(workload, self._allowances, on_demand=-1)
        self.urgent, self.preemptions_left = np.flatnonzero(allowed < 0), np.maximum(allowed, 0)


@compiled
def _preempt_for(stage: Preemptive, view: View, job: int) -> None:
    """Preempt running jobs to make room for this one. Those that started last lose least, and go first."""
    victims = stage.victims
    victims.stop = 0
    for at in range(view.running_count):
        if stage.preemptions_left[view.running[at]]:
            add_job(victims, view.running[at], view.start[view.running[at]])
    sort(victims)
    for at in range(make_room(victims, view, job)):
        stage.preemptions_left[victims.job[at]] -= 1


@compiled
def _preemptive(stage: Preemptive, view: View) -> int:
    for at in range(stage.served, len(stage.urgent)):
        job = stage.urgent[at]
        if job >= view.arrived:
            break
        if view.status[job] == QUEUED and within_limits(view, job):
            if view.now >= view.submit[job] + stage.grace and not fits(view, job):
                _preempt_for(stage, view, job)
            if fits(view, job):
                start(view, job)
        waits = view.status[job] == QUEUED or view.status[job] == HELD
        if waits and at >= stage.woken and view.now < view.submit[job] + stage.grace < math.inf:
            wake_at(view, view.submit[job] + stage.grace)
        stage.woken = max(stage.woken, at + 1)
        stage.served += at == stage.served and not waits and not view.has_effects
    return call_stage(stage.easy, view)


_Allowance = Annotated[Whole, Field(ge=0), "How often a job of this class may be preempted."]
_RULES = (
    NEEDS_CLASSES,
    *PREEMPTS,
    Unused("no job is on-demand", unless=ON_DEMAND_JOBS, keys=("grace", *BATCH_CLASSES)),
)


@register_stage(Role.BACKFILL, "preemptive", rules=_RULES)
def _build(
    depth: Annotated[Whole, Field(ge=1), "How many jobs get a reservation in the EASY pass that follows."] = 1,
    grace: Annotated[Duration, "How long an on-demand job waits before it preempts others."] = 0.0,
    capability: _Allowance = 0,
    capacity: _Allowance = 2,
    gpu: _Allowance = 2,
    data_heavy: _Allowance = 2,
    other: _Allowance = 2,
) -> Preemptive:
    """EASY, except that an on-demand job preempts running jobs once it has waited for `grace`."""
    stage = Preemptive.zeros(
        0,
        function=address_of(_preemptive),
        easy=new_easy(depth),
        books_many=depth > 1,
        victims=Batch.zeros(ROOM),
        grace=grace,
    )
    stage._allowances = dict(zip(BATCH_CLASSES, (capability, capacity, gpu, data_heavy, other), strict=True))
    return stage
