"""Evolution strategies: two opposite perturbations run the same episode, and the network moves towards the fitter."""

from typing import Any, Self

import numpy as np
from pydantic import model_validator

from policies.common.demands import PROCESSORS
from policies.learning.design import Vector
from policies.learning.learners.learner import Algorithm, Learner, NamedAgent
from policies.learning.recipes import NonNegative, Positive, Recipe
from policies.learning.rollouts import Experience
from sim_engine.base.documents import BadKeyError
from sim_engine.native import Floats

MAX_NOISE = 500_000_000  # numbers in the perturbations of one update
_MAX_WEIGHT = 3.0  # of one pair, in root mean squares, because one action can change a schedule wildly


class ES(Recipe):
    """Evolution strategies (ES) with antithetic sampling."""

    algorithm: str = "es"
    sigma: Positive = 0.15
    """The standard deviation of the perturbations."""
    weight_decay: NonNegative = 0.01
    """Each update shrinks the weights by this share, times the learning rate."""

    @model_validator(mode="after")
    def _noise_fits(self) -> Self:
        if self.design((PROCESSORS,)).size * self.episodes > MAX_NOISE:
            problem = f"{self.episodes:,} episodes times the network's parameters exceed {MAX_NOISE:,}. Use fewer."
            raise BadKeyError(("episodes",), problem)
        return self


class ESLearner(Learner[ES]):
    needs_experience = False

    def _noise(self, update: int) -> Vector:
        return self.random(update).standard_normal((self.recipe.episodes, self.design.size), np.float32)

    def vectors(self, update: int) -> list[tuple[Vector, ...]]:
        vector = self.vector
        return [(vector + step, vector - step) for step in self.recipe.sigma * self._noise(update)]

    def learn(self, update: int, rollouts: list[Experience], fitness: Floats) -> dict[str, float]:
        recipe, gain = self.recipe, fitness[:, 0] - fitness[:, 1]
        weights = np.clip(gain / (np.sqrt(np.mean(gain**2)) + 1e-12), -_MAX_WEIGHT, _MAX_WEIGHT)
        gradient = -(weights[:, None] * self._noise(update)).mean(axis=0).astype(np.float32)
        self.descend("policy", gradient, self.annealed(recipe.learning_rate, update), decay=recipe.weight_decay)
        return {}


_BOTH: dict[str, Any] = {"network": "kernel", "hidden": (16,), "observation": "history", "window": 128}
_BOTH |= {"learning_rate": 0.05}
_MORL = ES(name="morl", reward=("mean_bounded_slowdown", "max_wait"), episodes=24, episode_jobs=1024, **_BOTH)
_ES = ES(name="es", reward=("mean_bounded_slowdown",), penalty=1.5, episodes=16, episode_jobs=2048, **_BOTH)
_AGENTS = [
    NamedAgent("One network for several objectives, whose weights are set when it is used.", _MORL),
    NamedAgent("Evolution strategies on any of the networks, within the study's constraints.", _ES),
]
ALGORITHM = Algorithm(ES, ESLearner, _AGENTS)
