"""A user's effect in one replay: calling its methods, compiled or as Python, and reading its metrics."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numba import types

from policies.effects import layout
from policies.effects.events import call_method, handle_event, hear_news
from policies.effects.layout import ARGUMENTS, NEVER_OPENS, Tags, WorldScope
from policies.effects.world import Outlook, World, world_maker
from policies.stages.compiling import Compilation
from policies.stages.function import CALL, UserCode
from policies.stages.job_facts import Sight
from policies.stages.scope import enter
from sim_engine.base.errors import InputError, PolicyError, excerpt, suggest
from sim_engine.core.state import QUEUED, Batch, Effect, State, View
from sim_engine.effects.draws import numbers_of
from sim_engine.effects.reporting import ReportingEffect
from sim_engine.effects.section import EffectContext
from sim_engine.metrics.definitions import BOUNDS
from sim_engine.metrics.schedule import Schedule
from sim_engine.native import ROOM, address_of, call_python, compiled, floats, ints
from sim_engine.native.objects.functions import is_number
from sim_engine.streams import stream
from sim_engine.workloads.workload import Workload

# Filled in for each copy of the templates `_act` and `_ask`.
_on_submit = _on_start = _on_interrupt = _on_end = _on_cancel = _on_resize = _on_job_timer = None  # type: Any
_on_timer = _on_begin = _on_finish = _gate = _job = _ended_job = _world = None  # type: Any

_NAMES = tuple(ARGUMENTS)
_A_TIME = "must return a time: `time` to let the job start, a later time, or math.inf"
_SECONDS_PER_TIMER = 10  # the budget of events allows for a timer this often


def _must_be_time(kind: Any) -> str | None:
    is_time = is_number(kind) and not isinstance(kind, types.Boolean | types.Optional)
    return None if is_time else f"it returns {kind}, and {_A_TIME}"


class EffectScope(WorldScope):
    def name_of(self, method: str) -> str:
        """A function stands for the method `on_start`."""
        return CALL if method == "on_start" and not self._code.is_class else method

    def sight(self, method: str) -> Sight:
        return Sight(has_ended=method == "on_end", sees_log=method != "gate")

    def compile(self, compilation: Compilation) -> dict[str, int]:
        calls = {f"_{name}": compilation.call(self.name_of(name)) for name in ARGUMENTS if name != "gate"}
        job, ended, waiting = (compilation.job(self.sight(name)) for name in ("on_start", "on_end", "gate"))
        world, outlook = world_maker(compilation, World, job), world_maker(compilation, Outlook, waiting)
        addresses = {"entry": compilation.address(_act, _job=job, _ended_job=ended, _world=world, **calls)}
        if "gate" in self._code.methods:
            gate = compilation.call("gate", _must_be_time)
            addresses["gate"] = compilation.address(_ask, _gate=gate, _job=waiting, _world=outlook)
        return addresses

    def in_python(self) -> dict[str, int]:
        return dict.fromkeys(("entry", "gate"), address_of(_act_in_python))

    def act(self, state: State, method: int, subject: int) -> None:
        name = _NAMES[method]
        if method == layout.GATE:
            sight = self.sight(name)
            answer = self.call(name, self.job(state, subject, sight), self.time, Outlook(state, self, sight))
            if not isinstance(answer, Real) or isinstance(answer, bool):
                line = self._code.methods[name].__code__.co_firstlineno
                raise PolicyError(f"{self._code.source}, line {line}: gate returned {excerpt(answer)}. It {_A_TIME}.")
            self.time = float(answer)
            return
        first = [self.job(state, subject, self.sight(name))] if method < layout.ON_TIMER else [subject]
        world = World(state, self, self.sight("on_start"))
        self.call(self.name_of(name), *first[: len(ARGUMENTS[name]) - 1], world)

    def value_of(self, metric: str) -> float:
        """The number in the attribute of this name."""
        if self._compilation:
            known, value = self._compilation.kinds, self._compilation.layout.number(self.memory, metric)
        else:
            known, value = vars(self._instance), getattr(self._instance, metric, None)
        if not isinstance(value, Real | np.bool_):
            hint = "" if metric in known else f" {suggest(metric, known)}"
            raise InputError(
                f"{self._code.place_of(metric)}: the effect '{self._code.name}' has the metric {metric}, so "
                f"self.{metric} must be a number from __init__ on.{hint}"
            )
        return float(value)


def _act(scope: EffectScope, view: View, method: int, subject: int) -> int:
    was_active, memory, world = enter(scope), scope.memory, _world(view, scope, 0)
    if method == layout.ON_START:
        _on_start(memory, _job(view, scope, subject), world)
    elif method == layout.ON_END:
        _on_end(memory, _ended_job(view, scope, subject), world)
    elif method == layout.ON_TIMER:
        _on_timer(memory, subject, world)
    elif method == layout.ON_JOB_TIMER:
        _on_job_timer(memory, _job(view, scope, subject), world)
    elif method == layout.ON_SUBMIT:
        _on_submit(memory, _job(view, scope, subject), world)
    elif method == layout.ON_INTERRUPT:
        _on_interrupt(memory, _job(view, scope, subject), world)
    elif method == layout.ON_CANCEL:
        _on_cancel(memory, _job(view, scope, subject), world)
    elif method == layout.ON_RESIZE:
        _on_resize(memory, _job(view, scope, subject), world)
    elif method == layout.ON_BEGIN:
        _on_begin(memory, world)
    else:
        _on_finish(memory, world)
    scope.is_active = was_active
    return 0


def _ask(scope: EffectScope, view: View, method: int, job: int) -> int:
    was_active = enter(scope)
    scope.time = 1.0 * _gate(scope.memory, _job(view, scope, job), scope.time, _world(view, scope, 0))
    scope.is_active = was_active
    return 0


@compiled
def _act_in_python(scope: EffectScope, view: View, method: int, subject: int) -> int:
    call_python(scope, "act", view, method, subject)
    return 0


class UserEffect(ReportingEffect):
    scope: EffectScope
    is_closed: bool

    _metrics: tuple[str, ...]

    def connect(self, effects: Mapping[str, Effect]) -> None:
        self.scope.own.number = self.number

    def close(self, state: State) -> None:
        if not self.is_closed:
            self.is_closed = True
            call_method(self.scope, state, layout.ON_FINISH, 0)

    def metrics(self, workload: Workload, schedule: Schedule) -> dict[str, float]:
        """The lower bounds assume that no job runs faster than in the log."""
        values, code = {name: self.scope.value_of(name) for name in self._metrics}, self.scope._code
        if name := next((name for name, value in values.items() if math.isinf(value)), None):
            problem = f"self.{name} is {values[name]} after the replay, and that cannot be averaged"
            raise PolicyError(f"{code.place_of(name)}: {problem}. Set it to math.nan where it has no value.")
        return values | {metric.name: math.nan for metric in BOUNDS if self.scope.has_sped_up}

    def explain_stall(self, state: State) -> str | None:
        code, job = self.scope._code, self.scope.held_job
        if job < 0 or state.status[job] != QUEUED or self.scope.opens[job] < math.inf:
            return None
        return (
            f"the effect '{code.name}' ({code.source}) has a gate that never opens for {state.name_of(job)}: the "
            f"machine is idle, and nothing more will happen. {NEVER_OPENS}"
        )


@compiled
def _on_event(effect: UserEffect, state: State, event: int, subject: int) -> int:
    return handle_event(effect.scope, state, event, subject)


def new_effect(code: UserCode, values: Mapping[str, Any], metrics: tuple[str, ...], run: EffectContext) -> UserEffect:
    workload, gates, jobs = run.workload, "gate" in code.methods, len(run.workload)
    is_measured = ints(jobs)
    is_measured[workload.counted] = 1
    scope = EffectScope.of(
        code,
        values,
        own=Effect(gates=gates),
        epoch=workload.local_epoch or 0.0,
        measured_from=workload.submit[workload.counted][0],
        job_stream=stream(run.seed, f"effect {code.name}"),
        machine_stream=stream(run.seed, f"effect {code.name} from {float(workload.submit[0])}"),  # segments differ
        tags=Tags.zeros(ROOM),
        reserved=Batch.zeros(ROOM),
        ids=numbers_of(workload),
        is_measured=is_measured,
        **{name: ints(jobs) for name in ("is_running", "drawn", "stops_by", "repeats", "entry_of")},
        **{name: floats(jobs) for name in ("due", "saved", "least_work", "opens")},
        held_job=-1,
    )
    scope.prepare(workload)
    scope.methods = sum(1 << number for number, name in enumerate(ARGUMENTS) if scope.name_of(name) in code.methods)
    if {"on_submit", "on_cancel"} & code.methods.keys():
        scope.function = address_of(hear_news)
    for name in metrics:
        scope.value_of(name)
    span = np.ptp(workload.submit) + workload.replayed_runtime.max()
    effect = UserEffect(function=address_of(_on_event), scope=scope, gates=gates, timers=span // _SECONDS_PER_TIMER)
    effect._metrics, effect._listeners = metrics, (scope,)
    return effect
