"""Small experiments for claims that are not about a study's policies. All their inputs are synthetic."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.csv

import policies
import sim_engine
from sim_engine.base.privacy import unnoted
from sim_engine.base.units import DAY, HOUR
from sim_engine.models.detection.bit_flips import flip_bits
from sim_engine.models.detection.synthetic import generate_readings
from sim_engine.native import Floats

DISTRIBUTIONS: dict[str, dict[str, Any]] = {
    "normal": {"law": "normal", "mean": 8 * 3600, "deviation": "2h", "high": "20h"},
    "lognormal": {"law": "lognormal", "mean": 3 * 3600, "deviation": "2h", "high": "24h"},
    "exponential": {"law": "exponential", "mean": "1h", "high": "16h"},
    "weibull": {"law": "weibull", "mean": "2h", "shape": 0.5, "high": "48h"},
    "pareto": {"law": "pareto", "low": "90m", "shape": 3, "high": "20h"},
    "uniform": {"law": "uniform", "low": "1h", "high": "20h"},
}


class Probe(NamedTuple):
    run: Callable[[str, int], Any]  # for a label and a number of seeds: a row of the metrics per seed
    labels: tuple[str, ...]
    metrics: dict[str, bool]  # whether more is better
    seeds: int
    full_seeds: int


def expected_cost(
    values: Floats,
    chances: Floats,
    milestones: Sequence[float],
    saves: Sequence[bool],
    alpha: float = 1,
    beta: float = 1,
    gamma: float = 0,
    checkpoint: float = 0,
    restart: float = 0,
) -> float:
    """The expected cost of a sequence of requests, summed attempt by attempt and not by the dynamic programme."""
    total, saved, unfinished = 0.0, 0.0, np.ones(len(values), bool)
    for milestone, saving in zip(milestones, saves, strict=True):
        loading = restart if saved else 0
        request = loading + milestone - saved + (checkpoint if saving else 0)
        used = np.where(values <= milestone, loading + values - saved, request)
        total += float((chances * unfinished) @ (alpha * request + beta * used + gamma))
        unfinished, saved = values > milestone, milestone if saving else saved
    assert not unfinished.any()
    return total


def excess_from_samples(keys: dict[str, Any], runs: int, repeats: int) -> Floats:
    """The excess cost of planning from a sample of `runs` run times: by a fit (row 0), and by a histogram (row 1)."""
    law, random, costs = sim_engine.make_law(keys), np.random.default_rng(0), []
    values, chances = law.discretized(2000)
    best = policies.optimal_requests(law, points=2000)
    for _ in range(repeats):
        sample = law.quantiles(random.random(runs))
        guesses: Any = sim_engine.fit_law(sample, law.longest), {"values": [*sample, law.longest]}
        plans = map(policies.optimal_requests, guesses)
        costs.append([expected_cost(values, chances, plan.milestones, plan.saves) for plan in plans])
    return np.transpose(costs) / best.cost - 1


def _ten_runs(law: str, seeds: int) -> Floats:
    return excess_from_samples(DISTRIBUTIONS[law], 10, seeds)[:1].T


def _round_robin(predictions: str, seeds: int) -> list[list[float]]:
    """50 log-normal jobs at trust 0.5. Shortest first is the optimum."""
    rows = []
    for seed in range(seeds):
        lengths = 1 + np.random.default_rng(seed).lognormal(2, 1.5, 50)
        ends = policies.preferential_round_robin(lengths, lengths if predictions == "exact" else -lengths, 0.5)
        rows.append([ends.sum() / np.sort(lengths).cumsum().sum()])
    return rows


def _one_long_job(interval: str, seeds: int) -> list[list[float]]:
    work = 3000 * HOUR
    job = sim_engine.Workload.from_arrays(submit=[0], runtime=[work], size=[1], limit=[work], machine_size=1)
    effects = {"failures": {"node_mtbf": "4h", "repair": 60}, "checkpoint": {"cost": 600, "interval": interval}}
    runs = (sim_engine.simulate(job, policies.make("easy"), seed=seed, effects=effects) for seed in range(seeds))
    return [[run.metrics["makespan"] / work] for run in runs]


def _sensors(method: str, seeds: int) -> list[list[float]]:
    rows = []
    with tempfile.TemporaryDirectory() as folder, unnoted():
        for seed in range(1, 1 + seeds):
            pyarrow.csv.write_csv(generate_readings({"seed": seed})[0], path := Path(folder, "readings.csv"))
            scores = sim_engine.find_faults(path, {"method": method}).scores(since=DAY)
            rows.append([scores["sensitivity"], scores["specificity"]])
    return rows


def _bit_flips(_: str, seeds: int) -> list[list[float]]:
    runs = (
        flip_bits({"seed": seed, "replica_share": 0.5})["detectors"]["with chosen replicas"] for seed in range(seeds)
    )
    return [[run["recall"], run["harmful_recall"]] for run in runs]


PROBES = {
    "ten-runs": Probe(_ten_runs, tuple(DISTRIBUTIONS), {"excess_cost": False}, 100, 1000),
    "round-robin": Probe(_round_robin, ("exact", "reversed"), {"ratio_to_optimum": False}, 100, 1000),
    "one-long-job": Probe(_one_long_job, ("daly", "young"), {"time_per_work": False}, 40, 400),
    "sensors": Probe(_sensors, ("void", "peers", "mahalanobis"), {"sensitivity": True, "specificity": True}, 5, 20),
    "bit-flips": Probe(_bit_flips, ("half replicated",), {"recall": True, "harmful_recall": True}, 5, 20),
}
