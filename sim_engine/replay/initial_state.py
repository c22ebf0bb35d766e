"""Building a run's state from a workload and a policy's stages."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sim_engine.base.errors import InputError
from sim_engine.core.ledger import TICK, ask
from sim_engine.core.places import Places
from sim_engine.core.queue import GROUP
from sim_engine.core.state import (
    Allocator,
    Batch,
    Controller,
    Corrector,
    Dependencies,
    Effect,
    Events,
    Interruptions,
    Ledger,
    Placer,
    Progress,
    Queue,
    Releases,
    Resizes,
    Scorer,
    Selector,
    Sharer,
    State,
    Tester,
    UsageCounters,
)
from sim_engine.native import ROOM, floats, ints
from sim_engine.streams import stream
from sim_engine.workloads.workload import Workload

_JOB_INTS = ("running", "finished", "status", "place", "size", "user")
_JOB_FLOATS = ("submit", "limit", "planned_end", "stretch", "rate", "done_before")
_RESULT_FLOATS = ("start", "end", "ran_before", "estimate")  # these outlive the state


class PolicyStages(NamedTuple):
    """Fresh stages for one run. Each field has the name of its role in a policy's settings."""

    estimate: Scorer
    order: Scorer
    backfill: Selector
    place: Placer | None = None
    correct: Corrector | None = None
    allocate: Allocator | None = None
    resize: Controller | None = None
    migrate: Controller | None = None
    share: Sharer | None = None
    throttle: Controller | None = None
    test_runs: Tester | None = None


# Stand-ins for the parts that a run lacks. Nothing writes to them, so all runs share them.
_ABSENT_PARTS = {
    "resizes": Resizes.zeros(0),
    "progress": Progress.zeros(0),
    "controllers": (),
    "tester": Tester.zeros(0, stopped=Batch.zeros(0)),
    "listeners": (),
    "corrector": Corrector(),
    "ledger": Ledger(limits=UsageCounters.zeros(0)),
    "dependencies": Dependencies.zeros(0, submitted=Places.zeros(0), accruing=Places.zeros(0)),
    "eligible": floats(0),
    "accrues_from": floats(0),
    "displaced": ints(0),
    "saves_every": math.inf,
}


def _job_arrays(jobs: int) -> dict[str, Any]:
    """The arrays per job, as rows of large allocations. malloc reuses those, which saves page faults in every run."""
    rows = np.zeros((len(_JOB_INTS + _JOB_FLOATS), jobs))
    arrays = [*rows[: len(_JOB_INTS)].view(np.int64), *rows[len(_JOB_INTS) :], *np.zeros((len(_RESULT_FLOATS), jobs))]
    return dict(zip(_JOB_INTS + _JOB_FLOATS + _RESULT_FLOATS, arrays, strict=True))


def blank_parts(jobs: int) -> dict[str, Any]:
    """The fields of a `State` on a plain machine that depend on neither the log nor the policy."""
    groups = ROOM // GROUP
    return {
        **_job_arrays(jobs),
        **_ABSENT_PARTS,
        "queue": Queue.zeros(ROOM, least_size=ints(groups), least_estimate=floats(groups), loose=ints(groups)),
        "releases": Releases.zeros(ROOM),
        "events": Events.zeros(ROOM),
        "interruptions": Interruptions.zeros(ROOM),
        "single": Batch.zeros(1, stop=1),
    }


def _log_arrays(workload: Workload) -> dict[str, Any]:
    return {
        "log_submit": workload.queued_at,
        "log_size": workload.size,
        "log_user": workload.log_user_number,
        "log_limit": workload.limit,
        "work": workload.replayed_runtime.copy(),
    }


def _machine_parts(workload: Workload, stages: PolicyStages) -> dict[str, Any]:
    if workload.machine is None:
        return {}
    from sim_engine.ledgers.building import machine_parts

    return machine_parts(workload, stages.backfill, stages.place or Placer())


def new_state(workload: Workload, stages: PolicyStages, effects: Mapping[str, Effect], seed: int) -> State:
    for number, effect in enumerate(effects.values()):
        effect.number = number
        effect.connect(effects)
    for stage in filter(None, stages):
        stage.prepare(workload)
        stage.connect(effects)
    state = State(
        now=workload.submit[0],
        began=workload.submit[0],
        origin=workload.queued_at[0],
        machine_size=workload.machine_size,
        free=workload.machine_size,
        policy_stream=stream(seed, "policy"),
        effects=tuple(effects.values()),
        estimator=stages.estimate,
        order=stages.order,
        selector=stages.backfill,
        **blank_parts(len(workload)) | _machine_parts(workload, stages),
        **_log_arrays(workload),
    )
    state.corrector = stages.correct or state.corrector
    if effects:
        state.has_effects, state.is_gated = True, any(effect.gates for effect in effects.values())
        state.progress = Progress.zeros(len(workload), pace=floats(len(workload) * (len(effects) + 1)))
        state.resizes = Resizes.zeros(ROOM)
    if controllers := tuple(stage for stage in stages if isinstance(stage, Controller)):
        state.controllers = controllers
    if stages.test_runs:
        state.tester = stages.test_runs
        if state.has_dependencies:
            state.dependencies.joined = ints(len(workload))
    parts: tuple[Any, ...] = (*effects.values(), *stages)
    if listeners := tuple(listener for part in parts if part for listener in part._listeners):
        listeners = tuple(sorted(listeners, key=lambda item: item in stages.backfill._listeners))  # it calls the others
        state._listeners, state.listeners = listeners, tuple(item for item in listeners if item.function)
    state._job_ids = workload.jobs["job_id"]
    if state.rerun_if_failed:
        state.dependencies.whole_work = state.work.copy()
    if state.origin < state.began:
        from sim_engine.replay.history import recall_history

        recall_history(state, workload)
    if state.has_ledger:
        ask(state, TICK, 0)
    return state


def extend_state(state: State, workload: Workload) -> None:
    """Switch to a longer workload that agrees with the old one on every job that has arrived."""
    stages = (state.estimator, state.order, state.selector, state.corrector, state.tester)
    if workload.machine or state.has_effects or any(stage.knows_every_job() for stage in stages):
        raise InputError("jobs cannot be added to a replay on a described machine, with effects, or with this policy.")
    added = len(workload) - len(state.log_submit)
    log = _log_arrays(workload)
    log["work"][: state.arrived] = state.work[: state.arrived]
    for name, array in log.items():
        setattr(state, name, array)
    for name in _JOB_INTS + _JOB_FLOATS + _RESULT_FLOATS:
        setattr(state, name, np.pad(getattr(state, name), (0, added)))
    state._job_ids = workload.jobs["job_id"]
