"""`@effect`, which makes a user's class or function an `EffectKind`."""

import dis
import typing
from collections.abc import Mapping
from typing import Any

import pydantic

from policies.effects.layout import ARGUMENTS
from policies.stages.function import CALL, UserCode, decorator
from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.combinations.rules import Trait
from sim_engine.effects.kind import EffectKind
from sim_engine.effects.registry import register_effect
from sim_engine.effects.section import EffectContext, EffectSection
from sim_engine.metrics.custom import CUSTOM_METRICS
from sim_engine.metrics.definitions import Metric, PoolingRule
from sim_engine.programs.declarations import declares
from sim_engine.replay.declaring_metrics import defined_metric

_METRIC_KEYS = ("pooling", "unit", "meaning", "better")
_EXAMPLE = 'metrics={"peak_heat": "max", "lost_time": {"pooling": "sum", "unit": "s"}}'
_TIMERS = {"set_timer": "on_timer", "set_job_timer": "on_job_timer"}


@declares
def effect(
    function: Any = None,
    *,
    name: str | None = None,
    metrics: Mapping[str, str | Mapping[str, str]] | None = None,
    compiled: bool = True,
) -> Any:
    """Register a class as an effect: a part of the world that slows jobs, interrupts them or keeps them from starting.

    The class is made once for each replay, and its `__init__` takes the parameters. It hears of jobs in `on_start`,
    `on_end` and further methods, each of which takes a `Job` and the `World`. `gate(job, time, world)` returns the
    earliest time from `time` on at which a job may start. Like any effect, it is off until one of its keys is set.

    Args:
        function: The class. A function of a job, the world and any parameters stands for the method `on_start`.
        name: The effect's key in settings. The default is the class's name in snake case.
        metrics: The attributes of `self` that are metrics. Each maps to its `pooling`, such as "sum" or "max", or to a
            mapping with that and any of `unit`, `meaning` and `better`. These are as for `metric`.
        compiled: With False the code runs as plain Python, which is slow but allows any library or debugger.

    Example:
        >>> import schedlab
        >>> @schedlab.effect(metrics={"wide_starts": "sum"})
        ... class Jitter:
        ...     def __init__(self, rate: float = 0.5):
        ...         self.rate, self.wide_starts = rate, 0
        ...     def on_start(self, job, world):
        ...         if job.size > 2:
        ...             world.set_rate(job, self.rate)
        ...             self.wide_starts += 1
        >>> jobs = schedlab.Workload.from_arrays(submit=[0], runtime=[10], size=[4], machine_size=4)
        >>> metrics = schedlab.simulate(jobs, schedlab.make("easy"), effects={"jitter.rate": 0.25}).metrics
        >>> metrics["makespan"], metrics["wide_starts"]
        (40.0, 1.0)
    """
    declared = _declared_metrics({} if metrics is None else metrics)

    def declare(target: Any) -> None:
        arguments = ARGUMENTS if isinstance(target, type) else {CALL: ARGUMENTS["on_start"]}
        code = UserCode(target, arguments, name=name, compiled=compiled)
        _check(code, declared)

        def build(keys: EffectSection, run: EffectContext) -> Any:
            from policies.effects.scope import new_effect  # a run without users' effects never needs it

            values = {item.name: getattr(keys, item.name.lower()) for item in code.parameters}
            return new_effect(code, values, tuple(metric.name for metric in declared), run)

        rules = (Trait("interruptions of jobs"),) if code.mentions("interrupt") or code.mentions("suspend") else ()
        register_effect(EffectKind(code.name, _keys(code), build, declared, rules, source=code.source))

    return decorator(function, declare)


def _declared_metrics(metrics: Any) -> tuple[Metric, ...]:
    if not isinstance(metrics, Mapping):
        raise InputError(f"an effect cannot have metrics={excerpt(metrics)}. Give a mapping, as in {_EXAMPLE}.")
    declared = []
    for name, given in metrics.items():
        options = dict(given) if isinstance(given, Mapping) else {"pooling": given}
        if unknown := [key for key in options if key not in _METRIC_KEYS]:
            raise InputError(
                f"the metric {name} cannot have {excerpt(unknown[0])}. {suggest(unknown[0], _METRIC_KEYS)}"
            )
        if "pooling" not in options:
            rules = ", ".join(typing.get_args(PoolingRule))
            raise InputError(f"the metric {name} needs 'pooling', by which a study combines segments: one of {rules}.")
        declared.append(defined_metric(name, **options))
    return tuple(declared)


def _check(code: UserCode, metrics: tuple[Metric, ...]) -> None:
    """Refuse the mistakes that would otherwise give a wrong result in silence."""
    if metrics and not code.is_class:
        raise InputError(f"metrics are attributes of self, so '{code.name}' must be a class with a method on_start.")
    if any(metric.function in code.methods.values() for metric in CUSTOM_METRICS.values()):
        raise InputError(f"@metric does not go on a method. Keep the value in self, and declare it as in {_EXAMPLE}.")
    for _, read in code.reads_from("job"):
        if read.attribute == "random":
            raise InputError(
                f"{read.place}: job.random is the policy's, which could read it. Use world.job_random(job)."
            )
    for _, read in code.reads_from("world"):
        if (method := _TIMERS.get(read.attribute)) and method not in code.methods:
            wanted = ", ".join(["self", *ARGUMENTS[method]])
            raise InputError(f"{read.place}: world.{read.attribute} needs a class with the method {method}({wanted}).")
    for step in dis.get_instructions(code.methods["gate"]) if "gate" in code.methods else ():
        if step.opname == "STORE_ATTR":
            raise InputError(
                f"{code.source}, line {step.positions and step.positions.lineno}: a gate cannot set .{step.argval}, "
                "since policies ask it as often as they like. Change the state in on_start, on_timer or another method."
            )


def _keys(code: UserCode) -> type[EffectSection]:
    fields: dict[str, Any] = {}
    for item in code.parameters:
        if (key := item.name.lower()) in fields or hasattr(EffectSection, key) or key.startswith("model_"):
            raise InputError(f"an effect cannot have a parameter '{item.name}', since that name is taken. Rename it.")
        fields[key] = item.annotation, ... if item.default is None else item.default
    return pydantic.create_model(code.name, __base__=EffectSection, __doc__=code.summary, **fields)
