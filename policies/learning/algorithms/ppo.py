"""PPO: several epochs of minibatch steps per update, on an objective that keeps the policy near the old one."""

from typing import Any

import numpy as np

from policies.learning.credit import Repeated
from policies.learning.forms import AS_CQGYM, FOR_SLOWDOWN
from policies.learning.learners.learner import Algorithm, NamedAgent
from policies.learning.learners.minibatches import Dataset, padded
from policies.learning.learners.policy_gradient import LearnerWithCritic, action_log_probs, surrogate_gradient
from policies.learning.learners.returns import generalized_advantages, minus_baseline, scaled_rewards, standardized
from policies.learning.recipes import BatchSize, NonNegative, Positive, SmallCount
from policies.learning.rollouts import Experience
from sim_engine.base.documents import Share
from sim_engine.native import Floats


class PPO(Repeated):
    """Proximal policy optimisation (PPO)."""

    algorithm: str = "ppo"
    entropy: NonNegative = 0.001
    """The weight of the entropy bonus."""
    max_gradient: NonNegative = 0.5
    """The norm to which gradients are clipped; 0 turns clipping off."""
    trace_decay: Share = 0.95
    """GAE lambda: 0 takes the TD error as the advantage, and 1 the whole return less the critic's value."""
    critic_rate: NonNegative = 0.003
    """The critic's learning rate."""
    clip: Positive = 0.2
    """The ratio of an action's new and old probabilities is clipped to within this distance of 1."""
    epochs: SmallCount = 2
    """The most passes through the transitions of an update."""
    minibatch: BatchSize = 512
    """Transitions per gradient step."""
    target_kl: Positive = 0.015
    """An update stops early once the KL divergence from the policy of the rollouts exceeds this."""


class PPOLearner(LearnerWithCritic[PPO]):
    def learn(self, update: int, rollouts: list[Experience], fitness: Floats) -> dict[str, float]:
        recipe = self.recipe
        data = Dataset(self.design, minus_baseline(rollouts, recipe.credit.repeats, recipe.reward))
        rewards, discounts = scaled_rewards(self, data.experience)
        values = self.values(data)
        advantages = generalized_advantages(rewards, values, discounts, gae_lambda=recipe.trace_decay)
        returns, advantages = advantages + values, standardized(advantages)
        old_log_probs = data.evaluate(action_log_probs, self.state["policy"])

        size, rate = recipe.minibatch, self.annealed(recipe.learning_rate, update)
        random, entropies = self.random(update), []
        for steps, batch in (item for _ in range(recipe.epochs) for item in data.minibatches(size, random)):
            from_rollouts = padded(advantages[steps], size), padded(old_log_probs[steps], size)
            gradient, (entropy, kl_divergence) = surrogate_gradient(
                self.design, self.state["policy"], batch, *from_rollouts, recipe.clip, recipe.entropy
            )
            entropies.append(float(entropy) / len(steps))
            if float(kl_divergence) / len(steps) > recipe.target_kl:
                break
            self.descend("policy", np.asarray(gradient) / size, rate, recipe.max_gradient)
        loss = self.fit_critic(update, data, returns, recipe.critic_rate, recipe.max_gradient)
        return {"entropy": float(np.mean(entropies)), "loss": loss}


_RLSCHEDULER = PPO(
    name="rlscheduler",
    network="kernel",
    hidden=(32, 16, 8),
    observation="jobs",
    window=128,
    reward=("mean_bounded_slowdown",),
    updates=60,
    filtering=0.5,
    trace_decay=0.97,
)
_BRIEFER: dict[str, Any] = {"updates": 80}  # each of its updates takes several steps
_PPO = PPO(name="ppo", learning_rate=0.01, **FOR_SLOWDOWN | _BRIEFER)
_AGENTS = [
    NamedAgent("Proximal policy optimisation, after CQGym.", _PPO, AS_CQGYM | {"learning_rate": 0.001, "updates": 80}),
    NamedAgent(
        "RLScheduler: a kernel network of 961 parameters, PPO and trajectory filtering.",
        _RLSCHEDULER,
        {"accrue": False, "repeats": 1},
    ),
]
ALGORITHM = Algorithm(PPO, PPOLearner, _AGENTS)
