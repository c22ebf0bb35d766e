"""How close fitted workloads come to real logs, beside the unfitted generator at the same size and load."""

import numpy as np

import policies
from sim_engine import Workload, fit_workload, generate_workload, read_workload, simulate
from sim_engine.synthetic.fitting.closeness import distances

DESIGN_LOGS = ("kth-sp2", "sdsc-sp2", "theta-2022")  # the model's form was chosen by the waits on these
OTHER_LOGS = ("ctc-sp2", "hpc2n", "sdsc-blue")
ASPECTS = ("size", "run time", "limit", "work", "gap between submits", "hour of day", "weekday")
WAITS = [(policy, metric) for policy in ("easy", "sjf") for metric in ("mean_wait", "p99_wait")]
SEEDS = range(10, 15)


def waits(workload: Workload) -> list[float]:
    results = {policy: simulate(workload, policies.make(policy)).metrics for policy in dict(WAITS)}
    return [results[policy][metric] for policy, metric in WAITS]


def report(name: str) -> None:
    log = read_workload(name)
    model, real = fit_workload(log), np.array(waits(log))
    print(f"\n{name}: " + ", ".join(f"{' '.join(key)} {wait:,.0f} s" for key, wait in zip(WAITS, real, strict=True)))
    sources = {
        "fitted": [model.generate(seed=seed) for seed in SEEDS],
        "unfitted": [generate_workload(len(log), log.machine_size, log.load, seed=seed) for seed in SEEDS],
    }
    for source, workloads in sources.items():
        found = [distances(log, workload) for workload in workloads]
        apart = (f"{aspect} {np.mean([each[aspect] for each in found]):.3f}" for aspect in ASPECTS)
        ratios = np.array([waits(workload) for workload in workloads]) / real
        spans = (f"{ratio.mean():.2f} ({ratio.min():.2f} to {ratio.max():.2f})" for ratio in ratios.T)
        print(f"  {source:9}distance: {', '.join(apart)}\n  {'':9}waits over the log's: {', '.join(spans)}", flush=True)


def main() -> None:
    for name in (*DESIGN_LOGS, *OTHER_LOGS):
        report(name)
