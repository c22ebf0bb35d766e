"""A user's code that looks at a job, at the cluster or at both, and gives a number. It cannot change the schedule."""

import inspect
from typing import Any, NoReturn, Self

import numpy as np

from policies.stages.cluster import METHODS, Cluster, cluster_attribute
from policies.stages.columns import HiddenError
from policies.stages.compiling import Compilation
from policies.stages.function import CALL, HOOKS, UserCode
from policies.stages.job import Job
from policies.stages.job_facts import Sight
from policies.stages.passes import PassScope
from policies.stages.resources import Resources, resources_of
from policies.stages.scope import enter
from policies.stages.scorers import as_number, must_be_number
from sim_engine.base.errors import InputError, PolicyError
from sim_engine.core.plan import new_plan
from sim_engine.core.queue import GAP
from sim_engine.core.state import Batch, State, View
from sim_engine.native import address_of, allocating, call_address, call_python, compiled, inlined
from sim_engine.native.objects.handles import Getter
from sim_engine.workloads.workload import Workload

LARGEST_VALUE = float(np.finfo(np.float32).max)  # observations and experience are kept as float32

_ACTIONS = ("start", "reserve", "release", "wake_at", "would_delay", "memory")

# Filled in for each copy of the templates.
_call = _job = _cluster = None  # type: Any


def probe_code(target: Any, name: str | None, compiled: bool) -> UserCode:
    """The names of the first arguments say whether the code takes a job, the cluster or both."""
    is_class, target = inspect.isclass(target), getattr(target, "py_func", target)
    function = inspect.getattr_static(target, CALL, None) if is_class else target
    given = list(inspect.signature(function).parameters)[is_class:] if inspect.isfunction(function) else []
    if given[:2] == ["cluster", "job"]:
        raise InputError(f"{target.__name__} must take the job first, as in (job, cluster).")
    subjects = (
        ("cluster",) if given[:1] == ["cluster"] else ("job", "cluster") if given[1:2] == ["cluster"] else ("job",)
    )
    code = UserCode(target, {CALL: subjects, **HOOKS}, name=name, compiled=compiled)
    if unset := [item.name for item in code.parameters if item.default is None]:
        raise InputError(f"{target.__name__}: nothing can set the parameter '{unset[0]}'. Give it a default.")
    return code


@allocating
def _waiting(view: View) -> list[int]:
    """Unlike a backfill's list, it never sorts the queue again."""
    queue = view.queue
    return [queue.job[at] for at in range(queue.first, queue.stop) if queue.size[at] != GAP]


def _refuse_action(name: str) -> NoReturn:
    raise HiddenError(f"cluster.{name} is only for a backfill. A feature or a reward can only look at the cluster.")


class _SeenCluster(Cluster):
    def __getattribute__(self, name: str) -> Any:
        return _refuse_action(name) if name in _ACTIONS else super().__getattribute__(name)

    def queue(self) -> list[Job]:
        return self._jobs(_waiting(self._view))


def _seen_attribute(name: str) -> Getter:
    return _refuse_action(name) if name in _ACTIONS else cluster_attribute(name)


class Probe(PassScope):
    """`entry(probe, view, job)` sets `value`."""

    value: float
    reads_job: bool  # otherwise the value is the same for every job
    has_ended: bool  # it is asked about jobs that have ended

    @classmethod
    def new(cls, code: UserCode, has_ended: bool = False) -> Self:
        values = {item.name: item.default for item in code.parameters}
        idle = {"plan": new_plan(holds_many=False), "reserved": Batch.zeros(0), "entry_of": ()}
        reads_job = "job" in code.arguments[CALL]
        return cls.of(code, values, reads_job=reads_job, has_ended=has_ended, resources=Resources.zeros(0), **idle)

    def sight(self, method: str) -> Sight:
        sight = super().sight(method)
        return sight._replace(has_ended=self.has_ended) if method == CALL else sight

    def compile(self, compilation: Compilation) -> dict[str, int]:
        hooks, job = super().compile(compilation), compilation.job(self.sight(CALL))
        methods: dict[str, Any] = {name: method for name, method in METHODS.items() if name not in _ACTIONS}
        methods["queue"] = _SeenCluster.queue
        methods["_jobs"] = lambda self, numbers: [job(self._view, self._scope, own) for own in numbers]
        cluster = compilation.handle("cluster", PassScope, _seen_attribute, methods)
        template, call = _TEMPLATES[tuple(self._code.arguments[CALL])], compilation.call(CALL, must_be_number)
        return hooks | {"entry": compilation.address(template, _call=call, _job=job, _cluster=cluster)}

    def in_python(self) -> dict[str, int]:
        return super().in_python() | {"entry": address_of(_look_in_python)}

    def prepare(self, workload: Workload) -> None:
        super().prepare(workload)
        if "cluster" in self._code.arguments[CALL]:
            self.resources = resources_of(workload)

    def look(self, state: State, job: int) -> None:
        subjects = (
            self.job(state, job, self.sight(CALL)) if name == "job" else _SeenCluster(state, self)  # type: ignore[arg-type]
            for name in self._code.arguments[CALL]
        )
        self.value = as_number(self._code, self.call(CALL, *subjects))

    def refuse_value(self, state: State, job: int) -> None:
        subject = f" for {state.name_of(job)}" if self.reads_job else ""
        raise PolicyError(
            f"{self._code.place_of()}: '{self._code.name}' returned {self.value:g}{subject} at time {state.now:.15g}. "
            "It must return a finite number; look for a division by 0 or the logarithm of 0."
        )


def _look_at_job(probe: Probe, view: View, job: int) -> int:
    was_active = enter(probe)
    probe.value = 1.0 * _call(probe.memory, _job(view, probe, job))
    probe.is_active = was_active
    return 0


def _look_at_cluster(probe: Probe, view: View, job: int) -> int:
    was_active = enter(probe)
    probe.value = 1.0 * _call(probe.memory, _cluster(view, probe, 0))
    probe.is_active = was_active
    return 0


def _look_at_both(probe: Probe, view: View, job: int) -> int:
    was_active = enter(probe)
    probe.value = 1.0 * _call(probe.memory, _job(view, probe, job), _cluster(view, probe, 0))
    probe.is_active = was_active
    return 0


_TEMPLATES = {("job",): _look_at_job, ("cluster",): _look_at_cluster, ("job", "cluster"): _look_at_both}


@compiled
def _look_in_python(probe: Probe, view: View, job: int) -> int:
    call_python(probe, "look", view, job)
    return 0


@inlined
def value_for(probe: Probe, view: View, job: int) -> float:
    call_address(probe.entry, probe, view, job)
    if not abs(probe.value) <= LARGEST_VALUE:
        call_python(probe, "refuse_value", view, job)
    return probe.value
