"""The tree search: its speed, and its schedules beside simpler policies on the last 40% of two logs."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

import policies
from benchmarks.measuring import CONF, cpu_time, show
from sim_engine import Simulation, Workload, add_demands, read_machine, read_workload, simulate
from sim_engine.base.units import HOUR

_THETA = CONF / "machines" / "theta.yaml"
_SEEDS = range(3)
_NO_GUARD = {"backfill.starvation": math.inf}
_RANDOM = {"backfill.iterations": 0}
_WAIT = {"backfill.slowdown": 0, "backfill.wait": 1}
_CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "wfp": ("wfp", {}),
    "sjf": ("sjf", {}),
    "random choice, guard": ("mcts", _RANDOM),
    "mcts": ("mcts", {}),
    "random choice, no guard": ("mcts", _RANDOM | _NO_GUARD),
    "slowdown, no guard": ("mcts", _NO_GUARD),
    "wait, no guard": ("mcts", _WAIT | _NO_GUARD),
    "mcts-cw": ("mcts-cw", {}),
    "mcts-cu": ("mcts-cu", {}),
}
_WAITS = ("mean_wait", "median_wait", "p99_wait", "max_wait")


def _speed(label: str, workload: Workload, at_most: float | None = None) -> None:
    simulation = Simulation(workload, policies.make("mcts"))
    seconds = cpu_time(simulation.run)
    stage: Any = simulation.state.selector
    show(f"mcts on {label}", seconds, "s of CPU", at_most=at_most)
    show(f"  in {stage.searches:,} searches", stage.searches * stage.iterations / seconds, "iterations/s")


def _quality(title: str, log: Workload, labels: Iterable[str]) -> None:
    workload = log.split(0.6)[1]
    print(f"\n{title}, last 40%, {len(workload):,} jobs: means over {len(_SEEDS)} seeds, waits in hours")
    print(f"{'':24}{'slowdown (range)':>24}{''.join(f'{name:>13}' for name in (*_WAITS, 'utilization'))}")
    for label in labels:
        runs = [simulate(workload, policies.make(*_CASES[label]), seed=seed).metrics for seed in _SEEDS]
        values = {name: np.array([run[name] for run in runs]) for name in runs[0]}
        slowdown = values["mean_bounded_slowdown"]
        spread = f"{slowdown.mean():.1f} ({slowdown.min():.1f} to {slowdown.max():.1f})"
        waits = "".join(f"{values[name].mean() / HOUR:13.2f}" for name in _WAITS)
        print(f"{label:24}{spread:>24}{waits}{values['utilization'].mean():13.3f}", flush=True)


def _with_burst_buffer(log: Workload) -> Workload:
    """On Theta as described, with its queues and maintenance. The demands are made up."""
    machine = read_machine(_THETA).model_dump(exclude_defaults=True) | {"pools": {"burst_buffer": "1260T"}}
    demands = {"burst_buffer": {"share": 0.75, "amount": ["20T", "285T"], "log": True}}
    return add_demands(log, demands).on(read_machine(machine))


def main() -> None:
    logs = {name: read_workload(name) for name in ("kth-sp2", "theta-2022")}
    for name, log in logs.items():
        _speed(name, log, at_most=10 if name == "kth-sp2" else None)
    described = _with_burst_buffer(logs["theta-2022"])
    _speed("theta-2022 with a burst buffer", described)
    for name, log in logs.items():
        _quality(name, log, _CASES)
    _quality("theta-2022 with a burst buffer", described, list(_CASES)[:4])
