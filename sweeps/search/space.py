"""The parameters that a search varies."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from sim_engine.base.documents import Whole, listed, lower_case
from sim_engine.native import Floats
from sweeps.values import Bound, Bounded, Scalar

MAX_TRIALS = 1_000_000
MAX_STEPS = 1e12  # from 0 to either end of a range, since values are rounded to 12 digits


class Dimension(Bounded):
    choices: tuple[Scalar, ...] | None = Field(default=None, min_length=1, max_length=10_000)
    """The values to choose among. The list may stand in place of these keys."""
    low: Bound | None = None
    """The least value of a range."""
    high: Bound | None = None
    """The greatest value of a range."""
    type: Annotated[Literal["float", "int"], lower_case] | None = None
    """The type of a range's values. If absent, it is that of the setting."""
    log: bool = False
    """Spread the range on a log scale."""
    step: Bound | None = Field(default=None, gt=0)
    """Take only `low` and the values at these steps from it."""
    points: Whole | None = Field(default=None, ge=2, le=10_000)
    """Take only this many evenly spaced values; for `grid`, `auto`, `cmaes` and `active`."""
    when: dict[str, Annotated[tuple[Scalar, ...], listed]] = Field(default_factory=dict)
    """Vary this key only where each key named here, an earlier list of choices, has one of the values given."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"choices": value} if isinstance(value, list) else value

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.choices is not None:
            if self.log or any(item is not None for item in (self.low, self.high, self.type, self.step, self.points)):
                raise ValueError("'choices' cannot be combined with the keys of a range.")
            if len(set(self.choices)) < len(self.choices):
                raise ValueError("a choice appears twice.")
        elif self.low is None or self.high is None:
            raise ValueError("give a list of choices, or both 'low' and 'high'.")
        elif not 0 < self.high - self.low < math.inf:
            raise ValueError(f"low ({self.low:g}) must be below high ({self.high:g}).")
        elif self.log and self.low <= 0:
            raise ValueError(f"with 'log', low ({self.low:g}) must be above 0.")
        elif self.step and (self.log or self.points):
            raise ValueError("'step' cannot be combined with 'log' or 'points'.")
        elif self.step and self.step > self.high - self.low:
            raise ValueError(f"step ({self.step:g}) is wider than the range.")
        elif self.step and max(-self.low, self.high) / self.step > MAX_STEPS:
            raise ValueError(f"step ({self.step:g}) is too small for the range. Widen it, or drop it.")
        return self


@dataclass(frozen=True)
class Axis:
    key: str
    dimension: Dimension
    whole: bool  # a range of integers

    def applies(self, earlier: Mapping[str, Any]) -> bool:
        return all(key in earlier and earlier[key] in values for key, values in self.dimension.when.items())

    @cached_property
    def range(self) -> dict[str, Any]:
        """The arguments of Optuna's distributions and `suggest` methods."""
        low, high, step = self.dimension.low, self.dimension.high, self.dimension.step
        assert low is not None
        assert high is not None
        if step:
            high = _tidy(low + math.floor((high - low) / step + 1e-9) * step)
        if self.whole:
            return {"low": int(low), "high": int(high), "step": int(step or 1), "log": self.dimension.log}
        return {"low": low, "high": high, "step": step, "log": self.dimension.log}

    def suggest(self, trial: Any, by_value: bool = False) -> Any:
        """Draw from a trial of Optuna or Rustuna. They see a choice as its position, unless it is asked `by_value`."""
        if choices := self.dimension.choices:
            if by_value:
                return choices[choices.index(trial.suggest_categorical(self.key, choices))]
            return choices[trial.suggest_categorical(self.key, list(range(len(choices))))]
        if self.whole:
            return trial.suggest_int(self.key, **self.range)
        value = float(trial.suggest_float(self.key, **self.range))
        return _tidy(value) if self.dimension.step else value

    def at(self, share: float) -> Any:
        """The value that lies this share of the way along the axis."""
        if self.dimension.choices or self.dimension.points:
            return self.points[min(int(share * len(self.points)), len(self.points) - 1)]
        low, high, step, log = self.range.values()
        below, above = low - (step or 0) / 2, high + (step or 0) / 2  # so that the ends are as likely as the rest
        value = float(below * (above / below) ** share if log else below + (above - below) * share)
        value = min(max(low + step * round((value - low) / step) if step else value, low), high)
        return _tidy(value) if step and not self.whole else value

    def share_of(self, value: Any) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        if choices := self.dimension.choices:
            return (choices.index(value) + 0.5) / len(choices)
        low, high, _, log = self.range.values()
        return math.log(value / low) / math.log(high / low) if log else (value - low) / (high - low)

    def distribution(self, by_value: bool = False) -> Any:
        from optuna import distributions

        if choices := self.dimension.choices:
            return distributions.CategoricalDistribution(choices if by_value else range(len(choices)))
        return (distributions.IntDistribution if self.whole else distributions.FloatDistribution)(**self.range)

    @cached_property
    def points(self) -> tuple[Any, ...]:
        """The values of this axis in a grid. If they exceed the limit on trials, only enough to show that."""
        if self.dimension.choices:
            return self.dimension.choices
        low, high, step = (self.range[name] for name in ("low", "high", "step"))
        if self.dimension.points:
            values = (np.geomspace if self.dimension.log else np.linspace)(low, high, self.dimension.points)
        else:
            values = low + step * np.arange(min(round((high - low) / step), MAX_TRIALS) + 1)
        return tuple(dict.fromkeys(map(round if self.whole else _tidy, values.tolist())))


def _tidy(value: float) -> float:
    """0.3 rather than 0.30000000000000004."""
    return float(f"{value:.12g}")


@dataclass(frozen=True)
class Space:
    axes: tuple[Axis, ...]

    @property
    def is_finite(self) -> bool:
        return all(
            axis.whole or axis.dimension.choices or axis.dimension.step or axis.dimension.points for axis in self.axes
        )

    def has_at_most(self, points: int) -> bool:
        return self.is_finite and next(itertools.islice(self.grid(), points, None), None) is None

    def suggest(self, trial: Any, by_value: bool = False) -> dict[str, Any]:
        return self.point(lambda place, axis: axis.suggest(trial, by_value))

    def at(self, shares: Floats) -> dict[str, Any]:
        """The point for one share in [0, 1] per axis."""
        return self.point(lambda place, axis: axis.at(shares[place]))

    def point(self, value_of: Callable[[int, Axis], Any]) -> dict[str, Any]:
        params: dict[str, Any] = {}
        for place, axis in enumerate(self.axes):
            if axis.applies(params):
                params[axis.key] = value_of(place, axis)
        return params

    def grid(self, axes: tuple[Axis, ...] | None = None) -> Iterator[dict[str, Any]]:
        """Every point, the last axis varying fastest."""
        axes = self.axes if axes is None else axes
        if not axes:
            yield {}
            return
        for params in self.grid(axes[:-1]):
            if axes[-1].applies(params):
                yield from (params | {axes[-1].key: value} for value in axes[-1].points)
            else:
                yield params

    def grid_size(self) -> int:
        """The number of points in the grid. Above the limit on trials, the count may stop early."""
        conditions = {key for axis in self.axes for key in axis.dimension.when}
        branches = self.grid(tuple(axis for axis in self.axes if axis.key in conditions))
        others = [axis for axis in self.axes if axis.key not in conditions]
        return sum(
            math.prod(len(axis.points) for axis in others if axis.applies(branch))
            for branch in itertools.islice(branches, MAX_TRIALS + 1)
        )
