"""REINFORCE: one step of the policy gradient per update, with the discounted returns as advantages."""

from policies.learning.credit import Repeated
from policies.learning.forms import AS_CQGYM, AS_DRAS, DRAS, FOR_SLOWDOWN
from policies.learning.learners.learner import Algorithm, Learner, NamedAgent
from policies.learning.learners.minibatches import Dataset
from policies.learning.learners.policy_gradient import policy_gradient
from policies.learning.learners.returns import discounted_sums, minus_baseline, scaled_rewards, standardized
from policies.learning.recipes import NonNegative
from policies.learning.rollouts import Experience
from sim_engine.native import Floats


class Reinforce(Repeated):
    """REINFORCE, the plain policy gradient."""

    algorithm: str = "pg"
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
        data = Dataset(self.design, minus_baseline(rollouts, recipe.credit.repeats, recipe.reward))
        rewards, discounts = scaled_rewards(self, data.experience)
        returns = discounted_sums(rewards, discounts)
        advantages = standardized(returns) if recipe.standardize else returns

        gradient, entropy = policy_gradient(self.state["policy"], data, advantages, recipe.entropy)
        self.descend("policy", gradient, self.annealed(recipe.learning_rate, update), recipe.max_gradient)
        return {"entropy": entropy}


_PG = Reinforce(name="pg", learning_rate=0.03, **FOR_SLOWDOWN)
_DRAS_PG = Reinforce(name="dras-pg", learning_rate=0.03, **FOR_SLOWDOWN | DRAS)
_AGENTS = [
    NamedAgent("REINFORCE, after CQGym.", _PG, AS_CQGYM),
    NamedAgent("DRAS with policy gradients: a state per node, and the curriculum.", _DRAS_PG, AS_DRAS),
]
ALGORITHM = Algorithm(Reinforce, ReinforceLearner, _AGENTS)
