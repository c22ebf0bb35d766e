"""What a file of weights says of itself, checked. Training checks its networks by the same rules."""

from typing import Annotated, Any, Literal

from pydantic import Field

from policies.learning.design import HORIZONS, Design
from policies.learning.observations import MAX_WINDOW, Sight
from policies.learning.weights import MAX_PARAMETERS
from sim_engine.base.documents import BadKeyError, Number, Section, Whole, lower_case, validate
from sim_engine.base.errors import InputError, excerpt

MAX_INPUTS = 1_000_000

NetworkName = Annotated[Literal["window", "kernel", "future"], lower_case]
ObservationName = Annotated[Literal["running", "nodes", "jobs", "resources", "history", "effects"], lower_case]
Widths = Annotated[tuple[Annotated[Whole, Field(ge=1, le=100_000)], ...], Field(min_length=1, max_length=16)]
Window = Annotated[Whole, Field(ge=2, le=MAX_WINDOW)]
Slots = Annotated[Whole, Field(ge=1, le=MAX_INPUTS)]
HorizonWeights = Annotated[tuple[Annotated[Number, Field(ge=0)], ...], Field(max_length=len(HORIZONS))]


class Header(Section):
    version: Whole
    """Of the format."""
    agent: str = Field(max_length=100)
    """The name of the agent that was trained."""
    network: NetworkName
    """How its layers are arranged, as in `Design`."""
    hidden: Widths
    """The widths of the layers."""
    pair_filter: bool
    """Whether it has DRAS's filter."""
    observation: ObservationName
    """What it sees."""
    window: Window
    """The most jobs on offer."""
    slots: Slots
    """How finely it sees the machine."""
    resources: tuple[str, ...] = Field(min_length=1)
    """Those that it sees, the processors first."""
    objectives: tuple[str, ...]
    """Its rewards if there are several, and else none."""
    horizon_weights: HorizonWeights
    """For the network `future`, one per horizon, and else none."""
    settings: dict[str, str | bool | int | float]
    """Those of the policy that it was trained in."""
    trained: dict[str, Any]
    """The workloads, rewards, seed and update that it comes from. Only people read it."""


def read_header(content: Any, known: int) -> Header:
    if isinstance(content, dict) and content.get("version") != known:
        raise InputError(f"it has version {excerpt(content.get('version'))}, and this schedlab reads {known}")
    return validate(Header, content)


def design_in(header: Header) -> Design:
    sight = Sight(header.observation, header.window, header.slots, header.resources)
    return checked(
        Design(header.network, header.hidden, sight, header.pair_filter, header.objectives, header.horizon_weights)
    )


def checked(design: Design) -> Design:
    predicts = design.network == "future"
    if design.pair_filter and (design.sight.observation != "nodes" or design.objectives or predicts):
        raise BadKeyError(("pair_filter",), "it needs the observation nodes and one reward. Set it to false.")
    if predicts and (design.sight.observation != "resources" or design.objectives):
        raise BadKeyError(("network",), "future needs the observation resources and one reward.")
    if len(design.horizon_weights) != len(HORIZONS) * predicts or (predicts and not any(design.horizon_weights)):
        raise BadKeyError(("horizon_weights",), f"the network future takes {len(HORIZONS)}, not all 0; others none.")
    if design.inputs > MAX_INPUTS or design.size > MAX_PARAMETERS:
        problem = f"the network has {design.inputs:,} inputs and {design.size:,} parameters"
        raise BadKeyError(("hidden",), f"{problem}; the most are {MAX_INPUTS:,} and {MAX_PARAMETERS:,}.")
    return design
