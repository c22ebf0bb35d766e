"""A replay's users, clusters of jobs and drifts, as plain data. docs/models/forecasts.md describes each key."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from policies.forecasting.clusters import IO_SCALE, MOST_CLUSTERS, Clusters, join, new_clusters
from policies.forecasting.decayed import decayed_over
from policies.forecasting.drift import THRESHOLD, page_hinkley
from policies.forecasting.history import IO_FRACTION, History
from policies.parameters import Duration, ValueKind, checked
from sim_engine.base.documents import Whole
from sim_engine.base.units import DAY, WEEK
from sim_engine.metrics.workload_summary import Summary, named_groups
from sim_engine.native import Block, Floats, Ints, compiled, floats
from sim_engine.replay.result import Result
from sim_engine.workloads.arrays import work

_Positive = Annotated[float, Field(gt=0), ValueKind("float", "a number above 0")]
_ClusterCount = Annotated[Whole, Field(ge=1, le=MOST_CLUSTERS)]


class _Finished(Block):
    end: Floats
    size: Floats
    runtime: Floats
    io_fraction: Floats


@compiled
def _join_all(clusters: Clusters, jobs: _Finished) -> None:
    for at in range(len(jobs.end)):
        join(clusters, at, jobs.end[at], jobs.size[at], jobs.runtime[at], jobs.io_fraction[at])


def characterize(
    result: Result,
    until: float | str | None = None,
    *,
    half_life: float | str = WEEK,
    clusters: int = 8,
    threshold: float = THRESHOLD,
    names: bool = False,
) -> Summary:
    """Describe a replay's users, clusters of similar jobs and drifts, from what a scheduler could have known.

    Args:
        result: A replay, as `simulate` returns it.
        until: How much of the replay is used, counted from the first submit. The default is up to the last submit.
        half_life: The time in which a job's weight in the statistics halves.
        clusters: The largest number of clusters.
        threshold: The threshold of the Page-Hinkley test for drift.
        names: Show users' names instead of pseudonyms.

    Example:
        >>> import schedlab
        >>> result = schedlab.simulate(schedlab.generate_workload(jobs=500), schedlab.make("easy"))
        >>> list(schedlab.characterize(result, half_life="1d"))
        ['until', 'users', 'clusters', 'drifts']
    """
    seconds = checked("half_life", _Positive, checked("half_life", Duration, half_life))
    clusters, threshold = checked("clusters", _ClusterCount, clusters), checked("threshold", _Positive, threshold)
    history = History(result, until)
    return {
        "until": history.until,
        "users": _users(history, seconds, names),
        "clusters": _clusters(history, clusters, seconds),
        "drifts": _drifts(history, threshold),
    }


def _statistics(times: Floats, values: Floats, half_life: float) -> Summary | None:
    if not len(times):
        return None
    decayed = decayed_over(times, values, half_life)
    quantiles = {"median": decayed.quantile(0.5), "p90": decayed.quantile(0.9)}
    return {"jobs": len(times), "mean": decayed.mean, "variance": decayed.variance, **quantiles}


def _members(place: Ints, count: int) -> list[Ints]:
    return np.split(np.argsort(place, kind="stable"), np.bincount(place, minlength=count).cumsum()[:-1])


def _users(history: History, half_life: float, show_names: bool) -> list[Summary]:
    """The most active first. Pseudonyms are those of `summarize`."""
    names, place = named_groups(history.workload, "user_name")
    by_work = np.argsort(-np.bincount(place, work(history.workload), len(names)), kind="stable")
    arrived, finished = (_members(place[jobs], len(names)) for jobs in (slice(len(history.submit)), history.finished))
    weight = 0.5 ** ((history.submit[-1] - history.submit) / half_life)
    weight /= weight.sum()
    users: list[Summary] = [
        {
            "name": names[user] if show_names else f"user-{rank}",
            "share": float(weight[arrived[user]].sum()),
            "size": _statistics(history.submit[arrived[user]], history.size[arrived[user]], half_life),
            "runtime": _statistics(history.end[finished[user]], history.runtime[finished[user]], half_life),
        }
        for rank, user in enumerate((user for user in by_work if names[user]), 1)
        if len(arrived[user])
    ]
    return sorted(users, key=lambda user: -user["share"])


def _clusters(history: History, count: int, half_life: float) -> list[Summary]:
    found, shares = new_clusters(count, half_life), history.io_fraction
    io = floats(len(history.end)) if shares is None else shares
    jobs = _Finished(end=history.end, size=history.size[history.finished], runtime=history.runtime, io_fraction=io)
    _join_all(found, jobs)
    return [
        {
            "share": float(found.weight[at] / found.weight.sum()),
            "size": float(2 ** found.size[at]),
            "runtime": float(2 ** found.runtime[at]),
            IO_FRACTION: None if shares is None else float(found.io[at] / IO_SCALE),
        }
        for at in np.argsort(-found.weight, kind="stable")
        if found.weight[at]
    ]


def daily_signals(history: History) -> dict[str, tuple[Ints, Floats]]:
    """Per signal, the complete days that have a value, and those values. Daily values smooth out bursts of jobs."""
    days = int(history.until // DAY)

    def per_day(times: Floats, values: Floats | None = None) -> Any:
        return np.bincount((times // DAY).astype(np.int64), values, days)[:days]

    def means(times: Floats, values: Floats) -> tuple[Ints, Floats]:
        counts = per_day(times)
        busy = np.flatnonzero(counts)
        return busy, per_day(times, values)[busy] / counts[busy]

    signals = {
        "jobs": (np.arange(days), np.log1p(per_day(history.submit))),
        "size": means(history.submit, np.log(history.size)),
        "runtime": means(history.end, np.log(np.maximum(history.runtime, 1))),
    }
    return signals if history.io_fraction is None else signals | {IO_FRACTION: means(history.end, history.io_fraction)}


def _drifts(history: History, threshold: float) -> list[Summary]:
    drifts: list[Summary] = []
    for signal, (days, values) in daily_signals(history).items():
        plain: Any = {"jobs": math.expm1, IO_FRACTION: float}.get(signal, math.exp)
        drifts += [
            {
                "time": float((days[alarm.at] + 1) * DAY),
                "since": float(days[alarm.since] * DAY),
                "signal": signal,
                "before": plain(alarm.before),
                "after": plain(alarm.after),
            }
            for alarm in page_hinkley(values.tolist(), threshold)
        ]
    return sorted(drifts, key=lambda drift: drift["time"])
