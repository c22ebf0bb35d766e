"""Every metric's name, unit and formula."""

from dataclasses import dataclass, replace
from typing import Literal

SLOWDOWN_BOUND = 10.0  # seconds

SIZE_CLASSES = {"tiny": 1 / 64, "small": 1 / 16, "medium": 1 / 4, "large": 1.0}
"""Each class holds the jobs above the one before it, up to this share of the machine."""


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    formula: str
    pooling: Literal["per job", "per second", "max", "sum"] = "per job"  # how windows combine
    maximize: bool = False
    needs_users: bool = False
    size_class: str | None = None
    needs: tuple[str, ...] = ()  # it has a value only with one of these effects
    over: str | None = None  # for a ratio, the metric that it divides by; it pools as the ratio of the pooled values

    @property
    def weight(self) -> str:
        """The metric that weighs a window's value in a pooled mean."""
        if self.pooling == "per second":
            return "makespan"
        if self.name.endswith("_on_demand"):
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

_ACCOUNTED = ("failures", "checkpoint", "corruption", "io")


def _total(name: str, unit: str, formula: str, *needs: str, maximize: bool = False) -> Metric:
    return Metric(name, unit, formula, "sum", maximize, needs=needs)


RESILIENCE = (
    _total("useful_work", "processor-s", "time held for work that stood", *_ACCOUNTED, maximize=True),
    _total("checkpoint_overhead", "processor-s", "time held for checkpoints and migrations", *_ACCOUNTED),
    _total("recovery_time", "processor-s", "time held for recovery after an interruption", *_ACCOUNTED),
    _total("replica_overhead", "processor-s", "time that replicas held for work that stood", *_ACCOUNTED),
    _total("down_time", "processor-s", "time out of service for repair", *_ACCOUNTED),
    _total("idle_time", "processor-s", "time in service and held by no job", *_ACCOUNTED),
    _total("jobs_abandoned", "jobs", "jobs that were given up on", *_ACCOUNTED),
    _total("node_failures", "", "failures of nodes, busy or not", "failures"),
    _total("migrations", "", "moves of a running job to other nodes", "failures"),
    _total("wrong_results", "jobs", "jobs that ended with an unnoticed corruption", "corruption"),
    _total("io_bytes", "B", "bytes moved to and from the file system", "io"),
    _total("io_delay", "processor-s", "sum of size * time that congestion added to transfers", "io"),
)

BOUNDS = (
    Metric("makespan_bound", "s", "what no schedule's makespan is below", "sum"),
    Metric("response_bound", "s", "what no schedule's mean response is below"),
    Metric("makespan_ratio", "", "makespan / makespan_bound", over="makespan_bound"),
    Metric("response_ratio", "", "mean_response / response_bound", over="response_bound"),
)
"""Every run has these, unless an earlier release stored it."""

RATIOS = tuple(metric.name for metric in BOUNDS if metric.over)

_CONTENTION = (
    Metric("mean_contention_slowdown", "", "mean of run / (run - the delay from contention)"),
    Metric("max_contention_slowdown", "", "the most that contention slowed any job at any time", "max"),
    Metric("sharing_rate", "", "share of the jobs that ever shared a node or processors"),
    Metric("over_tolerance_rate", "", "share of the jobs that were ever slowed by more than contention.tolerance"),
    Metric("corun_error", "", "mean of abs(predicted slowdown - true slowdown) over both jobs of each pair"),
    Metric("corun_coverage", "", "share of those true slowdowns that were within their bound", maximize=True),
)

_MIDPLANES = (
    Metric(
        "stranded_capacity",
        "",
        "integral of idle nodes while a job no larger than that waits / (machine size * makespan)",
        "per second",
    ),
    Metric("rounding_waste", "", "node-seconds held beyond jobs' sizes / (machine size * makespan)", "per second"),
    Metric("mesh_slowed_rate", "", "share of the jobs that a mesh slowed"),
)

