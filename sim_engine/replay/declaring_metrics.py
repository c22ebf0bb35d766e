"""`@metric`, which makes a function of the measured jobs a metric of every replay."""

import inspect
import typing
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.effects.registry import register_metric
from sim_engine.metrics.custom import CustomMetric
from sim_engine.metrics.definitions import Metric, PoolingRule
from sim_engine.programs.declarations import declares, declaring_file

_LONGEST_UNIT = 20
_RULES = typing.get_args(PoolingRule)


@declares
def metric(
    function: Any = None,
    *,
    name: str | None = None,
    unit: str = "",
    meaning: str | None = None,
    better: str = "lower",
    pooling: str = "per job",
) -> Any:
    """Register a function that takes the measured jobs, as an Arrow table, and returns a number.

    The table is `Result.measured_jobs`. The function returns NaN where the metric has no value.

    Args:
        function: The function, which is returned as it is.
        name: The name in results and studies. The default is the function's.
        unit: Shown on the axes of figures. With "s", tables show durations, and a constraint may be written as one.
        meaning: What `schedlab list` says of it. The default is the first paragraph of the function's docstring.
        better: "lower" or "higher".
        pooling: How a study combines the values of segments: "per job" for a mean that is weighted by their jobs,
            "per second" for one that is weighted by their makespans, "sum" or "max".

    Example:
        >>> import schedlab
        >>> @schedlab.metric(better="higher")
        ... def started_at_once(jobs):
        ...     return (jobs["wait"].to_numpy() == 0).mean()
        >>> jobs = schedlab.Workload.from_arrays(submit=[0, 5], runtime=[10, 30], size=[4, 4], machine_size=4)
        >>> schedlab.simulate(jobs, schedlab.make("easy")).metrics["started_at_once"]
        0.5
    """
    blank = defined_metric("", unit, "", better, pooling)

    def declare(function: Callable[..., Any]) -> Callable[..., Any]:
        _check_arguments(function)
        documented = inspect.getdoc(function) if inspect.isroutine(function) else None
        text = " ".join(str(meaning or (documented or "").partition("\n\n")[0]).split())
        title = name or getattr(function, "__name__", "")
        definition = replace(blank, name=title, formula=text, is_custom=True)
        register_metric(CustomMetric(definition, function, declaring_file()))
        return function

    return declare if function is None else declare(function)


def defined_metric(name: str, unit: str = "", meaning: str = "", better: str = "lower", pooling: str = "") -> Metric:
    """A metric from the options that a user has given, which are checked."""
    for key, value, known in (("better", better, ("lower", "higher")), ("pooling", pooling, _RULES)):
        if value not in known:
            raise InputError(f"a metric cannot have {key}={excerpt(value)}. {suggest(value, known)}")
    if not (isinstance(unit, str) and unit.isprintable() and len(unit) <= _LONGEST_UNIT):
        raise InputError(f"a metric cannot have unit={excerpt(unit)}. Give up to {_LONGEST_UNIT} characters of text.")
    return Metric(name, unit, " ".join(str(meaning).split()), typing.cast(PoolingRule, pooling), better == "higher")


def _check_arguments(function: Any) -> None:
    if not callable(function) or inspect.isclass(function):
        raise InputError(f'@metric goes on a function, not on {excerpt(function)}. Give a name as in name="mine".')
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise InputError(
            f"the metric {getattr(function, '__name__', '')} must take one argument, the table of jobs. "
            "Give any other argument a default."
        ) from None
    except ValueError:  # a compiled function may not tell its arguments
        pass
