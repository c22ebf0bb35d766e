"""Backfilling as a function of the cluster, which has the same methods whether compiled or not."""

import inspect
from collections.abc import Callable
from typing import Any, Self

from policies.registry import Role
from policies.stages import passes
from policies.stages.columns import HiddenError
from policies.stages.compiling import Compilation
from policies.stages.function import CALL, HOOKS, UserCode, decorator, register_code
from policies.stages.job import Job
from policies.stages.job_facts import JobSource, machine_size, now
from policies.stages.passes import PassScope, end_pass
from policies.stages.resources import Resources, resources_of
from policies.stages.scope import ScopedStage, enter
from sim_engine.base.errors import suggest
from sim_engine.core import events
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.plan import new_plan
from sim_engine.core.state import Batch, Selector, State, View
from sim_engine.native import ROOM, address_of, call_python, compiled, inlined, ints
from sim_engine.native.objects.handles import Getter
from sim_engine.native.objects.texts import text_word
from sim_engine.programs.declarations import declares
from sim_engine.workloads.workload import Workload

ARGUMENTS = {CALL: ("cluster",), **HOOKS}

# Filled in for each copy of the template `_select`.
_call: Any = None
_cluster: Any = None


class Cluster:
    """The machine and its queue during one scheduling pass, as a `@backfill` sees them.

    The methods that take a `job` expect one from `queue()` or `running()`. Reservations last until the pass ends.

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

    def __init__(self, view: View, scope: "BackfillScope") -> None:
        self._view, self._scope, self._sight = view, scope, scope.sight(CALL)
        self.now, self.machine_size = view.now - view.origin, view.machine_size

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @property
    def free(self) -> int:
        return self._view.free

    @property
    def memory(self) -> dict[Any, Any]:
        """A dictionary that lasts for one replay. Plain Python only."""
        return self._scope._dictionary

    def _jobs(self, numbers: list[int]) -> list[Job]:
        return self._scope.described(self._view, numbers, self._sight)

    # Numba compiles the public methods below for a handle, which has `_view`, `_scope` and `_jobs` too.

    def queue(self) -> list[Job]:
        """The waiting jobs, in the policy's order."""
        return self._jobs(passes.waiting(self._view))

    def running(self) -> list[Job]:
        """The running jobs, in no particular order."""
        return self._jobs(passes.running(self._view))

    def fits(self, job: Job) -> bool:
        """Whether a job is waiting, and can start now without delaying a reservation."""
        return passes.fits(self._scope, self._view, job.number)

    def would_delay(self, job: Job) -> bool:
        """Whether only the reservations of other jobs keep a waiting job from starting now."""
        return passes.delays(self._scope, self._view, job.number)

    def earliest(self, job: Job) -> float:
        """A waiting job's earliest start beside the reservations, if running jobs keep to their planned ends."""
        return passes.earliest(self._scope, self._view, job.number) - self._view.origin

    def planned_end(self, job: Job) -> float:
        """When a running job is expected to end, or a waiting one would if it started now."""
        return passes.planned_end(self._view, job.number) - self._view.origin

    def reserve(self, job: Job) -> float:
        """Hold all that a waiting job needs from its earliest start on, and return that start.

        A job that a usage limit holds gets no reservation, and the answer is infinity.
        """
        return passes.reserve(self._scope, self._view, job.number) - self._view.origin

    def release(self, job: Job) -> None:
        """Give up a job's reservation, if it has one."""
        passes.release(self._scope, self._view, job.number)

    def start(self, job: Job) -> None:
        """Start a waiting job. If it does not fit, the replay fails with a PolicyError."""
        passes.start(self._scope, self._view, job.number)

    def free_of(self, resource: str) -> float:
        """How much is free now of a pool, of `nodes`, or of a resource of nodes such as `cores` or `gpus`."""
        return passes.free_of(self._scope, self._view, text_word(resource))

    def total_of(self, resource: str) -> float:
        """How much the machine has of the same."""
        return passes.total_of(self._scope, text_word(resource))

    def wake_at(self, time: float) -> None:
        """Ask for a pass at a later time. There is one anyway after every arrival and completion, if jobs wait."""
        events.wake_at(self._view, self._view.origin + time)


