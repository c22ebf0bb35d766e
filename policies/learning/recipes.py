"""Every hyperparameter of training, checked."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from policies.demands import PROCESSORS
from policies.learning.defaults import AGENTS, ALGORITHMS, COMMON
from policies.learning.design import Design
from policies.learning.header import HorizonWeights, NetworkName, ObservationName, Slots, Widths, Window, checked
from policies.learning.observations import Sight
from policies.learning.rewards import check_reward
from policies.policy import flatten
from sim_engine.base.documents import BadKeyError, Number, Seconds, Section, Share, Whole, listed, lower_case
from sim_engine.base.errors import excerpt, suggest

MAX_UPDATE_JOBS = 100_000_000
MAX_NOISE = 500_000_000  # numbers in the perturbations of one update

_OWN_KEYS = {key for keys in ALGORITHMS.values() for key in keys}


def _commas(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value if isinstance(value, list | tuple) else [value]


Count = Annotated[Whole, Field(ge=1, le=1_000_000)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]


class Recipe(Section):
    """How one agent is trained. The keys of other algorithms than its own keep their zeros, and may not be given."""

    name: Annotated[str, lower_case]
    """The [agent](../agents.md) whose defaults the other keys have."""
    algorithm: Annotated[Literal["pg", "a2c", "ppo", "dql", "dfp", "es"], lower_case]
    """REINFORCE, advantage actor-critic, PPO, deep Q-learning, direct future prediction or evolution strategies. A key
    of another algorithm is refused."""

    network: NetworkName
    """`window`: layers from the whole observation to a score per place. `kernel`: the same layers score each job from
    its row and the context. `future`: MRSch's."""
    hidden: Annotated[Widths, BeforeValidator(_commas)]
    """The widths of the layers, also as text such as `32,16`."""
    pair_filter: bool = False
    """DRAS's shared filter over each pair of inputs, and hidden layers without bias. It needs the observation `nodes`
    and one reward."""
    observation: ObservationName
    """[What the agent sees](../learning.md#observations)."""
    window: Window
    """The most jobs on offer."""
    slots: Slots = 32
    """Running jobs in the observation `running`, and rows per resource in `nodes` and `resources`, each an equal share
    of the machine."""

    reward: Annotated[
        tuple[Annotated[str, lower_case, AfterValidator(check_reward)], ...], listed, Field(min_length=1, max_length=8)
    ]
    """[What a pick earns](../learning.md#rewards). With several, the network is conditioned on their weights."""
    settings: Annotated[
        dict[str, str | bool | int | float],
        BeforeValidator(lambda value: flatten(value) if isinstance(value, Mapping) else value),
    ] = Field(default_factory=dict)
    """The policy's stages other than `backfill`. The weights keep them."""
    starvation: Seconds | None = None
    """The guard: a job on offer that has waited this long is picked without asking. The weights keep it. Absent, there
    is none."""
    penalty: NonNegative
    """What breaking the study's `constraints` costs in [fitness](../training.md#episodes-and-fitness)."""

    updates: Annotated[Whole, Field(ge=0, le=1_000_000)]
    """Of the network, not counting those of imitation."""
    episodes: Annotated[Whole, Field(ge=1, le=100_000)]
    """Per update. For `es`, each is played by two opposite perturbations."""
    episode_jobs: Annotated[Whole, Field(ge=2)]
    """Jobs per episode."""
    validations: Count = 15
    """How often the network is judged on the validation period, evenly spaced."""
    learning_rate: Positive
    """Of Adam, at the first update."""
    final_rate: Share = 0.2
    """The share of the learning rates that is left at the last update. They fall linearly."""
    imitate: str | None = None
    """An [order](policies.md#order) whose picks are learned first. Absent, learning begins from random weights."""
    imitation_updates: Count = 20
    """Updates spent on `imitate`."""
    curriculum: bool = False
    """DRAS's: 9% of the updates on sampled jobs with Poisson arrivals, 9% on the log, and 82% on [fitted
    workloads](../workloads.md#fitted-workloads)."""
    filtering: Share = 0
    """RLScheduler's: this first share of the updates sees only episodes whose slowdown under `sjf` lies from the median
    to twice the mean."""

    discount: Share = 0
    """For `pg`, `a2c`, `ppo` and `dql`: a reward counts this many times as much for each pick that it lies ahead."""
    horizon: Seconds = 0
    """For `pg`, `a2c`, `ppo` and `dql`: a reward counts 1/e as much for each such span of simulated time that it lies
    ahead; 0 for no such discount."""
    repeats: Annotated[Whole, Field(ge=0, le=1000)] = 0
    """For `pg`, `a2c` and `ppo`: plays of each episode. Each is paid a metric less what the others were paid at the
    same time."""
    accrue: bool = False
    """For `pg`, `a2c`, `ppo` and `dql`: pay mean wait, response or slowdown as the jobs run it up, and an effect's
    costs as they arise, and not all at the end."""
    entropy: NonNegative = 0
    """For `pg`, `a2c` and `ppo`: the weight of the bonus for entropy."""
    max_gradient: NonNegative = 0
    """For `pg`, `a2c` and `ppo`: the norm to which a longer gradient is cut; 0 for no limit."""
    standardize: bool = False
    """For `pg`: give the returns of each update a mean of 0 and a deviation of 1."""
    trace_decay: Share = 0
    """For `a2c` and `ppo`: λ of generalised advantage estimation."""
    critic_rate: NonNegative = 0
    """For `a2c` and `ppo`: the critic's learning rate."""
    clip: NonNegative = 0
    """For `ppo`: how far from 1 the ratio of a pick's new and old probabilities still gains."""
    epochs: Annotated[Whole, Field(ge=0, le=1000)] = 0
    """For `ppo`: the most rounds through an update's picks."""
    minibatch: Annotated[Whole, Field(ge=0, le=65_536)] = 0
    """For `ppo`, `dql` and `dfp`: picks per gradient step."""
    target_kl: NonNegative = 0
    """For `ppo`: an update ends once the policy has moved this far, in Kullback-Leibler divergence."""
    epsilon_decay: Share = 0
    """For `dql` and `dfp`: the share of random picks falls by this factor per update, from 1, or from 0.2 after
    imitation."""
    epsilon_end: Share = 0
    """For `dql` and `dfp`: the least share of random picks."""
    memory: Annotated[Whole, Field(ge=0, le=10_000_000)] = 0
    """For `dql` and `dfp`: picks kept for replay."""
    steps: Annotated[Whole, Field(ge=0, le=100_000)] = 0
    """For `dql` and `dfp`: gradient steps per update."""
    target_every: Annotated[Whole, Field(ge=0)] = 0
    """For `dql`: updates between copies to the target network."""
    horizon_weights: Annotated[HorizonWeights, BeforeValidator(_commas)] = ()
    """For `dfp`: the weights of the predictions for 1, 2, 4, 8, 16 and 32 picks ahead."""
    sigma: NonNegative = 0
    """For `es`: the standard deviation of the perturbations."""
    weight_decay: NonNegative = 0
    """For `es`: each update shrinks the weights by this share, times the learning rate."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        value = {"name": value} if isinstance(value, str) else value
        if not isinstance(value, Mapping):
            return value
        given = {str(key).lower(): item for key, item in value.items() if item is not None}
        if (name := str(given.get("name", "")).lower()) not in AGENTS:
            raise BadKeyError(("name",), f"there is no agent {excerpt(name)}. {suggest(name, AGENTS)}")
        algorithm = str(given.get("algorithm", AGENTS[name].defaults["algorithm"])).lower()
        if algorithm not in ALGORITHMS:
            raise BadKeyError(("algorithm",), f"there is no {excerpt(algorithm)}. {suggest(algorithm, ALGORITHMS)}")
        foreign = _OWN_KEYS - ALGORITHMS[algorithm].keys()
        for key in sorted(foreign & {key for key, item in given.items() if item}):
            raise BadKeyError((key,), f"{algorithm} has no such key. Its own are {', '.join(ALGORITHMS[algorithm])}.")
        own = {key: item for key, item in AGENTS[name].defaults.items() if key not in foreign}
        return COMMON | ALGORITHMS[algorithm] | own | given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key in ("repeats", "epochs", "minibatch", "memory", "steps", "target_every", "sigma", "clip", "target_kl"):
            if key in ALGORITHMS[self.algorithm] and not getattr(self, key):
                raise BadKeyError((key,), "it must be above 0.")
        if self.algorithm == "dfp" and (self.network, self.reward) != ("future", ("goal",)):
            raise BadKeyError(("algorithm",), "dfp needs the network future and the reward goal.")
        if (jobs := self.episodes * max(self.repeats, 1) * self.episode_jobs) > MAX_UPDATE_JOBS:
            raise BadKeyError(
                ("episodes",), f"that makes {jobs:,} jobs in one update; the most is {MAX_UPDATE_JOBS:,}."
            )
        if self.curriculum and self.filtering:
            raise BadKeyError(("filtering",), "it cannot be combined with the curriculum. Turn one off.")
        if len(set(self.reward)) < len(self.reward):
            raise BadKeyError(("reward",), "a reward appears twice.")
        if any(key.partition(".")[0] == "backfill" for key in self.settings):
            raise BadKeyError(("settings",), "the agent takes the place of 'backfill'. Set estimate, order or place.")
        if self.design((PROCESSORS,)).size * self.episodes * (self.algorithm == "es") > MAX_NOISE:
            raise BadKeyError(("episodes",), f"times the network's parameters, they may not exceed {MAX_NOISE:,}.")
        return self

    @property
    def guard(self) -> float:
        return math.inf if self.starvation is None else self.starvation

    @property
    def total_updates(self) -> int:
        return self.updates + (self.imitation_updates if self.imitate else 0)

    def in_use(self) -> dict[str, Any]:
        """Every key that its algorithm reads."""
        return self.model_dump(
            mode="json", include=Recipe.model_fields.keys() - (_OWN_KEYS - ALGORITHMS[self.algorithm].keys())
        )

    def design(self, resources: tuple[str, ...]) -> Design:
        """Its network, on a machine with these resources."""
        seen = resources if self.observation == "resources" else (PROCESSORS,)
        sight = Sight(self.observation, self.window, self.slots, seen)
        objectives = self.reward if len(self.reward) > 1 else ()
        horizons = self.horizon_weights or ALGORITHMS["dfp"]["horizon_weights"] * (self.network == "future")
        return checked(Design(self.network, self.hidden, sight, self.pair_filter, objectives, horizons))
