"""Experience as learners hold it: joined, in a replay buffer, and in the fixed shapes that JAX compiles for."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from policies.learning.design import Design
from policies.learning.rollouts import Experience
from sim_engine.native import Floats, Ints

CHUNK = 1024  # steps per call, when a function is applied to all of them
_BUFFER_KEYS = [f"memory.{name}" for name in Experience._fields]


class Minibatch(NamedTuple):
    """Steps, padded to a fixed number with steps whose `weight` is 0.

    Most windows are nearly empty, so a kernel network gets only the rows that hold a job, each with its step and its
    place in the window. The other networks get whole windows.
    """

    rows: Any
    step: Any
    place: Any
    context: Any
    offered: Any
    action: Any
    weight: Any


def joined(parts: Sequence[Experience]) -> Experience:
    return Experience(*map(np.concatenate, zip(*parts, strict=True)))


def add_to_buffer(state: dict[str, Any], new: Experience, capacity: int) -> Experience:
    """Append to the replay buffer in a learner's state, drop the oldest steps beyond its capacity, and return it."""
    both = joined([Experience(*(state[key] for key in _BUFFER_KEYS)), new]) if _BUFFER_KEYS[0] in state else new
    buffer = Experience._make(column[-capacity:] for column in both)
    buffer = buffer._replace(rows=both.rows[len(both.rows) - buffer.offered.sum() :])
    state.update(zip(_BUFFER_KEYS, buffer, strict=True))
    return buffer


def padded(values: Any, size: int) -> Any:
    result = np.zeros((size, *values.shape[1:]), np.int32 if values.dtype.kind == "i" else np.float32)
    result[: len(values)] = values
    return result


class Dataset:
    """Experience from which minibatches are taken."""

    def __init__(self, design: Design, experience: Experience) -> None:
        self.design, self.experience = design, experience
        self.first_row = np.cumsum(experience.offered) - experience.offered

    def __len__(self) -> int:
        return len(self.first_row)

    def take(self, chosen: Ints, size: int | None = None) -> Minibatch:
        experience, spec, size = self.experience, self.design.spec, size or len(chosen)
        offered = experience.offered[chosen]
        step = np.repeat(np.arange(len(chosen)), offered)
        place = np.arange(len(step)) - (np.cumsum(offered) - offered)[step]
        rows = experience.rows[self.first_row[chosen][step] + place]
        if self.design.network == "kernel":
            room = 4 * size
            while room < len(rows):  # powers of two, because JAX compiles for each size
                room *= 2
            outside = padded(step - size, room) + size  # JAX drops what is scattered out of bounds
            jobs = padded(rows, room), outside, padded(place, room)
        else:
            windows = np.zeros((size, spec.window, spec.per_job), np.float32)
            windows[step, place] = rows
            jobs = windows.reshape(size, -1), None, None
        columns = (experience.context[chosen], offered, experience.action[chosen], np.ones(len(chosen)))
        context, offered, action, weight = (padded(column, size) for column in columns)
        return Minibatch(*jobs, context, np.maximum(offered, 1), action, weight)

    def minibatches(self, size: int = CHUNK, random: Generator | None = None) -> Iterator[tuple[Ints, Minibatch]]:
        """Every step once, in order unless `random` is given."""
        order = random.permutation(len(self)) if random else np.arange(len(self))
        for first in range(0, len(order), size):
            yield order[first : first + size], self.take(order[first : first + size], size)

    def evaluate(self, function: Callable[..., Any], vector: Any) -> Floats:
        """The result of `function(design, vector, batch)` for every step."""
        results = [function(self.design, vector, batch) for _, batch in self.minibatches()]
        return np.concatenate(results, dtype=np.float64)[: len(self)]
