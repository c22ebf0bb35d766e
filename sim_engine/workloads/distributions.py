"""Distributions of run time: stated by their parameters, or fitted to a few runs."""

import json
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from sim_engine.base.documents import BadKeyError, Number, Seconds, Section, listed, lower_case, validate
from sim_engine.base.errors import InputError, check_count, excerpt
from sim_engine.base.units import MAX_TIME

MAX_VALUES = 2000  # of a discrete law; planning checkpoints takes their cube

_NEEDS = {
    "discrete": ("values",),
    "uniform": ("high",),
    "exponential": ("mean", "high"),
    "normal": ("mean", "deviation", "high"),
    "lognormal": ("mean", "deviation", "high"),
    "gamma": ("mean", "deviation", "high"),
    "weibull": ("mean", "shape", "high"),
    "pareto": ("low", "shape", "high"),
}
_LEAST_MASS = 1e-6
_SHORTEST = 1e-9  # of a draw, as a share of the longest
_LEAST_SPREAD = 1e-6  # of runs, as a share of their mean, that is worth a continuous law

Family = Literal["discrete", "uniform", "exponential", "normal", "lognormal", "gamma", "weibull", "pareto"]
Length = Annotated[Seconds, Field(gt=0, le=MAX_TIME)]
Weight = Annotated[Number, Field(gt=0, le=1e15)]


class RuntimeDistribution(Section):
    """A distribution of run time. A continuous one is cut to lie between `low` and `high`."""

    law: Annotated[Family, lower_case] = "discrete"
    """The family of the distribution, which decides [which keys it takes](../models/speculation.md#distributions)."""
    values: Annotated[tuple[Length, ...], listed, Field(max_length=MAX_VALUES)] = ()
    """The run times of a discrete distribution."""
    weights: Annotated[tuple[Weight, ...], listed] = ()
    """How likely each of the `values` is. Absent: all are equally likely."""
    mean: Length | None = None
    """The mean, before the distribution is cut at `low` and `high`."""
    deviation: Length | None = None
    """The standard deviation, before the cut."""
    shape: Number | None = Field(default=None, ge=0.1, le=100)
    """The shape parameter of a Weibull or Pareto distribution."""
    low: Length | None = None
    """The shortest run time of a continuous distribution. Absent: 0."""
    high: Length | None = None
    """The longest run time of a continuous distribution."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        needs = _NEEDS[self.law]
        takes = (*needs, "weights" if self.law == "discrete" else "low")
        for key in list(RuntimeDistribution.model_fields)[1:]:
            if getattr(self, key) and key not in takes:
                problem = f"the law {self.law} takes {', '.join(dict.fromkeys(takes))}. Drop this key, or set 'law'."
                raise BadKeyError((key,), problem)
        for key in needs:
            if not getattr(self, key):
                raise BadKeyError((key,), f"the law {self.law} needs this key.")
        if self.weights and len(self.weights) != len(self.values):
            raise BadKeyError(("weights",), f"it has {len(self.weights)}; give one for each of the values.")
        if self.low and self.high and self.low >= self.high:
            raise BadKeyError(("low",), f"it is {self.low:.15g}, and must be below high ({self.high:.15g}).")
        if self.high and not np.diff(self._uncut().cdf([self.low or 0, self.high]))[0] >= _LEAST_MASS:
            raise ValueError("almost none of this distribution lies between 'low' and 'high'. Move them, or 'mean'.")
        return self

    @property
    def longest(self) -> float:
        return self.high or max(self.values)

    @property
    def text(self) -> str:
        """The distribution as JSON, which is how the column `runtime_law` holds it."""
        return self.model_dump_json(include=set(RuntimeDistribution.model_fields), exclude_defaults=True)

    def _uncut(self) -> Any:
        from scipy import stats

        mean, deviation, shape = self.mean or 1.0, self.deviation or 1.0, self.shape or 1.0
        spread = (deviation / mean) ** 2
        family, parameters = {
            "uniform": (stats.uniform, (0, self.high)),
            "exponential": (stats.expon, (0, mean)),
            "normal": (stats.norm, (mean, deviation)),
            "lognormal": (stats.lognorm, (math.sqrt(math.log1p(spread)), 0, mean / math.sqrt(1 + spread))),
            "gamma": (stats.gamma, (1 / spread, 0, mean * spread)),
            "weibull": (stats.weibull_min, (shape, 0, mean / math.gamma(1 + 1 / shape))),
            "pareto": (stats.pareto, (shape, 0, self.low)),
        }[self.law]
        return family(*parameters)

    def quantiles(self, shares: ArrayLike) -> NDArray[np.float64]:
        """The run times that these shares of the runs do not exceed. Uniform random shares give random run times."""
        if self.law == "discrete":
            values, probabilities = self.discretized()
            return values[np.searchsorted(np.cumsum(probabilities)[:-1], shares)]
        uncut = self._uncut()
        below, up_to = uncut.cdf([self.low or 0, self.high])
        times = uncut.ppf(below + (up_to - below) * np.asarray(shares))
        return np.clip(times, self.low or _SHORTEST * self.longest, self.longest)

    def discretized(self, points: int = 200) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Ascending values and their probabilities. A continuous distribution is rounded up to `points` or fewer.

        Half of those are even in time, which resolves a long tail, and half in probability, which resolves a peak.
        """
        check_count("points", points, 2, MAX_VALUES)
        if self.law == "discrete":
            values, place = np.unique(self.values, return_inverse=True)
            mass = np.bincount(place, self.weights or None)
        else:
            low, half = self.low or 0.0, points // 2
            peak = self.quantiles(np.arange(1, half + 1) / (half + 1))
            values = np.unique([*np.linspace(low, self.longest, points - half + 1)[1:], *peak])
            mass = np.maximum(np.diff(self._uncut().cdf([low, *values])), 0)
        return values, mass / mass.sum()


