"""The selector that answers `Choices` without leaving compiled code: by a network, by an order, or at random."""

import math
import os
from numbers import Real
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from policies.common.draws import AGENT_DRAWS
from policies.learning.network import CompiledNetwork, new_network
from policies.learning.observations import MAX_WINDOW, ObservationSpec
from policies.learning.observing import Horizon, Observing, Starvation, effects_rules
from policies.learning.weights import open_weights, path_in
from policies.parameters import ValueKind
from policies.registry import Role, register_stage
from sim_engine.base.documents import Whole
from sim_engine.base.errors import InputError
from sim_engine.base.units import LARGEST, SMALLEST
from sim_engine.combinations.rules import Combination, Part
from sim_engine.core.batches import score
from sim_engine.core.loop import NEED_DECISION, PASS_OVER
from sim_engine.core.state import Batch, Scorer, View
from sim_engine.native import Floats, Stage, address_of, call_stage, compiled, inlined
from sim_engine.streams import uniform
from sim_engine.workloads.workload import Workload


class Agent(Observing):
    network: CompiledNetwork
    teacher: Scorer  # if present, this order chooses instead of the network
    offer: Batch  # scratch for the teacher
    recorder: Stage  # `function(recorder, observer, choices, view)` is called at each action; absent outside training
    epsilon: float  # the share of actions that are random
    samples: bool  # sample from the softmax of the scores instead of taking the highest
    draws: int

    def prepare(self, workload: Workload) -> None:
        self.teacher.prepare(workload)
        super().prepare(workload)


@inlined
def _draw(agent: Agent, view: View) -> float:
    agent.draws += 1
    return uniform(view.policy_stream, AGENT_DRAWS + agent.draws)


@inlined
def _highest(scores: Floats, count: int, sign: float) -> int:
    best = 0
    for place in range(1, count):
        best = place if sign * scores[place] > sign * scores[best] else best
    return best


@inlined
def _softmax_place(scores: Floats, count: int, draw: float) -> int:
    """The place that a uniform draw selects. The scores are overwritten."""
    top, total = scores[_highest(scores, count, 1.0)], 0.0
    for place in range(count):
        total += math.exp(scores[place] - top)
        scores[place] = total
    place = 0
    while place < count - 1 and scores[place] <= draw * total:
        place += 1
    return place


@inlined
def _choose_action(agent: Agent, view: View) -> int:
    choices, count = agent.choices, agent.choices.offered
    if agent.epsilon and _draw(agent, view) < agent.epsilon:
        return int(_draw(agent, view) * count)
    if agent.teacher.function:
        agent.offer.stop = count
        for place in range(count):
            agent.offer.job[place] = choices.offer[place]
        score(agent.teacher, view, agent.offer)
        return _highest(agent.offer.key, count, -1.0)
    if not agent.network.function:
        return 0
    call_stage(agent.network, agent.observer, count)
    if agent.samples:
        return _softmax_place(agent.network.scores, count, _draw(agent, view))
    return _highest(agent.network.scores, count, 1.0)


@compiled
def _act(agent: Agent, view: View) -> int:
    choices = agent.choices
    while call_stage(choices, view) == NEED_DECISION:
        if agent.observer.function:
            call_stage(agent.observer, choices, view)
        choices.action = _choose_action(agent, view)
        if agent.recorder.function:
            call_stage(agent.recorder, agent.observer, choices, view)
    return PASS_OVER


def new_agent(window: int, starvation: float, horizon: float, spec: ObservationSpec | None = None) -> Agent:
    """An agent that takes the first job in the window, until it is given a `network`, a `teacher` or an `epsilon`."""
    agent = Agent.over(
        window,
        starvation,
        horizon,
        function=address_of(_act),
        network=CompiledNetwork.zeros(0),
        teacher=Scorer(),
        offer=Batch.zeros(window),
        recorder=Stage(),
    )
    agent._spec = spec
    return agent


def _shares_in(value: Any) -> list[float]:
    """The weights of objectives, from a list, from text with commas, or from the share of the first of two."""
    try:
        shares = [float(item) for item in (value if isinstance(value, list | tuple) else str(value).split(","))]
    except (TypeError, OverflowError) as error:
        raise ValueError from error
    if len(shares) == 1:
        shares.append(1 - shares[0])
    if not any(shares) or not all(share == 0 or SMALLEST <= share <= LARGEST for share in shares):
        raise ValueError
    return shares


def _as_preference(value: Any) -> Any:
    if isinstance(value, str) and value == "even":
        return value
    return _shares_in(value)[0] if isinstance(value, Real) else ",".join(map(repr, _shares_in(value)))


WeightsPath = Annotated[
    str,
    Field(strict=True),
    ValueKind("weights", "the path of trained weights"),
    BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value),
    "The [weights](../guide/training.md#use-the-weights-as-a-policy). They also set `starvation`, `horizon` and the "
    "other stages.",
]
Preference = Annotated[
    Any,
    ValueKind("shares", "even, a share from 0 to 1 for the first of two objectives, or a list with a weight for each"),
    BeforeValidator(_as_preference),
    "For an agent with several rewards: a weight for each, as in `0.2,0.8`, or the share of the first of two.",
]


def _weights_observing_effects(own: Part, _: Combination) -> str | None:
    return path_in(own["weights"]) if open_weights(own["weights"]).design.spec.observation == "effects" else None


@register_stage(Role.BACKFILL, "agent", rules=effects_rules(_weights_observing_effects))
def _trained_agent(
    weights: WeightsPath,
    starvation: Starvation = math.inf,
    preference: Preference = "even",
    sample: Annotated[bool, "Sample from the softmax of the scores instead of taking the highest."] = False,
    horizon: Horizon = math.inf,
) -> Agent:
    """EASY in which trained `weights` choose each job to start, reserve or backfill."""
    found = open_weights(weights)
    found.check_features(path_in(weights))
    spec, objectives = found.design.spec, found.design.objectives
    shares = np.ones(len(objectives)) if preference == "even" else np.array(_shares_in(preference))
    if len(shares) != len(objectives):
        trained = f"{', '.join(objectives)}; give a share for each" if objectives else "one objective; leave it out"
        raise InputError(f"backfill.preference is {preference}, but this {found.agent} was trained for {trained}.")
    agent = new_agent(spec.window, starvation, horizon, spec)
    agent.network, agent.samples = new_network(found.design, found.vector, tuple(shares / shares.sum())), sample
    return agent


@register_stage(Role.BACKFILL, "random")
def _random_agent(
    window: Annotated[Whole, Field(ge=1, le=MAX_WINDOW), "The most jobs that it chooses among."] = 50,
    starvation: Starvation = math.inf,
    horizon: Horizon = math.inf,
) -> Agent:
    """EASY in which each job to start, reserve or backfill is drawn uniformly from the first `window` candidates."""
    agent = new_agent(window, starvation, horizon)
    agent.epsilon = 1.0
    return agent
