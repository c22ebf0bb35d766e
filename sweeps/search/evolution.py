"""CMA-ES for mixed spaces, constraints, several objectives and any number of trials in flight.

Trials in flight are shared among strands, each a run of CMA-ES, so that none learns from draws that are long out of
date. The strands have in common the front, against which they rank their trials, and a model that screens their draws.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from cmaes import CMA

from sim_engine.native import Floats
from sim_engine.streams import stream
from sweeps.search.genes import Genes, place_among, starting_point
from sweeps.search.problem import Params, Problem
from sweeps.search.ranking import best_first, elites_of, levelled
from sweeps.search.screening import Screen

P = {
    "first": 0.3,
    "later": 0.15,
    "screen": 16,
    "lam": 0,
    "patience": 6,
    "least": 0.01,
    "rate": 0.3,
    "floor": 0.2,
    "per": 1.5,
    "opening": 1,
    "window": 150,
    "blind": 0.0,
}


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


class _Strand:
    """One run of CMA-ES over the ordered keys, with a probability for each value of the other keys."""

    def __init__(self, genes: Genes, centre: Floats, step: float, size: int, random: np.random.Generator) -> None:
        self._genes, self._random = genes, random
        mean = centre[genes.ordered] if len(genes.ordered) else np.zeros(1)
        self._normal = _Normal(mean, step, seed=0, population_size=size)
        self._odds = [np.full(count, 1 / count) for count in genes.counts]
        self._learn(centre[None], np.ones(1))
        self.generation: list[_Told] = []
        self.idle = 0  # generations since it last improved

    @property
    def is_spent(self) -> bool:
        return self.idle >= P["patience"] or not P["least"] < self._normal.step < 2

    def draw(self, count: int) -> Floats:
        genes, random = self._genes, self._random
        rows = np.empty((count, len(genes.space.axes)))
        if len(genes.ordered):
            near = self._normal.draw(random.standard_normal((count, len(genes.ordered))))
            jumps = random.choice([-1, 1], near.shape) * (random.random(near.shape) < P["floor"] / 2)
            rows[:, genes.ordered] = (near + jumps * genes.widths).clip(0, 1)
        for place, odds in zip(genes.unordered, self._odds, strict=True):
            rows[:, place] = (np.searchsorted(odds.cumsum()[:-1], random.random(count)) + 0.5) / len(odds)
        return rows.round(6)

    def update(self, rows: Floats) -> None:
        """Learn from a generation, the best row first."""
        if len(self._genes.ordered):
            steps = self._normal.within_reach(rows[:, self._genes.ordered])
            self._normal.tell([(row, place) for place, row in enumerate(steps)])
        weights = np.log((len(rows) + 1) / 2) - np.log(np.arange(1, len(rows) // 2 + 1))
        self._learn(rows[: len(weights)], weights / weights.sum())

    def _learn(self, rows: Floats, weights: Floats) -> None:
        for place, odds in zip(self._genes.unordered, self._odds, strict=True):
            seen = np.bincount(place_among(rows[:, place], len(odds)), weights, len(odds))
            floor = P["floor"] / math.sqrt(len(self._odds))
            odds += P["rate"] * ((1 - floor) * seen + floor / len(odds) - odds)


class _Told(NamedTuple):
    row: Floats
    scores: Floats | None


class EvolutionSampler:
    def __init__(self, problem: Problem) -> None:
        self._space, self._genes, self._objectives = problem.space, Genes(problem.space), len(problem.signs)
        self._random = np.random.default_rng(stream(problem.seed, "cmaes"))
        self._size = max(4, problem.population_size or P["lam"] or 6 + int(3 * math.log(len(problem.space.axes))))
        self._start = starting_point(problem.space, problem.start)
        self._strands: list[_Strand] = []
        self._open: deque[tuple[Floats, _Strand | None]] = deque()
        self._asked: set[tuple[object, ...]] = set()
        self._grid = problem.space.grid()
        self._latest: deque[_Told] = deque(maxlen=P["window"])
        self._elites: list[_Told] = []
        self._screen: tuple[Screen, Floats] | None = None
        self._told = 0

    def ask(self) -> Params:
        if not self._asked:
            return self._opened(self._genes.shares_of(self._start), self._start, None)
        strand = self._next_strand() if len(self._asked) >= P["opening"] * self._size else None
        for row in self._draws(strand):
            if tuple((params := self._genes.space.at(row)).items()) not in self._asked:
                return self._opened(row, params, strand)
        left = (point for point in self._grid if tuple(point.items()) not in self._asked)
        params = next(left, params) if self._space.is_finite else params
        return self._opened(self._genes.shares_of(params), params, strand)

    def tell(self, values: Sequence[float] | None, violations: Sequence[float], pruned: bool) -> None:
        row, strand = self._open.popleft()
        told = _Told(row, None if values is None else np.array([*values, *violations], float))
        self._told += 1
        self._latest.append(told)
        if told.scores is not None and not pruned:
            both = [*self._elites, told]
            self._elites = [both[at] for at in elites_of(np.array([it.scores for it in both]), self._objectives)]
        if self._told >= self._size and not self._told % (self._size // 2):
            self._fit()
        if strand:
            strand.generation.append(told)
            if len(strand.generation) == self._size:
                self._select(strand)

    def _opened(self, row: Floats, params: Params, strand: _Strand | None) -> Params:
        self._asked.add(tuple(params.items()))
        self._open.append((row, strand))
        return params

    def _next_strand(self) -> _Strand:
        if len(self._open) >= P["per"] * self._size * len(self._strands):
            self._strands.append(self._new_strand())
        place = len(self._asked) % len(self._strands)
        if self._strands[place].is_spent:
            self._strands[place] = self._new_strand()
        return self._strands[place]

    def _new_strand(self) -> _Strand:
        elites = self._elites
        centre = elites[self._random.integers(len(elites))].row if elites else self._genes.shares_of(self._start)
        step = P["later"] if self._strands and elites else P["first"]
        return _Strand(self._genes, centre, step, self._size, self._random)

    def _draws(self, strand: _Strand | None) -> Iterator[Floats]:
        """The strand's draws, the most promising first, and then points from anywhere."""
        if strand:
            rows = strand.draw(P["screen"])
            if self._screen and self._random.random() >= P["blind"]:
                screen, front = self._screen
                rows = rows[best_first(screen(self._genes.features(rows)), front, self._objectives)]
            yield from rows
        for _ in range(8):
            yield self._random.random(len(self._space.axes)).round(6)

    def _levelled(self, trials: Sequence[_Told]) -> Floats:
        """A trial without scores gets worse ones than any other."""
        has_scores = np.array([trial.scores is not None for trial in trials])
        known = levelled(np.array([trial.scores for trial in trials if trial.scores is not None]), self._objectives)
        scores = np.tile(known.max(axis=0) + 0.1, (len(trials), 1))
        scores[has_scores] = known
        return scores

    def _fit(self) -> None:
        if self._elites:
            latest = {id(trial) for trial in self._latest}
            trials = [*self._elites, *self._latest]
            scores = self._levelled(trials)
            own = [at for at, trial in enumerate(trials) if at >= len(self._elites) or id(trial) not in latest][
                -2 * P["window"] :
            ]
            features = self._genes.features(np.array([trial.row for trial in trials]))
            self._screen = Screen(features[own], scores[own]), scores[: len(self._elites)]

    def _select(self, strand: _Strand) -> None:
        generation, strand.generation = strand.generation, []
        if not self._elites:
            strand.idle += P["patience"] // 2
            return
        own = {id(trial) for trial in generation}
        rivals = [trial for trial in self._elites if id(trial) not in own] or self._elites
        scores = self._levelled([*generation, *rivals, *self._latest])
        order = best_first(scores[: self._size], scores[self._size :][: len(rivals)], self._objectives)
        strand.update(np.array([generation[place].row for place in order]))
        strand.idle = 0 if any(id(trial) in own for trial in self._elites) else strand.idle + 1
