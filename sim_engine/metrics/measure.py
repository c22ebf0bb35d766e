"""Metrics from a finished schedule."""

import math

import numpy as np

from sim_engine.metrics.definitions import METRICS, SIZE_CLASSES, SLOWDOWN_BOUND
from sim_engine.metrics.harm import group_harm
from sim_engine.metrics.occupancy import occupancy
from sim_engine.metrics.schedule import Refused, Schedule
from sim_engine.metrics.totals import job_metrics, quantile
from sim_engine.native import Floats, Ints
from sim_engine.workloads.workload import Workload


def size_classes(size: Ints, machine_size: int) -> Ints:
    """Each job's place in SIZE_CLASSES."""
    size_class = np.zeros(len(size), np.int64)
    for share in list(SIZE_CLASSES.values())[:-1]:
        size_class += size > share * machine_size
    return size_class


def bounded_slowdown(response: Floats, wait: Floats) -> Floats:
    return np.maximum(1, response / np.maximum(response - wait, SLOWDOWN_BOUND))


def measure(workload: Workload, schedule: Schedule) -> dict[str, float]:
    size_class = size_classes(workload.size, workload.machine_size)
    *parts, values = job_metrics(workload, schedule, size_class)
    busy, lost = (shares.tolist() for shares in occupancy(workload, size_class, schedule.stays, schedule.period))
    values |= {"utilization": sum(busy), "loss_of_capacity": sum(lost)}
    for number, name in enumerate(SIZE_CLASSES):
        part = parts[number] | {"utilization": busy[number], "loss_of_capacity": lost[number]}
        values |= {f"{metric}_{name}": value for metric, value in part.items()}
    values |= _preemption_metrics(workload, schedule) | {"jobs_refused": 0}
    values |= _eligible_waits(workload, schedule, values) | {"group_harm": group_harm(workload, schedule.wait)}
    return {name: values.get(name, math.nan) for name in METRICS}


def _eligible_waits(workload: Workload, schedule: Schedule, metrics: dict[str, float]) -> dict[str, float]:
    values = metrics["mean_wait"], metrics["p99_wait"], metrics["max_wait"]
    if workload.held is not None:
        waits = np.sort(schedule.eligible_wait[workload.measured])
        values = float(waits.mean()), quantile(waits, 0.99), waits.item(-1)
    return dict(zip(("mean_eligible_wait", "p99_eligible_wait", "max_eligible_wait"), values, strict=True))


def not_run(workload: Workload, metrics: dict[str, float]) -> dict[str, float]:
    """The shares of the period's jobs and work that the replay left out. Pass the metrics before `with_refused`."""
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


def with_refused(metrics: dict[str, float], refused: Refused, machine_size: int) -> dict[str, float]:
    """All their work is unfinished, so that refusing jobs never looks like speed."""
    work = np.bincount(size_classes(refused.size, machine_size), refused.size * refused.runtime, len(SIZE_CLASSES))
    more = {f"unfinished_work_{name}": part for name, part in zip(SIZE_CLASSES, work, strict=True)}
    more["unfinished_work"] = work.sum()
    totals = {name: metrics[name] + float(part) for name, part in more.items()}
    return metrics | totals | {"jobs_refused": len(refused.size)}


def estimate_scores(workload: Workload, estimates: Floats) -> dict[str, np.ndarray]:
    """Per measured job, against the time that it needs at full speed, up to where it is cut."""
    measured = workload.measured
    estimate, needed = estimates[measured], workload.replayed_runtime[measured]
    accuracy = np.minimum(estimate, needed) / np.maximum(estimate, needed)
    return {"estimate_accuracy": accuracy, "underestimation_rate": estimate < needed}


def estimate_metrics(workload: Workload, estimates: Floats) -> dict[str, float]:
    accuracy, short = estimate_scores(workload, estimates).values()
    return {
        "estimate_accuracy": float(accuracy.mean()),
        "underestimation_rate": int(np.count_nonzero(short)) / len(short),
    }


def _preemption_metrics(workload: Workload, schedule: Schedule) -> dict[str, float]:
    job, measured = schedule.interrupted.job, workload.measured
    counted = (job >= measured.start) & (job < measured.stop)
    lost = schedule.lost[counted].sum()
    values = {"interruptions": int(counted.sum()), "lost_work": float(lost), "jobs_on_demand": 0}
    if "job_class" in workload.jobs.column_names:
        wait = np.sort(schedule.wait[measured][workload.on_demand[measured]])
        if len(wait):
            values["jobs_on_demand"] = len(wait)
            values |= {"mean_wait_on_demand": float(wait.mean()), "p99_wait_on_demand": quantile(wait, 0.99)}
    return values
