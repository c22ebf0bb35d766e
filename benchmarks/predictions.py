"""The predictors' speed and accuracy, and how far a few jobs move EASY++'s slowdown."""

from dataclasses import replace

import numpy as np

import policies
from benchmarks.measuring import best_time, show
from sim_engine import Workload, read_machine, read_workload, simulate

_LOGS = ("kth-sp2", "sdsc-sp2", "ctc-sp2", "sdsc-blue")
_PREDICTORS = ("limit", "last-two", "trip", "regression", "quantile")
_TARGETS = {"limit": None, "last-two": 1_000_000}


def _slowdown(log: Workload, name: str) -> float:
    return simulate(log, policies.make(name)).metrics["mean_bounded_slowdown"]


def _speed(log: Workload, predictor: str) -> float:
    policy = policies.make("easy++", estimate=predictor)
    return len(log) / best_time(lambda: simulate(log, policy), 7)


def main() -> None:
    logs = {name: read_workload(name) for name in _LOGS}
    for predictor in _PREDICTORS:
        rate = _speed(logs["kth-sp2"], predictor)
        show(f"easy++ with {predictor} on kth-sp2", rate, "jobs/s", at_least=_TARGETS.get(predictor, 100_000))
    suspending = logs["kth-sp2"].on(read_machine({"preemption": {"saves_every": 0}}))
    seconds = best_time(lambda: simulate(suspending, policies.make("round-robin")), 5)
    show("round-robin on kth-sp2", len(suspending) / seconds, "jobs/s")
    for name, log in logs.items():
        print(f"\n{name}")
        kept = np.random.default_rng(0).random((8, len(log))) > 0.001
        thinned = [_slowdown(replace(log, jobs=log.jobs.filter(mask)), "easy++") for mask in kept]
        print(f"  easy++ without a random thousandth of the jobs: {min(thinned):.1f} to {max(thinned):.1f}")
        for predictor in _PREDICTORS:
            metrics = simulate(log, policies.make("easy++", estimate=predictor)).metrics
            print(
                f"  {predictor:12}accuracy {metrics['estimate_accuracy']:.0%}, too short "
                f"{metrics['underestimation_rate']:.0%}, slowdown {metrics['mean_bounded_slowdown']:.1f}"
            )
