"""Looking up a metric of any kind of study by its name."""

from sim_engine.metrics.definitions import Metric

OF_ALL_KINDS: dict[str, Metric] = {}
"""Each subclass of `Study` adds its metrics when it is defined."""


def metric_named(name: str) -> Metric:
    """A name has the same unit and direction in every kind of study that has it."""
    from sim_engine.effects.registry import METRICS  # it imports Numba, which some commands do without

    return METRICS[name] if name in METRICS else OF_ALL_KINDS[name]
