"""What a metric is, and the metrics that reports treat as groups.

`measure.py` declares the other metrics of the core, and each effect its own. Users' are in `custom.py`, and
`effects/registry.py` lists them all.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from sim_engine.base.errors import SchedlabError

SLOWDOWN_BOUND = 10.0  # seconds

SIZE_CLASSES = {"tiny": 1 / 64, "small": 1 / 16, "medium": 1 / 4, "large": 1.0}
"""Each class holds the jobs above the one before it, up to this share of the machine."""

PoolingRule = Literal["per job", "per second", "max", "sum"]


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    formula: str
    pooling: PoolingRule = "per job"  # how the values of segments combine
    maximize: bool = False
    needs_users: bool = False
    size_class: str | None = None
    needs: tuple[str, ...] = ()  # the effects that declare it, which the registry fills in
    over: str | None = None  # for a ratio, the metric that it divides by; it pools as the ratio of the pooled values
    is_custom: bool = False  # whether it is a user's function of the measured jobs
    digest: str = ""  # in a study, a hash of the user's code and data behind it

    @property
    def weight(self) -> str:
        """The metric that weighs a segment's value in a pooled mean."""
        if self.pooling == "per second":
            return "makespan"
        if self.name.endswith("_on_demand") and not self.is_custom:
            return "jobs_on_demand"
        return f"jobs_{self.size_class}" if self.size_class else "jobs"


OVERALL = (
    Metric("jobs", "jobs", "number of measured jobs", "sum", maximize=True),
    Metric("mean_wait", "s", "mean of wait, the time spent held or queued"),
    Metric("median_wait", "s", "median of wait"),
    Metric("p99_wait", "s", "99th percentile of wait, interpolated linearly"),
    Metric("max_wait", "s", "maximum of wait", "max"),
    Metric("mean_response", "s", "mean of end - submit"),
    Metric("mean_bounded_slowdown", "", "mean of max(1, (wait + run) / max(run, 10 s))"),
    Metric("utilization", "", "busy processor-seconds / (machine size * makespan)", "per second", maximize=True),
    Metric("makespan", "s", "last end - first submit", "sum"),
    Metric(
        "loss_of_capacity",
        "",
        "integral of min(idle processors, processors wanted by the queue) / (machine size * makespan)",
        "per second",
    ),
    Metric(
        "user_fairness",
        "",
        "Jain's index, sum(x)^2 / (users * sum(x^2)), of the users' mean bounded slowdowns x",
        maximize=True,
        needs_users=True,
    ),
    Metric("jobs_killed", "jobs", "jobs cut at their limit", "sum"),
    Metric("unfinished_work", "processor-s", "sum of size * (logged run time - limit) over the killed jobs", "sum"),
)
"""The metrics that are given for all jobs and for each size class. `totals.py` and `occupancy.py` compute them."""

BOUNDS = (
    Metric("makespan_bound", "s", "what no schedule's makespan is below", "sum"),
    Metric("response_bound", "s", "what no schedule's mean response is below"),
    Metric("makespan_ratio", "", "makespan / makespan_bound", over="makespan_bound"),
    Metric("response_ratio", "", "mean_response / response_bound", over="response_bound"),
)
"""Every run has these, unless an earlier release stored it."""

RATIOS = tuple(metric.name for metric in BOUNDS if metric.over)


def check_values(declared: Collection[str], values: Mapping[str, float], allowed: Collection[str]) -> None:
    """Refuse a declared metric without a value, and a value whose name is not `allowed`. Either is a bug."""
    if missing := [name for name in declared if name not in values]:
        raise SchedlabError(f"the metric {missing[0]} is declared, but was given no value. Give NaN if it has none.")
    if unknown := [name for name in values if name not in allowed]:
        raise SchedlabError(f"the metric {unknown[0]} was given a value, but is not declared. Declare it as a Metric.")
