"""Tobit regression with an elastic net: y = max(floor, x . weights + normal noise), fitted to the latest examples.

Expectation maximisation replaces each censored y by what it is expected to hide, which leaves least squares.
"""

import math

from sim_engine.native import Block, Floats, compiled, floats, inlined

_SWEEPS = 100  # of coordinate descent per round
_SETTLED = 1e-7
_LEAST_SIGMA = 1e-6


class Tobit(Block):
    weights: Floats  # the first feature is 1, and its weight is not penalised
    sigma: float
    lasso: float  # the penalties on the weights, beside half the mean squared error
    ridge: float
    examples: Floats  # a ring; each is its features, its floor and y
    count: int  # of examples so far
    gram: Floats  # the sums of products of the features in the ring
    moments: Floats  # scratch: their sums with y


def new_tobit(features: int, memory: int, lasso: float, ridge: float) -> Tobit:
    examples = floats(memory * (features + 2))
    return Tobit.zeros(features, examples=examples, gram=floats(features**2), sigma=1, lasso=lasso, ridge=ridge)


@inlined
def _count_in(model: Tobit, at: int, sign: float) -> None:
    width, examples = len(model.weights), model.examples
    for row in range(width):
        for column in range(width):
            model.gram[row * width + column] += sign * examples[at + row] * examples[at + column]


@inlined
def add_example(model: Tobit, source: Floats, first: int, y: float) -> None:
    """`source` holds its features and floor, from `first` on."""
    stride = len(model.weights) + 2
    at = model.count * stride % len(model.examples)
    _count_in(model, at, -1.0)
    for place in range(stride - 1):
        model.examples[at + place] = source[first + place]
    model.examples[at + stride - 1] = y
    _count_in(model, at, 1.0)
    model.count += 1


@inlined
def latent(model: Tobit, source: Floats, first: int) -> float:
    total = 0.0
    for place in range(len(model.weights)):
        total += model.weights[place] * source[first + place]
    return total


@inlined
def _expect(model: Tobit, held: int) -> float:
    """Set `moments`, and return the expected sum of y squared."""
    width, examples, squares = len(model.weights), model.examples, 0.0
    for place in range(width):
        model.moments[place] = 0.0
    for at in range(0, held * (width + 2), width + 2):
        floor, y = examples[at + width], examples[at + width + 1]
        if y <= floor:
            mean = latent(model, examples, at)
            z = (floor - mean) / model.sigma
            mills = -z - 1 / z if z < -20 else math.sqrt(2 / math.pi) * math.exp(-z * z / 2) / math.erfc(-z / 2**0.5)
            y = mean - model.sigma * mills
            squares += model.sigma**2 * max(0.0, 1 - mills * (z + mills))
        squares += y * y
        for place in range(width):
            model.moments[place] += examples[at + place] * y
    return squares


@compiled
def improve(model: Tobit) -> None:
    """One round of expectation and maximisation."""
    weights, gram, width = model.weights, model.gram, len(model.weights)
    held = min(model.count, len(model.examples) // (width + 2))
    squares = _expect(model, held)
    for _ in range(_SWEEPS):
        moved = 0.0
        for row in range(width):
            own, penalised = gram[row * width + row], held * (row > 0)
            pull = model.moments[row] - latent(model, gram, row * width) + own * weights[row]
            shrunk = math.copysign(max(0.0, abs(pull) - model.lasso * penalised), pull)
            new = shrunk / (own + model.ridge * penalised) if own > 1e-9 else 0.0
            moved, weights[row] = max(moved, abs(new - weights[row])), new
        if moved < _SETTLED:
            break
    for row in range(width):
        squares += weights[row] * (latent(model, gram, row * width) - 2 * model.moments[row])
    model.sigma = max(_LEAST_SIGMA, math.sqrt(max(squares, 0.0) / held))
