"""The world as the author of an effect sees it. It has the same members whether the effect is compiled or not."""

import inspect
import math
from typing import Any, Self

from policies.effects import actions, gating, layout
from policies.effects.layout import WorldScope
from policies.stages import passes
from policies.stages.columns import HiddenError
from policies.stages.compiling import Compilation
from policies.stages.job import Job
from policies.stages.job_facts import Sight, machine_size, now
from sim_engine.base.errors import suggest
from sim_engine.core.state import View
from sim_engine.native import inlined
from sim_engine.native.objects.handles import Getter


class Outlook:
    """The part of the `World` that a gate gets. It changes nothing, and shows only what a scheduler may know."""

    def __init__(self, view: View, scope: WorldScope, sight: Sight) -> None:
        self._view, self._scope, self._sight = view, scope, sight

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _attribute(name).kernel.py_func(self._view, self._scope, 0, 0)

    def _jobs(self, numbers: list[int]) -> list[Job]:
        return self._scope.described(self._view, numbers, self._sight)

    # Numba compiles the public methods of both classes for a handle, which has `_view`, `_scope` and `_jobs` too.

    def running(self) -> list[Job]:
        """The running jobs, in no particular order."""
        return self._jobs(passes.running(self._view))

    def job(self, number: int) -> Job:
        """The job that has this `number`."""
        return self._jobs([actions.submitted(self._scope, self._view, number)])[0]

    def is_running(self, job: Job) -> bool:
        """Whether the job runs now. One that is paused does."""
        return actions.is_running(self._view, job.number)

    def planned_end(self, job: Job) -> float:
        """When the scheduler expects a job to end that runs, has a reservation, or else would start now."""
        return gating.planned_end(self._scope, self._view, job.number)

    def alongside(self, job: Job, time: float) -> list[Job]:
        """The running and the reserved jobs whose plans overlap with a waiting job's, if that starts at this time."""
        return self._jobs(gating.alongside(self._scope, self._view, job.number, time))


class World(Outlook):
    """The machine and its jobs, as an `@effect` sees and changes them. Times count from the replay's first submit.

    Attributes:
        now: The current time.
        epoch: The site's wall clock at time 0, in seconds since 1970. `(epoch + now) % 86400` is the time of day.
        measured_from: When the warm-up ends. A metric should leave out what comes before.
        busy: The number of processors that jobs hold.
        free: The number of idle processors.
        machine_size: The number of all processors.
        waiting: The number of jobs in the queue.

    Example:
        >>> import schedlab
        >>> @schedlab.effect(compiled=False)
        ... def slow_boot(job, world: schedlab.World, delay: schedlab.Duration = 60):
        ...     world.pause(job, delay)
        >>> jobs = schedlab.Workload.from_arrays(submit=[0], runtime=[10], size=[1], machine_size=4)
        >>> schedlab.simulate(jobs, schedlab.make("easy"), effects={"slow_boot.delay": "2m"}).metrics["makespan"]
        130.0
    """

    def set_rate(self, job: Job, rate: float) -> None:
        """Let a running job do `rate` seconds of work each second. The rates of different effects multiply."""
        actions.set_rate(self._scope, self._view, job.number, rate)

    def pause(self, job: Job, seconds: float) -> None:
        """Halt a running job, after any pause that it is in. It keeps its processors."""
        actions.pause(self._scope, self._view, job.number, seconds)

    def interrupt(self, job: Job, saved: float = 0.0) -> None:
        """Queue a running job again. It loses this attempt's work, but for `saved` seconds or its last checkpoint."""
        actions.stop(self._scope, self._view, layout.INTERRUPT, job.number, saved)

    def suspend(self, job: Job) -> None:
        """Queue a running job again, with all the work that it has done."""
        actions.stop(self._scope, self._view, layout.SUSPEND, job.number, math.inf)

    def kill(self, job: Job) -> None:
        """End a running job for good. It counts as killed, and the rest of its work as unfinished."""
        actions.stop(self._scope, self._view, layout.KILL, job.number, 0.0)

    def rate(self, job: Job) -> float:
        """A running job's rate under all effects together, on the nodes that it has."""
        return actions.measure(self._scope, self._view, layout.RATE, job.number)

    def work_done(self, job: Job) -> float:
        """The seconds at full speed that a running job has done in this attempt."""
        return actions.measure(self._scope, self._view, layout.WORK_DONE, job.number)

    def work_left(self, job: Job) -> float:
        """The seconds at full speed that a running job still needs."""
        return actions.measure(self._scope, self._view, layout.WORK_LEFT, job.number)

    def set_timer(self, time: float, tag: int = 0) -> None:
        """Have `on_timer` called at a time. This replaces the timer of the same tag, and `math.inf` cancels it."""
        actions.set_timer(self._scope, self._view, time, tag)

    def set_job_timer(self, job: Job, time: float) -> None:
        """The same for `on_job_timer`. A running job has one timer, which is cancelled when the job stops."""
        actions.set_job_timer(self._scope, self._view, job.number, time)

    def random(self, stream: int = 0) -> float:
        """The next number in [0, 1) of a stream. Its nth number is the same under every policy."""
        return actions.machine_random(self._scope, stream)

    def job_random(self, job: Job) -> float:
        """The next number in [0, 1) of the job's own stream, which follows from its id."""
        return actions.job_random(self._scope, job.number)

    def is_measured(self, job: Job) -> bool:
        """Whether the job counts in the results. Those of a warm-up or a cool-down do not."""
        return actions.is_measured(self._scope, job.number)


@inlined
def _epoch(view: View, scope: WorldScope, number: int, _: int) -> float:
    return scope.epoch + view.origin


@inlined
def _measured_from(view: View, scope: WorldScope, number: int, _: int) -> float:
    return scope.measured_from - view.origin


@inlined
def _busy(view: View, scope: WorldScope, number: int, _: int) -> int:
    return view.machine_size - view.free - view.down


@inlined
def _free(view: View, scope: WorldScope, number: int, _: int) -> int:
    return view.free


@inlined
def _waiting(view: View, scope: WorldScope, number: int, _: int) -> int:
    return view.queue.count


_ATTRIBUTES = {"now": now, "epoch": _epoch, "measured_from": _measured_from, "busy": _busy, "free": _free}
_ATTRIBUTES |= {"machine_size": machine_size, "waiting": _waiting}


def _methods(kind: type[Outlook]) -> dict[str, Any]:
    return {name: item for name, item in inspect.getmembers(kind, inspect.isfunction) if name[0] != "_"}


def _attribute(name: str) -> Getter:
    if name in _ATTRIBUTES:
        return Getter(_ATTRIBUTES[name])
    if name in _methods(World):
        raise HiddenError(
            f"a gate cannot use world.{name}, since policies ask it as often as they like and plan with its answers. "
            "Use it in another method, and keep in self what the gate needs."
        )
    raise HiddenError(f"the world has no attribute '{name}'. {suggest(name, [*_ATTRIBUTES, *_methods(World)])}")


def world_maker(compilation: Compilation, kind: type[Outlook], job: Any) -> Any:
    """For a template: `make(view, scope, 0)`, which makes a world whose jobs come from the maker `job`."""
    jobs = {"_jobs": lambda self, numbers: [job(self._view, self._scope, number) for number in numbers]}
    return compilation.handle("world", WorldScope, _attribute, _methods(kind) | jobs)
