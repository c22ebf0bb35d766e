"""The parameters that a search varies."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sim_engine.native import Floats
from sweeps.study.schema import MAX_TRIALS, Dimension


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

    def suggest(self, trial: Any) -> Any:
        """Draw from a trial of Optuna or Rustuna. They see a choice as its position."""
        if choices := self.dimension.choices:
            return choices[trial.suggest_categorical(self.key, list(range(len(choices))))]
        if self.whole:
            return trial.suggest_int(self.key, **self.range)
        value = trial.suggest_float(self.key, **self.range)
        return _tidy(value) if self.dimension.step else value

    def at(self, share: float) -> Any:
        """The value that lies this share of the way along it."""
        if self.dimension.choices or self.dimension.points:
            return self.points[min(int(share * len(self.points)), len(self.points) - 1)]
        low, high, step, log = self.range.values()
        below, above = low - (step or 0) / 2, high + (step or 0) / 2  # so that the ends are as likely as the rest
        value = float(below * (above / below) ** share if log else below + (above - below) * share)
        value = min(max(low + step * round((value - low) / step) if step else value, low), high)
        return _tidy(value) if step and not self.whole else value

    def share_of(self, value: Any) -> float:
        """How far along it a value lies."""
        if choices := self.dimension.choices:
            return (choices.index(value) + 0.5) / len(choices)
        low, high, _, log = self.range.values()
        return math.log(value / low) / math.log(high / low) if log else (value - low) / (high - low)

    def distribution(self) -> Any:
        from optuna import distributions

        if choices := self.dimension.choices:
            return distributions.CategoricalDistribution(range(len(choices)))
        return (distributions.IntDistribution if self.whole else distributions.FloatDistribution)(**self.range)

    @cached_property
    def points(self) -> tuple[Any, ...]:
        """Its values in a grid; where those exceed the limit on trials, just enough to show it."""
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

    def suggest(self, trial: Any) -> dict[str, Any]:
        return self._point(lambda place, axis: axis.suggest(trial))

    def at(self, shares: Floats) -> dict[str, Any]:
        """The point for one share in [0, 1] per axis."""
        return self._point(lambda place, axis: axis.at(shares[place]))

    def _point(self, value_of: Callable[[int, Axis], Any]) -> dict[str, Any]:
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
        """The number of points; above the limit on trials, some number that is too."""
        conditions = {key for axis in self.axes for key in axis.dimension.when}
        branches = self.grid(tuple(axis for axis in self.axes if axis.key in conditions))
        others = [axis for axis in self.axes if axis.key not in conditions]
        return sum(
            math.prod(len(axis.points) for axis in others if axis.applies(branch))
            for branch in itertools.islice(branches, MAX_TRIALS + 1)
        )
