"""Training's random numbers. Each purpose has a stream of its own, so a change to one leaves the others alone."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    """Moving one changes the weights that every seed gives."""

    POLICY_START = 0
    IMITATION = 1
    UPDATE = 2
    CRITIC_START = 3
    CRITIC_UPDATE = 4
    EPISODES = 5


def random_for(seed: int, purpose: Purpose, update: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, purpose, update])
