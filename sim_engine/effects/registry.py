"""Every effect by name, and every metric of a replay. A new effect is one line in `_BUILT_IN`."""

import re
from collections.abc import Iterable
from dataclasses import replace

from sim_engine.base.errors import InputError, excerpt
from sim_engine.effects import contention, energy, interference, malleability, midplanes, resilience
from sim_engine.effects.kind import EffectKind
from sim_engine.metrics.custom import CUSTOM_METRICS, CustomMetric
from sim_engine.metrics.definitions import OVERALL, Metric
from sim_engine.metrics.measure import CORE_METRICS
from sim_engine.programs.declarations import DECLARED, PartName, claim

# Each line has an effect, and the metric before which its own stand in stored tables. None puts them last.
_BUILT_IN = (
    (contention.CONTENTION, "jobs_refused"),  # first, so that nothing takes the processors that a partner inherits
    (malleability.MALLEABILITY, "jobs_refused"),
    (midplanes.MIDPLANES, "jobs_refused"),
    (interference.INTERFERENCE, "resizes"),
    (resilience.FAILURES, "makespan_bound"),
    (resilience.ALARMS, None),
    (resilience.CHECKPOINT, None),
    (resilience.REPLICATION, None),
    (resilience.CORRUPTION, "makespan_bound"),
    (resilience.IO, "makespan_bound"),
    (energy.POWER, "jobs_submitted"),
    (energy.PRICE, "jobs_submitted"),
    (energy.CARBON, "jobs_submitted"),
)
DELAYS_BEFORE = energy.POWER.name  # the place of the key `delays` among the effects, in a stored study

BUILT_IN_EFFECTS = {kind.name: kind for kind, _ in _BUILT_IN}
"""At an event, the effects are called in this order. Users' effects follow, in the order of their names."""

EFFECTS = dict(BUILT_IN_EFFECTS)
"""Every effect that this process knows. A study has only those of the users' that its own files define."""

UNSWITCHED: set[str] = set()
"""The users' effects that no settings have named since they were first defined."""

METRICS: dict[str, Metric] = {}
"""Every metric that this process knows: the core's, the effects' and the users'. A study has only some of the last."""

UNDIVIDED: list[Metric] = []
"""The metrics that are not also given by size class."""

# Metrics share a namespace with the columns of stored simulations, the keys of `simulate --json`, and the rewards.
_RESERVED = {
    *("trial", "baseline", "task_id", "workload", "period", "window", "seed", "copy", "window_start", "window_end"),
    *("error", "synthetic", "machine_size", "load", "policy", "settings", "effects", "oracle", "overrun", "jobs_read"),
    *("jobs_simulated", "set_aside", "warnings", "classes", "resources", "capability", "capacity", "goal", "assumes"),
}
# Effects share one with the keys of study files, of their candidates, and of `simulate --set`.
_RESERVED_KEYS = {
    *("estimate", "order", "backfill", "place", "correct", "allocate", "resize", "migrate", "share", "throttle"),
    "test_runs",
    *("version", "name", "label", "seed", "space", "objectives", "constraints", "baselines", "search", "limits"),
    *("tracking", "workloads", "workload", "machine", "replay", "periods", "effects", "delays", "plugins", "policy"),
    *("extra_metrics", "slurm_conf", "slurm_dumps", "training", "petri", "network", "mix", "calibration", "site"),
    *("scenarios", "overrun", "unknown_limit", "max_events", "load", "start", "end", "recorded_state", "warmup", "add"),
    *("copies", "headroom", "purchase", "ensemble", "replica"),
}


def collect_metrics(kinds: Iterable[EffectKind]) -> None:
    """Fill `METRICS`. Several effects may declare the same metric, which then has a value with any of them."""
    names, metrics = list(CORE_METRICS), dict(CORE_METRICS)
    places = {kind.name: before for kind, before in _BUILT_IN}
    for kind in kinds:
        for metric in kind.metrics:
            known = metrics.get(metric.name)
            if metric.name in CUSTOM_METRICS:
                raise InputError(f"the metric {metric.name} of the effect '{kind.name}' exists already. Rename it.")
            if known is None:
                before = places.get(kind.name)
                names.insert(names.index(before) if before else len(names), metric.name)
            elif not known.needs or replace(known, needs=()) != metric:
                raise InputError(f"the metric {metric.name} of the effect '{kind.name}' exists already. Rename it.")
            metrics[metric.name] = replace(metric, needs=(*(known.needs if known else ()), kind.name))
    METRICS.clear()
    METRICS.update((name, metrics[name]) for name in names)
    METRICS.update((name, custom.definition) for name, custom in CUSTOM_METRICS.items())
    UNDIVIDED[:] = [metric for metric in METRICS.values() if not metric.size_class and metric not in OVERALL]


collect_metrics(EFFECTS.values())

BUILT_IN_METRICS = dict(METRICS)
"""The metrics that every replay study has, in the order of its tables."""


def check_metric_name(name: str) -> None:
    """Refuse a name that a user's metric, or one of a user's effect, cannot have."""
    if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_]{0,59}", name)):
        raise InputError(
            f"a metric cannot be called {excerpt(name)}. Give it a name= of up to 60 lower-case letters, digits and "
            "'_', with a letter first."
        )
    if name in BUILT_IN_METRICS or name in _RESERVED:
        holder = "a built-in metric" if name in BUILT_IN_METRICS else "a column of the results, or a reward"
        raise InputError(f"'{name}' is the name of {holder}. Give your metric another, such as my_{name}.")


def register_metric(metric: CustomMetric) -> None:
    check_metric_name(name := metric.definition.name)
    if name in METRICS and (effects := METRICS[name].needs):
        raise InputError(f"'{name}' is the name of a metric of the effect '{effects[0]}'. Give your metric another.")
    claim("metric", name, metric.source, CUSTOM_METRICS[name].source if name in CUSTOM_METRICS else None)
    CUSTOM_METRICS[name] = metric
    collect_metrics(EFFECTS.values())


def register_effect(kind: EffectKind) -> None:
    """Add an effect from outside `_BUILT_IN`, or replace one where `claim` allows that."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,59}", name := kind.name):
        raise InputError(f"an effect cannot be called {excerpt(name)}. Use lower-case letters, digits and '_'.")
    if name in BUILT_IN_EFFECTS or name in _RESERVED_KEYS:
        raise InputError(f"the name '{name}' is already a key of schedlab's. Choose another, as in name=\"my_{name}\".")
    for metric in kind.metrics:
        check_metric_name(metric.name)
    try:
        collect_metrics((EFFECTS | {name: kind}).values())
        claim("effect", name, kind.source, EFFECTS[name].source if name in EFFECTS else None)
        program = getattr(DECLARED.get(PartName("effect", name)), "program", None)
        if kind.source and name not in EFFECTS and not (program and program.record.is_kept):  # a study insists itself
            UNSWITCHED.add(name)
        EFFECTS[name] = kind
    finally:
        collect_metrics(EFFECTS.values())


def forget_parts(source: str) -> None:
    """Remove the metrics and the effects that one file has declared."""
    for name in [name for name, metric in CUSTOM_METRICS.items() if metric.source == source]:
        del CUSTOM_METRICS[name]
    for name in [name for name, kind in EFFECTS.items() if kind.source == source and name not in BUILT_IN_EFFECTS]:
        del EFFECTS[name]
        UNSWITCHED.discard(name)
    collect_metrics(EFFECTS.values())
