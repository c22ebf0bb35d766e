"""A linear model that learns online by normalised adaptive gradients, whatever the scale of each feature."""

import math

from sim_engine.native import Block, Floats, compiled, floats


class LinearModel(Block):
    features: Floats  # set these, then call `predict` or `learn`
    weights: Floats
    largest: Floats  # per feature, the largest magnitude so far
    gradients: Floats  # per feature, the sum of squares so far
    norms: float  # the sum over examples of the squared features, each over its `largest`
    examples: int
    rate: float
    over: float  # the loss is over * error^2 above the truth, and -error below it


def new_linear(count: int, rate: float, over: float) -> LinearModel:
    return LinearModel(
        **{name: floats(count) for name in ("features", "weights", "largest", "gradients")}, rate=rate, over=over
    )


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
