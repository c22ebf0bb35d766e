"""The shape of an agent's network, on which the compiled evaluation, the learners and stored weights agree.

All its parameters lie in one vector, in the order of `Design.shapes`.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from policies.learning.observations import MAX_INPUTS, ObservationSpec
from sim_engine.base.documents import BadKeyError, Number, Whole, lower_case

HORIZONS = (1, 2, 4, 8, 16, 32)  # how many steps ahead the network `future` predicts
HORIZON_WEIGHTS = (1, 0.5, 0.25, 0, 0, 0)  # the default weight of each horizon in a score
MAX_PARAMETERS = 50_000_000

NetworkName = Annotated[Literal["window", "kernel", "future"], lower_case]
Widths = Annotated[tuple[Annotated[Whole, Field(ge=1, le=100_000)], ...], Field(min_length=1, max_length=16)]
HorizonWeights = Annotated[tuple[Annotated[Number, Field(ge=0)], ...], Field(max_length=len(HORIZONS))]
Vector = NDArray[np.float32]
Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Design:
    """The values of `network` are:

    window   one stack of layers from the whole observation to a score per place
    kernel   one stack that scores each job from its row and the context
    future   stacks for the state, the use and the goal, joined, then heads that predict each resource's use
    """

    network: str
    hidden: tuple[int, ...]
    spec: ObservationSpec
    pair_filter: bool = False  # DRAS's: one filter merges each pair of inputs, and hidden layers have no bias
    objectives: tuple[str, ...] = ()  # if several, the context ends with a weight for each
    horizon_weights: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        predicts = self.network == "future"
        if self.pair_filter and (self.spec.observation != "nodes" or self.objectives or predicts):
            raise BadKeyError(("pair_filter",), "it needs the observation nodes and one reward. Set it to false.")
        if predicts and (self.spec.observation != "resources" or self.objectives):
            raise BadKeyError(("network",), "future needs the observation resources and one reward.")
        if predicts and (len(self.horizon_weights) != len(HORIZONS) or not any(self.horizon_weights)):
            raise BadKeyError(("horizon_weights",), f"give {len(HORIZONS)} weights, of which at least one is above 0.")
        if self.horizon_weights and not predicts:
            raise BadKeyError(("horizon_weights",), "only the network future has horizons.")
        if self.inputs > MAX_INPUTS or self.size > MAX_PARAMETERS:
            problem = f"the network has {self.inputs:,} inputs and {self.size:,} parameters"
            raise BadKeyError(("hidden",), f"{problem}; the most are {MAX_INPUTS:,} and {MAX_PARAMETERS:,}.")

    @property
    def per_job(self) -> int:
        """Inputs per job. Like `context`, they are counted after the pair filter."""
        return self.spec.per_job // 2 if self.pair_filter else self.spec.per_job

    @property
    def context(self) -> int:
        return (self.spec.context // 2 if self.pair_filter else self.spec.context) + len(self.objectives)

    @property
    def heads(self) -> int:
        """Outputs per place. A score is their sum, weighted as the objectives are."""
        return len(self.objectives) or 1

    @property
    def inputs(self) -> int:
        return self.spec.window * self.per_job + self.context

    @cached_property
    def stacks(self) -> dict[str, tuple[int, ...]]:
        """The widths in each stack of layers, that of its input first."""
        if self.network == "window":
            return {"scores": (self.inputs, *self.hidden, self.spec.window * self.heads)}
        if self.network == "kernel":
            return {"scores": (self.per_job + self.context, *self.hidden, self.heads)}
        resources, top = len(self.spec.resources), self.hidden[-1]
        side, outputs = (resources, *[-(-top // 4)] * 3), resources * len(HORIZONS)
        joint = top + 2 * side[-1]
        return {
            "state": (self.inputs - 2 * resources, *self.hidden),
            "use": side,
            "goal": side,
            "expectation": (joint, top, outputs),
            "action": (joint, top, self.spec.window * outputs),
        }

    @cached_property
    def shapes(self) -> Shapes:
        shapes: Shapes = {"filter.weight": (2,), "filter.bias": (1,)} if self.pair_filter else {}
        return shapes | shapes_of(self.stacks, hidden_bias=not self.pair_filter)

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes.values()))


def shapes_of(stacks: dict[str, tuple[int, ...]], hidden_bias: bool = True) -> Shapes:
    shapes: Shapes = {}
    for stack, widths in stacks.items():
        for layer, shape in enumerate(itertools.pairwise(widths)):
            shapes[f"{stack}.{layer}.weight"] = shape
            if hidden_bias or layer == len(widths) - 2:
                shapes[f"{stack}.{layer}.bias"] = shape[1:]
    return shapes


def split(vector: NDArray, shapes: Shapes) -> dict[str, NDArray]:
    """The parameters by name. JAX's arrays work too."""
    ends = itertools.accumulate(map(math.prod, shapes.values()))
    return {
        name: vector[end - math.prod(shape) : end].reshape(shape)
        for (name, shape), end in zip(shapes.items(), ends, strict=True)
    }
