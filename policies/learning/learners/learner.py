"""The base class of learners: initial parameters, steps of Adam, a state that can be stored, and imitation."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from policies.learning.design import Design, Shapes, Vector
from policies.learning.learners.lazy_jax import jax, jit, jnp, loss_and_gradient, optax
from policies.learning.learners.minibatches import Dataset, Minibatch, joined
from policies.learning.learners.models import scores, taken
from policies.learning.recipes import Recipe
from policies.learning.rollouts import Experience
from sim_engine.native import Floats

_IMITATION_RATE = 0.01
_IMITATION_BATCH = 256
_IMITATION_STEPS = 24  # per update
_EPSILON_AFTER_IMITATION = 0.2  # more exploration would waste what was imitated

AnyRecipe = TypeVar("AnyRecipe", bound=Recipe)


class Purpose(IntEnum):
    """Each purpose of random numbers has its own stream. Renumbering one changes the weights that every seed gives."""

    POLICY_START = 0
    IMITATION = 1
    UPDATE = 2
    CRITIC_START = 3
    CRITIC_UPDATE = 4
    EPISODES = 5


def initial(shapes: Shapes, random: np.random.Generator, outputs: tuple[str, ...]) -> Vector:
    """He's initialisation. The last layers of the stacks `outputs` are small, so that all actions start out alike."""
    pieces = []
    for name, shape in shapes.items():
        stack, layer = name.split(".")[:2]
        if name == "filter.weight":
            pieces.append(np.array([1.0, -1.0]))
        elif name.endswith("bias"):
            pieces.append(np.zeros(shape))
        else:
            is_last = stack in outputs and f"{stack}.{int(layer) + 1}.weight" not in shapes
            pieces.append(random.normal(0, math.sqrt(2 / shape[0]) * (0.1 if is_last else 1), shape).ravel())
    return np.concatenate(pieces).astype(np.float32)


def untrained(design: Design, seed: int) -> Vector:
    random = np.random.default_rng([seed, Purpose.POLICY_START, 0])
    return initial(design.shapes, random, ("scores", "expectation", "action"))


def _adam(vector: Any, moments: Any, gradient: Any, rate: float, max_norm: float, decay: float) -> Any:
    norm = jnp.linalg.norm(gradient)
    clipped = gradient * jnp.where((max_norm > 0) & (norm > max_norm), max_norm / norm, 1)
    direction, moments = optax.scale_by_adam().update(clipped, moments)
    return vector - rate * (direction + decay * vector), moments


_adam_step = jit(_adam, static=())


@loss_and_gradient
def _cross_entropy(design: Design, vector: Any, batch: Minibatch) -> Any:
    return -jnp.average(taken(jax.nn.log_softmax(scores(design, vector, batch)), batch), weights=batch.weight)


class Learner(ABC, Generic[AnyRecipe]):
    """Updates one network. An algorithm implements `learn`.

    Everything that changes is an array in `state`, and random numbers follow from the seed and the update's number.
    A learner that is given a stored state therefore continues exactly as the one that stored it.
    """

    samples = False  # whether rollouts sample actions from the softmax of the scores
    needs_experience = True  # whether `learn` reads observations and rewards, or only fitness

    def __init__(self, recipe: AnyRecipe, design: Design, seed: int) -> None:
        self.recipe, self.design, self.seed = recipe, design, seed
        self.state: dict[str, Any] = {"policy": untrained(design, seed)}

    @property
    def vector(self) -> Vector:
        return np.asarray(self.state["policy"])

    def vectors(self, update: int) -> list[tuple[Vector, ...]]:
        """For each episode of an update, the network's parameters in each rollout of that episode."""
        return [(self.vector,) * self.recipe.rollouts_per_episode] * self.recipe.episodes

    def epsilon(self, update: int) -> float:
        """The share of random actions in an update's rollouts."""
        return 0.0

    @abstractmethod
    def learn(self, update: int, rollouts: list[Experience], fitness: Floats) -> dict[str, float]:
        """Make one update from the rollouts of `vectors`, and return figures for the training curves.

        `fitness` has a row for each episode and a column for each of its rollouts.
        """

    def imitate(self, update: int, rollouts: list[Experience]) -> dict[str, float]:
        """Behaviour cloning: raise the probability of the teacher's actions under the softmax of the scores."""
        data, random, losses = Dataset(self.design, joined(rollouts)), self.random(update, Purpose.IMITATION), []
        for _ in range(_IMITATION_STEPS if len(data) else 0):
            batch = data.take(random.integers(len(data), size=_IMITATION_BATCH))
            loss, gradient = _cross_entropy(self.design, self.state["policy"], batch)
            self.descend("policy", gradient, _IMITATION_RATE, max_norm=1.0, optimizer="imitation")
            losses.append(float(loss))
        return {"loss": float(np.mean(losses))} if losses else {}

    def random(self, update: int, purpose: Purpose = Purpose.UPDATE) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose, update])

    def annealed(self, rate: float, update: int) -> float:
        """A learning rate at this update. It falls linearly to the share `final_rate` of its first value."""
        return rate * (1 - (1 - self.recipe.final_rate) * update / max(self.recipe.updates - 1, 1))

    def decayed_epsilon(self, update: int, decay: float, least: float) -> float:
        return max(least, (_EPSILON_AFTER_IMITATION if self.recipe.imitate else 1.0) * decay**update)

    def descend(
        self, name: str, gradient: Any, rate: float, max_norm: float = 0.0, decay: float = 0.0, optimizer: str = "adam"
    ) -> None:
        """Take one step of Adam on `state[name]`. The gradient is clipped to `max_norm`, unless that is 0."""
        state, keys = self.state, [f"{name}.{optimizer}.{part}" for part in optax.ScaleByAdamState._fields]
        is_first = keys[0] not in state
        moments = optax.scale_by_adam().init(state[name]) if is_first else optax.ScaleByAdamState(*map(state.get, keys))
        state[name], moments = _adam_step(state[name], moments, gradient, float(rate), float(max_norm), float(decay))
        state.update(zip(keys, moments, strict=True))


class NamedAgent(NamedTuple):
    """An agent that a study can name. The keys that its recipe sets also hold if the study changes `algorithm`."""

    summary: str
    recipe: Recipe
    published: Mapping[str, Any] = {}  # the keys that the key `published` changes, to give the agent of its paper


class Algorithm(NamedTuple):
    """What the file of an algorithm declares."""

    recipe: type[Recipe]
    learner: type[Learner[Any]]
    agents: Sequence[NamedAgent]
