"""How often the report's 95% intervals hold the long-run ratio, on slices of one very long generated workload."""

import numpy as np

import policies
from sim_engine import generate_workload, simulate
from sim_engine.metrics.measure import bounded_slowdown
from sim_engine.native import Floats
from sweeps.statistics import mean_ratio, quantile_ratio, time_blocks

METRICS = ("mean_wait", "mean_bounded_slowdown", "p99_wait")


def coverage(policy: str, load: float, slices: int, jobs: int = 8000, seed: int = 11) -> Floats:
    """Per metric, the share of slices whose interval for `policy` over EASY holds the whole workload's ratio."""
    workload = generate_workload(slices * jobs, load=load, seed=seed)
    tables = [simulate(workload, policies.make(name)).jobs for name in (policy, "easy")]
    waits = np.array([table["wait"].to_numpy() for table in tables])
    slowdowns = bounded_slowdown(np.array([table["end"].to_numpy() for table in tables]) - workload.submit, waits)
    truths = [np.divide(*pair) for pair in (waits.mean(axis=1), slowdowns.mean(axis=1), np.quantile(waits, 0.99, 1))]
    hits = []
    for part in np.arange(slices * jobs).reshape(slices, jobs):
        block = time_blocks(workload.submit[part])
        intervals = [mean_ratio(values[0, part], values[1, part], block) for values in (waits, slowdowns)]
        intervals.append(quantile_ratio(waits[0, part], waits[1, part], block, 0.99))
        hits.append([interval.low <= truth <= interval.high for interval, truth in zip(intervals, truths, strict=True)])
    return np.mean(hits, axis=0)


def main() -> None:
    print(f"{'against easy':14}{'load':6}" + "".join(f"{name:>24}" for name in METRICS))
    for load in (0.6, 0.8, 0.9):
        for policy in ("wfp", "sjf"):
            print(
                f"{policy:14}{load:<6}" + "".join(f"{share:24.0%}" for share in coverage(policy, load, 300)), flush=True
            )
