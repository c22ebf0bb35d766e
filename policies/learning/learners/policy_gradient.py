"""The policy gradient of REINFORCE, A2C and PPO, and the critic of the last two."""

from typing import Any

import numpy as np

from policies.learning.design import Design
from policies.learning.learners.lazy_jax import jax, jit, jnp, loss_and_gradient
from policies.learning.learners.learner import AnyRecipe, Learner, Purpose, initial
from policies.learning.learners.minibatches import CHUNK, Dataset, Minibatch, padded
from policies.learning.learners.models import critic_shapes, scores, state_values, taken
from sim_engine.native import Floats

_CRITIC_BATCH = 512


def surrogate_loss(
    design: Design, vector: Any, batch: Minibatch, advantages: Any, old_log_probs: Any, clip: Any, entropy_weight: Any
) -> Any:
    """The clipped surrogate loss, then the entropy and an estimate of the KL divergence. Each is a sum over the batch.

    If `old_log_probs` are those of `vector`, every ratio is 1, and the gradient is the plain policy gradient.
    """
    log_probs = jax.nn.log_softmax(scores(design, vector, batch))
    log_ratio = (taken(log_probs, batch) - old_log_probs) * batch.weight
    ratio, entropy = jnp.exp(log_ratio), -(jnp.exp(log_probs) * log_probs).sum(axis=1) @ batch.weight
    objective = jnp.minimum(ratio * advantages, jnp.clip(ratio, 1 - clip, 1 + clip) * advantages) @ batch.weight
    return -objective - entropy_weight * entropy, (entropy, (ratio - 1 - log_ratio).sum())


surrogate_gradient = jit(lambda *arguments: jax.grad(surrogate_loss, argnums=1, has_aux=True)(*arguments))


@jit
def action_log_probs(design: Design, vector: Any, batch: Minibatch) -> Any:
    return taken(jax.nn.log_softmax(scores(design, vector, batch)), batch)


def policy_gradient(vector: Any, data: Dataset, advantages: Floats, entropy_weight: float) -> tuple[Any, float]:
    """The gradient of the policy's loss and the policy's entropy, each as a mean over all steps."""
    total, total_entropy = np.zeros(len(vector), np.float32), 0.0
    for steps, batch in data.minibatches():
        log_probs = action_log_probs(data.design, vector, batch)
        gradient, (entropy, _) = surrogate_gradient(
            data.design, vector, batch, padded(advantages[steps], CHUNK), log_probs, 1.0, entropy_weight
        )
        total, total_entropy = total + np.asarray(gradient), total_entropy + float(entropy)
    return total / len(data), total_entropy / len(data)


_state_values = jit(state_values)


@loss_and_gradient
def _value_loss(design: Design, critic: Any, batch: Minibatch, targets: Any) -> Any:
    return jnp.average((state_values(design, critic, batch) - targets) ** 2, weights=batch.weight)


class LearnerWithCritic(Learner[AnyRecipe]):
    """A learner with a second network, `state["critic"]`, which estimates the return from each step."""

    samples = True

    def __init__(self, recipe: AnyRecipe, design: Design, seed: int) -> None:
        super().__init__(recipe, design, seed)
        self.state["critic"] = initial(critic_shapes(design), self.random(0, Purpose.CRITIC_START), ("value",))

    def values(self, data: Dataset) -> Floats:
        return data.evaluate(_state_values, self.state["critic"])

    def fit_critic(self, update: int, data: Dataset, returns: Floats, rate: float, max_norm: float) -> float:
        """Regress the critic on the returns for one epoch, and return its mean loss."""
        losses = []
        for steps, batch in data.minibatches(_CRITIC_BATCH, self.random(update, Purpose.CRITIC_UPDATE)):
            targets = padded(returns[steps], _CRITIC_BATCH)
            loss, gradient = _value_loss(self.design, self.state["critic"], batch, targets)
            self.descend("critic", gradient, self.annealed(rate, update), max_norm)
            losses.append(float(loss))
        return float(np.mean(losses))
