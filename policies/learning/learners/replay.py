"""Learners that explore at random and descend on samples of their latest decisions."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from policies.learning.learners.base import Learner
from policies.learning.learners.batches import Batches, joined
from policies.learning.rollouts import Experience
from sim_engine.native import Floats, Ints

_KEYS = [f"memory.{name}" for name in Experience._fields]
_WARM_EPSILON = 0.2  # where exploration begins after imitation, which more would waste


class ReplayLearner(Learner):
    def epsilon(self, update: int) -> float:
        first = _WARM_EPSILON if self.recipe.imitate else 1.0
        return max(self.recipe.epsilon_end, first * self.recipe.epsilon_decay**update)

    def learn(self, update: int, episodes: Sequence[Experience], fitness: Floats) -> Mapping[str, float]:
        recipe, random, losses = self.recipe, self.random(update), []
        memory = Batches(self.design, self._remember(self._prepared(update, joined(episodes))))
        for _ in range(recipe.steps):
            loss, gradient = self._gradient(memory, random.integers(len(memory), size=recipe.minibatch))
            self.descend("policy", gradient, recipe.learning_rate * self.pace(update))
            losses.append(loss)
        return {"loss": float(np.mean(losses))}

    def _remember(self, new: Experience) -> Experience:
        known = [Experience(*(self.state[key] for key in _KEYS))] if _KEYS[0] in self.state else []
        both: Any = joined([*known, new])
        memory = Experience(*(column[-self.recipe.memory :] for column in both))
        memory = memory._replace(rows=both.rows[len(both.rows) - memory.offered.sum() :])
        self.state.update(zip(_KEYS, memory, strict=True))
        return memory

    def _prepared(self, update: int, new: Experience) -> Experience:
        """The new experience as it is to be remembered."""
        return new

    @abstractmethod
    def _gradient(self, memory: Batches, chosen: Ints) -> tuple[Any, Any]:
        """The loss on these decisions, and its gradient."""
