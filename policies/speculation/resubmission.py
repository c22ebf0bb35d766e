"""Stopping a job at the end of its estimate, as if that were its request, and queueing it with a longer one."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from policies.parameters import NumberOrInf
from policies.registry import Role, register_stage
from policies.speculation.estimates import Speculation, from_checkpoint, request, time_to_save
from sim_engine.combinations.rules import Caution, Conflicts, Trait
from sim_engine.core.effects import requeue
from sim_engine.core.state import Batch, Corrector, Scorer, State, View
from sim_engine.native import Ints, address_of, cast, compiled
from sim_engine.workloads.workload import Workload


class Resubmit(Corrector):
    factor: float
    exempt: Ints  # per job: 1 if it is never stopped

    def prepare(self, workload: Workload) -> None:
        self.exempt = workload.on_demand.astype(np.int64)


@compiled
def _resubmit(stage: Resubmit, view: View, batch: Batch) -> int:
    state, job = cast(view, State), batch.job[0]
    asked, saved = view.estimate[job], state.progress.saved[job] if view.has_effects else 0.0
    batch.key[0] = 0.0  # a job that is let run is expected at its limit
    if stage.exempt[job] or asked >= view.limit[job]:
        return 0
    if state.estimator.is_sequence:
        plan = cast(state.estimator, Speculation)
        step = plan.step[job]
        if step + 1 == plan.stop[job] or plan.whole[job] <= plan.steps.milestone[step]:
            return 0
        left = state.work[job] = state.work[job] - time_to_save(plan, job)  # so that the checkpoint counts as lost
        plan.saved[job] = plan.steps.milestone[step] if plan.steps.saves[step] else plan.saved[job]
        plan.step[job] += 1
        work = from_checkpoint(plan, job, plan.whole[job]) if plan.programme.checkpoint < math.inf else left - saved
        requeue(state, job, left - work, min(request(plan, job), view.limit[job]))
        state.work[job] = work + time_to_save(plan, job)
    else:
        requeue(state, job, saved, min(stage.factor * asked, view.limit[job]))
    return 0


@compiled
def _latest_submit(stage: Scorer, view: View, batch: Batch) -> int:
    """A job that was stopped at the end of its request keeps that time as its planned end."""
    for at in range(batch.first, batch.stop):
        job = batch.job[at]
        stopped = view.ran_before[job] > 0 and view.planned_end[job] <= view.now
        batch.key[at] = view.planned_end[job] if stopped else view.submit[job]
    return 0


_RULES = (
    Conflicts("estimate=speculative", "that estimate chooses every request itself", "Remove this key.", key="factor"),
    Trait("planning with estimates"),
    Trait("requeued jobs"),
)
_NOTHING_RESUBMITTED = Caution(
    "order=latest-submit is fcfs here, since nothing is resubmitted without correct=resubmit",
    given="order=latest-submit",
    unless="requeued jobs",
)


@register_stage(Role.CORRECT, "resubmit", rules=_RULES)
def _new_resubmit(
    factor: Annotated[NumberOrInf, Field(ge=1.01), "Each request is this many times the last, up to the limit."] = 2.0,
) -> Resubmit:
    """Stop it, and queue it again with its next speculative request, or else with `factor` times its last."""
    return Resubmit(function=address_of(_resubmit), factor=factor, exempt=())


@register_stage(Role.ORDER, "latest-submit", rules=(Trait("ranking without estimates"), _NOTHING_RESUBMITTED))
def _new_latest_submit() -> Scorer:
    """First come, first served, but a resubmitted job goes to the back."""
    return Scorer(function=address_of(_latest_submit))
