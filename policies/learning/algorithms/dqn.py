"""DQN: an action's score is its Q-value, regressed from a replay buffer on TD targets that a target network gives."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from policies.learning.credit import Discounted
from policies.learning.design import Design
from policies.learning.forms import AS_CQGYM, AS_DRAS, DRAS, FOR_SLOWDOWN
from policies.learning.learners.lazy_jax import jit, loss_and_gradient, optax
from policies.learning.learners.learner import Algorithm, Learner, NamedAgent
from policies.learning.learners.minibatches import Dataset, Minibatch, add_to_buffer, joined
from policies.learning.learners.models import scores, taken
from policies.learning.learners.returns import scaled_rewards
from policies.learning.recipes import BatchSize
from policies.learning.rollouts import Experience
from sim_engine.base.documents import Share, Whole
from sim_engine.native import Floats


class DQN(Discounted):
    """Deep Q-learning (DQN)."""

    algorithm: str = "dql"
    minibatch: BatchSize = 256
    """Transitions per gradient step."""
    epsilon_decay: Share = 0.97
    """The share of random actions starts at 1, or at 0.2 after imitation, and falls by this factor per update."""
    epsilon_end: Share = 0.05
    """The smallest share of random actions."""
    memory: Annotated[Whole, Field(ge=1, le=10_000_000)] = 20_000
    """Transitions in the replay buffer."""
    steps: Annotated[Whole, Field(ge=1, le=100_000)] = 16
    """Gradient steps per update."""
    target_every: Annotated[Whole, Field(ge=1)] = 4
    """Updates between copies of the network to the target network."""


@loss_and_gradient
def td_loss(design: Design, vector: Any, batch: Minibatch, td_targets: Any) -> Any:
    return optax.huber_loss(taken(scores(design, vector, batch), batch), td_targets).mean()


@jit
def _max_q_values(design: Design, vector: Any, batch: Minibatch) -> Any:
    return scores(design, vector, batch).max(axis=1)


class DQNLearner(Learner[DQN]):
    def epsilon(self, update: int) -> float:
        return self.decayed_epsilon(update, self.recipe.epsilon_decay, self.recipe.epsilon_end)

    def learn(self, update: int, rollouts: list[Experience], fitness: Floats) -> dict[str, float]:
        recipe, state, new = self.recipe, self.state, joined(rollouts)
        if update % recipe.target_every == 0 or "target" not in state:
            state["target"] = state["policy"]
        rewards, discounts = scaled_rewards(self, new)
        new = new._replace(rewards=np.column_stack([rewards, discounts]).astype(np.float32))  # the buffer keeps both
        buffer = Dataset(self.design, add_to_buffer(state, new, recipe.memory))

        random, losses = self.random(update), []
        for _ in range(recipe.steps):
            steps = random.integers(len(buffer), size=recipe.minibatch)
            next_steps = steps + (buffer.experience.left[steps] > 0)
            next_values = np.asarray(_max_q_values(self.design, state["target"], buffer.take(next_steps)))
            reward, discount = buffer.experience.rewards[steps].T
            loss, gradient = td_loss(self.design, state["policy"], buffer.take(steps), reward + discount * next_values)
            self.descend("policy", gradient, self.annealed(recipe.learning_rate, update))
            losses.append(loss)
        return {"loss": float(np.mean(losses))}


_DQL = DQN(name="dql", **FOR_SLOWDOWN)
_DRAS_DQL = DQN(name="dras-dql", **FOR_SLOWDOWN | DRAS)
_PUBLISHED = {"network": "kernel", "learning_rate": 0.001, "updates": 100, "episodes": 4}
_AGENTS = [
    NamedAgent("Deep Q-learning with replay and a target network, after CQGym.", _DQL, AS_CQGYM | _PUBLISHED),
    NamedAgent("DRAS with Q-learning, which scores one job at a time.", _DRAS_DQL, AS_DRAS | _PUBLISHED),
]
ALGORITHM = Algorithm(DQN, DQNLearner, _AGENTS)
