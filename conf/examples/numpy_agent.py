"""Agents from outside schedlab: any function of an observation and a mask is a policy."""

import numpy as np
from numpy.typing import NDArray

from schedlab import agent

# A linear model of the observation `jobs`, whose first columns are a job's wait, estimate and size. A trained model
# would be read from a file here, with np.load or any other library.
WEIGHTS = np.array([2.0, -3.0, -1.0, 0, 0, 0, 0, 0])


@agent(observation="jobs", window=16, starvation="1d")
def linear(observation: NDArray, mask: NDArray) -> int:
    """The job with the highest score."""
    return np.argmax(np.where(mask, observation @ WEIGHTS, -np.inf))


@agent(observation="jobs", window=16, starvation="1d")
class Recurrent:
    """As `linear`, but the longer the queue has been of late, the more it favours jobs that have waited."""

    def __init__(self, memory: float = 0.9) -> None:
        self.memory = memory
        self.crowding = 0.0  # each replay has its own object, so this starts afresh

    def __call__(self, observation: NDArray, mask: NDArray) -> int:
        self.crowding = self.memory * self.crowding + (1 - self.memory) * mask.mean()
        scores = observation @ WEIGHTS + 2 * self.crowding * observation[:, 0]
        return np.argmax(np.where(mask, scores, -np.inf))
