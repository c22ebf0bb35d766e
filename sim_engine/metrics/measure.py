"""The metrics of every replay. To add one, declare it in `_FOR_ALL_JOBS` and give its value in `measure`."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sim_engine.metrics.backlog import BACKLOG, backlog_metrics
from sim_engine.metrics.bounds import ratio_metrics
from sim_engine.metrics.definitions import BOUNDS, OVERALL, RATIOS, SIZE_CLASSES, SLOWDOWN_BOUND, Metric, check_values
from sim_engine.metrics.harm import group_harm
from sim_engine.metrics.occupancy import by_resource, occupancy
from sim_engine.metrics.schedule import Refused, Schedule
from sim_engine.metrics.totals import census_of, job_metrics, quantile, size_classes
from sim_engine.native import Floats
from sim_engine.workloads.workload import Workload

_FOR_ALL_JOBS = (
    Metric("interruptions", "", "attempts that were ended early, as by preemption", "sum"),
    Metric("lost_work", "processor-s", "sum of size * time on the machine that interruptions added", "sum"),
    Metric("jobs_on_demand", "jobs", "number of measured on-demand jobs", "sum", maximize=True),
    Metric("mean_wait_on_demand", "s", "mean wait of the on-demand jobs"),
    Metric("p99_wait_on_demand", "s", "99th percentile of that wait"),
    Metric("estimate_accuracy", "", "mean of min(estimate, run) / max(estimate, run)", maximize=True),
    Metric("underestimation_rate", "", "share of the jobs that run longer than their estimate"),
    Metric("pool_utilization", "", "mean over the machine's pools of their utilisation", "per second", maximize=True),
    *BOUNDS,
    Metric("jobs_refused", "jobs", "jobs that an effect would never let start", "sum"),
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
        "the largest clear rise in the mean wait of an account, partition, QOS or user_class, as a share of its mean "
        "in the column reference_wait",
        "max",
    ),
    Metric("mean_eligible_slowdown", "", "mean bounded slowdown, less any hold that the log shows"),
    *BACKLOG,
    Metric(
        "lost_to_tests",
        "",
        "processor-seconds that stopped test runs added / (machine size * makespan); utilization leaves them out",
        "per second",
    ),
)
_NAMES = {size: {metric.name: f"{metric.name}_{size}" for metric in OVERALL} for size in SIZE_CLASSES}
_BY_SIZE_CLASS = (replace(item, name=_NAMES[size][item.name], size_class=size) for size in _NAMES for item in OVERALL)
CORE_METRICS = {metric.name: metric for metric in (*OVERALL, *_BY_SIZE_CLASS, *_FOR_ALL_JOBS)}


def bounded_slowdown(response: Floats, wait: Floats) -> Floats:
    return np.maximum(1, response / np.maximum(response - wait, SLOWDOWN_BOUND))


def measure(
    workload: Workload, schedule: Schedule, estimates: Floats, bounds: Mapping[str, float], refused: Refused | None
) -> dict[str, float]:
    """The value of each of `CORE_METRICS`. `estimates` are the jobs' first ones, and `bounds` the lower bounds."""
    values = job_metrics(workload, schedule) | backlog_metrics(workload, schedule)
    busy, lost = (shares.tolist() for shares in occupancy(workload, census_of(workload).size_class, schedule))
    values |= {"utilization": sum(busy), "loss_of_capacity": sum(lost)}
    for names, own_busy, own_lost in zip(_NAMES.values(), busy, lost, strict=True):
        values[names["utilization"]], values[names["loss_of_capacity"]] = own_busy, own_lost
    values |= _preemption_metrics(workload, schedule) | {"jobs_refused": 0}
    values |= _eligible_waits(workload, schedule, values) | {"group_harm": group_harm(workload, schedule.wait)}
    accuracy, is_short = estimate_scores(workload, estimates).values()
    values["estimate_accuracy"] = float(accuracy.sum()) / len(accuracy)
    values["underestimation_rate"] = int(np.count_nonzero(is_short)) / len(is_short)
    values |= not_run(workload, values) | ratio_metrics(bounds, values)
    values["lost_to_tests"] = _lost_to_tests(workload, schedule)
    values["pool_utilization"] = _pool_utilization(workload, schedule)
    if refused or schedule.is_cut_short:  # the bounds hold only if all the work is done
        values |= dict.fromkeys(RATIOS, math.nan)
    if values.keys() != CORE_METRICS.keys():
        check_values(CORE_METRICS, values, CORE_METRICS)
    return _with_refused(values, refused, workload.machine_size) if refused else values


