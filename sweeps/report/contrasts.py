"""How one policy compares with another on a metric. Every interval and verdict on a workload comes from here."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sim_engine.metrics.definitions import SIZE_CLASSES
from sim_engine.native import Floats
from sweeps.evaluation.equal_work import NotRun
from sweeps.evaluation.means import arithmetic_mean, floors_of, geometric_mean
from sweeps.report.block_bootstrap import paired_jobs
from sweeps.report.doubts import DIFFERENT_WORK, LONG_WAITS, LONGER_RUNS, gravest, no_verdict, trusted
from sweeps.report.entries import Entry, Results, successful
from sweeps.report.job_tables import run_times
from sweeps.report.replica_statistics import pooled_ratio, relative, replica_ratio
from sweeps.report.statistics import LEVEL, Interval, widened_by_seeds
from sweeps.study.schema import WorkloadStudy

REPLICAS, STORED_JOBS = "replicas", "blocks of stored jobs"
SAME = "the same"

_STANDARD = ("mean_bounded_slowdown", "mean_wait", "p99_wait")
_SLOWDOWNS = {f"mean_bounded_slowdown{end}" for end in ("", "_on_demand", *(f"_{name}" for name in SIZE_CLASSES))}


class Contrast(NamedTuple):
    """One policy against another, on one metric."""

    trial: str
    baseline: str
    metric: str
    theirs: float  # the baseline's value
    interval: Interval  # of the trial's value over that; above 1 is always higher, also if the values are negative
    doubt: str = ""  # why there is no verdict, and no interval
    maximize: bool = False
    method: str = ""  # that gives the interval, unless there is a doubt; empty if no method serves
    count: int = 0  # type: ignore[assignment]  # of the replicas or blocks; over several workloads, the least
    on_replicas: tuple[float, ...] = ()  # the ratio on each

    @property
    def verdict(self) -> str:
        if self.doubt:
            return no_verdict(self.doubt)
        return SAME if self.interval == (1, 1, 1) else self.interval.verdict(1, self.maximize)

    def content(self) -> dict[str, Any]:
        """As plain data."""
        head = {"policy": str(self.trial), "baseline": str(self.baseline), "metric": self.metric}
        ratio = dict(zip(("ratio", "low", "high"), map(float, self.interval), strict=True))
        return head | {"baseline_value": self.theirs, **ratio, "verdict": self.verdict, "method": self.method or None}


def contrast(
    results: Results,
    ours: Entry | Sequence[Entry],
    theirs: Entry | Sequence[Entry],
    metric: str,
    workload: str | None = None,
    level: float = LEVEL,
) -> Contrast:
    """The ratio of a metric on the real history of the reported period, with its interval and verdict.

    The interval comes from the verdict replicas. Where there are none, it comes from blocks of the stored jobs.

    Args:
        results: A finished study that has workloads, or one of its `points`.
        ours: A trial or a baseline, or the training seeds of an agent.
        theirs: Likewise. If it is empty, the interval is for the value of `ours` itself.
        metric: Any metric of the study.
        workload: Its name. Without one, the ratios on all workloads of `results` are pooled by their geometric mean.
        level: The share of such intervals that should hold the true ratio.
    """
    ours, theirs = ([side] if isinstance(side, Entry) else list(side) for side in (ours, theirs))
    if workload is None and results.points:
        raise ValueError("the points of a study's axes cannot be pooled.")
    names = list(results.workloads) if workload is None else [workload]
    parts = [_on_workload(results, ours, theirs, metric, name, level) for name in names]
    found = parts[0] if len(parts) == 1 else _pooled(results, parts, names)
    if len(parts) > 1 and theirs and len(ours) + len(theirs) > 2:  # what a seed does on one log, it tends to do on all
        own, other = (np.array([_typical(results, entry, metric) for entry in side]) for side in (ours, theirs))
        found = found._replace(interval=_over_seeds(found.interval, own, other, level))
    if metric in _SLOWDOWNS and theirs and not found.doubt and not found.interval.holds(1):
        pairs = zip(names, parts, strict=True)
        fair = [_on_equal_run_times(results, ours, theirs, name, part, level) for name, part in pairs]
        if pooled_ratio(fair, _sources(results, names)).verdict(1) != found.interval.verdict(1):
            found = found._replace(doubt=LONGER_RUNS)
    return found._replace(interval=trusted(found.interval, found.doubt))


def judged_metrics(results: Results, pairs: Sequence[tuple[Entry, Entry]], workload: str | None = None) -> list[str]:
    """The metrics on which a report compares these pairs. The response time is one if their run times differ."""
    names = [*results.objectives, *results.study.custom_metrics, *_STANDARD, *results.metrics]
    workloads = [workload] if workload else list(results.workloads)
    alike = [(pair, name) for name in workloads for pair in pairs if results.doubt(*pair, name) != DIFFERENT_WORK]
    if any(_runs_differ(results, pair, name) for pair, name in alike):
        names.append("mean_response")
    return [name for name in dict.fromkeys(names) if name not in (*NotRun._fields, "lost_to_tests", "group_harm")]


def contrasts(
    results: Results, pairs: Sequence[tuple[Entry, Entry]], workload: str | None = None, level: float = LEVEL
) -> list[Contrast]:
    """The `contrast` of each pair on each of the `judged_metrics` that some method serves, ordered by metric.

    A user's metric is always there, if only with its estimate.
    """
    metrics = judged_metrics(results, pairs, workload)
    by_pair = [[contrast(results, *pair, metric, workload, level) for metric in metrics] for pair in pairs]
    custom = results.study.custom_metrics
    served = (own for own in zip(*by_pair, strict=True) if own[0].metric in custom or any(it.method for it in own))
    return [item for own in served for item in own if item.doubt == DIFFERENT_WORK or not math.isnan(item.interval[0])]


def against_baselines(results: Results, workload: str | None = None) -> list[Contrast]:
    """The `contrasts` of each pick with each baseline, the reference first."""
    baselines = sorted(successful(results.baselines), key=lambda entry: entry != results.reference)
    return contrasts(results, list(itertools.product(successful(results.picks), baselines)), workload)


def _on_workload(
    results: Results, ours: list[Entry], theirs: list[Entry], metric: str, workload: str, level: float
) -> Contrast:
    sides = [[results.replays(entry, workload) for entry in side] for side in (ours, theirs)]
    doubt = gravest(results.doubt(one, other, workload) for one in ours for other in theirs or [one])
    resampling, count = results.resampled.get(workload), min(len(it.scores) for it in sides[0] + sides[1])
    own, other = (np.array([item.of(metric)[:count] for item in side]) for side in sides)
    other = other if theirs else np.ones((1, count))
    value, label = float(other[:, 0].mean()), theirs[0].label if theirs else ""
    unsure = Interval(float(relative(own[:, 0].mean(), value)), math.nan, math.nan)
    found = Contrast(ours[0].label, label, metric, value, unsure, doubt, results.study.maximizes(metric))
    if resampling and all(item.has_replicas for side in sides for item in side):
        runs = own.mean(axis=0), other.mean(axis=0)
        interval = replica_ratio(*runs, resampling, level)
        if len(own) > 1 or len(other) > 1:
            known = np.isfinite(runs).all(axis=0)
            seeds = [side[:, known].mean(axis=1) if known.any() else side[:, 0] for side in (own, other)]
            interval = _over_seeds(interval, seeds[0], seeds[1], level)
        ratios = tuple(relative(*runs)[1:].tolist())
        return found._replace(interval=interval, method=REPLICAS, count=count - 1, on_replicas=ratios)
    # Between different work only the baseline's own value is shown, and that is of all its jobs.
    is_apart = doubt == DIFFERENT_WORK and bool(theirs)
    if not (jobs := paired_jobs(results, theirs if is_apart else ours, theirs, metric, workload)):
        return found
    has_long_waits = any(results.accounts_of(entry)[workload].has_long_waits for entry in (*ours, *theirs))
    found = found._replace(theirs=jobs.their_value, doubt=doubt or (LONG_WAITS if has_long_waits else ""))
    return found._replace(interval=jobs.ratio(level), method=STORED_JOBS, count=int(jobs.block.max()) + 1)


def _over_seeds(interval: Interval, ours: Floats, theirs: Floats, level: float) -> Interval:
    """Two agents are paired by seed if they have equally many. Otherwise each one's spread is added by itself."""
    if len(theirs) in (1, len(ours)):
        return widened_by_seeds(interval, ours, theirs, level)
    interval = widened_by_seeds(interval, ours, theirs.mean(keepdims=True), level)
    return widened_by_seeds(interval, np.full(len(theirs), ours.mean()), theirs, level)


