"""Every effect by name, and every metric of a replay. A new effect is one line in `_BUILT_IN`."""

from collections.abc import Iterable
from dataclasses import replace

from sim_engine.base.errors import InputError
from sim_engine.effects import contention, energy, interference, malleability, midplanes, resilience
from sim_engine.effects.kind import EffectKind
from sim_engine.metrics.definitions import OVERALL, Metric
from sim_engine.metrics.measure import CORE_METRICS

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

EFFECTS = {kind.name: kind for kind, _ in _BUILT_IN}
"""At an event, the effects are called in this order."""

METRICS: dict[str, Metric] = {}
"""The core's metrics and those of the effects, in the order of stored tables."""

UNDIVIDED: list[Metric] = []
"""The metrics that are not also given by size class."""


def collect_metrics(kinds: Iterable[EffectKind]) -> None:
    """Fill `METRICS`. Several effects may declare the same metric, which then has a value with any of them."""
    names, metrics = list(CORE_METRICS), dict(CORE_METRICS)
    places = {kind.name: before for kind, before in _BUILT_IN}
    for kind in kinds:
        for metric in kind.metrics:
            known = metrics.get(metric.name)
            if known is None:
                before = places.get(kind.name)
                names.insert(names.index(before) if before else len(names), metric.name)
            elif not known.needs or replace(known, needs=()) != metric:
                raise InputError(f"the metric {metric.name} of the effect '{kind.name}' exists already. Rename it.")
            metrics[metric.name] = replace(metric, needs=(*(known.needs if known else ()), kind.name))
    METRICS.clear()
    METRICS.update((name, metrics[name]) for name in names)
    UNDIVIDED[:] = [metric for metric in METRICS.values() if not metric.size_class and metric not in OVERALL]


collect_metrics(EFFECTS.values())
