"""Orders and estimates: plain functions of a job."""

import functools
from collections.abc import Callable
from numbers import Real
from typing import Any

from policies.registry import Role
from policies.stages.function import StageFunction, register_function
from policies.stages.job import describe_timeless, describe_waiting
from sim_engine.base.errors import PolicyError, excerpt
from sim_engine.core.state import Batch, Scorer, State, View
from sim_engine.native import address_of, call_python, compiled, parameters

# Filled in for each copy of the template below.
_function: Any = None
_describe: Any = None


def _score(stage: Any, view: View, batch: Batch) -> int:
    values = parameters(stage.values)
    for at in range(batch.first, batch.stop):
        batch.key[at] = 1.0 * _function(_describe(view, batch.job[at]), *values)
    return 0


class _PythonScorer(Scorer):
    _code: StageFunction
    _values: dict[str, Any]

    def keeps_own_memory(self) -> bool:
        return False

    def score(self, state: State, batch: Batch) -> None:
        view, describe = state._as(View), describe_waiting if self.changes_with_time else describe_timeless
        for at, job in enumerate(batch.job[batch.first : batch.stop].tolist(), batch.first):
            key = self._code.call(describe(view, job), self._values)
            if not isinstance(key, Real):
                name = self._code.function.__name__
                raise PolicyError(f"{self._code.source}: '{name}' returned {excerpt(key)}; it must return a number.")
            batch.key[at] = key


@compiled
def _score_in_python(stage: _PythonScorer, view: View, batch: Batch) -> int:
    call_python(stage, "score", view, batch)
    return 0


def scorer_builder(code: StageFunction, changes_with_time: bool, compiled: bool = True) -> Callable[..., Scorer]:
    """Return the stage's build function. The code is compiled once, since the values of its parameters are data."""
    describe = describe_waiting if changes_with_time else describe_timeless
    machine_code = functools.cache(lambda: code.compile(_score, Scorer, _describe=describe))

    def build(**values: Any) -> Scorer:
        if compiled:
            stage, address = machine_code()
            return stage(function=address, changes_with_time=changes_with_time, values=code.values(values))
        scorer = _PythonScorer(function=address_of(_score_in_python), changes_with_time=changes_with_time)
        scorer._code, scorer._values = code, values
        return scorer

    return build


def order(
    function: Callable[..., float] | None = None,
    *,
    name: str | None = None,
    changes_with_time: bool = True,
    compiled: bool = True,
) -> Any:
    """Register a function of a job as an order. The job with the lowest value goes first.

    Args:
        function: It takes a `Job`, then any parameters of type `float`, `int`, `bool` or `Duration`.
        name: The order's name in settings. The default is the function's name.
        changes_with_time: With False each job is scored only once, which is faster, and has no `wait` or `now`.
        compiled: With False the function runs as plain Python, which is slow but allows any library or debugger.

    Example:
        >>> import schedlab
        >>> @schedlab.order
        ... def aging(job, half_life: schedlab.Duration = 3600):
        ...     return job.estimate * 0.5 ** (job.wait / half_life)
        >>> schedlab.make("easy", {"order": "aging", "order.half_life": "2h"}).settings["order.half_life"]
        7200.0
    """
    return register_function(Role.ORDER, function, name, lambda code: scorer_builder(code, changes_with_time, compiled))


def estimate(function: Callable[..., float] | None = None, *, name: str | None = None, compiled: bool = True) -> Any:
    """Register a function of a job as an estimate: the run time in seconds that the scheduler plans with.

    Args:
        function: It is called when a job arrives. It takes a `Job` without `wait` and `now`, then any parameters.
        name: The estimate's name in settings. The default is the function's name.
        compiled: With False the function runs as plain Python.

    Example:
        >>> import schedlab
        >>> @schedlab.estimate
        ... def half_limit(job):
        ...     return job.limit / 2
        >>> policy = schedlab.make("easy", estimate="half_limit")
    """
    return register_function(Role.ESTIMATE, function, name, lambda code: scorer_builder(code, False, compiled))
