"""The window schedulers: their speed in CPU time, and how close their genetic searches come to enumeration."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import moocore
import numpy as np

import policies
from benchmarks.measuring import CONF, cpu_time, show
from sim_engine import Simulation, Workload, add_demands, read_machine, read_workload
from sim_engine.core.state import RUNNING

_MACHINES = CONF / "machines"
_SAMPLES = 200


def _theta(name: str, machine: str) -> Workload:
    return add_demands(read_workload("theta-2022"), {"bbsched": name}).on(read_machine(_MACHINES / f"{machine}.yaml"))


def _speed(workload: Workload, name: str) -> float:
    """The best of up to five replays; one, if it is long."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 2:
        simulation = Simulation(workload, policies.make(name)).run(until=workload.submit[0])
        times.append(cpu_time(simulation.run))
    return len(workload) / min(times)


def _windows(workload: Workload, length: int) -> Iterator[Workload]:
    """Runs of jobs from the first 60% of the log, submitted together to an empty machine that cannot hold them all."""
    machine = read_machine({"pools": {"burst_buffer": "500T"}})
    found = 0
    for first in np.random.default_rng(0).permutation(np.searchsorted(workload.submit, workload.time_at(0.6)) - length):
        jobs = workload.jobs.slice(first, length)
        jobs = jobs.set_column(jobs.column_names.index("submit"), "submit", [np.zeros(length)])
        window = replace(workload, jobs=jobs, machine=None).on(machine)
        if window.size.sum() > window.machine_size or window.requests.pool_demand.sum() > window.requests.pool_capacity:
            yield window
            found += 1
        if found == _SAMPLES:
            return


def _first_pass(window: Workload, name: str, **settings: Any) -> Any:
    return Simulation(window, policies.make(name, {"backfill": settings})).run(until=0).state


def _fronts(workload: Workload, length: int, mutation: float) -> None:
    subsets = np.arange(1, 1 << length)[:, None] >> np.arange(length) & 1
    rows = []
    for window in _windows(workload, length):
        capacity = np.append(window.machine_size, window.requests.pool_capacity)
        totals = subsets @ np.column_stack([window.size, window.requests.pool_demand])
        true = moocore.filter_dominated(totals[(totals <= capacity).all(axis=1)] / capacity, maximise=True)
        state = _first_pass(window, "bbsched", exact=False, mutation=mutation)
        front = state.selector.search.front
        found = front.value[: 2 * front.count].reshape(-1, 2) / capacity
        ours, whole = (moocore.hypervolume(points, ref=[0, 0], maximise=True) for points in (found, true))
        enumerated = _first_pass(window, "bbsched", generations=2000)  # a budget for every subset of 15 jobs
        same = np.array_equal(state.status == RUNNING, enumerated.status == RUNNING)
        rows.append([(true[:, None] == found).all(axis=2).any(axis=1).mean(), ours / whole, same])
    for label, value in zip(("points found", "hypervolume", "same starts"), np.mean(rows, axis=0), strict=True):
        show(f"bbsched, {length} jobs, mutation {mutation:g}: {label}", 100 * value, "%")


def _plans(workload: Workload) -> None:
    costs = np.array(
        [
            [_first_pass(window, "genetic", generations=count).selector.search.best for count in (50, 125)]
            for window in _windows(workload, 7)  # 125 generations have the budget to enumerate
        ]
    )
    excess = costs[:, 0] / costs[:, 1] - 1
    show("genetic, 7 jobs: optimal plans", 100 * np.mean(excess < 1e-9), "%")
    show("genetic, 7 jobs: worst excess cost", 100 * excess.max(), "%")


def main() -> None:
    s4 = _theta("S4", "theta-bb")
    for length, mutation in ((10, 0.0005), (15, 0.0005), (15, 0.05)):
        _fronts(s4, length, mutation)
    _plans(s4)
    cases = {"kth-sp2": read_workload("kth-sp2"), "theta-2022, S4": s4, "theta-2022, S6": _theta("S6", "theta-bb-ssd")}
    for label, workload in cases.items():
        for name in ("easy", "binpack", "knapsack", "bbsched", "genetic"):
            show(f"{name} on {label}", _speed(workload, name), "jobs/s")
