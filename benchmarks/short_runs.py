"""What test runs gain and cost on the first 60% of five logs, and how fast they are on deep queues."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

import policies
from benchmarks.measuring import cpu_time, show
from sim_engine import Workload, read_workload, simulate

LOGS = ("kth-sp2", "ctc-sp2", "sdsc-sp2", "sdsc-blue", "theta-2022")
VARIANTS: tuple[Mapping[str, Any] | None, ...] = (
    None,
    {},
    {"first": False, "delay": 0},
    {"delay": 0},
    {"delay": 90},
    {"delay": "1d"},
    {"share": 0.5},
    {"length": 30},
    {"length": "5m"},
    {"length": "15m"},
)
_RATIOS = ("mean_bounded_slowdown", "mean_wait", "max_wait")


def _figures(logs: list[Workload], policy: policies.Policy) -> np.ndarray:
    results = [simulate(log, policy).metrics for log in logs]
    return np.array([[own[name] for name in (*_RATIOS, "lost_to_tests")] for own in results])


def _array(tasks: int) -> Workload:
    """Tasks that are submitted at once. A third of them end within a test, so their tests are never given up."""
    runtime = np.random.default_rng(0).choice([30.0, 600.0, 3000.0], tasks) + np.arange(tasks) % 50
    return Workload.from_arrays(
        submit=np.zeros(tasks), runtime=runtime, size=np.ones(tasks), limit=np.full(tasks, 3600), machine_size=1000
    )


def main() -> None:
    logs = [read_workload(name).split(0.6)[0] for name in LOGS]
    easy = _figures(logs, policies.make("easy"))[:, :-1]
    print("Geometric means of ratios to easy: slowdown, mean wait, maximum wait. Then the mean of lost_to_tests.")
    for name in ("easy", "deadline"):
        for keys in VARIANTS:
            settings = {} if keys is None else {"test_runs": {"name": "short", **keys}}
            figures = _figures(logs, policies.make(name, settings))
            ratios = np.exp(np.log(figures[:, :-1] / easy).mean(axis=0))
            print(f"  {name:10}{keys!s:32}", *(f"{ratio:6.2f}" for ratio in ratios), f"{figures[:, -1].mean():7.1%}")
    for tasks in (100_000, 1_000_000):
        replay = functools.partial(simulate, _array(tasks), policies.make("easy-test-runs"))
        show(f"easy-test-runs on {tasks:,} tasks at once", cpu_time(replay, 2), "s", at_most=tasks / 100_000)
