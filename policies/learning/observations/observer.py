"""What all observations share."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from policies.learning.choices import Choices
from sim_engine.base.units import HOUR
from sim_engine.core.state import Batch, Effect, Listener, View
from sim_engine.native import Floats, Stage, call_python, inlined
from sim_engine.workloads.workload import Workload

TIME_SCALE = 6 * HOUR


class Observer(Stage):
    """`function(observer, choices, view)` fills `values`."""

    values: Floats  # a row per place in the window, then the context
    per_job: int  # the length of a row
    filled: int  # how many rows the last observation wrote
    slots: int  # how finely the machine is described
    running: Batch  # scratch

    _listeners: tuple[Listener, ...] = ()  # users' features

    def connect(self, effects: Mapping[str, Effect]) -> None:
        """Take what is to be observed of the effects, as a policy's stage does."""


class Encoding(NamedTuple):
    sizes: Callable[[int, int], tuple[int, int]]  # (slots, resources) -> the lengths of a job's row and the context
    fill: Callable[..., int]
    block: type[Observer]
    fields: Callable[[Workload, tuple[str, ...]], dict[str, Any]]  # the values of the fields that `block` adds


@inlined
def squash(seconds: float) -> float:
    return seconds / (seconds + TIME_SCALE)


@inlined
def clear_rest(observer: Observer, choices: Choices) -> int:
    """Clear all but the rows of the jobs in the window, and return where the context begins."""
    values, context = observer.values, observer.per_job * len(choices.offer)
    for at in range(observer.per_job * choices.offered, observer.per_job * observer.filled):
        values[at] = 0.0
    for at in range(context, len(values)):
        values[at] = 0.0
    observer.filled = choices.offered
    return context


@inlined
def list_running(running: Batch, view: View) -> None:
    """The running jobs, keyed by planned end but not yet sorted."""
    while len(running.job) < view.running_count:
        call_python(running, "grow")
    running.stop = view.running_count
    for at in range(running.stop):
        running.job[at], running.key[at] = view.running[at], view.planned_end[view.running[at]]


@inlined
def describe_units(values: Floats, first: int, rows: int, row: int, below: float, left: float) -> int:
    """Lay the units of a resource out by when they come free, and let `rows` evenly spaced ones stand for all.

    Write (free, time left) from `row` on for those within the share `below` of the units, and return the next row.
    """
    while row < rows and row + 0.5 < below * rows:
        values[first + 2 * row], values[first + 2 * row + 1] = left == 0, squash(left)
        row += 1
    return row
