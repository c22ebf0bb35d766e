"""Direct future prediction: no reward, only regression on how the use of each resource changed after an action."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from policies.learning.design import HORIZON_WEIGHTS, HORIZONS, Design, HorizonWeights
from policies.learning.learners.lazy_jax import loss_and_gradient
from policies.learning.learners.learner import Algorithm, Learner, NamedAgent
from policies.learning.learners.minibatches import Dataset, Minibatch, add_to_buffer, joined
from policies.learning.learners.models import predictions, taken
from policies.learning.observations.resources import FITS
from policies.learning.recipes import BatchSize, Recipe, comma_separated
from policies.learning.rollouts import Experience
from sim_engine.base.documents import BadKeyError, Share, Whole
from sim_engine.native import Floats, Ints


class DFP(Recipe):
    """Direct future prediction (DFP)."""

    algorithm: str = "dfp"
    minibatch: BatchSize = 256
    """Transitions per gradient step."""
    epsilon_decay: Share = 0.97
    """The share of random actions starts at 1, or at 0.2 after imitation, and falls by this factor per update."""
    epsilon_end: Share = 0.05
    """The smallest share of random actions."""
    memory: Annotated[Whole, Field(ge=1, le=10_000_000)] = 100_000
    """Transitions in the replay buffer."""
    steps: Annotated[Whole, Field(ge=1, le=100_000)] = 48
    """Gradient steps per update."""
    horizon_weights: Annotated[HorizonWeights, comma_separated] = HORIZON_WEIGHTS
    """The weights, in an action's score, of the predictions for 1, 2, 4, 8, 16 and 32 steps ahead."""

    @model_validator(mode="after")
    def _predicts_resources(self) -> Self:
        if (self.network, self.reward) != ("future", ("goal",)):
            raise BadKeyError(("algorithm",), "dfp needs the network future and the reward goal.")
        return self


def future_changes(data: Dataset, steps: Ints) -> tuple[Any, Any]:
    """Per step, resource and horizon: the change of use after that many actions, and whether the episode had them."""
    experience, resources, ahead = data.experience, len(data.design.spec.resources), np.array(HORIZONS) - 1
    use = experience.context[:, -2 * resources : -resources]
    known = experience.left[steps, None] >= ahead
    later = steps[:, None] + known * ahead
    chosen_job = experience.rows[data.first_row[later] + experience.action[later]]
    use_after = use[later] + chosen_job[:, :, FITS, None] * chosen_job[:, :, FITS + 1 : FITS + 1 + resources]
    return use_after.transpose(0, 2, 1) - use[steps, :, None], known[:, None]


@loss_and_gradient
def prediction_loss(design: Design, vector: Any, batch: Minibatch, changes: Any, known: Any) -> Any:
    return ((taken(predictions(design, vector, batch), batch) - changes) ** 2 * known).mean()


class DFPLearner(Learner[DFP]):
    def epsilon(self, update: int) -> float:
        return self.decayed_epsilon(update, self.recipe.epsilon_decay, self.recipe.epsilon_end)

    def learn(self, update: int, rollouts: list[Experience], fitness: Floats) -> dict[str, float]:
        recipe, random, losses = self.recipe, self.random(update), []
        buffer = Dataset(self.design, add_to_buffer(self.state, joined(rollouts), recipe.memory))
        for _ in range(recipe.steps):
            steps = random.integers(len(buffer), size=recipe.minibatch)
            targets = future_changes(buffer, steps)
            loss, gradient = prediction_loss(self.design, self.state["policy"], buffer.take(steps), *targets)
            self.descend("policy", gradient, self.annealed(recipe.learning_rate, update))
            losses.append(loss)
        return {"loss": float(np.mean(losses))}


_MRSCH = DFP(
    name="mrsch",
    network="future",
    hidden=(128, 64),
    observation="resources",
    window=10,
    slots=8,
    reward=("goal",),
    updates=100,
    curriculum=True,
)
_SUMMARY = "MRSch: direct future prediction of each resource's use, weighted by a dynamic goal."
ALGORITHM = Algorithm(DFP, DFPLearner, [NamedAgent(_SUMMARY, _MRSCH, {"horizon_weights": (0, 0, 0, 0.5, 0.5, 1)})])
