"""The hyperparameters that all algorithms share. Each algorithm's file adds its own in a subclass."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from policies.common.demands import PROCESSORS
from policies.learning.design import HORIZON_WEIGHTS, Design, NetworkName, Widths
from policies.learning.observations import MAX_FEATURES, ObservationName, ObservationSpec, Slots, WindowSize
from sim_engine.base.documents import BadKeyError, Number, Seconds, Section, Share, Whole, listed, lower_case
from sim_engine.base.overrides import flatten
from sim_engine.base.units import parse_duration

MAX_UPDATE_JOBS = 100_000_000

Count = Annotated[Whole, Field(ge=1, le=1_000_000)]
SmallCount = Annotated[Whole, Field(ge=1, le=1000)]
BatchSize = Annotated[Whole, Field(ge=1, le=65_536)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Name = Annotated[str, lower_case]  # it may be a user's, so it is checked only once the study's plugins are loaded


@BeforeValidator
def comma_separated(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value if isinstance(value, list | tuple) else [value]


@BeforeValidator
def _names(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


@BeforeValidator
def _finite_or_word(value: Any) -> Any:
    """Infinity is kept as text, because JSON has no such number."""
    return "inf" if (seconds := parse_duration(value)) == math.inf else seconds


Bound = Annotated[float | Literal["inf"], _finite_or_word, Field(description="duration or `inf`")]


class Recipe(Section):
    """How one agent is trained."""

    name: Annotated[str, lower_case]
    """The [agent](../models/agents.md) to train. It [changes some](policies.md#agents) of these defaults."""
    algorithm: str = ""
    """One of the [algorithms](#algorithms), by default the agent's. A key of another algorithm is refused."""
    published: bool = False
    """Take [the paper's form](../models/agents.md#sources) of the agent for the keys that you do not set. Overtaking
    then has no bound, and no further jobs arrive behind an episode."""

    network: NetworkName = "window"
    """`window` maps the whole observation to a score for each place. `kernel` applies the same layers to each job's row
    and the context. `future` is the network of MRSch."""
    hidden: Annotated[Widths, comma_separated] = (64, 32)
    """The widths of the hidden layers, as a list or as text such as `32,16`."""
    pair_filter: bool = False
    """Use DRAS's shared filter over each pair of inputs, and hidden layers without bias. This needs the observation
    `nodes` and a single reward."""
    observation: ObservationName = "running"
    """[What the agent sees](../models/environment.md#observations)."""
    features: Annotated[tuple[Name, ...], _names, Field(max_length=MAX_FEATURES)] = ()
    """[Your own features](../models/environment.md#your-own-features), which the agent sees besides. Give a list of
    names, or text such as `gpus,is_night`."""
    window: WindowSize = 50
    """The most jobs that the agent chooses among."""
    slots: Slots = 32
    """The running jobs that the observation `running` shows. In `nodes` and `resources` it is the number of rows per
    resource, each of which stands for an equal share of the machine."""

    reward: Annotated[tuple[Name, ...], listed, Field(min_length=1, max_length=8)] = ("capability",)
    """The [reward](../models/environment.md#rewards), which may be your own. With several, the network takes their
    weights as an input."""
    settings: Annotated[
        dict[str, str | bool | int | float],
        BeforeValidator(lambda value: flatten(value) if isinstance(value, Mapping) else value),
    ] = Field(default_factory=dict)
    """The policy's stages other than `backfill`. They are stored with the weights."""
    starvation: Seconds | None = None
    """The starvation guard: a job in the window that has waited this long is chosen without asking the agent. It is
    stored with the weights. If absent, there is no guard."""
    overtaking_horizon: Bound | None = None
    """Except to backfill, the agent never chooses a job over one that was submitted more than this earlier. It is
    stored with the weights, as `backfill.horizon`. If absent, it [follows from the waits under
    EASY](../models/agents.md#bounded-overtaking). With `inf` there is no bound."""
    penalty: NonNegative = 0.0
    """How much [fitness](../guide/training.md#episodes-and-fitness) is lost by breaking the study's `constraints`."""

    updates: Annotated[Whole, Field(ge=0, le=1_000_000)] = 150
    """Updates of the network, not counting those of imitation."""
    episodes: Annotated[Whole, Field(ge=1, le=100_000)] = 8
    """Episodes per update. With `es`, two opposite perturbations run each of them."""
    episode_jobs: Annotated[Whole, Field(ge=2)] = 256
    """The jobs that an episode measures. [Further jobs](../models/agents.md#episodes) arrive behind them."""
    validations: Count = 15
    """How many times, evenly spaced, the network is evaluated on the validation period."""
    learning_rate: Positive = 0.003
    """Adam's learning rate at the first update."""
    final_rate: Share = 0.2
    """The learning rates fall linearly to this share of their first values."""
    imitate: str | None = None
    """An [order](policies.md#order) that the agent first learns to imitate. If absent, it starts from random
    weights."""
    imitation_updates: Count = 20
    """Updates spent on `imitate`."""
    curriculum: bool = False
    """Use DRAS's curriculum: 9% of the updates on sampled jobs with Poisson arrivals, 9% on the log, and 82% on [fitted
    workloads](../guide/workloads.md#fitted-workloads)."""
    filtering: Share = 0.0
    """RLScheduler's trajectory filtering: this first share of the updates sees only episodes whose slowdown under `sjf`
    lies between the median and twice the mean."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (jobs := self.episodes * self.rollouts_per_episode * self.episode_jobs) > MAX_UPDATE_JOBS:
            problem = f"that makes {jobs:,} jobs in one update; the most is {MAX_UPDATE_JOBS:,}."
            raise BadKeyError(("episodes",), problem)
        if self.curriculum and self.filtering:
            raise BadKeyError(("filtering",), "it cannot be combined with the curriculum. Turn one off.")
        if len(set(self.reward)) < len(self.reward):
            raise BadKeyError(("reward",), "a reward appears twice.")
        if len(set(self.features)) < len(self.features):
            raise BadKeyError(("features",), "a feature appears twice.")
        if any(key.partition(".")[0] == "backfill" for key in self.settings):
            raise BadKeyError(("settings",), "the agent takes the place of 'backfill'. Set estimate, order or place.")
        self.design((PROCESSORS,))
        return self

    @classmethod
    def own_defaults(cls) -> dict[str, Any]:
        """The keys that an algorithm's subclass adds, with their defaults."""
        return {key: field.default for key, field in cls.model_fields.items() if key not in Recipe.model_fields}

    @property
    def total_updates(self) -> int:
        return self.updates + (self.imitation_updates if self.imitate else 0)

    @property
    def rollouts_per_episode(self) -> int:
        return 1

    @property
    def foresight(self) -> float:
        """For how many seconds after an action its consequences count."""
        return math.inf

    def design(self, resources: tuple[str, ...]) -> Design:
        """The network's shape on a machine with these resources."""
        observed = resources if self.observation == "resources" else (PROCESSORS,)
        spec = ObservationSpec(self.observation, self.window, self.slots, observed, self.features)
        objectives = self.reward if len(self.reward) > 1 else ()
        horizons = (getattr(self, "horizon_weights", ()) or HORIZON_WEIGHTS) if self.network == "future" else ()
        return Design(self.network, self.hidden, spec, self.pair_filter, objectives, horizons)
