"""Backfilling as a plain function of the cluster, which has the same methods whether compiled or not."""

import functools
from collections.abc import Callable
from typing import Any

from policies.registry import Role
from policies.stages.function import StageFunction, register_function
from policies.stages.job import Job, describe, describe_waiting
from sim_engine.core import events, jobs
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.queue import GAP, order_queue
from sim_engine.core.state import QUEUED, RUNNING, Selector, View
from sim_engine.native import (
    Block,
    address_of,
    allocating,
    block_address,
    call_python,
    cast,
    compiled,
    methods,
    parameters,
)

_function: Any = None  # filled in for each copy of `_select`


class Cluster(Block):
    """The machine and its queue during one scheduling pass, as a `@backfill` function sees them.

    The methods that take a `job` expect one from `queue()` or `running()`.

    Attributes:
        now: The current time. All times are seconds since the first submit of the replay.
        free: The number of idle processors.
        machine_size: The number of all processors.

    Example:
        >>> import schedlab
        >>> @schedlab.backfill(compiled=False)
        ... def on_the_hour(cluster):
        ...     for job in cluster.queue():
        ...         if cluster.now % 3600 == 0 and cluster.fits(job):
        ...             cluster.start(job)
        ...     cluster.wake_at(3600 * (cluster.now // 3600 + 1))
        >>> workload = schedlab.Workload.from_arrays(submit=[0, 10], runtime=[60, 60], size=[1, 1], machine_size=4)
        >>> schedlab.simulate(workload, schedlab.make(backfill="on_the_hour")).jobs["start"].to_pylist()
        [0.0, 3600.0]
    """

    now: float
    free: int
    machine_size: int
    view_address: int
    _memory: dict[Any, Any]

    @property
    def memory(self) -> dict[Any, Any]:
        """A dictionary that lasts for one replay. Plain Python only."""
        return self._memory

    @allocating
    def queue(self: "Cluster") -> list[Job]:
        """The waiting jobs, in the policy's order."""
        view = cast(self.view_address, View)
        order_queue(view)
        queue = view.queue
        return [describe_waiting(view, queue.job[at]) for at in range(queue.first, queue.stop) if queue.size[at] != GAP]

    @allocating
    def running(self: "Cluster") -> list[Job]:
        """The running jobs, in no particular order."""
        view = cast(self.view_address, View)
        return [describe(view, view.running[at], view.start[view.running[at]]) for at in range(view.running_count)]

    @compiled
    def fits(self: "Cluster", job: Job) -> bool:
        """Whether a job is waiting and can start now."""
        view = _view_with(self, job)
        return view.status[job.number] == QUEUED and jobs.fits(view, job.number)

    @compiled
    def earliest(self: "Cluster", job: Job) -> float:
        """A waiting job's earliest start, if running jobs keep to their planned ends and nothing else starts."""
        view = _view_with(self, job)
        return jobs.earliest(view, job.number) - view.origin

    @compiled
    def planned_end(self: "Cluster", job: Job) -> float:
        """When a running job is expected to end, or a waiting one would if it started now."""
        view = _view_with(self, job)
        running = view.status[job.number] == RUNNING
        return (view.planned_end[job.number] if running else view.now + job.estimate) - view.origin

    @compiled
    def start(self: "Cluster", job: Job) -> None:
        """Start a waiting job. If it cannot start, the replay fails with a PolicyError."""
        view = cast(self.view_address, View)
        jobs.start(view, job.number)
        self.free = view.free

    @compiled
    def wake_at(self: "Cluster", time: float) -> None:
        """Ask for a pass at a later time. There is one anyway after every arrival and completion, if jobs wait."""
        view = cast(self.view_address, View)
        events.wake_at(view, view.origin + time)


methods(Cluster)


@compiled
def _view_with(cluster: Cluster, job: Job) -> View:
    view = cast(cluster.view_address, View)
    if not 0 <= job.number < view.arrived:
        call_python(view, "refuse_start", job.number)
    return view


class _UserSelector(Selector):
    cluster: Cluster


class _PythonSelector(_UserSelector):
    _code: StageFunction
    _values: dict[str, Any]

    def select(self) -> None:
        self._code.call(self.cluster, self._values)


@compiled
def _refresh(cluster: Cluster, view: View) -> None:
    cluster.now, cluster.free, cluster.machine_size = view.now - view.origin, view.free, view.machine_size
    cluster.view_address = block_address(view)


def _select(stage: Any, view: View) -> int:
    _refresh(stage.cluster, view)
    _function(stage.cluster, *parameters(stage.values))
    return PASS_OVER


@compiled
def _select_in_python(stage: _PythonSelector, view: View) -> int:
    _refresh(stage.cluster, view)
    call_python(stage, "select")
    return PASS_OVER


def backfill(function: Callable[..., None] | None = None, *, name: str | None = None, compiled: bool = True) -> Any:
    """Register a function that starts jobs. It is called once in each scheduling pass in which jobs wait.

    Args:
        function: It takes a `Cluster`, then any parameters of type `float`, `int`, `bool` or `Duration`.
        name: The stage's name in settings. The default is the function's name.
        compiled: With False the function runs as plain Python.

    Example:
        >>> import schedlab
        >>> @schedlab.backfill
        ... def first_few(cluster, tries: int = 2):
        ...     for job in cluster.queue()[:tries]:
        ...         if cluster.fits(job):
        ...             cluster.start(job)
        >>> policy = schedlab.make("easy", {"backfill": "first_few", "backfill.tries": 5})
    """

    def builder(code: StageFunction) -> Callable[..., Selector]:
        machine_code = functools.cache(lambda: code.compile(_select, _UserSelector))

        def build(**values: Any) -> Selector:
            cluster = Cluster()
            if compiled:
                stage, address = machine_code()
                return stage(function=address, cluster=cluster, values=code.values(values))
            selector = _PythonSelector(function=address_of(_select_in_python), cluster=cluster)
            selector._code, selector._values, cluster._memory = code, values, {}
            return selector

        return build

    return register_function(Role.BACKFILL, function, name, builder)
