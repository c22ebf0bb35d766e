"""A quick model of the latest trials, by which a sampler chooses the most promising of several draws."""

import numpy as np
from scipy.spatial.distance import cdist

from sim_engine.native import Floats

NOISE = 0.01  # the variance of a score that the model leaves unexplained, as a share of its own
REACH = 1.5  # the kernel's length, in typical distances from the trials' centre


class Screen:
    """Kernel ridge regression of each column of scores. Its cost does not grow with the study."""

    def __init__(self, features: Floats, scores: Floats) -> None:
        self._centre, self._level = features.mean(axis=0), scores.mean(axis=0)
        spread = features.std(axis=0)
        self._fit(features, scores, 1 / (spread + 0.3 * spread.mean() + 1e-9))
        self._fit(features, scores, self._scale * self._relevance(scores))

    def __call__(self, features: Floats) -> Floats:
        return self._level + self._kernel((features - self._centre) * self._scale) @ self._weights

    def _fit(self, features: Floats, scores: Floats, scale: Floats) -> None:
        typical = np.sqrt((((features - self._centre) * scale) ** 2).sum(axis=1).mean())
        self._scale = scale / (REACH * typical or 1.0)
        self._known = (features - self._centre) * self._scale
        self._weights = np.linalg.solve(self._kernel(self._known) + NOISE * np.eye(len(scores)), scores - self._level)

    def _kernel(self, points: Floats) -> Floats:
        """Matérn's, of smoothness 3/2."""
        distance = np.sqrt(3) * cdist(points, self._known)
        return (1 + distance) * np.exp(-distance)

    def _relevance(self, scores: Floats) -> Floats:
        """How steep the model is along each feature, so that those without effect count less in distances."""
        known, steepness = self._known, np.zeros(self._known.shape[1])
        decay = np.exp(-np.sqrt(3) * cdist(known, known))
        for weights, spread in zip(self._weights.T, scores.std(axis=0), strict=True):
            slopes = decay @ (weights[:, None] * known) - (decay @ weights)[:, None] * known
            steepness += (slopes**2).mean(axis=0) / (spread**2 or 1.0)
        return np.sqrt(steepness / (steepness.mean() or 1.0) + 0.02)
