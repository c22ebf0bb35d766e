"""After TRIP (Fan and others, Cluster 2017): Tobit regression, censored at the shortest run of similar jobs."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from policies.prediction.predictor import NEEDS_USERS, RECENT, ByRequest, Predictor, earlier, known, next_finished
from policies.prediction.tobit import Tobit, add_example, improve, latent, new_tobit
from policies.registry import Role, register_stage
from sim_engine.base.documents import Number, Share, Whole
from sim_engine.core.jobs import run_time
from sim_engine.core.state import Batch, View
from sim_engine.native import Floats, Ints, address_of, compiled, floats, inlined
from sim_engine.workloads.arrays import groups
from sim_engine.workloads.workload import Workload

FEATURES = 10  # run times among them are shares of the job's limit, as is the prediction

_STRIDE = FEATURES + 1  # with the floor
_EVERY = 64  # examples between rounds of fitting
_ACCURACIES, _BEST, _LONGEST, _RUN_TIMES, _SHORTEST, _TOTALS = range(6)


class Trip(Predictor):
    model: Tobit
    least_jobs: int
    accurate: float
    features: Floats  # per job, as on its arrival; 0 if it had too little history
    totals: Floats  # per group of similar jobs, over the finished ones

    def users_of(self, workload: Workload) -> Ints:
        """Jobs are similar if they agree in user, account and program, as far as the log has those."""
        numbers = groups(workload.user_number, workload.texts("account")[1], workload.texts("executable")[1])
        return np.where(workload.user_number < 0, -1, numbers)

    def prepare(self, workload: Workload) -> None:
        super().prepare(workload)
        self.features = floats(_STRIDE * len(workload))
        self.totals = np.tile([0, 0, 0, 0, math.inf], len(self.finished))


@inlined
def _lower_quartile(stage: Trip, job: int) -> float:
    """Of the latest run times: the shortest that a quarter of them do not exceed."""
    count, best = min(known(stage, job), RECENT), math.inf
    for one in range(count):
        below = 0
        for other in range(count):
            below += earlier(stage, job, other) <= earlier(stage, job, one)
        best = min(best, earlier(stage, job, one)) if 4 * below >= count else best
    return best


@inlined
def _describe(stage: Trip, view: View, job: int) -> None:
    values, at, count, limit = stage.features, _STRIDE * job, known(stage, job), view.limit[job]
    totals, own = stage.totals, _TOTALS * stage.user[job]
    values[at + 1], values[at + 2] = earlier(stage, job, 0), earlier(stage, job, 1)
    values[at + 3], values[at + 4] = totals[own + _LONGEST], totals[own + _RUN_TIMES] / count
    values[at + 5], values[at + FEATURES] = _lower_quartile(stage, job), totals[own + _SHORTEST]
    for place in range(at + 1, at + _STRIDE):
        values[place] = min(1.0, values[place] / limit)
    values[at], values[at + 6], values[at + 7] = 1.0, totals[own + _ACCURACIES] / count, totals[own + _BEST]
    values[at + 8], values[at + 9] = math.log10(limit / 3600), math.log10(view.size[job])


@compiled
def _predict(stage: Trip, view: View, batch: Batch) -> int:
    totals, model, job = stage.totals, stage.model, next_finished(stage, view)
    while job >= 0:
        seconds, own = run_time(view, job), _TOTALS * stage.user[job]
        share = min(1.0, seconds / view.limit[job])
        totals[own + _ACCURACIES] += share
        totals[own + _RUN_TIMES] += seconds
        totals[own + _BEST] = max(totals[own + _BEST], share)
        totals[own + _LONGEST] = max(totals[own + _LONGEST], seconds)
        totals[own + _SHORTEST] = min(totals[own + _SHORTEST], seconds)
        if stage.features[_STRIDE * job]:
            add_example(model, stage.features, _STRIDE * job, share)
            if model.count % _EVERY == 0:
                improve(model)
        job = next_finished(stage, view)
    job = batch.job[0]
    batch.key[0], at = view.limit[job], _STRIDE * job
    if known(stage, job) >= stage.least_jobs:
        _describe(stage, view, job)
        if model.count >= _EVERY and stage.features[at + 6] < stage.accurate:
            batch.key[0] *= min(1.0, max(stage.features[at + FEATURES], latent(model, stage.features, at)))
    return 0


@register_stage(Role.ESTIMATE, "trip", rules=(NEEDS_USERS,))
def _new_trip(
    least_jobs: Annotated[Whole, Field(ge=2), "How many similar jobs must have finished before it predicts."] = 3,
    accurate: Annotated[Share, "The limit is kept if similar jobs have used this share of their limits."] = 0.8,
    lasso: Annotated[Number, Field(ge=0, le=1e6), "The penalty on the absolute values of the weights."] = 1e-4,
    ridge: Annotated[Number, Field(ge=0, le=1e6), "The penalty on the squares of the weights."] = 1e-3,
    memory: Annotated[Whole, Field(ge=_EVERY, le=1_000_000), "How many of the latest jobs it is fitted to."] = 2000,
    by_request: ByRequest = False,
) -> Trip:
    """Tobit regression on similar jobs. It keeps the limit if too few have finished, or their limits were accurate."""
    fields = {"least_jobs": least_jobs, "accurate": accurate, "model": new_tobit(FEATURES, memory, lasso, ridge)}
    return Trip.zeros(0, function=address_of(_predict), by_request=by_request, **fields)