_INTERFERENCE = (
    Metric("mean_interference_slowdown", "", "mean of run / (run - the delay from the network)"),
    Metric("p99_interference_slowdown", "", "99th percentile of that slowdown"),
    Metric("max_interference_slowdown", "", "maximum of that slowdown", "max"),
    Metric("heavy_interference_slowdown", "", "its mean over the heavy communicators"),
    Metric("light_interference_slowdown", "", "its mean over the light communicators"),
    Metric("mean_neighbor_slowdown", "", "mean of run / the run alone on the same nodes"),
    Metric("interference_delay", "processor-s", "sum of size * the delay from the network", "sum"),
    Metric("mean_groups", "", "mean number of groups that a job's nodes are in"),
    Metric("jobs_overrun", "jobs", "jobs that the delay from the network took past their limit", "sum"),
)

UNDIVIDED = (
    Metric("interruptions", "", "attempts that were ended early, as by preemption", "sum"),
    Metric("lost_work", "processor-s", "sum of size * time on the machine that interruptions added", "sum"),
    Metric("jobs_on_demand", "jobs", "number of measured on-demand jobs", "sum", maximize=True),
    Metric("mean_wait_on_demand", "s", "mean wait of the on-demand jobs"),
    Metric("p99_wait_on_demand", "s", "99th percentile of that wait"),
    Metric("estimate_accuracy", "", "mean of min(estimate, run) / max(estimate, run)", maximize=True),
    Metric("underestimation_rate", "", "share of the jobs that run longer than their estimate"),
    Metric("pool_utilization", "", "mean over the machine's pools of their utilisation", "per second", maximize=True),
    *RESILIENCE,
    *BOUNDS,
    *(replace(metric, needs=("contention",)) for metric in _CONTENTION),
    *(replace(metric, needs=("interference",)) for metric in _INTERFERENCE),
    Metric("resizes", "", "times that a running malleable job changed its size", "sum", needs=("malleability",)),
    *(replace(metric, needs=("midplanes",)) for metric in _MIDPLANES),
    Metric("jobs_refused", "jobs", "jobs that an effect would never let start", "sum"),
    Metric("energy_joules", "J", "integral of the machine's power", "sum", needs=("power",)),
    Metric("peak_watts", "W", "maximum of the machine's power", "max", needs=("power",)),
    Metric("time_above_cap", "s", "time for which power exceeds the cap", "sum", needs=("power",)),
    Metric("cap_excess_watts", "W", "maximum of power - cap, or 0", "max", needs=("power",)),
    Metric("power_accuracy", "", "mean of min(guess, draw) / max(guess, draw)", maximize=True, needs=("power",)),
    Metric("energy_cost", "", "integral of power * price", "sum", needs=("price",)),
    Metric("carbon_kg", "kg", "integral of power * carbon intensity", "sum", needs=("carbon",)),
    Metric("jobs_submitted", "jobs", "measured jobs, and those that the machine or an effect set aside", "sum"),
    Metric("work_submitted", "processor-s", "sum of size * logged run time over those jobs", "sum"),
    Metric("jobs_not_run", "", "share of those jobs that were set aside", over="jobs_submitted"),
    Metric("work_not_run", "", "share of that work that was set aside, cut or killed", over="work_submitted"),
    Metric("mean_eligible_wait", "s", "mean of wait, less any hold that the log shows"),
    Metric("p99_eligible_wait", "s", "99th percentile of that wait"),
    Metric("max_eligible_wait", "s", "maximum of that wait", "max"),
    Metric(
        "group_harm",
        "",
        "the largest clear rise in the mean wait of an account, partition or QOS, as a share of its mean in the "
        "column reference_wait",
        "max",
    ),
)
"""Metrics that are not also given by size class."""

METRICS = {metric.name: metric for metric in OVERALL} | {
    f"{metric.name}_{name}": replace(metric, name=f"{metric.name}_{name}", size_class=name)
    for name in SIZE_CLASSES
    for metric in OVERALL
}
METRICS |= {metric.name: metric for metric in UNDIVIDED}
