"""One run of CMA-ES in a space's unit cube. Its covariance is adapted by the library `cmaes`."""

import math

import numpy as np
from cmaes import CMA

from sim_engine.native import Floats
from sweeps.search.genes import Genes, place_among

PATIENCE = 6  # generations without a trial on the front, after which a strand ends
LEAST_STEP = 0.01  # it also ends when it has closed in on this share of every range
JUMPS = 0.1  # the chance that a key with steps moves one further, so that none gets stuck
RATE = 0.3  # how far a generation moves the probabilities of choices
FLOOR = 0.2  # the probability that stays spread over all the choices of a key


class _Normal(CMA):
    def draw(self, normals: Floats) -> Floats:
        """By the symmetric root of the covariance, which is unique. Eigenvectors differ between machines."""
        vectors, roots = self._eigen_decomposition()
        return self.mean + self._sigma * normals @ (vectors * roots) @ vectors.T

    def within_reach(self, rows: Floats) -> Floats:
        """Shorten the steps that are too long to be its own draws, as Hansen does for injected solutions."""
        vectors, roots = self._eigen_decomposition()
        lengths = np.linalg.norm((rows - self.mean) @ vectors / roots, axis=1, keepdims=True) / self._sigma
        longest = math.sqrt(self.dim) + 2 * self.dim / (self.dim + 2)
        return self.mean + (rows - self.mean) * longest / np.maximum(lengths, longest)

    @property
    def step(self) -> float:
        return float(self._sigma * self._eigen_decomposition()[1].max())


class Strand:
    """One run of CMA-ES over the ordered keys, with a probability for each value of the other keys."""

    def __init__(self, genes: Genes, centre: Floats, step: float, size: int, random: np.random.Generator) -> None:
        self._genes, self._random = genes, random
        mean = centre[genes.ordered] if len(genes.ordered) else np.zeros(1)
        self._normal = _Normal(mean, step, seed=0, population_size=size)
        self._odds = [np.full(count, 1 / count) for count in genes.counts]
        self._learn(centre[None], np.ones(1))
        self._idle = 0

    @property
    def is_spent(self) -> bool:
        return self._idle >= PATIENCE or not LEAST_STEP < self._normal.step < 2

    def draw(self, count: int) -> Floats:
        genes, random = self._genes, self._random
        rows = np.empty((count, len(genes.space.axes)))
        if len(genes.ordered):
            near = self._normal.draw(random.standard_normal((count, len(genes.ordered))))
            jumps = random.choice([-1, 1], near.shape) * (random.random(near.shape) < JUMPS)
            rows[:, genes.ordered] = (near + jumps * genes.widths).clip(0, 1)
        for place, odds in zip(genes.unordered, self._odds, strict=True):
            rows[:, place] = (np.searchsorted(odds.cumsum()[:-1], random.random(count)) + 0.5) / len(odds)
        return rows.round(6)

    def give_up(self) -> None:
        self._idle = PATIENCE

    def update(self, rows: Floats, has_improved: bool) -> None:
        """Learn from a generation, the best row first."""
        self._idle = 0 if has_improved else self._idle + 1
        if len(self._genes.ordered):
            steps = self._normal.within_reach(rows[:, self._genes.ordered])
            self._normal.tell([(row, place) for place, row in enumerate(steps)])
        weights = np.log((len(rows) + 1) / 2) - np.log(np.arange(1, len(rows) // 2 + 1))
        self._learn(rows[: len(weights)], weights / weights.sum())

    def _learn(self, rows: Floats, weights: Floats) -> None:
        for place, odds in zip(self._genes.unordered, self._odds, strict=True):
            seen = np.bincount(place_among(rows[:, place], len(odds)), weights, len(odds))
            floor = FLOOR / math.sqrt(len(self._odds))
            odds += RATE * ((1 - floor) * seen + floor / len(odds) - odds)
