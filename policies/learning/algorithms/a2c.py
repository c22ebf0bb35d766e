"""A2C: one step of the policy gradient per update, with advantages that a learned critic estimates."""

from policies.learning.credit import Repeated
from policies.learning.forms import AS_CQGYM, FOR_SLOWDOWN
from policies.learning.learners.learner import Algorithm, NamedAgent
from policies.learning.learners.minibatches import Dataset
from policies.learning.learners.policy_gradient import LearnerWithCritic, policy_gradient
from policies.learning.learners.returns import generalized_advantages, minus_baseline, scaled_rewards, standardized
from policies.learning.recipes import NonNegative
from policies.learning.rollouts import Experience
from sim_engine.base.documents import Share
from sim_engine.native import Floats


class A2C(Repeated):
    """Advantage actor-critic (A2C)."""

    algorithm: str = "a2c"
    entropy: NonNegative = 0.001
    """The weight of the entropy bonus."""
    max_gradient: NonNegative = 0.5
    """The norm to which gradients are clipped; 0 turns clipping off."""
    trace_decay: Share = 0.95
    """GAE lambda: 0 takes the TD error as the advantage, and 1 the whole return less the critic's value."""
    critic_rate: NonNegative = 0.003
    """The critic's learning rate."""


class A2CLearner(LearnerWithCritic[A2C]):
    def learn(self, update: int, rollouts: list[Experience], fitness: Floats) -> dict[str, float]:
        recipe = self.recipe
        data = Dataset(self.design, minus_baseline(rollouts, recipe.credit.repeats, recipe.reward))
        rewards, discounts = scaled_rewards(self, data.experience)
        values = self.values(data)
        advantages = generalized_advantages(rewards, values, discounts, gae_lambda=recipe.trace_decay)

        gradient, entropy = policy_gradient(self.state["policy"], data, standardized(advantages), recipe.entropy)
        self.descend("policy", gradient, self.annealed(recipe.learning_rate, update), recipe.max_gradient)
        loss = self.fit_critic(update, data, advantages + values, recipe.critic_rate, recipe.max_gradient)
        return {"entropy": entropy, "loss": loss}


_A2C = A2C(name="a2c", learning_rate=0.03, **FOR_SLOWDOWN)
ALGORITHM = Algorithm(A2C, A2CLearner, [NamedAgent("Advantage actor-critic, after CQGym.", _A2C, AS_CQGYM)])
