"""The metrics of studies: looking one up by its name, and the form in which a folder describes the users' ones."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from typing import Any

from sim_engine.metrics.definitions import Metric

OF_ALL_KINDS: dict[str, Metric] = {}
"""Each subclass of `Study` adds its built-in metrics when it is defined."""


def metric_named(name: str) -> Metric:
    """A built-in name has the same unit and direction in every kind of study that has it.

    Two studies may each have a user's metric of one name, so where there is a study, look in its `metrics` instead.
    """
    from sim_engine.effects.registry import BUILT_IN_METRICS, METRICS  # it imports Numba, which some commands lack

    return BUILT_IN_METRICS.get(name) or OF_ALL_KINDS.get(name) or METRICS.get(name) or Metric(name, "", "")


def metric_records(metrics: Iterable[Metric]) -> list[dict[str, Any]]:
    """For the manifest. A key that has its default is left out."""
    defaults = {item.name: item.default for item in fields(Metric)}
    return [{key: value for key, value in asdict(item).items() if value != defaults[key]} for item in metrics]


def read_metrics(records: Iterable[Mapping[str, Any]]) -> list[Metric]:
    return [Metric(**{**record, "needs": tuple(record.get("needs", ()))}) for record in records]
