"""How close one workload is to another, aspect by aspect."""

import math

import numpy as np

from sim_engine.base.units import DAY
from sim_engine.native import Floats
from sim_engine.workloads.arrays import applications, demand_names, has_limit, work
from sim_engine.workloads.cycles import relative_rates
from sim_engine.workloads.workload import Workload


def distances(one: Workload, other: Workload) -> dict[str, float]:
    """The distance between two workloads in each aspect that both have, from 0 for alike to 1 for wholly different.

    Amounts are compared by the Kolmogorov-Smirnov distance, and cycles by total variation.
    """
    these, those = _amounts(one), _amounts(other)
    found = {
        name: _largest_gap(these[name], those[name]) for name in these if len(these[name]) and len(those.get(name, ()))
    }
    for name, this, that in zip(("hour of day", "weekday"), relative_rates(one), relative_rates(other), strict=True):
        if this is not None and that is not None:
            found[name] = float(np.abs(this - that).mean() / 2)
    return found


def traits(workload: Workload) -> dict[str, float]:
    """Figures that no one column's distribution settles; NaN where a figure has no meaning."""
    in_turn = np.argsort(workload.user_number, kind="stable")
    user, application = workload.user_number[in_turn], applications(workload)[in_turn]
    repeats = (application[1:] == application[:-1])[user[1:] == user[:-1]]
    _, day = np.unique((workload.submit - workload.submit[0]) // DAY, return_inverse=True)
    days, daily = (workload.submit[-1] - workload.submit[0]) // DAY + 1, np.bincount(day, work(workload))
    variation = math.sqrt(max(0, days * (daily @ daily) / daily.sum() ** 2 - 1))
    return {
        "offered load": workload.load,
        "variation of daily work (sd / mean)": variation if days >= 7 else math.nan,
        "correlation of log size and log run time": _correlation(np.log(workload.size), np.log(workload.runtime)),
        "share of jobs that repeat the last request": float(repeats.mean()) if len(repeats) else math.nan,
    }


def _amounts(workload: Workload) -> dict[str, Floats]:
    limited = has_limit(workload)
    return {
        "size": workload.size.astype(np.float64),
        "run time": workload.runtime,
        "limit": workload.limit[limited],
        "share of limit used": np.minimum(1, workload.runtime / workload.limit)[limited],
        "work": work(workload),
        "gap between submits": np.diff(workload.submit),
        **{name: workload.amounts(name) for name in demand_names(workload)},
    }


def _largest_gap(one: Floats, other: Floats) -> float:
    points = np.union1d(one, other)
    this, that = (np.searchsorted(np.sort(values), points, "right") / len(values) for values in (one, other))
    return float(np.abs(this - that).max())


def _correlation(one: Floats, other: Floats) -> float:
    return float(np.corrcoef(one, other)[0, 1]) if np.ptp(one) and np.ptp(other) else math.nan
