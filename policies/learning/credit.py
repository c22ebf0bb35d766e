"""Credit assignment: how far ahead the rewards lie that an action is credited with. The defaults follow the reward.

A reward per action judges that action, so a short sum over the next actions will do. A metric is a cost that builds up
over hours, or is paid only at the end, so it is discounted by time or not at all.
"""

import math
from typing import NamedTuple

from policies.learning.recipes import Recipe, SmallCount
from policies.learning.rewards import is_step_reward
from policies.learning.rollouts import ACCRUING
from sim_engine.base.documents import Seconds, Share
from sim_engine.base.units import HOUR


class Credit(NamedTuple):
    discount: float
    horizon: float
    repeats: int


_PER_ACTION = Credit(discount=0.6, horizon=0.0, repeats=1)  # DRAS's
_ACCRUING = Credit(discount=1.0, horizon=4 * HOUR, repeats=4)
_PER_EPISODE = Credit(discount=1.0, horizon=0.0, repeats=4)


class Discounted(Recipe):
    """The keys of the algorithms that learn from discounted rewards."""

    discount: Share | None = None
    """Gamma, the factor by which a reward is discounted for each step that it lies ahead. If absent, it
    [follows the reward](../models/agents.md#credit-for-an-action)."""
    horizon: Seconds | None = None
    """A reward is also discounted by 1/e for each such span of simulated time that it lies ahead; 0 turns that off. If
    absent, it follows the reward. The bound on overtaking is `overtaking_horizon`."""
    accrue: bool = True
    """Pay mean wait, response, slowdown and an effect's costs as they arise, instead of at the end of the episode."""

    @property
    def credit(self) -> Credit:
        """The keys that are given, and the reward's defaults for the others. Users' rewards must be declared by now."""
        totals = {name for name in self.reward if not is_step_reward(name)}
        default = _PER_ACTION if not totals else _ACCRUING if self.accrue and totals <= set(ACCRUING) else _PER_EPISODE
        return default._replace(**{key: own for key in Credit._fields if (own := getattr(self, key, None)) is not None})

    @property
    def foresight(self) -> float:
        discount, horizon, _ = self.credit
        return horizon or (math.inf if discount == 1 else 0.0)


class Repeated(Discounted):
    """The keys of the policy gradients, whose rollouts of one episode are each other's baseline."""

    repeats: SmallCount | None = None
    """Rollouts per episode. The mean reward of the other rollouts is subtracted as a baseline, to reduce variance. If
    absent, it follows the reward."""

    @property
    def rollouts_per_episode(self) -> int:
        return self.credit.repeats
