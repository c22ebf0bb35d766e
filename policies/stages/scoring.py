"""The decorators of orders and estimates, which take a function of a job, or a class that keeps state."""

from typing import Any

from policies.registry import Role
from policies.stages.batches import batch_builder, every_parameter
from policies.stages.function import UserCode, decorator, register_code
from policies.stages.scorers import ARGUMENTS, scorer_builder
from sim_engine.programs.declarations import declares


@declares
def order(
    function: Any = None, *, name: str | None = None, changes_with_time: bool = True, compiled: bool = True
) -> Any:
    """Register a function of a job as an order. The job with the lowest value goes first.

    A class is an order with state. It is made once for each replay, its `__init__` takes the parameters, and its
    `__call__` scores a job. It hears of jobs in `on_submit`, `on_start`, `on_interrupt`, `on_end` and `on_cancel`.

    Args:
        function: It takes a `Job`, then any parameters of type `float`, `int`, `bool` or `Duration`. Or a class.
        name: The order's name in settings. The default is the function's name, or the class's in snake case.
        changes_with_time: With False the job has no `wait` or `now`, and is scored again only when a class has heard
            of a job. That is faster.
        compiled: With False the code runs as plain Python, which is slow but allows any library or debugger.

    Example:
        >>> import collections, schedlab
        >>> @schedlab.order
        ... def aging(job, half_life: schedlab.Duration = 3600):
        ...     return job.estimate * 0.5 ** (job.wait / half_life)
        >>> schedlab.make("easy", {"order": "aging", "order.half_life": "2h"}).settings["order.half_life"]
        7200.0
        >>> @schedlab.order(changes_with_time=False)
        ... class LeastUsed:
        ...     def __init__(self):
        ...         self.used = collections.defaultdict(float)
        ...     def on_end(self, job):
        ...         self.used[job.user] += job.size * job.runtime
        ...     def __call__(self, job):
        ...         return self.used[job.user]
        >>> policy = schedlab.make("easy", order="least_used")
    """

    def declare(target: Any) -> None:
        code = UserCode(target, ARGUMENTS, name=name, compiled=compiled)
        register_code(Role.ORDER, code, scorer_builder(code, changes_with_time, reorders=True))

    return decorator(function, declare)


@declares
def estimate(
    function: Any = None, *, name: str | None = None, compiled: bool = True, batch: bool | float | str = False
) -> Any:
    """Register a function of a job as an estimate: the run time in seconds that the scheduler plans with.

    Args:
        function: It is called when a job arrives. It takes a `Job` without `wait` and `now`, then any parameters. It
            may be a class, as for `order`.
        name: The estimate's name in settings. The default is the function's name.
        compiled: With False the code runs as plain Python.
        batch: With True it runs as Python, takes the `Jobs` that arrive at one instant, and returns a number for each.
            With a duration, it is called at most once in that time, and jobs are planned with their limits until then.

    Example:
        >>> import schedlab
        >>> @schedlab.estimate
        ... def half_limit(job):
        ...     return job.limit / 2
        >>> policy = schedlab.make("easy", estimate="half_limit")
    """

    def declare(target: Any) -> None:
        code = UserCode(target, ARGUMENTS, name=name, compiled=compiled and batch is False)
        if batch is False:
            register_code(Role.ESTIMATE, code, scorer_builder(code, changes_with_time=False))
        else:
            register_code(Role.ESTIMATE, code, batch_builder(code), parameters=(every_parameter(batch),))

    return decorator(function, declare)
