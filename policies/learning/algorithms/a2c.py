"""A2C: one step of the policy gradient per update, with advantages that a learned critic estimates."""

from policies.learning.learners.learner import Algorithm, NamedAgent
from policies.learning.learners.minibatches import Dataset
from policies.learning.learners.policy_gradient import LearnerWithCritic, policy_gradient
from policies.learning.learners.returns import generalized_advantages, minus_baseline, scaled_rewards, standardized
from policies.learning.recipes import NonNegative, Recipe, SmallCount
from policies.learning.rollouts import Experience
from sim_engine.base.documents import Seconds, Share
from sim_engine.native import Floats


class A2C(Recipe):
    """Advantage actor-critic (A2C)."""

    algorithm: str = "a2c"
    discount: Share = 0.6
    """Gamma, the factor by which a reward is discounted for each step that it lies ahead."""
    horizon: Seconds = 0.0
    """A reward is also discounted by 1/e for each such span of simulated time that it lies ahead; 0 turns that off."""
    repeats: SmallCount = 1
    """Rollouts per episode. The mean reward of the other rollouts is subtracted as a baseline, to reduce variance."""
    accrue: bool = True
    """Pay mean wait, response, slowdown and an effect's costs as they arise, instead of at the end of the episode."""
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
        data = Dataset(self.design, minus_baseline(rollouts, recipe.repeats, recipe.reward))
        rewards, discounts = scaled_rewards(self, data.experience, gamma=recipe.discount)
        values = self.values(data)
        advantages = generalized_advantages(rewards, values, discounts, gae_lambda=recipe.trace_decay)

        gradient, entropy = policy_gradient(self.state["policy"], data, standardized(advantages), recipe.entropy)
        self.descend("policy", gradient, self.annealed(recipe.learning_rate, update), recipe.max_gradient)
        loss = self.fit_critic(update, data, advantages + values, recipe.critic_rate, recipe.max_gradient)
        return {"entropy": entropy, "loss": loss}


ALGORITHM = Algorithm(A2C, A2CLearner, [NamedAgent("Advantage actor-critic, after CQGym.", A2C(name="a2c"))])