METHODS = {name: item for name, item in vars(Cluster).items() if inspect.isfunction(item) and name[0] != "_"}


@inlined
def _free(view: View, source: JobSource, number: int, _: int) -> int:
    return view.free


def cluster_attribute(name: str) -> Getter:
    kernels = {"now": now, "free": _free, "machine_size": machine_size}
    if name == "memory":
        raise HiddenError("cluster.memory needs compiled=False. Compiled code keeps its state in the self of a class.")
    if name not in kernels:
        raise HiddenError(f"the cluster has no attribute '{name}'. {suggest(name, [*kernels, *METHODS])}")
    return Getter(kernels[name])


class BackfillScope(PassScope):
    _dictionary: dict[Any, Any]

    def compile(self, compilation: Compilation) -> dict[str, int]:
        hooks, job = super().compile(compilation), compilation.job(self.sight(CALL))
        methods = METHODS | {"_jobs": lambda self, numbers: [job(self._view, self._scope, own) for own in numbers]}
        cluster = compilation.handle("cluster", PassScope, cluster_attribute, methods)
        return hooks | {"entry": compilation.address(_select, _call=compilation.call(CALL), _cluster=cluster)}

    def in_python(self) -> dict[str, int]:
        return super().in_python() | {"entry": address_of(_select_in_python)}

    def prepare(self, workload: Workload) -> None:
        super().prepare(workload)
        self.resources = resources_of(workload)


class UserSelector(ScopedStage, Selector):
    scope: BackfillScope

    def select(self, state: State) -> None:
        self.scope.call(CALL, Cluster(state, self.scope))


def _select(stage: UserSelector, view: View) -> int:
    scope = stage.scope
    was_active = enter(scope)
    _call(scope.memory, _cluster(view, scope, 0))
    scope.is_active = was_active
    end_pass(scope, view)
    return PASS_OVER


@compiled
def _select_in_python(stage: UserSelector, view: View) -> int:
    call_python(stage, "select", view)
    end_pass(stage.scope, view)
    return PASS_OVER


def _builder(code: UserCode) -> Callable[..., Selector]:
    def build(**values: Any) -> Any:
        reserves = code.mentions("reserve")  # only then does the run need a ledger that can hold reservations
        parts = {"reserved": Batch.zeros(ROOM), "entry_of": ints(0), "resources": Resources.zeros(0)}
        scope = BackfillScope.of(code, values, plan=new_plan(holds_many=reserves), **parts)
        scope._dictionary = {}
        return UserSelector.around(scope, books_many=reserves)

    return build


@declares
def backfill(function: Any = None, *, name: str | None = None, compiled: bool = True) -> Any:
    """Register a function that starts jobs. It is called once in each scheduling pass in which jobs wait.

    Args:
        function: It takes a `Cluster`, then any parameters. It may be a class, as for `order`.
        name: The stage's name in settings. The default is the function's name.
        compiled: With False the code runs as plain Python.

    Example:
        >>> import schedlab
        >>> @schedlab.backfill
        ... def my_easy(cluster, depth: int = 1):
        ...     for job in cluster.queue():
        ...         if cluster.fits(job):
        ...             cluster.start(job)
        ...         elif depth > 0:
        ...             cluster.reserve(job)
        ...             depth -= 1
        >>> policy = schedlab.make("easy", {"backfill": "my_easy", "backfill.depth": 5})
    """

    def declare(target: Any) -> None:
        code = UserCode(target, ARGUMENTS, name=name, compiled=compiled)
        register_code(Role.BACKFILL, code, _builder(code))

    return decorator(function, declare)
