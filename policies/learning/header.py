"""The header of a file of weights, and the limits on a network, which also apply in training."""

from typing import Annotated, Any, Literal

from pydantic import Field

from policies.learning.design import HORIZONS, Design
from policies.learning.observations import MAX_WINDOW, ObservationSpec
from sim_engine.base.documents import BadKeyError, Number, Section, Whole, lower_case

MAX_INPUTS = 1_000_000
MAX_PARAMETERS = 50_000_000

NetworkName = Annotated[Literal["window", "kernel", "future"], lower_case]
ObservationName = Annotated[Literal["running", "nodes", "jobs", "resources", "history", "effects"], lower_case]
Widths = Annotated[tuple[Annotated[Whole, Field(ge=1, le=100_000)], ...], Field(min_length=1, max_length=16)]
WindowSize = Annotated[Whole, Field(ge=2, le=MAX_WINDOW)]
Slots = Annotated[Whole, Field(ge=1, le=MAX_INPUTS)]
HorizonWeights = Annotated[tuple[Annotated[Number, Field(ge=0)], ...], Field(max_length=len(HORIZONS))]


class WeightsHeader(Section):
    version: Whole
    """The version of the format."""
    agent: str = Field(max_length=100)
    """The name of the agent that was trained."""
    network: NetworkName
    hidden: Widths
    pair_filter: bool
    observation: ObservationName
    window: WindowSize
    slots: Slots
    resources: tuple[str, ...] = Field(min_length=1)
    objectives: tuple[str, ...]
    horizon_weights: HorizonWeights
    settings: dict[str, str | bool | int | float]
    """The settings of the policy in which the agent was trained."""
    trained: dict[str, Any]
    """The workloads, rewards, seed and update that the weights come from. Only people read this."""

    def design(self) -> Design:
        """The network that the other keys describe. They are the fields of `Design` and `ObservationSpec`."""
        spec = ObservationSpec(self.observation, self.window, self.slots, self.resources)
        design = Design(self.network, self.hidden, spec, self.pair_filter, self.objectives, self.horizon_weights)
        return check_design(design)


def check_design(design: Design) -> Design:
    predicts = design.network == "future"
    if design.pair_filter and (design.spec.observation != "nodes" or design.objectives or predicts):
        raise BadKeyError(("pair_filter",), "it needs the observation nodes and one reward. Set it to false.")
    if predicts and (design.spec.observation != "resources" or design.objectives):
        raise BadKeyError(("network",), "future needs the observation resources and one reward.")
    if predicts and (len(design.horizon_weights) != len(HORIZONS) or not any(design.horizon_weights)):
        raise BadKeyError(("horizon_weights",), f"give {len(HORIZONS)} weights, of which at least one is above 0.")
    if design.horizon_weights and not predicts:
        raise BadKeyError(("horizon_weights",), "only the network future has horizons.")
    if design.inputs > MAX_INPUTS or design.size > MAX_PARAMETERS:
        problem = f"the network has {design.inputs:,} inputs and {design.size:,} parameters"
        raise BadKeyError(("hidden",), f"{problem}; the most are {MAX_INPUTS:,} and {MAX_PARAMETERS:,}.")
    return design
