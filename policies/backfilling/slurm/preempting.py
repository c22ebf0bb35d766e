"""Preemption by QOS or by partition. A job's *kind* is its QOS or its partition, whichever the machine goes by."""

import math

import numpy as np

from policies.slurm.preemption_rules import MODES, preemption_rules
from sim_engine.core.batches import add_job, sort
from sim_engine.core.cancellation import end_now
from sim_engine.core.events import wake_at
from sim_engine.core.jobs import fits
from sim_engine.core.preemption import choose_victims, count_as_free, preempt_and_hold, suspend
from sim_engine.core.state import Batch, State, View
from sim_engine.native import ROOM, Block, Floats, Ints, cast, compiled, floats, inlined, ints
from sim_engine.workloads.workload import Workload

REQUEUE_DELAY = 121.0  # Slurm holds a requeued job until its credential has expired, which takes two minutes

_CANCEL, _SUSPEND = MODES.index("cancel"), MODES.index("suspend")
_NOBODY = -1
_CHOSEN_BEFORE = -(2.0**52)  # as a victim's key


class Preempting(Block):
    is_on: bool
    youngest_first: bool

    # Per kind
    may_preempt: Ints  # and per kind of victim
    is_preemptor: Ints
    mode: Ints
    grace: Floats
    exempt: Floats  # infinite if no job may preempt it

    # Per route
    kind: Ints
    worth: Floats  # the lowest is preempted first

    # Per job
    route: Ints  # on which it started
    grace_end: Floats  # later than its start if it has been chosen as a victim

    victims: Batch
    freed_for: int  # the kind for whose jobs the victims count as gone at present


_OFF = Preempting.zeros(0, victims=Batch.zeros(0), freed_for=_NOBODY)  # nothing writes to it


def preempting_of(workload: Workload | None) -> Preempting:
    if not (workload and workload.machine and workload.machine.preemption.by):
        return _OFF
    rules, requests = preemption_rules(workload.machine), workload.requests
    by_qos = workload.machine.preemption.by == "qos"
    kind = requests.per_route(lambda jobs: jobs.requests.qos if by_qos else jobs.requests.partition) % len(rules.mode)
    is_present = np.bincount(kind, minlength=len(rules.mode)) > 0
    may_preempt = rules.may_preempt & is_present & is_present[:, None] & (rules.mode != MODES.index("never"))
    if not may_preempt.any():
        return _OFF
    nodes = requests.per_route(lambda jobs: jobs.requests.shapes.nodes)
    return Preempting(
        is_on=True,
        youngest_first=workload.machine.preemption.youngest_first,
        may_preempt=may_preempt.ravel(),
        is_preemptor=may_preempt.any(axis=1),
        mode=rules.mode,
        grace=rules.grace,
        exempt=np.where(may_preempt.any(axis=0), rules.exempt, math.inf),
        kind=kind,
        worth=np.minimum(rules.priority, 0xFFFF)[kind] * 0x10000 + np.minimum(nodes, 0xFFFF),
        route=ints(len(workload)),
        grace_end=floats(len(workload)),
        victims=Batch.zeros(ROOM),
        freed_for=_NOBODY,
    )


@inlined
def note_start(preempting: Preempting, view: View, route: int, job: int) -> None:
    if preempting.is_on:
        preempting.route[job], preempting.grace_end[job] = route, 0.0
        if 0 < preempting.exempt[preempting.kind[route]] < math.inf:
            wake_at(view, view.now + preempting.exempt[preempting.kind[route]])


@inlined
def _kind_of(preempting: Preempting, job: int) -> int:
    """Of a running job. One that the selector did not start runs on its own route, which has the job's number."""
    return preempting.kind[preempting.route[job] or job]


@compiled
def _list_victims(preempting: Preempting, view: View, kind: int) -> None:
    victims, kinds = preempting.victims, len(preempting.mode)
    victims.stop = 0
    for at in range(view.running_count):
        job = view.running[at]
        own = _kind_of(preempting, job)
        if preempting.may_preempt[kind * kinds + own] and view.now >= view.start[job] + preempting.exempt[own]:
            add_job(victims, job, 0.0)


@compiled
def _free_victims(preempting: Preempting, view: View, kind: int) -> None:
    _list_victims(preempting, view, kind)
    count_as_free(preempting.victims, view, 1)
    preempting.freed_for = kind


@inlined
def restore_victims(preempting: Preempting, view: View) -> None:
    if preempting.freed_for != _NOBODY:
        count_as_free(preempting.victims, view, -1)
        preempting.freed_for = _NOBODY


@compiled
def _preempt_for(preempting: Preempting, view: View, job: int) -> bool:
    """Choose victims, and stop them if the grace of all of them is over. Return whether they were stopped."""
    victims, is_due = preempting.victims, True
    for at in range(victims.stop):  # the lowest key goes first, and among equals the job that was submitted first
        victim = victims.job[at]
        key = -view.start[victim] if preempting.youngest_first else preempting.worth[preempting.route[victim] or victim]
        victims.key[at] = _CHOSEN_BEFORE if preempting.grace_end[victim] else key
    sort(victims)
    for at in range(victims.stop // 2):  # `choose_victims` takes them from the end
        opposite = victims.stop - 1 - at
        victims.job[at], victims.job[opposite] = victims.job[opposite], victims.job[at]
    chosen = choose_victims(victims, view, job)
    for at in range(chosen):
        victim = victims.job[at]
        grace = preempting.grace[_kind_of(preempting, victim)]
        if grace > 0 and not preempting.grace_end[victim]:
            preempting.grace_end[victim] = view.now + grace
            wake_at(view, view.now + grace)
        is_due &= preempting.grace_end[victim] <= view.now
    for at in range(chosen if is_due else 0):
        victim = victims.job[at]
        mode = preempting.mode[_kind_of(preempting, victim)]
        if mode == _CANCEL:
            end_now(cast(view, State), victim)
        elif mode == _SUSPEND:
            suspend(view, victim)
        else:
            preempt_and_hold(view, victim, REQUEUE_DELAY)
    return is_due and fits(view, job)


@compiled
def clears_room(preempting: Preempting, view: View, route: int, job: int) -> bool:
    """Whether the job can start now, after preempting others if need be.

    If it cannot, the jobs that it may preempt count as gone, so that its reservation does not wait for them. They stay
    so for the next job of the same kind, until `restore_victims`.
    """
    kind = preempting.kind[route]
    if preempting.freed_for != kind:
        restore_victims(preempting, view)
        if fits(view, job) or not preempting.is_preemptor[kind]:
            return fits(view, job)
        _free_victims(preempting, view, kind)
    if not fits(view, job):
        return False
    restore_victims(preempting, view)
    if fits(view, job) or _preempt_for(preempting, view, job):
        return True
    _free_victims(preempting, view, kind)
    return False
