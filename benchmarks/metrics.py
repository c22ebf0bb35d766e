"""How often the 95% intervals of users' metrics hold the true ratio, and what such a metric costs."""

import itertools
import time
from collections.abc import Callable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import policies
from sim_engine import Workload, generate_workload, simulate
from sim_engine.native import Floats
from sweeps.report.resampled import without_each_block
from sweeps.report.statistics import left_out_ratio, outlasts_blocks, time_blocks


def _gini(values: Floats) -> float:
    return float((2 * np.arange(len(values)) + 1 - len(values)) @ np.sort(values) / (len(values) * values.sum()))


def _by_user(jobs: pa.Table) -> Floats:
    user = jobs["user"].to_numpy()
    counts = np.bincount(user)
    return np.bincount(user, jobs["bounded_slowdown"].to_numpy())[counts > 0] / counts[counts > 0]


METRICS: dict[str, Callable[[pa.Table], float]] = {
    "Gini of waits": lambda jobs: _gini(jobs["wait"].to_numpy()),
    "Gini of users' slowdowns": lambda jobs: _gini(_by_user(jobs)),
    "95th percentile of wait": lambda jobs: float(np.quantile(jobs["wait"].to_numpy(), 0.95)),
    "wait weighted by size": lambda jobs: np.average(jobs["wait"].to_numpy(), weights=jobs["size"].to_numpy()),
    "share started within 1 h": lambda jobs: (jobs["wait"].to_numpy() < 3600).mean(),
    "total wait": lambda jobs: jobs["wait"].to_numpy().sum(),
    "mean wait less 1 day": lambda jobs: jobs["wait"].to_numpy().mean() - 86400,
}


def _jobs(workload: Workload, policy: str) -> list[pa.Table]:
    return [simulate(workload, policies.make(name)).measured_jobs for name in (policy, "easy")]


def coverage(policy: str, load: float, slices: int, jobs: int = 8000, seed: int = 11) -> NDArray[np.bool_]:
    """Whether each interval that a report would give holds the truth: by slice, kind of truth and metric.

    The first truth is the ratio of the metric's means over all slices, and the second that on the whole workload.
    """
    workload, functions = generate_workload(slices * jobs, load=load, seed=seed), list(METRICS.values())
    of_slices, intervals = [], []
    for start, end in itertools.pairwise([*workload.submit[::jobs], np.inf]):
        part = workload.window(start, end)
        tables, block = _jobs(part, policy), time_blocks(part.submit)
        of_slices.append(_values(tables))
        if not outlasts_blocks(max(table["wait"].to_numpy().max() for table in tables), np.ptp(part.submit)):
            pairs = zip(*(without_each_block(functions, table, block) for table in tables), strict=True)
            intervals.append([left_out_ratio(ours, theirs, np.bincount(block)) for ours, theirs in pairs])
    ours, theirs = np.stack([np.mean(of_slices, axis=0), _values(_jobs(workload, policy))], axis=1)
    truths, ends = 1 + (ours - theirs) / np.abs(theirs), np.array(intervals)[:, None]
    return (ends[..., 1] <= truths) & (truths <= ends[..., 2])


def _values(tables: list[pa.Table]) -> Floats:
    return np.array([[function(table) for function in METRICS.values()] for table in tables])


def _cost(jobs: int) -> None:
    workload, gini = generate_workload(jobs), METRICS["Gini of users' slowdowns"]
    seconds = np.full(3, np.inf)
    for _ in range(5):
        times, result = [time.process_time()], simulate(workload, policies.make("easy"))
        _ = result.metrics
        times.append(time.process_time())
        gini(result.measured_jobs)
        times.append(time.process_time())
        without_each_block([gini], result.measured_jobs, time_blocks(workload.submit))
        seconds = np.minimum(seconds, np.diff([*times, time.process_time()]))
    print("{:,} jobs: replay {:.1f} ms, table and Gini {:.1f} ms, its interval {:.1f} ms".format(jobs, *1e3 * seconds))


def main() -> None:
    cases = ("wfp", 0.6), ("wfp", 0.8), ("sjf", 0.6)
    cells = {f"{policy} {load}": coverage(policy, load, 300) for policy, load in cases}
    cells["all"] = np.concatenate(list(cells.values()))
    print("The share of intervals that hold the ratio to EASY for periods of that length, and the long-run ratio")
    print(f"{'policy and load':28}" + "".join(f"{name:>12}" for name in cells))
    print(f"{'intervals':28}" + "".join(f"{len(hits):12}" for hits in cells.values()))
    for place, name in enumerate(METRICS):
        shares = (hits[..., place].mean(axis=0) for hits in cells.values())
        print(f"{name:28}" + "".join("{:7.0%}{:5.0%}".format(*pair) for pair in shares))
    for jobs in (20_000, 200_000):
        _cost(jobs)
