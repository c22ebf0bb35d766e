"""Active learning of a front, for costly trials.

Trials alternate between exploring and exploiting. One runs the most uncertain of the points that could lie on the
front. That alone maps the front but hardly improves the trials on it, so the next runs the most promising point.
"""

import warnings
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.stats import qmc
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from sim_engine.native import Floats
from sim_engine.streams import stream
from sweeps.search.front import front_of
from sweeps.search.problem import Params
from sweeps.search.ranking import compress_tail, logarithm
from sweeps.search.space import Space

FIRST_TRIALS = 10  # fill the space, before any model
CONFIDENCE = 2.0  # standard deviations from a mean to its bounds
ENUMERATED = 4096  # a grid up to this size is considered whole
_DRAWN = 512  # otherwise, this many points from anywhere and as many from near the front
_PROBES = 4096  # random points by which a gain in hypervolume is estimated
_REFIT = 1.25  # length scales are fitted again when the trials have grown by this factor


class _GaussianProcess:
    def __init__(self, features: int) -> None:
        smooth = kernels.Matern(np.ones(features), (0.1, 30), nu=2.5)
        noise = kernels.WhiteKernel(1e-2, (1e-6, 0.5))
        self._kernel = self._prior = kernels.ConstantKernel(1, (0.1, 100)) * smooth + noise
        self._fitted_on = 0

    def predict(self, known: Floats, values: Floats, pending: Floats, points: Floats) -> tuple[Floats, Floats]:
        """The mean and the standard deviation, in units of the values. Trials in flight are taken to meet the mean."""
        centre, spread = values.mean(), values.std() or 1.0
        scaled = (values - centre) / spread
        if len(values) >= _REFIT * self._fitted_on and scaled.any():
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # a scale is at its bound
                self._kernel = GaussianProcessRegressor(self._prior).fit(known, scaled).kernel_
            self._fitted_on = len(values)
        model = GaussianProcessRegressor(self._kernel, optimizer=None).fit(known, scaled)
        if len(pending):
            model.fit(np.vstack([known, pending]), np.concatenate([scaled, model.predict(pending)]))
        mean, deviation = model.predict(points, return_std=True)
        return centre + spread * mean, spread * deviation


def _margin(points: Floats, rivals: Floats) -> Floats:
    """By how much each point could get worse before a rival beats it on everything; negative if one does."""
    margin = np.full(len(points), np.inf)
    for rival in rivals[front_of(rivals)]:
        margin = np.minimum(margin, (rival - points).max(axis=1))
    return margin


def _gain(points: Floats, rivals: Floats, random: np.random.Generator) -> Floats:
    """The share of a box around both fronts that each point adds to the rivals' hypervolume; if none, its margin."""
    rivals, both = rivals[front_of(rivals)], np.vstack([points, rivals])
    front = both[front_of(both)]
    probes = front.min(axis=0) + 1.1 * np.ptp(front, axis=0) * random.random((_PROBES, points.shape[1]))
    probes = probes[_margin(probes, rivals) > 0]
    margin = _margin(points, rivals)
    added = np.ones((int((margin > 0).sum()), len(probes)), bool)
    for column, probed in zip(points[margin > 0].T, probes.T, strict=True):
        added &= column[:, None] <= probed
    margin[margin > 0] = added.sum(axis=1) / _PROBES
    return margin


