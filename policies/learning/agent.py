"""The selector that answers `Choices` without leaving compiled code: by a network, by an order, or at random."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from policies.draws import AGENT_DRAWS
from policies.learning.choices import Choices, new_choices
from policies.learning.network import Network, new_network, no_network
from policies.learning.observations import ENCODINGS, MAX_WINDOW, Sight
from policies.learning.observer import Observer
from policies.learning.weights import Weights, open_weights
from policies.parameters import Parameter, shares_in
from policies.registry import STAGES, StageKind, register
from sim_engine.base.errors import InputError
from sim_engine.core.batches import score
from sim_engine.core.loop import NEED_DECISION, PASS_OVER
from sim_engine.core.state import Batch, Effect, Scorer, Selector, View
from sim_engine.native import Floats, Stage, address_of, call_stage, compiled, floats, inlined, ints
from sim_engine.streams import uniform
from sim_engine.workloads.workload import Workload


class Agent(Selector):
    choices: Choices
    observer: Observer  # absent if nothing looks
    network: Network
    teacher: Scorer  # if present, it picks in the network's place
    offer: Batch  # scratch for the teacher
    recorder: Stage  # `function(recorder, observer, choices, view)` is told of each pick; absent outside training
    epsilon: float  # the share of picks that are random
    samples: bool  # draw from the softmax of the scores, and do not take the highest
    draws: int

    _sight: Sight | None

    def prepare(self, workload: Workload) -> None:
        self.teacher.prepare(workload)
        if self._sight:
            self.observer = self._sight.observer(workload)
            self.observer.function = address_of(ENCODINGS[self._sight.observation].fill)

    def connect(self, effects: Mapping[str, Effect]) -> None:
        self.observer.connect(effects)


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
def _pick(agent: Agent, view: View) -> int:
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
        choices.answer = _pick(agent, view)
        if agent.recorder.function:
            call_stage(agent.recorder, agent.observer, choices, view)
    return PASS_OVER


def new_agent(
    window: int,
    starvation: float,
    sight: Sight | None = None,
    network: Network | None = None,
    teacher: Scorer | None = None,
    epsilon: float = 0.0,
    samples: bool = False,
) -> Agent:
    """With neither a network nor a teacher that has keys, it takes the first job on offer."""
    offer = Batch(job=ints(window), key=floats(window))
    agent = Agent(
        function=address_of(_act),
        choices=new_choices(window, starvation),
        observer=Observer(values=(), running=offer),
        network=network or no_network(),
        teacher=teacher or Scorer(),
        offer=offer,
        recorder=Stage(),
        epsilon=epsilon,
        samples=samples,
    )
    agent._sight = sight
    return agent


def _preference(weights: Weights, given: float | str) -> Sequence[float]:
    objectives = weights.design.objectives
    shares = np.ones(len(objectives)) if given == "even" else np.array(shares_in(given))
    if len(shares) != len(objectives):
        trained = f"{', '.join(objectives)}; give a share for each" if objectives else "one objective; leave it out"
        raise InputError(f"backfill.preference is {given}, but this {weights.agent} was trained for {trained}.")
    return (shares / shares.sum()).tolist()


def _trained(weights: str, starvation: float, preference: float | str, sample: bool) -> Agent:
    found = open_weights(weights)
    sight, network = found.design.sight, new_network(found.design, found.vector, tuple(_preference(found, preference)))
    return new_agent(sight.window, starvation, sight, network, samples=sample)


def _random(window: int, starvation: float) -> Agent:
    return new_agent(window, starvation, epsilon=1.0)


_STARVATION = Parameter(
    "starvation",
    "duration",
    math.inf,
    meaning="The guard: a job on offer that has waited this long is picked without asking.",
)

register(
    STAGES["backfill"],
    StageKind(
        "agent",
        "EASY in which trained `weights` pick each job to start, reserve or backfill.",
        (
            Parameter(
                "weights",
                "weights",
                None,
                meaning="The [file](../training.md#weights-as-a-policy). It brings its own guard and other stages.",
            ),
            _STARVATION,
            Parameter(
                "preference",
                "shares",
                "even",
                meaning="With several rewards: a weight for each, as `0.2,0.8`, or the first one's share of two.",
            ),
            Parameter(
                "sample", "bool", False, meaning="Draw from the softmax of the scores, and do not take the highest."
            ),
        ),
        _trained,
        __file__,
    ),
)
register(
    STAGES["backfill"],
    StageKind(
        "random",
        "EASY in which each of those picks is drawn evenly from the first `window` jobs on offer.",
        (Parameter("window", "int", 50, minimum=1, maximum=MAX_WINDOW, meaning="The most jobs on offer."), _STARVATION),
        _random,
        __file__,
    ),
)