def _lost_to_tests(workload: Workload, schedule: Schedule) -> float:
    if not schedule.tests:
        return math.nan
    first, last = schedule.period
    return float(
        workload.size @ schedule.tests.lost_seconds(schedule.period) / (workload.machine_size * (last - first))
    )


def _pool_utilization(workload: Workload, schedule: Schedule) -> float:
    if not (workload.machine and (pools := workload.machine.pools)):
        return math.nan
    shares = by_resource(workload, schedule)
    return sum(shares[name] for name in pools) / len(pools)


def _eligible_waits(workload: Workload, schedule: Schedule, metrics: dict[str, float]) -> dict[str, float]:
    values = metrics["mean_wait"], metrics["p99_wait"], metrics["max_wait"], metrics["mean_bounded_slowdown"]
    if workload.held is not None:
        waits, response = (
            own[workload.measured] for own in (schedule.eligible_wait, schedule.end - workload.queued_at)
        )
        slowdown, waits = float(bounded_slowdown(response, waits).mean()), np.sort(waits)
        values = float(waits.mean()), quantile(waits, 0.99), waits.item(-1), slowdown
    names = "mean_eligible_wait", "p99_eligible_wait", "max_eligible_wait", "mean_eligible_slowdown"
    return dict(zip(names, values, strict=True))


def not_run(workload: Workload, metrics: dict[str, float]) -> dict[str, float]:
    """The shares of the period's jobs and work that the replay left out."""
    refused = workload.refused
    jobs = refused.num_rows if refused else 0
    work = float(refused["size"].to_numpy() @ refused["runtime"].to_numpy()) if refused else 0.0
    all_jobs, all_work = metrics["jobs"] + jobs, workload.logged_work + work
    return {
        "jobs_submitted": all_jobs,
        "work_submitted": all_work,
        "jobs_not_run": jobs / all_jobs,
        "work_not_run": (work + metrics["unfinished_work"]) / all_work,
    }


def _with_refused(metrics: dict[str, float], refused: Refused, machine_size: int) -> dict[str, float]:
    """Count all the work of the refused jobs as unfinished, so that refusing jobs never looks like speed."""
    work = np.bincount(size_classes(refused.size, machine_size), refused.size * refused.runtime, len(SIZE_CLASSES))
    more = {f"unfinished_work_{name}": part for name, part in zip(SIZE_CLASSES, work, strict=True)}
    more["unfinished_work"] = work.sum()
    totals = {name: metrics[name] + float(part) for name, part in more.items()}
    return metrics | totals | {"jobs_refused": len(refused.size)}


def estimate_scores(workload: Workload, estimates: Floats) -> dict[str, np.ndarray]:
    """Compare each measured job's estimate with the time that it needs at full speed, up to where it is cut."""
    measured = workload.measured
    estimate, needed = estimates[measured], workload.replayed_runtime[measured]
    accuracy = np.minimum(estimate, needed) / np.maximum(estimate, needed)
    return {"estimate_accuracy": accuracy, "underestimation_rate": estimate < needed}


def _preemption_metrics(workload: Workload, schedule: Schedule) -> dict[str, float]:
    job, measured = schedule.interrupted.job, workload.measured
    lost = schedule.lost[(job >= measured.start) & (job < measured.stop)] if len(job) else schedule.lost
    has_classes = "job_class" in workload.column_names
    wait = np.sort(schedule.wait[measured][workload.on_demand[measured]]) if has_classes else np.zeros(0)
    return {
        "interruptions": len(lost),
        "lost_work": float(lost.sum()),
        "jobs_on_demand": len(wait),
        "mean_wait_on_demand": float(wait.mean()) if len(wait) else math.nan,
        "p99_wait_on_demand": quantile(wait, 0.99),
    }
