"""What all learners share: parameters under Adam, a state that can be stored, and imitation."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from policies.learning.design import Design, Vector, untrained
from policies.learning.learners.batches import Batch, Batches, joined
from policies.learning.learners.models import for_design, scores, taken
from policies.learning.recipes import Recipe
from policies.learning.rewards import AT_ONCE
from policies.learning.rollouts import Experience
from policies.learning.seeds import Purpose, random_for
from sim_engine.native import Floats

_IMITATION_RATE = 0.01
_IMITATION_BATCH = 256
_IMITATION_STEPS = 24  # per update

_ADAM = optax.scale_by_adam()


@jax.jit
def _descend(vector: Any, moments: Any, gradient: Any, rate: float, longest: float, decay: float) -> Any:
    norm = jnp.linalg.norm(gradient)
    direction, moments = _ADAM.update(
        gradient * jnp.where((longest > 0) & (norm > longest), longest / norm, 1), moments
    )
    return vector - rate * (direction + decay * vector), moments


@for_design
def _imitation_gradient(design: Design, vector: Any, batch: Batch) -> Any:
    def loss(vector: Any) -> Any:
        return -jnp.average(taken(jax.nn.log_softmax(scores(design, vector, batch)), batch), weights=batch.weight)

    return jax.value_and_grad(loss)(vector)


class Learner(ABC):
    """Everything that changes is an array in `state`, and randomness follows from the seed and the update's number.

    So a learner that is given a stored state goes on exactly as the one that stored it.
    """

    samples = False  # whether its rollouts draw from the softmax of the scores
    needs_experience = True

    def __init__(self, recipe: Recipe, design: Design, seed: int) -> None:
        self.recipe, self.design, self.seed = recipe, design, seed
        self.state: dict[str, Any] = {"policy": untrained(design, seed)}

    @property
    def vector(self) -> Vector:
        return np.asarray(self.state["policy"])

    def vectors(self, update: int) -> list[tuple[Vector, ...]]:
        """For each episode of an update, the networks that are to play it."""
        return [(self.vector,) * max(self.recipe.repeats, 1)] * self.recipe.episodes

    def epsilon(self, update: int) -> float:
        return 0.0

    @abstractmethod
    def learn(self, update: int, episodes: Sequence[Experience], fitness: Floats) -> Mapping[str, float]:
        """Take one update from the episodes of `vectors`, with the fitness of each play. Return figures for curves."""

    def imitate(self, update: int, episodes: Sequence[Experience]) -> Mapping[str, float]:
        """Raise the probability, under the softmax of the scores, of the picks that a teacher made."""
        batches, random, losses = Batches(self.design, joined(episodes)), self.random(update, Purpose.IMITATION), []
        for _ in range(_IMITATION_STEPS if len(batches) else 0):
            batch = batches.take(random.integers(len(batches), size=_IMITATION_BATCH), _IMITATION_BATCH)
            loss, gradient = _imitation_gradient(self.design, self.state["policy"], batch)
            self.descend("policy", gradient, _IMITATION_RATE, 1.0, optimizer="imitation")
            losses.append(float(loss))
        return {"loss": float(np.mean(losses))} if losses else {}

    def random(self, update: int, purpose: Purpose = Purpose.UPDATE) -> np.random.Generator:
        return random_for(self.seed, purpose, update)

    def pace(self, update: int) -> float:
        """The factor on the learning rates."""
        return 1 - (1 - self.recipe.final_rate) * update / max(self.recipe.updates - 1, 1)

    def descend(
        self, name: str, gradient: Any, rate: float, longest: float = 0.0, decay: float = 0.0, optimizer: str = "adam"
    ) -> None:
        """One step of Adam on the vector `name`, with the gradient cut to the norm `longest` if that is set."""
        state, keys = self.state, [f"{name}.{optimizer}.{part}" for part in optax.ScaleByAdamState._fields]
        moments = optax.ScaleByAdamState(*map(state.get, keys)) if keys[0] in state else _ADAM.init(state[name])
        state[name], moments = _descend(state[name], moments, gradient, float(rate), float(longest), float(decay))
        state.update(zip(keys, moments, strict=True))

    def discounts(self, experience: Experience) -> Floats:
        """Per decision, the factor on what follows it; 0 at an episode's end."""
        seconds = np.maximum(np.diff(experience.time, append=0), 0)
        return self.recipe.discount * np.exp(-seconds / (self.recipe.horizon or np.inf)) * (experience.left > 0)

    def rewards_of(self, experience: Experience) -> Floats:
        """One reward per decision, on a scale that the first update fixes so that returns spread by about 1.

        A reward per pick is centred too. Its sum would otherwise grow with the number of picks, which an agent can
        raise by letting the queue grow.
        """
        recipe, rewards, left = self.recipe, experience.rewards.astype(np.float64), experience.left
        at_once = np.array([name in AT_ONCE for name in recipe.reward])
        if not recipe.accrue:
            totals = np.zeros_like(rewards)
            totals[left == 0] = np.diff(np.cumsum(rewards, axis=0)[left == 0], axis=0, prepend=0)
            rewards = np.where(at_once, rewards, totals)
        if "reward.centre" not in self.state:
            self.state["reward.centre"] = centre = rewards.mean(axis=0) * at_once
            spread = np.array([discounted(column, self.discounts(experience)).std() for column in (rewards - centre).T])
            self.state["reward.scale"] = np.where(spread > 1e-9, spread, 1)
        rewards = (rewards - self.state["reward.centre"]) / self.state["reward.scale"]
        shares = experience.context[:, -len(recipe.reward) :] if self.design.objectives else 1
        return (rewards * shares).sum(axis=1)


def discounted(rewards: Floats, factors: Floats) -> Floats:
    """Each reward plus its factor times the next such sum."""
    sums, later = [], 0.0
    for reward, factor in zip(rewards[::-1].tolist(), factors[::-1].tolist(), strict=True):
        later = reward + factor * later
        sums.append(later)
    return np.array(sums[::-1])
