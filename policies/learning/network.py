"""A network inside the compiled loop: a list of layers that read and write one array."""

import functools
import math

import numpy as np

from policies.learning.design import Design, Vector, split
from policies.learning.observations.observer import Observer
from sim_engine.native import Floats, Ints, Stage, address_of, compiled, floats
from sim_engine.native.vectors import LANES, add_product

# A layer's entries in `CompiledNetwork.layers`. MATRIX is an index into `matrices`, other indices are into `memory`.
SOURCE, INPUTS, TARGET, OUTPUTS, BIAS, MATRIX, RECTIFIED = range(7)
_ENTRIES = 7


class CompiledNetwork(Stage):
    """`function(network, observer, offered)` sets the first `offered` of `scores`."""

    scores: Floats
    memory: Floats  # the inputs, then each layer's bias and outputs
    matrices: Floats  # each in strips of LANES outputs
    layers: Ints
    shared: int  # layers that run once; the others run per job, the first of them on that job's row
    per_job: int
    context: int  # where the context begins in the inputs
    output: int  # where the last layer writes
    pair_filter: Floats  # two weights and a bias, if there is one
    heads: int  # resources or objectives, if a place has outputs for each, by horizon
    goal: int  # where the weights of the heads begin in the inputs
    horizon_weights: Floats


@compiled
def _run(network: CompiledNetwork, first: int, stop: int, shift: int) -> None:
    layers, memory = network.layers, network.memory
    for at in range(first * _ENTRIES, stop * _ENTRIES, _ENTRIES):
        source, inputs, target = layers[at + SOURCE] + shift, layers[at + INPUTS], layers[at + TARGET]
        floor = 0.0 if layers[at + RECTIFIED] else -math.inf
        for lane in range(0, layers[at + OUTPUTS], LANES):
            strip = layers[at + MATRIX] + lane * inputs
            add_product(memory, target + lane, layers[at + BIAS] + lane, source, inputs, network.matrices, strip, floor)
        shift = 0


@compiled
def evaluate(network: CompiledNetwork, observer: Observer, offered: int) -> int:
    observation = observer.values
    memory, pair, layers = network.memory, network.pair_filter, len(network.layers) // _ENTRIES
    if len(pair):
        for at in range(len(observation) // 2):
            memory[at] = pair[0] * observation[2 * at] + pair[1] * observation[2 * at + 1] + pair[2]
    else:
        by_job = network.shared < layers  # then the empty places are never read
        for at in range(offered * network.per_job if by_job else network.context):
            memory[at] = observation[at]
        for at in range(network.context, len(observation)):
            memory[at] = observation[at]
    _run(network, 0, network.shared, 0)
    for place in range(offered):
        score, at = 0.0, network.output
        if network.shared < layers:
            _run(network, network.shared, layers, place * network.per_job)
        else:
            at += place * max(1, network.heads) * len(network.horizon_weights)
        for head in range(network.heads):
            for horizon in range(len(network.horizon_weights)):
                score += memory[network.goal + head] * network.horizon_weights[horizon] * memory[at]
                at += 1
        network.scores[place] = score if network.heads else memory[at]
    return 0


class _LayerPlan:
    """The arrays of a design's `CompiledNetwork`, with numbers in place of parameters: from 1 on, or 0 for a zero."""

    def __init__(self, design: Design) -> None:
        self._stacks, self._numbers = design.stacks, split(np.arange(1, design.size + 1), design.shapes)
        self._layers: list[list[int]] = []
        self._memory = [np.zeros(design.inputs, np.int64)]
        self._matrices: list[Ints] = []
        if design.network == "kernel":  # the context's part of the first layer is the same for every job
            matrix, rows = self._numbers["scores.0.weight"], design.per_job
            common = self._layer(design.inputs - design.context, matrix[rows:], self._bias("scores.0"), False)
            self._stack("scores", self._layer(0, matrix[:rows], common, True), first=1)
        elif design.network == "window":
            self._stack("scores", 0)
        else:  # the expectation is the same for every place, so choosing does without it
            source, target = 0, (joint := self._room(design.stacks["action"][0]))
            for name in ("state", "use", "goal"):  # in rising places, since a last strip spills over
                self._stack(name, source, target=target)
                source, target = source + design.stacks[name][0], target + design.stacks[name][-1]
            self._stack("action", joint)
        self.shared = 1 if design.network == "kernel" else len(self._layers)
        self.layers = np.ravel(self._layers)
        self.memory, self.matrices = np.concatenate(self._memory), np.concatenate(self._matrices)
        del self._numbers, self._memory, self._matrices  # they are as large as the network

    def _room(self, length: int, content: Ints | None = None) -> int:
        """Reserve memory, with enough to spare for a whole last strip."""
        piece = np.zeros(length + LANES, np.int64)
        piece[:length] = 0 if content is None else content
        self._memory.append(piece)
        return sum(map(len, self._memory[:-1]))

    def _bias(self, name: str) -> int:
        return self._room(self._numbers[f"{name}.weight"].shape[1], self._numbers.get(f"{name}.bias"))

    def _layer(self, source: int, matrix: Ints, bias: int, rectified: bool, target: int | None = None) -> int:
        inputs, outputs = matrix.shape
        padded = np.pad(matrix, ((0, 0), (0, -outputs % LANES)))
        target = self._room(outputs) if target is None else target
        self._layers.append([source, inputs, target, outputs, bias, sum(map(len, self._matrices)), rectified])
        self._matrices.append(padded.reshape(inputs, padded.shape[1] // LANES, LANES).transpose(1, 0, 2).ravel())
        return target

    def _stack(self, name: str, source: int, first: int = 0, target: int | None = None) -> None:
        """A stack with a `target` feeds others, so its last layer is rectified too."""
        last = len(self._stacks[name]) - 2
        for layer in range(first, last + 1):
            matrix, bias = self._numbers[f"{name}.{layer}.weight"], self._bias(f"{name}.{layer}")
            rectified = layer < last or target is not None
            source = self._layer(source, matrix, bias, rectified, target if layer == last else None)


_plan_for = functools.lru_cache(maxsize=32)(_LayerPlan)


def new_network(design: Design, vector: Vector, preference: tuple[float, ...] = ()) -> CompiledNetwork:
    plan, numbers = _plan_for(design), np.concatenate([[0.0], vector])
    memory, matrices = numbers[plan.memory], numbers[plan.matrices]
    memory[design.inputs - len(design.objectives) : design.inputs] = preference
    matrices.flags.writeable = False  # copies of a run share it
    heads = len(design.spec.resources if design.network == "future" else design.objectives)
    return CompiledNetwork(
        function=address_of(evaluate),
        scores=floats(design.spec.window),
        memory=memory,
        matrices=matrices,
        layers=plan.layers,
        shared=plan.shared,
        per_job=design.per_job,
        context=design.inputs - design.context,
        output=plan.layers[TARGET - _ENTRIES],
        pair_filter=vector[:3] if design.pair_filter else (),
        heads=heads,
        goal=design.inputs - heads,
        horizon_weights=design.horizon_weights or (1.0,),
    )
