"""Correcting the replays' quantiles by how far off they were in the site's own past.

It works on the logarithms of times. A quantile regression learns the bias, and is used only if it clearly helps on
moments that it has not seen. The errors at those moments then set the ends of the range, as in conformal prediction.
"""

from typing import NamedTuple, Self

import numpy as np

from sim_engine.base.units import MINUTE
from sim_engine.native import Floats
from sweeps.when.checks import Cases, Checks
from sweeps.when.draws import HORIZON, SHARES
from sweeps.when.record import Bools

SLACK = np.array([-MINUTE / 2, 0, MINUTE])  # a real scheduler reacts a little sooner or later than its model

_SHORT = 5 * MINUTE  # differences among much shorter times hardly count
_FOLDS = 4
_FEWEST_MOMENTS = 8
_LEAST_GAIN = 0.15  # of the regression, as a share of the replays' loss
_RIDGE, _DOUBT = 2.0, 10.0  # the pull towards no correction: of the regression, and of the ends of the range
_STEPS = 12
_FEATURES = 7


def _log(seconds: Floats) -> Floats:
    return np.log(seconds + _SHORT)


def _uncorrected(cases: Cases) -> Floats:
    return _log(np.maximum(cases.replayed + SLACK, 0))


def _features(cases: Cases, with_requests: bool) -> Floats:
    requests = with_requests * np.array([_log(cases.limit), np.log(cases.size)])
    return np.column_stack([np.ones(len(cases.row)), _log(cases.replayed), _log(cases.waited), *requests])


class Correction(NamedTuple):
    """What to add to the logarithm of each quantile: `features @ slopes`."""

    slopes: Floats = np.zeros((_FEATURES, 3))

    @classmethod
    def of(cls, checks: Checks, with_requests: bool = True) -> Self:
        """Without `with_requests` it ignores limits and sizes, so that only the replays tell alternatives apart."""
        moments, moment, counts = np.unique(checks.cases.moment, return_inverse=True, return_counts=True)
        if len(moments) < _FEWEST_MOMENTS:
            return cls()
        weights, fold = 1 / np.sqrt(counts[moment]), moment * _FOLDS // len(moments)  # one moment's jobs err together
        features, base = _features(checks.cases, with_requests), _uncorrected(checks.cases)
        watched = _log(checks.watched)[:, None] - base
        errors = np.minimum(_log(checks.actual)[:, None] - base, watched)

        unseen = np.zeros_like(base)
        for held_out in (fold == number for number in range(_FOLDS)):
            seen = (own[~held_out] for own in (features, errors, watched, weights))
            unseen[held_out] = features[held_out] @ _regression(*seen)
        if _loss(unseen, errors, watched, weights) < (1 - _LEAST_GAIN) * _loss(0 * base, errors, watched, weights):
            slopes = _regression(features, errors, watched, weights)
        else:
            slopes, unseen = np.zeros((_FEATURES, 3)), 0 * base
        trust, has_started = weights.sum() / (weights.sum() + _DOUBT), checks.actual < np.inf
        for end in (0, 2):
            slopes[0, end] += trust * _quantile((errors - unseen)[:, end], has_started, weights, SHARES[end])
        return cls(slopes)

    @property
    def moves_median(self) -> bool:
        return bool(self.slopes[:, 1].any())

    def applied(self, cases: Cases) -> Floats:
        """Per job, the seconds until the low end, the median and the high end, in that order and never negative."""
        logs = _uncorrected(cases) + _features(cases, True) @ self.slopes
        low, median, high = np.rint(np.exp(logs.clip(_log(np.zeros(1)), _log(np.array([4 * HORIZON])))) - _SHORT).T
        low, high = np.minimum(low, np.maximum(median + SLACK[0], 0)), np.maximum(high, median + SLACK[2])
        return np.column_stack([low, median, high]) + 0.0


def _loss(predicted: Floats, errors: Floats, watched: Floats, weights: Floats) -> float:
    """The pinball loss. Beyond the time for which a job has been watched, all predictions are equally good."""
    miss = errors - np.minimum(predicted, watched)
    return float(weights @ np.maximum(SHARES * miss, (SHARES - 1) * miss).sum(axis=1))


def _regression(features: Floats, errors: Floats, watched: Floats, weights: Floats) -> Floats:
    """The slopes that minimise `_loss` with a ridge (Powell's censored quantile regression), by reweighted squares."""
    centre = np.average(features, axis=0, weights=weights) * (np.arange(_FEATURES) > 0)
    centred, slopes = features - centre, np.zeros((_FEATURES, 3))
    ridge = _RIDGE * np.diag([0.25, *[1.0] * (_FEATURES - 1)])
    for step in range(_STEPS):
        predicted = centred @ slopes
        counts = weights[:, None] * ((predicted < watched) | (errors < watched))
        pull = counts / (2 * np.maximum(np.abs(errors - predicted), max(0.5**step, 0.02)))
        squares = (centred.T * pull.T[:, None, :]) @ centred + ridge
        sums = (pull * errors + counts * (SHARES - 0.5)).T @ centred
        slopes = np.linalg.solve(squares, sums[:, :, None])[:, :, 0].T
    slopes[0] -= centre @ slopes
    return slopes


def _quantile(values: Floats, is_exact: Bools, weights: Floats, share: float) -> float:
    """By Kaplan and Meier, where a value that is not exact is a lower bound."""
    order = np.lexsort((~is_exact, values))
    values, is_exact, weights = values[order], is_exact[order], weights[order]
    above = np.cumprod(1 - weights * is_exact / weights[::-1].cumsum()[::-1])
    return float(values[min(int(np.searchsorted(-above, share - 1)), len(values) - 1)])
