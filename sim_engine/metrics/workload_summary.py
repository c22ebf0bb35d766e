"""What a log holds, as plain data. docs/reference/log-formats.md describes each key. None means unknown."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim_engine.base.units import DAY, HOUR, MINUTE, WEEK
from sim_engine.metrics.occupancy import mean_level
from sim_engine.native import Floats, Ints
from sim_engine.workloads.arrays import demand_names, has_limit, numbers, peak_use, work
from sim_engine.workloads.classes import CLASSES, classify
from sim_engine.workloads.cycles import relative_rates
from sim_engine.workloads.workload import Workload

SUMMARY_VERSION = 1
GROUPS = {
    "users": "user_name",
    "accounts": "account",
    "partitions": "partition",
    "qos": "qos",
    "stated_classes": "job_class",
}

Summary = dict[str, Any]

_CODES = {"user_name": "user", "account": "group", "partition": "queue"}  # SWF's columns of numbers in their place
_TOP = 10
_STEPS = (1.0, 10.0, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, WEEK)
_MAX_STEPS = 160
_NEARLY_ALL = 0.95  # of the work must have a recorded wait for the recorded utilisation to mean something


def summarize(workload: Workload, names: bool = False) -> Summary:
    """Describe a log. Unless `names` is set, users and accounts get pseudonyms that are numbered by their work."""
    span = float(workload.submit[-1] - workload.submit[0])
    hourly, weekdays = relative_rates(workload)
    size, demands = workload.size, {name: workload.amounts(name) for name in demand_names(workload)}
    return {
        "version": SUMMARY_VERSION,
        "workload": workload.name,
        "synthetic": workload.synthetic,
        "machine_size": int(workload.machine_size),
        "jobs_read": workload.jobs_read,
        "jobs_simulated": len(workload),
        "set_aside": dict(workload.set_aside),
        "warnings": list(workload.warnings),
        "first_submit": _first_submit(workload),
        "span": span,
        "load": workload.load if span else None,
        "recorded": _recorded(workload),
        "timeline": _timeline(workload, span) if span else None,
        "cycles": {"hourly": _listed(hourly), "weekdays": _listed(weekdays)},
        "sizes": _spread(size) | {"serial": _mean(size == 1), "power_of_two": _mean(size & (size - 1) == 0)},
        "runtimes": _spread(workload.runtime),
        "limits": _limits(workload),
        "demands": {name: _spread(amount[amount > 0]) for name, amount in demands.items()},
        "classes": _classes(workload),
        **{key: _group(workload, column, names) for key, column in GROUPS.items()},
    }


def _listed(values: Floats | None) -> list[float] | None:
    return None if values is None else values.tolist()


def _mean(values: NDArray[Any]) -> float:
    return float(values.mean())


def _spread(values: NDArray[Any]) -> Summary:
    low, median, p90, high = np.quantile(values, [0, 0.5, 0.9, 1], method="inverted_cdf").tolist()
    return {"jobs": len(values), "min": low, "median": median, "mean": _mean(values), "p90": p90, "max": high}


def _first_submit(workload: Workload) -> str | None:
    if workload.local_epoch is None:
        return None
    return str(np.datetime64(math.floor(workload.local_epoch + workload.submit[0]), "s"))


def _schedule(workload: Workload) -> tuple[Floats, Floats, Floats] | None:
    """The starts, ends and sizes that the log records, if it does so for nearly all of the work."""
    wait = numbers(workload, "recorded_wait")
    known, logged = wait >= 0, workload.runtime * workload.size
    if logged[known].sum() < _NEARLY_ALL * logged.sum():
        return None
    start = (workload.submit - workload.submit[0] + wait)[known]
    return start, start + workload.runtime[known], workload.size[known].astype(np.float64)


def _recorded(workload: Workload) -> Summary | None:
    wait = numbers(workload, "recorded_wait")
    if not (wait >= 0).any():
        return None
    recorded: Summary = {"waits": _spread(wait[wait >= 0]), "utilization": None, "peak": None}
    if schedule := _schedule(workload):
        start, end, size = schedule
        recorded["utilization"] = float((end - start) @ size / (workload.machine_size * end.max()))
        recorded["peak"] = peak_use(start, end, size)
    return recorded


def _timeline(workload: Workload, span: float) -> Summary:
    """Load and utilisation in round steps of time. The last step takes the remainder, and is 0.5 to 1.5 steps long."""
    step = next((step for step in _STEPS if span <= _MAX_STEPS * step), math.ceil(span / _MAX_STEPS / WEEK) * WEEK)
    count = max(1, round(span / step))
    edges = np.append(np.arange(count) * step, span)
    place = np.minimum((workload.submit - workload.submit[0]) // step, count - 1).astype(np.int64)
    load = np.bincount(place, work(workload), count) / (workload.machine_size * np.diff(edges))
    schedule = _schedule(workload)
    used = np.maximum(0, mean_level(*schedule, edges)) / workload.machine_size if schedule else None
    return {"edges": edges.tolist(), "load": load.tolist(), "utilization": _listed(used)}


def _limits(workload: Workload) -> Summary | None:
    limited = has_limit(workload)
    if not limited.any():
        return None
    used = np.minimum(1, workload.runtime[limited] / workload.limit[limited])
    return _spread(workload.limit[limited]) | {
        "used": _spread(used),
        "under_a_tenth": _mean(used < 0.1),
        "reached": _mean(used == 1),
    }


def _shares(workload: Workload, place: Ints, count: int) -> list[Summary]:
    jobs, done = np.bincount(place, minlength=count), np.bincount(place, work(workload), count)
    columns = jobs.tolist(), (jobs / len(workload)).tolist(), (done / done.sum()).tolist()
    return [dict(zip(("jobs", "job_share", "work_share"), row, strict=True)) for row in zip(*columns, strict=True)]


def _classes(workload: Workload) -> Summary:
    found = classify(workload)
    return {
        name: (dict.fromkeys(shares) if name in found.missing else shares)
        | {"rule": found.rules.get(name), "missing": list(found.missing.get(name, ()))}
        for name, shares in zip(CLASSES, _shares(workload, found.place, len(CLASSES)), strict=True)
    }


def named_groups(workload: Workload, column: str) -> tuple[list[str], Ints]:
    """As `Workload.texts`, with SWF's codes where the log has no names. A code that all jobs share names nothing."""
    names, place = workload.texts(column)
    if column in _CODES and not any(names) and _CODES[column] in workload.jobs.column_names:
        codes, place = np.unique(workload.jobs[_CODES[column]].to_numpy(), return_inverse=True)
        names = [str(code) if code >= 0 and len(codes) > 1 else "" for code in codes.tolist()]
    return names, place


def _group(workload: Workload, column: str, show_names: bool) -> Summary | None:
    """How many values a column has, and those with the most work."""
    names, place = named_groups(workload, column)
    shares: list[Summary] = [
        {"name": name} | row for name, row in zip(names, _shares(workload, place, len(names)), strict=True) if name
    ]
    top = sorted(shares, key=lambda row: -row["work_share"])[:_TOP]
    if column in ("user_name", "account") and not show_names:
        top = [row | {"name": f"{column.removesuffix('_name')}-{rank}"} for rank, row in enumerate(top, 1)]
    return {"count": len(shares), "top": top} if shares else None