def _typical(results: Results, entry: Entry, metric: str) -> float:
    """The geometric mean over the workloads of its mean on the history and the replicas."""
    means = [arithmetic_mean(results.replays(entry, name).of(metric)[:, None]) for name in results.workloads]
    return float(geometric_mean(np.array(means), floors_of([results.study.metrics[metric]]))[0])


def _pooled(results: Results, parts: list[Contrast], names: list[str]) -> Contrast:
    values = np.array([[part.theirs] for part in parts])
    return parts[0]._replace(
        theirs=float(geometric_mean(values, floors_of([results.study.metrics[parts[0].metric]]))[0]),
        interval=pooled_ratio([part.interval for part in parts], _sources(results, names)),
        doubt=gravest(part.doubt for part in parts),
        method=" and ".join(sorted({part.method for part in parts})) if all(part.method for part in parts) else "",
        count=min(part.count for part in parts),
        on_replicas=(),
    )


def _sources(results: Results, names: list[str]) -> list[str]:
    """For each workload, the log that it was made from. Those of one log share their chance, whatever their loads."""
    study, numbers = results.study, getattr(results.folder, "numbers", range(len(results.workloads)))
    if len(names) == 1 or not isinstance(study, WorkloadStudy) or len(study.variants) <= max(numbers):
        return names
    entries = (study.workloads[study.variants[number].entry] for number in numbers)
    return [
        own.trace or (f"seed {own.generate.seed}" if own.generate else name)
        for name, own in zip(names, entries, strict=True)
    ]


