"""Active learning against random sampling at equal trials, on grids whose true front is known.

Hypervolume is a share of the true front's, on logarithms, in that front's box, extended by a tenth on the worse side.
Random sampling draws no point twice.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import policies
from sim_engine import generate_workload, simulate
from sim_engine.base.units import HOUR, YEAR
from sim_engine.native import Floats
from sim_engine.reliability import segment_time
from sweeps.search.active import ActiveSampler
from sweeps.search.front import front_of, hypervolume
from sweeps.search.space import Axis, Dimension, Space

REPETITIONS = 20
BUDGETS = (20, 40)
IN_FLIGHT = 4


def space_of(dimensions: dict[str, Any]) -> Space:
    typed = {key: Dimension.model_validate(value) for key, value in dimensions.items()}
    return Space(tuple(Axis(key, dimension, dimension.type == "int") for key, dimension in typed.items()))


JOB = space_of(
    {
        "nodes": {"low": 256, "high": 65_536, "log": True, "points": 9},
        "frequency": {"low": 0.4, "high": 1, "step": 0.1},
        "interval": {"low": 300, "high": 24 * HOUR, "log": True, "points": 10},
    }
)
POLICY = space_of(
    {
        "order.estimate": {"low": -2, "high": 1, "step": 0.5},
        "order.size": {"low": -1, "high": 1, "step": 0.25},
        "backfill": ["easy", "first-fit", "conservative"],
        "backfill.depth": {"low": 1, "high": 4, "type": "int", "when": {"backfill": "easy"}},
    }
)


def job_costs(params: dict[str, Any]) -> list[float]:
    """Time, energy and lost node-time of a job of ten node-years, by the closed forms."""
    nodes, frequency, interval = params.values()
    segments = 10 * YEAR * (1e-4 + (1 - 1e-4) / nodes) * (0.8 / frequency + 0.2) / interval
    taken = float(segments * segment_time(interval, 120, 120, 60, 3 * YEAR / nodes))
    return [taken, taken * nodes * (100 + 200 * frequency**3), nodes * (taken - segments * (interval + 120))]


def compare(
    space: Space, evaluate: Callable[[dict[str, Any]], list[float]], budgets: tuple[int, ...], repetitions: int
) -> tuple[Floats, Floats]:
    """The shares that active and random sampling reach, with a row per repetition and a column per budget."""
    known = {tuple(params.items()): evaluate(params) for params in space.grid()}
    points = np.log(list(known.values()))
    front = points[front_of(points)]
    box = front.min(axis=0), front.max(axis=0) + 0.1 * np.ptp(front, axis=0)
    whole = hypervolume(front, *box)
    shares = np.empty((2, repetitions, len(budgets)))
    for seed in range(repetitions):
        sampler = ActiveSampler(space, seed)
        found: list[list[float]] = []
        for trial in range(max(budgets)):
            if trial >= IN_FLIGHT:
                sampler.tell(found[trial - IN_FLIGHT], [], False)
            found.append(known[tuple(sampler.ask().items())])
        for place, drawn in enumerate((np.log(found), np.random.default_rng(seed).permutation(points))):
            shares[place, seed] = [hypervolume(drawn[:budget], *box) / whole for budget in budgets]
    return shares[0], shares[1]


def main() -> None:
    workload = generate_workload(jobs=1500, machine_size=128, load=0.9, seed=1)

    def policy_costs(params: dict[str, Any]) -> list[float]:
        metrics = simulate(workload, policies.make("easy", {"order": "weighted", **params})).metrics
        return [metrics["mean_bounded_slowdown"], metrics["max_wait"]]

    for name, space, evaluate in (("a job's size", JOB, job_costs), ("a policy's weights", POLICY, policy_costs)):
        began = time.process_time()
        active, random = compare(space, evaluate, BUDGETS, REPETITIONS)
        each = (time.process_time() - began) / REPETITIONS / max(BUDGETS)
        print(f"{name}, {space.grid_size()} points; at most {1000 * each:.0f} ms of CPU per trial")
        for place, budget in enumerate(BUDGETS):
            both = [shares[:, place] for shares in (active, random)]
            texts = [f"{some.mean():.3f} ({some.std(ddof=1) / REPETITIONS**0.5:.3f})" for some in both]
            wins = int((both[0] > both[1]).sum())
            print(f"  {budget} trials: active {texts[0]}, random {texts[1]}; active ahead in {wins} of {REPETITIONS}")