def make_law(law: RuntimeDistribution | Mapping[str, Any]) -> RuntimeDistribution:
    """Make a distribution of run time. Its `quantiles(shares)` and `discretized(points)` give numbers.

    Args:
        law: The keys that a study gives a distribution, such as `law`, `mean` and `high`.

    Example:
        >>> import schedlab
        >>> schedlab.make_law({"law": "uniform", "high": "2h"}).quantiles([0.5]).tolist()
        [3600.0]
    """
    return law if isinstance(law, RuntimeDistribution) else validate(RuntimeDistribution, law)


@lru_cache(maxsize=1024)
def law_in(text: str) -> RuntimeDistribution:
    """The inverse of `RuntimeDistribution.text`."""
    try:
        return make_law(json.loads(text))
    except (ValueError, RecursionError, InputError) as error:
        raise InputError(f"the column 'runtime_law' holds {excerpt(text)}, which is not a law ({error})") from None


def fit_law(runtimes: ArrayLike, high: float | str) -> RuntimeDistribution:
    """Fit a normal, a log-normal and a gamma distribution to some run times, and return the likeliest.

    Each is fitted by moments, and widened because few runs leave its mean uncertain. If the runs are all alike, the
    result is that one time, with the weight of one more run at `high`.

    Args:
        runtimes: The run times, in seconds.
        high: The longest possible run time, at which the distribution is cut.

    Example:
        >>> import schedlab
        >>> schedlab.fit_law([3100, 3500, 4200, 4400, 6900], high="6h").law
        'lognormal'
    """
    longest = make_law({"law": "uniform", "high": high}).longest
    try:
        runs = np.asarray(runtimes, np.float64)
    except (ValueError, TypeError):
        runs = np.zeros(0)
    if runs.ndim != 1 or not len(runs) or not ((runs > 0) & (runs <= longest)).all():
        raise InputError(f"the run times are {excerpt(runtimes)}; list seconds above 0 and at most high ({longest:g}).")
    if runs.std() <= _LEAST_SPREAD * runs.mean():
        return RuntimeDistribution(values=(runs.max(), longest), weights=(len(runs), 1))
    widening = math.sqrt(1 + 1 / len(runs))
    plain = {"mean": runs.mean(), "deviation": runs.std(ddof=1) * widening}
    variance = min(np.log(runs).var(ddof=1) * widening**2, 25.0)
    mean = min(math.exp(np.log(runs).mean() + variance / 2), MAX_TIME)
    skewed = {"mean": mean, "deviation": min(mean * math.sqrt(math.expm1(variance)), MAX_TIME)}
    fits = {"normal": plain, "gamma": plain, "lognormal": skewed}

    def likelihood(law: RuntimeDistribution) -> float:
        uncut = law._uncut()
        return uncut.logpdf(runs).sum() - len(runs) * math.log(uncut.cdf(longest) - uncut.cdf(0))

    return max((make_law({"law": name, "high": longest, **fit}) for name, fit in fits.items()), key=likelihood)