class ActiveSampler:
    def __init__(self, space: Space, seed: int) -> None:
        self._space = space
        self._random = np.random.default_rng(stream(seed, "active"))
        self._filling = qmc.Halton(len(space.axes), seed=stream(seed, "active.first"))
        self._asked: list[Params] = []
        self._told: list[tuple[Sequence[float], Sequence[float]] | None] = []
        self._processes: dict[tuple[str, int], _GaussianProcess] = {}

    def ask(self) -> Params:
        complete = [number for number, outcome in enumerate(self._told) if outcome]
        filling = len(self._asked) < FIRST_TRIALS or len(complete) < FIRST_TRIALS // 2
        self._asked.append(self._fill() if filling else self._choose(complete))
        return dict(self._asked[-1])

    def tell(self, values: Sequence[float] | None, violations: Sequence[float], pruned: bool) -> None:
        self._told.append(None if values is None or pruned else (values, violations))

    def _fill(self) -> Params:
        for _ in range(100):
            if (params := self._space.at(self._filling.random(1)[0])) not in self._asked:
                return params
        return self._candidates([])[0][0]

    def _features(self, points: Sequence[Params]) -> Floats:
        """Ranges and lists of numbers by their place, other choices one-hot. An axis that is off has one value."""
        columns = []
        for axis in self._space.axes:
            shares = np.array([axis.share_of(params[axis.key]) if axis.key in params else np.nan for params in points])
            choices = axis.dimension.choices or ()
            if all(isinstance(choice, int | float) for choice in choices):
                ranks = np.argsort(np.argsort(choices)) / max(len(choices) - 1, 1)
                places = ranks[(np.nan_to_num(shares) * len(choices)).astype(int)] if choices else shares
                columns.append(np.where(np.isnan(shares), 0.5, places))
            else:
                columns += [np.floor(shares * len(choices)) == place for place in range(len(choices))]
        return np.column_stack(columns).astype(float)

    @cached_property
    def _grid(self) -> tuple[list[Params], Floats] | None:
        if not self._space.is_finite or self._space.grid_size() > ENUMERATED:
            return None
        points = list(self._space.grid())
        points = [points[place] for place in self._random.permutation(len(points))]  # so that ties favour no corner
        return points, self._features(points)

    def _candidates(self, front: Sequence[Params]) -> tuple[list[Params], Floats]:
        """Points that have not been asked, with their features."""
        if self._grid:
            points, features = self._grid
        else:
            axes, random = self._space.axes, self._random
            shares = random.random((2 * _DRAWN, len(axes)))
            if front:
                places = [[axis.share_of(p[axis.key]) if axis.key in p else np.nan for axis in axes] for p in front]
                near = random.choice(places, _DRAWN) + random.normal(0, 0.1, (_DRAWN, len(axes)))
                anew = np.isnan(near) | (random.random(near.shape) < 0.1)
                shares[:_DRAWN] = np.where(anew, shares[:_DRAWN], near.clip(0, 1))
            points = [self._space.at(row) for row in shares]
            features = self._features(points)
        asked = {tuple(params.items()) for params in self._asked}
        fresh = [place for place, params in enumerate(points) if tuple(params.items()) not in asked] or [0]
        return [points[place] for place in fresh], features[fresh]

    def _choose(self, complete: list[int]) -> Params:
        values, violations = (np.array(part, float) for part in zip(*filter(None, self._told), strict=True))
        values = np.column_stack([compress_tail(logarithm(column)) for column in values.T])
        values /= np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1)
        feasible = np.flatnonzero((violations <= 0).all(axis=1))
        points, features = self._candidates([self._asked[complete[feasible[at]]] for at in front_of(values[feasible])])
        asked = self._features(self._asked)
        told, pending = asked[: len(self._told)], asked[len(self._told) :]
        features = np.vstack([features, pending])

        def predict(name: str, known: Floats, columns: Floats) -> tuple[Floats, Floats]:
            both = np.empty((2, len(features), columns.shape[1]))
            for place, column in enumerate(columns.T):
                process = self._processes.setdefault((name, place), _GaussianProcess(features.shape[1]))
                both[:, :, place] = process.predict(known, column, pending, features)
            return both[0], CONFIDENCE * both[1]

        mean, width = predict("objective", told[complete], values)
        excess, excess_width = predict("constraint", told[complete], np.arcsinh(violations))
        fails = np.zeros(len(features), bool)
        if len(complete) < len(told):
            fails = predict("failure", told, np.array([[float(not outcome)] for outcome in self._told]))[0][:, 0] > 0.5

        # In order of importance: the point does not fail, it may be feasible, and it serves this trial's purpose.
        keys = [(excess - excess_width).clip(min=0).sum(axis=1), fails]
        if len(self._asked) % 2:  # explore: the point may be on the front, and its prediction is uncertain
            sure = np.vstack([values[feasible], (mean + width)[(excess + excess_width <= 0).all(axis=1) & ~fails]])
            keys = [-(width**2).sum(axis=1), -_margin(mean - width, sure).clip(max=0), *keys]
        else:  # exploit: the point should be feasible, and add most to the front's hypervolume
            rivals = np.vstack([values[feasible], mean[len(points) :]])
            keys = [-_gain(mean - width / CONFIDENCE, rivals, self._random), excess.clip(min=0).sum(axis=1), *keys]
        return points[np.lexsort(np.round(keys, 9)[:, : len(points)])[0]]