def _mean_run_time(results: Results, entries: Sequence[Entry], workload: str) -> float:
    return float(np.mean([results.replays(entry, workload).mean_run_time for entry in entries]))


def _runs_differ(results: Results, entries: Sequence[Entry], workload: str) -> bool:
    if np.ptp([_mean_run_time(results, [entry], workload) for entry in entries]) < 1e-6:
        return False
    if not all(map(results.has_jobs, entries)):
        return True
    first, *others = map(run_times, results.side_by_side(entries, workload))
    return not all(np.allclose(first, other, atol=1e-3) for other in others)


def _on_equal_run_times(
    results: Results, ours: list[Entry], theirs: list[Entry], workload: str, found: Contrast, level: float
) -> Interval:
    """The interval of a slowdown, had no policy lowered it by running jobs for longer."""
    if not _runs_differ(results, [*ours, *theirs], workload):
        return found.interval
    if jobs := paired_jobs(results, ours, theirs, found.metric, workload, equal_run_times=True):
        if found.method == STORED_JOBS:
            return jobs.ratio(level)
        shift = jobs.ours.mean() / jobs.theirs.mean() / found.interval.estimate
        return Interval(*(end * shift for end in found.interval))
    runs_longer = _mean_run_time(results, ours, workload) > _mean_run_time(results, theirs, workload)
    is_suspect = runs_longer == (found.interval.estimate < 1)
    return Interval(1, math.nan, math.nan) if is_suspect else found.interval
