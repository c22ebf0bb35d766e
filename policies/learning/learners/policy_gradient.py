"""REINFORCE, advantage actor-critic and proximal policy optimisation."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from policies.learning.design import Design, initial
from policies.learning.learners.base import Learner, discounted
from policies.learning.learners.batches import CHUNK, Batch, Batches, joined, padded
from policies.learning.learners.models import critic_shapes, for_design, scores, taken, values
from policies.learning.recipes import Recipe
from policies.learning.rewards import AT_ONCE
from policies.learning.rollouts import Experience
from policies.learning.seeds import Purpose
from sim_engine.native import Floats

_CRITIC_BATCH = 512


def policy_loss(design: Design, vector: Any, batch: Batch, advantage: Any, before: Any, clip: Any, bonus: Any) -> Any:
    """PPO's clipped loss, summed over the batch, with the sums of entropy and divergence.

    `before` holds the actions' log-probabilities in the rollouts. Where they are those of `vector`, the ratio is 1
    and the gradient is the plain policy gradient.
    """
    logs = jax.nn.log_softmax(scores(design, vector, batch))
    change = (taken(logs, batch) - before) * batch.weight
    ratio, entropy = jnp.exp(change), -(jnp.exp(logs) * logs).sum(axis=1) @ batch.weight
    gain = jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage) @ batch.weight
    return -gain - bonus * entropy, (entropy, (ratio - 1 - change).sum())


_policy_gradient = for_design(jax.grad(policy_loss, argnums=1, has_aux=True))
_values = for_design(values)


@for_design
def _log_probabilities(design: Design, vector: Any, batch: Batch) -> Any:
    return taken(jax.nn.log_softmax(scores(design, vector, batch)), batch)


@for_design
def _critic_gradient(design: Design, critic: Any, batch: Batch, target: Any) -> Any:
    def loss(critic: Any) -> Any:
        return jnp.average((values(design, critic, batch) - target) ** 2, weights=batch.weight)

    return jax.value_and_grad(loss)(critic)


def _standardized(numbers: Floats) -> Floats:
    return (numbers - numbers.mean()) / (numbers.std() + 1e-8)


def against_each_other(plays: Sequence[Experience], rewards: Sequence[str]) -> list[Experience]:
    """Plays of one episode, each paid its metrics less what the others were paid for the same stretch of time.

    Arrivals decide most of a metric. They are the same for all plays, and no pick changes the others' pay.
    """
    plays, adjusted = [play for play in plays if len(play.time)] or list(plays[:1]), []
    for play in plays:
        own = play.rewards.copy()
        for other in (other for other in plays if other is not play):
            for place in (place for place, name in enumerate(rewards) if name not in AT_ONCE):
                total = np.concatenate([[0], np.cumsum(other.rewards[:, place], dtype=np.float64)])
                until = np.interp(play.time, other.time, total[:-1])
                own[:, place] -= np.diff(until, append=total[-1]) / (len(plays) - 1)
        adjusted.append(play._replace(rewards=own))
    return adjusted


class Reinforce(Learner):
    samples = True

    def learn(self, update: int, episodes: Sequence[Experience], fitness: Floats) -> Mapping[str, float]:
        batches = self._batches(episodes)
        returns = discounted(self.rewards_of(batches.experience), self.discounts(batches.experience))
        return self._improve(update, batches, _standardized(returns) if self.recipe.standardize else returns)

    def _batches(self, episodes: Sequence[Experience]) -> Batches:
        count, plays = self.recipe.repeats, []
        for first in range(0, len(episodes), count):
            plays += against_each_other(episodes[first : first + count], self.recipe.reward)
        return Batches(self.design, joined(plays))

    def _improve(self, update: int, batches: Batches, advantage: Floats) -> dict[str, float]:
        """One step on all decisions."""
        recipe, vector, total, entropy = self.recipe, self.state["policy"], np.zeros(self.design.size, np.float32), 0.0
        for chosen, batch in batches.chunks():
            before = _log_probabilities(self.design, vector, batch)
            gradient, (own, _) = _policy_gradient(
                self.design, vector, batch, padded(advantage[chosen], CHUNK), before, 1.0, recipe.entropy
            )
            total, entropy = total + np.asarray(gradient), entropy + float(own)
        self.descend("policy", total / len(batches), recipe.learning_rate * self.pace(update), recipe.max_gradient)
        return {"entropy": entropy / len(batches)}


class ActorCritic(Reinforce):
    def __init__(self, recipe: Recipe, design: Design, seed: int) -> None:
        super().__init__(recipe, design, seed)
        self.state["critic"] = initial(critic_shapes(design), self.random(0, Purpose.CRITIC_START), ("value",))

    def learn(self, update: int, episodes: Sequence[Experience], fitness: Floats) -> Mapping[str, float]:
        recipe, batches = self.recipe, self._batches(episodes)
        discounts, value = self.discounts(batches.experience), self._for_all(_values, "critic", batches)
        surprise = self.rewards_of(batches.experience) + discounts * np.append(value[1:], 0) - value
        advantage = discounted(surprise, discounts * recipe.trace_decay)
        figures, losses = self._improve(update, batches, _standardized(advantage)), []
        for chosen, batch in batches.chunks(_CRITIC_BATCH, self.random(update, Purpose.CRITIC_UPDATE)):
            target = padded((advantage + value)[chosen], _CRITIC_BATCH)
            loss, gradient = _critic_gradient(self.design, self.state["critic"], batch, target)
            self.descend("critic", gradient, recipe.critic_rate * self.pace(update), recipe.max_gradient)
            losses.append(float(loss))
        return figures | {"loss": float(np.mean(losses))}

    def _for_all(self, function: Any, name: str, batches: Batches) -> Floats:
        pieces = [function(self.design, self.state[name], batch) for _, batch in batches.chunks()]
        return np.concatenate(pieces, dtype=np.float64)[: len(batches)]


class Proximal(ActorCritic):
    def _improve(self, update: int, batches: Batches, advantage: Floats) -> dict[str, float]:
        """Steps on minibatches, until the epochs are over or the policy has moved too far."""
        recipe, random, entropies = self.recipe, self.random(update), []
        before, size = self._for_all(_log_probabilities, "policy", batches), recipe.minibatch
        for chosen, batch in (item for _ in range(recipe.epochs) for item in batches.chunks(size, random)):
            known = padded(advantage[chosen], size), padded(before[chosen], size)
            gradient, (entropy, moved) = _policy_gradient(
                self.design, self.state["policy"], batch, *known, recipe.clip, recipe.entropy
            )
            entropies.append(float(entropy) / len(chosen))
            if float(moved) / len(chosen) > recipe.target_kl:
                break
            self.descend(
                "policy", np.asarray(gradient) / size, recipe.learning_rate * self.pace(update), recipe.max_gradient
            )
        return {"entropy": float(np.mean(entropies))}
