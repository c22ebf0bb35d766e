"""How often the report's 95% intervals hold the long-run ratio, on slices of one very long generated workload."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import policies
from sim_engine import Workload, generate_workload, simulate
from sim_engine.metrics.measure import bounded_slowdown
from sim_engine.native import Floats
from sweeps.report.statistics import mean_ratio, outlasts_blocks, quantile_ratio, time_blocks

METRICS = ("mean_wait", "mean_bounded_slowdown", "p99_wait")


class Coverage(NamedTuple):
    hits: NDArray[np.bool_]  # by slice and metric: whether the interval holds the whole workload's ratio
    trusted: NDArray[np.bool_]  # by slice: whether a report would give the interval


def _replay(workload: Workload, policy: str) -> tuple[Floats, Floats]:
    """Waits and bounded slowdowns, with a row for the policy and one for EASY."""
    tables = [simulate(workload, policies.make(name)).jobs for name in (policy, "easy")]
    waits, ends = (np.array([table[name].to_numpy() for table in tables]) for name in ("wait", "end"))
    return waits, bounded_slowdown(ends - workload.submit, waits)


def coverage(policy: str, load: float, slices: int, jobs: int = 8000, seed: int = 11) -> Coverage:
    """For `policy` over EASY. Each slice is replayed by itself, as a study's held-out period is."""
    workload = generate_workload(slices * jobs, load=load, seed=seed)
    waits, slowdowns = _replay(workload, policy)
    truths = [np.divide(*pair) for pair in (waits.mean(axis=1), slowdowns.mean(axis=1), np.quantile(waits, 0.99, 1))]
    hits, trusted = [], []
    for start, end in itertools.pairwise([*workload.submit[::jobs], np.inf]):
        part = workload.window(start, end)
        (waits, slowdowns), block = _replay(part, policy), time_blocks(part.submit)
        intervals = [mean_ratio(values[0], values[1], block) for values in (waits, slowdowns)]
        intervals.append(quantile_ratio(waits[0], waits[1], block, 0.99))
        hits.append([interval.low <= truth <= interval.high for interval, truth in zip(intervals, truths, strict=True)])
        trusted.append(not outlasts_blocks(waits.max(), np.ptp(part.submit)))
    return Coverage(np.array(hits), np.array(trusted))


def _print(policy: str, load: object, hits: NDArray[np.bool_], trusted: NDArray[np.bool_]) -> None:
    cells = [
        f"{len(some):8}  " + (" ".join(f"{share:4.0%}" for share in some.mean(axis=0)) if len(some) else "").ljust(16)
        for some in (hits[trusted], hits[~trusted])
    ]
    print(f"{policy:14}{load!s:6}{''.join(cells)}", flush=True)


def main() -> None:
    print(f"Slices, and the share of them whose interval holds the ratio of {', '.join(METRICS)}")
    print(f"{'against easy':14}{'load':6}{'trusted':>8}{'withheld':>26}")
    every = []
    for policy, load in itertools.product(("wfp", "sjf", "f1"), (0.6, 0.8, 0.9)):
        every.append(coverage(policy, load, 300))
        _print(policy, load, *every[-1])
    _print("all", "", *map(np.concatenate, zip(*every, strict=True)))
