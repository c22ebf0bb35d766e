"""From rewards to returns and advantages."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from policies.learning.learners.learner import Learner
from policies.learning.learners.minibatches import joined
from policies.learning.rewards import is_step_reward
from policies.learning.rollouts import Experience
from sim_engine.native import Floats


def discounted_sums(rewards: Floats, factors: Floats) -> Floats:
    """Per step, its reward plus its factor times the sum of the next step."""
    sums, later = [], 0.0
    for reward, factor in zip(rewards[::-1].tolist(), factors[::-1].tolist(), strict=True):
        later = reward + factor * later
        sums.append(later)
    return np.array(sums[::-1])


def generalized_advantages(rewards: Floats, values: Floats, discounts: Floats, gae_lambda: float) -> Floats:
    """Generalised advantage estimation (GAE), from the critic's value of each step."""
    td_errors = rewards + discounts * np.append(values[1:], 0) - values
    return discounted_sums(td_errors, discounts * gae_lambda)


def standardized(numbers: Floats) -> Floats:
    return (numbers - numbers.mean()) / (numbers.std() + 1e-8)


def scaled_rewards(learner: Learner[Any], experience: Experience) -> tuple[Floats, Floats]:
    """Per step, one reward and the discount on all later ones. The learner's recipe must be `Discounted`.

    The first update fixes a scale on which returns have a standard deviation of about 1. Step rewards are also centred.
    Otherwise their sum would grow with the number of steps, which an agent can raise by letting the queue grow.
    """
    seconds, credit = np.maximum(np.diff(experience.time, append=0), 0), learner.recipe.credit
    discounts = credit.discount * np.exp(-seconds / (credit.horizon or np.inf)) * (experience.left > 0)
    names, state, rewards = learner.recipe.reward, learner.state, experience.rewards.astype(np.float64)
    is_per_step = np.array([is_step_reward(name) for name in names])
    if not learner.recipe.accrue:
        totals, is_last = np.zeros_like(rewards), experience.left == 0
        totals[is_last] = np.diff(np.cumsum(rewards, axis=0)[is_last], axis=0, prepend=0)
        rewards = np.where(is_per_step, rewards, totals)
    if "reward.centre" not in state:
        state["reward.centre"] = centre = rewards.mean(axis=0) * is_per_step
        spread = np.array([discounted_sums(column, discounts).std() for column in (rewards - centre).T])
        state["reward.scale"] = np.where(spread > 1e-9, spread, 1)
    rewards = (rewards - state["reward.centre"]) / state["reward.scale"]
    preference = experience.context[:, -len(names) :] if learner.design.objectives else 1
    return (rewards * preference).sum(axis=1), discounts


def minus_baseline(rollouts: Sequence[Experience], repeats: int, rewards: Sequence[str]) -> Experience:
    """Join rollouts, of which `repeats` in a row share an episode, and subtract a leave-one-out baseline from metrics.

    The baseline is the mean reward of the episode's other rollouts over the same simulated time. It removes the
    variance that is due to arrivals, and it adds no bias, because no action changes the other rollouts.
    """
    metrics, adjusted = [column for column, name in enumerate(rewards) if not is_step_reward(name)], []
    for first in range(0, len(rollouts), repeats):
        group = [rollout for rollout in rollouts[first : first + repeats] if len(rollout.time)]
        for rollout in group:
            own = rollout.rewards.copy()
            for other in (other for other in group if other is not rollout):
                for column in metrics:
                    total = np.concatenate([[0], np.cumsum(other.rewards[:, column], dtype=np.float64)])
                    so_far = np.interp(rollout.time, other.time, total[:-1])
                    own[:, column] -= np.diff(so_far, append=total[-1]) / (len(group) - 1)
            adjusted.append(rollout._replace(rewards=own))
    return joined(adjusted)
