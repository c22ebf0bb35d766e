"""The numbers by which a note of `notes.py` picks the jobs that it touches."""

import re
from collections.abc import Callable

import numpy as np

from sim_engine.base.units import MINUTE
from sim_engine.native import Floats
from sim_engine.workloads.columns import INHERITED
from sim_engine.workloads.on_machine.amounts import demand_for
from sim_engine.workloads.workload import Workload

_OPERATORS = re.compile(r"\*\d*|[\s\[\]()&|,]")


def features_in(constraint: str) -> set[str]:
    return set(_OPERATORS.split(constraint)) - {""}


def options_in(listed: str) -> set[str]:
    """The names in a value of the column `other_options`."""
    return {name.lstrip("-") for name in listed.replace(",", " ").split()}


def wanted_features(log: Workload) -> list[str]:
    """The features that the log's constraints name, the most common first."""
    texts, codes = log.texts("constraint")
    jobs: dict[str, int] = {}
    for text, count in zip(texts, np.bincount(codes), strict=False):
        for name in sorted(features_in(text)):
            jobs[name] = jobs.get(name, 0) + count
    return sorted(jobs, key=lambda name: -jobs[name])


def measured(log: Workload, measure: str) -> Floats:
    """A number for each job, which is NaN where the log does not show it.

    A measure is a resource, as `gpus`, which may be followed by `per node`, `per core` or `minutes`. Or it is a trait
    that a job has (1) or lacks (0), as `has reservation`, `option switches` or `features amd,ib`.
    """

    def where(column: str, test: Callable[[str], object]) -> Floats:
        texts, codes = log.texts(column)
        return np.array([bool(test(text)) for text in texts], float)[codes]

    unrequested = log.flags("limit_unknown") | log.flags(INHERITED)
    match measure.split(" ", 1):
        case ["has", column]:
            return where(column, bool)
        case ["option", name]:
            return where("other_options", lambda text: name in options_in(text))
        case ["features", names]:
            return where("constraint", lambda text: features_in(text) & features_in(names))
        case ["counted", "features"]:
            return where("constraint", re.compile(r"[*\[]").search)
        case ["held"]:
            return np.maximum(where("depends_on", bool), log.amounts("eligible") > log.logged_submit)
        case ["overrun"]:  # a job that is killed at its limit takes up to a minute more to end
            return (log.runtime > log.limit + 2 * MINUTE).astype(float)
        case ["no", "requested time"]:
            return unrequested.astype(float)
        case ["requested", "time"]:
            return np.where(unrequested, np.nan, log.limit)
        case [resource, "minutes"]:
            return measured(log, resource) * measured(log, "requested time") / MINUTE
        case [resource, "per node" | "per core" as per]:
            return measured(log, resource) / measured(log, "nodes" if per == "per node" else "cores")
        case ["nodes"]:
            return np.where(log.amounts("nodes") > 0, log.amounts("nodes"), np.nan)
        case ["billing"]:  # it depends on the partition that the job runs in
            return np.full(len(log), np.nan)
    return demand_for(log, measure)
