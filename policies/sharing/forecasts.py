"""What `coschedule` expects of a pair: what it has learnt, nothing, or the truth."""

import math
from statistics import NormalDist

from sim_engine.effects.contention.models import TrueSlowdowns, pair_slowdown
from sim_engine.effects.contention.monitor import RESOURCES, Monitor
from sim_engine.native import Floats, Ints, Stage, address_of, compiled, floats, inlined, ints

_TERMS = 4 + 2 * RESOURCES
_PER_APPLICATION = 2 + RESOURCES
_MOST_PAIRS = 1 << 18  # with over 512 applications, some pairs share a weight

# Standard deviations of the weights before any co-run is seen, and of what no weight explains
_COMMON, _OWN, _SLOPE = 0.05, 0.07, 0.35
_NOISE, _RELATIVE_NOISE = 0.04, 0.25
_MAX_RESIDUAL = 3.0  # in standard deviations, so that one very slow co-run does not rule out every pair
_STEP = 0.05  # of the bound's width, in standard deviations


class Forecast(Stage):
    """`function(stage, job, partner)` sets the job's slowdown beside the partner, with an upper bound on it."""

    expected: float
    bound: float


class PairLearner(Forecast):
    """Bayesian linear regression of slowdown - 1, with an independent normal belief about each weight."""

    monitor: Monitor
    seen: int  # co-runs
    risk: float
    width: float

    weight: Floats  # the common ones, then each application's, then each pair's
    learnt: Floats  # per weight: how far its variance has fallen
    first_pair: int

    # Per term of the last prediction
    prior: Floats  # variance
    index: Ints
    value: Floats
    variance: float  # of the prediction


class Oracle(Forecast):
    truth: TrueSlowdowns


@inlined
def _term(learner: PairLearner, term: int, index: int, value: float) -> None:
    learner.index[term], learner.value[term] = index, value
    learner.expected += learner.weight[index] * value
    learner.variance += (learner.prior[term] - learner.learnt[index]) * value * value


@compiled
def _regress(learner: PairLearner, own: int, other: int) -> None:
    """Predict one application's slowdown beside another. The pairs of the first n applications are numbered first."""
    monitor, first = learner.monitor, 1 + RESOURCES + own * _PER_APPLICATION
    pair = own * own + own + other if own >= other else other * other + own
    learner.expected, learner.variance = 1.0, _NOISE**2
    _term(learner, 0, 0, 1.0)
    _term(learner, 1, first, 1.0)
    _term(learner, 2, 2 + RESOURCES + other * _PER_APPLICATION, 1.0)
    _term(learner, 3, learner.first_pair + pair % _MOST_PAIRS, 1.0)
    for resource in range(RESOURCES):
        pressure = monitor.pressure[own * RESOURCES + resource] + monitor.pressure[other * RESOURCES + resource]
        _term(learner, 4 + 2 * resource, 1 + resource, max(0.0, pressure - 1))
        _term(learner, 5 + 2 * resource, first + 2 + resource, max(0.0, pressure - 1))
    learner.variance += (_RELATIVE_NOISE * max(0.0, learner.expected - 1)) ** 2
    learner.bound = max(1.0, learner.expected) + learner.width * math.sqrt(learner.variance)


@compiled
def _learn(learner: PairLearner) -> None:
    coruns = learner.monitor.coruns
    for at in range(learner.seen, coruns.count):
        _regress(learner, coruns.application[at], coruns.partner[at])
        missed = coruns.slowdown[at] > (coruns.bound[at] if coruns.bound[at] else learner.bound)
        learner.width = max(0.0, learner.width + _STEP * (missed - learner.risk))
        most = _MAX_RESIDUAL * math.sqrt(learner.variance)
        residual = max(-most, min(coruns.slowdown[at] - learner.expected, most))
        for term in range(_TERMS):
            index = learner.index[term]
            covariance = (learner.prior[term] - learner.learnt[index]) * learner.value[term]
            learner.weight[index] += covariance * residual / learner.variance
            learner.learnt[index] += covariance * covariance / learner.variance
    learner.seen = coruns.count


@compiled
def _predict(learner: PairLearner, job: int, partner: int) -> int:
    monitor = learner.monitor
    if learner.seen < monitor.coruns.count:
        _learn(learner)
    _regress(learner, monitor.application[job], monitor.application[partner])
    learner.expected = max(1.0, learner.expected)
    return 0


@compiled
def _foresee(oracle: Oracle, job: int, partner: int) -> int:
    oracle.expected = oracle.bound = pair_slowdown(oracle.truth, job, partner)
    return 0


def new_learner(monitor: Monitor, risk: float) -> PairLearner:
    applications = len(monitor.stops)
    first_pair = 1 + RESOURCES + applications * _PER_APPLICATION
    weights = first_pair + min(applications**2, _MOST_PAIRS)
    return PairLearner(
        function=address_of(_predict),
        monitor=monitor,
        risk=risk,
        width=NormalDist().inv_cdf(1 - risk),
        weight=floats(weights),
        learnt=floats(weights),
        first_pair=first_pair,
        prior=[deviation**2 for deviation in (_COMMON, _OWN, _OWN, _OWN, *[_SLOPE] * 2 * RESOURCES)],
        index=ints(_TERMS),
        value=floats(_TERMS),
    )


def new_oracle(truth: TrueSlowdowns) -> Oracle:
    return Oracle(function=address_of(_foresee), truth=truth)


def no_forecast() -> Forecast:
    """It has no function, and so always expects no slowdown."""
    return Forecast(expected=1.0, bound=1.0)
