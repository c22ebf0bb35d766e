"""A space as a unit cube, with one share from 0 to 1 for each key."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sim_engine.native import Floats
from sim_engine.streams import stream
from sweeps.search.problem import Params, Problem
from sweeps.search.space import Axis, Space


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and not math.isnan(value)


def is_ordered(axis: Axis) -> bool:
    """Whether it is a range, or a list of more than two numbers."""
    choices = axis.dimension.choices
    return not choices or (len(choices) > 2 and all(map(_is_number, choices)))


def _nearest(axis: Axis, value: Any) -> Any:
    """The value of the axis that stands for a setting. If none does, the one in its middle."""
    if (choices := axis.dimension.choices) and value in choices:
        return choices[choices.index(value)]
    if not (is_ordered(axis) and _is_number(value)):
        return axis.at(0.5)
    if choices or axis.dimension.points:
        return min(axis.points, key=lambda point: abs(point - min(max(value, min(axis.points)), max(axis.points))))
    low, high, step, _ = axis.range.values()
    value = min(max(value, low), high)
    if not step:
        return float(value)
    return (
        round((value - low) / step) * step + low
        if axis.whole
        else axis.at((value - low + step / 2) / (high - low + step))
    )


def starting_point(space: Space, settings: Mapping[str, Any]) -> Params:
    """The point of the space that is nearest to some settings.

    Args:
        space: The keys to give values to.
        settings: Under dotted keys. A key that they lack gets the middle of its values.

    Example:
        >>> from sweeps.search.space import Dimension
        >>> space = Space(tuple(Axis(key, Dimension(low=0, high=4), False) for key in "abc"))
        >>> starting_point(space, {"a": 1, "b": 9})
        {'a': 1.0, 'b': 4.0, 'c': 2.0}
    """
    return space.point(lambda place, axis: _nearest(axis, settings.get(axis.key)))


def every_point(problem: Problem) -> Iterator[Params]:
    """The starting point, and then the others in a random order, so that any number of them is a fair sample."""
    start = starting_point(problem.space, problem.start)
    others = [point for point in problem.space.grid() if point != start]
    order = np.random.default_rng(stream(problem.seed, "enumeration")).permutation(len(others))
    return iter([start, *(others[place] for place in order)])


class Genes:
    def __init__(self, space: Space) -> None:
        self.space = Space(tuple(map(_in_order, space.axes)))
        axes = self.space.axes
        self.ordered = np.flatnonzero([*map(is_ordered, axes)])
        self.unordered = [place for place, axis in enumerate(axes) if not is_ordered(axis)]
        self.counts = [len(axes[place].points) for place in self.unordered]
        self.widths = np.array([_width(axes[place]) for place in self.ordered])  # of one step; 0 if there are none

    def shares_of(self, params: Params) -> Floats:
        """A key that does not apply is in the middle."""
        return np.array([axis.share_of(params[axis.key]) if axis.key in params else 0.5 for axis in self.space.axes])

    def features(self, rows: Floats) -> Floats:
        """For a model: steps at their middles, and other choices one-hot. A key that does not apply has one value."""
        rows, applies = rows.copy(), np.ones(rows.shape, bool)
        places = {axis.key: place for place, axis in enumerate(self.space.axes)}
        for place, axis in enumerate(self.space.axes):
            for key, values in axis.dimension.when.items():
                allowed = np.array([choice in values for choice in self.space.axes[places[key]].points])
                applies[:, place] &= applies[:, places[key]] & allowed[place_among(rows[:, places[key]], len(allowed))]
        for place, width in zip(self.ordered.tolist(), self.widths, strict=True):
            if width > 0.05 and not self.space.axes[place].dimension.log:
                rows[:, place] = (place_among(rows[:, place], round(1 / width)) + 0.5) * width
        columns = [np.where(applies, rows, 0.5)[:, self.ordered]]
        for place, count in zip(self.unordered, self.counts, strict=True):
            count = min(count, _MOST_COLUMNS)
            columns.append(0.5 * applies[:, [place]] * (place_among(rows[:, [place]], count) == np.arange(count)))
        return np.hstack(columns)


_MOST_COLUMNS = 64  # of one list of choices; beyond that, neighbours share a column


def place_among(shares: Floats, count: int) -> Any:
    return np.minimum(shares * count, count - 1).astype(int)


def _in_order(axis: Axis) -> Axis:
    if axis.dimension.choices and is_ordered(axis):
        return replace(axis, dimension=axis.dimension.model_copy(update={"choices": tuple(sorted(axis.points))}))
    return axis


def _width(axis: Axis) -> float:
    if axis.dimension.choices or axis.dimension.points:
        return 1 / len(axis.points)
    low, high, step, _ = axis.range.values()
    return step / (high - low + step) if step else 0.0
