"""The speed of speculative scheduling, and what fitting a law to a few runs costs against knowing it."""

import functools

import numpy as np

import policies
from benchmarks.measuring import cpu_time, show
from sim_engine import read_workload, simulate
from sweeps.reproduction.probes import DISTRIBUTIONS, excess_from_samples


def main() -> None:
    log = read_workload("kth-sp2")
    for label, settings in (("", {}), (" with checkpoints", {"checkpoint": 60, "restart": 60})):
        seconds = cpu_time(functools.partial(simulate, log, policies.make("speculative", estimate=settings)), 7)
        show(f"speculative{label} on kth-sp2", len(log) / seconds, "jobs/s")
    print("\nCost above that with the true law, from 10 runs, over 200 draws: mean, median, 90th percentile")
    for name, law in DISTRIBUTIONS.items():
        cells = [
            f"{label} {excess.mean():.1%}, {np.median(excess):.1%}, {np.quantile(excess, 0.9):.1%}"
            for label, excess in zip(("fitted", "histogram"), excess_from_samples(law, 10, 200), strict=True)
        ]
        print(f"  {name:14}{'; '.join(cells)}")
