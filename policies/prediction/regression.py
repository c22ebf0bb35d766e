"""After Gaussier, Glesser, Reis and Trystram (SC 2015): online regression with an asymmetric loss."""

import math
from typing import Annotated

from pydantic import Field

from policies.prediction.predictor import NEEDS_USERS, ByRequest, Predictor, earlier, known, next_finished
from policies.registry import Role, register_stage
from sim_engine.base.documents import Number
from sim_engine.base.units import DAY, WEEK
from sim_engine.core.jobs import end_of, run_time
from sim_engine.core.state import Batch, View
from sim_engine.native import Block, Floats, address_of, compiled, floats, inlined
from sim_engine.workloads.workload import Workload

FEATURES = 19  # the first is 1, so that their products hold the linear terms too

_RUN_TIMES, _SIZES, _LAST_END, _TOTALS = range(4)


class LinearModel(Block):
    """It learns online by normalised adaptive gradients, whatever the scale of each feature."""

    features: Floats  # set these, then call `predict` or `learn`
    weights: Floats
    largest: Floats  # per feature, the largest magnitude so far
    gradients: Floats  # per feature, the sum of squares so far
    norms: float  # the sum over examples of the squared features, each over its `largest`
    examples: int
    rate: float
    over: float  # the loss is over * error^2 above the truth, and -error below it


@compiled
def predict(model: LinearModel) -> float:
    total = 0.0
    for at in range(len(model.weights)):
        total += model.weights[at] * model.features[at]
    return total


@compiled
def learn(model: LinearModel, truth: float, weight: float) -> None:
    features, weights, largest, gradients = model.features, model.weights, model.largest, model.gradients
    for at in range(len(weights)):
        if abs(features[at]) > largest[at]:
            weights[at] *= largest[at] / abs(features[at])
            largest[at] = abs(features[at])
        if features[at]:
            model.norms += (features[at] / largest[at]) ** 2
    model.examples += 1
    error = predict(model) - truth
    slope = weight * (2 * model.over * error if error >= 0 else -1.0)
    step = model.rate * math.sqrt(model.examples / model.norms)
    for at in range(len(weights)):
        gradient = slope * features[at]
        gradients[at] += gradient * gradient
        weights[at] -= step * gradient / (largest[at] * math.sqrt(gradients[at])) if gradient else 0.0


class Regression(Predictor):
    model: LinearModel  # on all products of two features
    features: Floats  # per job, as on its arrival
    totals: Floats  # per user, over finished jobs

    def prepare(self, workload: Workload) -> None:
        super().prepare(workload)
        self.features, self.totals = floats(FEATURES * len(workload)), floats(_TOTALS * len(self.finished))


@compiled
def _describe(stage: Regression, view: View, job: int) -> None:
    values, at, user, count = stage.features, FEATURES * job, stage.user[job], known(stage, job)
    limit, size, totals = view.limit[job], view.size[job], _TOTALS * user
    values[at], values[at + 1], values[at + 2] = 1.0, limit, size
    for back in range(3):
        values[at + 3 + back] = min(limit, earlier(stage, job, back)) if back < count else limit
    values[at + 6] = (values[at + 3] + values[at + 4]) / 2
    values[at + 7] = (values[at + 3] + values[at + 4] + values[at + 5]) / 3
    if count:
        values[at + 8] = stage.totals[totals + _RUN_TIMES] / count
        values[at + 9] = size * count / stage.totals[totals + _SIZES]
        values[at + 10] = view.now - stage.totals[totals + _LAST_END]
    for place in range(view.running_count):
        other = view.running[place]
        if stage.user[other] == user:
            values[at + 11] += 1
            values[at + 12] += view.size[other]
            values[at + 13] += view.now - view.start[other]
            values[at + 14] = max(values[at + 14], view.now - view.start[other])
    angle = 2 * math.pi * ((view.now - view.origin) % WEEK)
    values[at + 15], values[at + 16] = math.cos(angle / DAY), math.sin(angle / DAY)
    values[at + 17], values[at + 18] = math.cos(angle / WEEK), math.sin(angle / WEEK)


@inlined
def _load(stage: Regression, job: int) -> None:
    values, products, at = stage.features, stage.model.features, 0
    for first in range(FEATURES * job, FEATURES * (job + 1)):
        for second in range(first, FEATURES * (job + 1)):
            products[at] = values[first] * values[second]
            at += 1


@compiled
def _predict(stage: Regression, view: View, batch: Batch) -> int:
    job = next_finished(stage, view)
    while job >= 0:
        seconds, totals = run_time(view, job), _TOTALS * stage.user[job]
        stage.totals[totals + _RUN_TIMES] += seconds
        stage.totals[totals + _SIZES] += view.size[job]
        stage.totals[totals + _LAST_END] = end_of(view, job)
        _load(stage, job)
        learn(stage.model, seconds, 1 + math.log(1 + view.size[job] * seconds))
        job = next_finished(stage, view)
    job = batch.job[0]
    batch.key[0] = view.limit[job]
    if stage.user[job] >= 0:
        _describe(stage, view, job)
        _load(stage, job)
        if stage.model.examples:
            batch.key[0] = min(view.limit[job], max(1.0, abs(predict(stage.model))))
    return 0


@register_stage(Role.ESTIMATE, "regression", rules=(NEEDS_USERS,))
def _new_regression(
    rate: Annotated[Number, Field(ge=0, le=1e9), "The learning rate."] = 1000.0,
    over: Annotated[Number, Field(ge=0, le=1e9), "The loss of an overestimate, per second squared."] = 0.001,
    by_request: ByRequest = False,
) -> Regression:
    """Online regression on the user's history. The loss is `over` * error^2 above the truth, and the error below."""
    model = LinearModel.zeros(FEATURES * (FEATURES + 1) // 2, rate=rate, over=over)
    return Regression.zeros(0, function=address_of(_predict), by_request=by_request, model=model)
