"""REINFORCE: one step of the policy gradient per update, with the discounted returns as advantages."""

from policies.learning.learners.learner import Algorithm, Learner, NamedAgent
from policies.learning.learners.minibatches import Dataset
from policies.learning.learners.policy_gradient import policy_gradient
from policies.learning.learners.returns import discounted_sums, minus_baseline, scaled_rewards, standardized
from policies.learning.recipes import NonNegative, Recipe, SmallCount
from policies.learning.rollouts import Experience
from sim_engine.base.documents import Seconds, Share
from sim_engine.native import Floats


class Reinforce(Recipe):
    """REINFORCE, the plain policy gradient."""

    algorithm: str = "pg"
    discount: Share = 0.6
    """Gamma, the factor by which a reward is discounted for each step that it lies ahead."""
    horizon: Seconds = 0.0
    """A reward is also discounted by 1/e for each such span of simulated time that it lies ahead; 0 turns that off."""
    repeats: SmallCount = 1
    """Rollouts per episode. The mean reward of the other rollouts is subtracted as a baseline, to reduce variance."""
    accrue: bool = True
    """Pay mean wait, response, slowdown and an effect's costs as they arise, instead of at the end of the episode."""
    entropy: NonNegative = 0.0
    """The weight of the entropy bonus."""
    max_gradient: NonNegative = 0.5
    """The norm to which gradients are clipped; 0 turns clipping off."""
    standardize: bool = True
    """Scale the returns of each update to a mean of 0 and a standard deviation of 1."""


class ReinforceLearner(Learner[Reinforce]):
    samples = True

    def learn(self, update: int, rollouts: list[Experience], fitness: Floats) -> dict[str, float]:
        recipe = self.recipe
        data = Dataset(self.design, minus_baseline(rollouts, recipe.repeats, recipe.reward))
        rewards, discounts = scaled_rewards(self, data.experience, gamma=recipe.discount)
        returns = discounted_sums(rewards, discounts)
        advantages = standardized(returns) if recipe.standardize else returns

        gradient, entropy = policy_gradient(self.state["policy"], data, advantages, recipe.entropy)
        self.descend("policy", gradient, self.annealed(recipe.learning_rate, update), recipe.max_gradient)
        return {"entropy": entropy}


_AGENTS = [
    NamedAgent("REINFORCE, after CQGym.", Reinforce(name="pg")),
    NamedAgent(
        "DRAS with policy gradients: a state per node, and the curriculum.",
        Reinforce(name="dras-pg", observation="nodes", slots=128, pair_filter=True, curriculum=True),
    ),
]
ALGORITHM = Algorithm(Reinforce, ReinforceLearner, _AGENTS)
