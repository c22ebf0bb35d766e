"""The quality of searches at equal trials: samplers, backends, trials in flight and pruning.

Each runs the quickstart's space on KTH's training period, in 6 windows, with several seeds. Hypervolume is taken in
one box for all runs, on training scores: it measures the search, and says nothing of held-out results.
"""

import multiprocessing
from typing import Any

import numpy as np

from benchmarks.measuring import QUICKSTART
from sim_engine.native import Floats
from sweeps.evaluation.campaign import Campaign
from sweeps.evaluation.scores import objective_values
from sweeps.evaluation.tasks import Evaluator
from sweeps.loading import load_plan
from sweeps.report.search_analysis import hypervolume_box
from sweeps.search.front import hypervolume

TRIALS = 600
SEEDS = 5

SEARCHES: dict[str, dict[str, Any]] = {
    "nsga2": {},
    "nsga2, rustuna": {"backend": "rustuna"},
    "nsga2, 1 in flight": {"in_flight": 1},
    "nsga2, 1 in flight, rustuna": {"in_flight": 1, "backend": "rustuna"},
    "nsga2, 256 in flight": {"in_flight": 256},
    "nsga2, pruned after 2 windows": {"prune": {"windows": 2}},
    "tpe": {"sampler": "tpe"},
    "tpe, rustuna": {"sampler": "tpe", "backend": "rustuna"},
    "random": {"sampler": "random"},
}


def _search(name: str, seed: int) -> tuple[Floats, int]:
    """The feasible trials' objectives, and the number of simulations run."""
    changes = {
        "seed": seed,
        "search": {"trials": TRIALS, **SEARCHES[name]},
        "periods.window": "33d",
        "baselines": "easy",
    }
    plan = load_plan(QUICKSTART, changes, "kth-sp2")
    campaign, evaluator = Campaign(plan), Evaluator(plan)
    while campaign.advance() or campaign.search.told < TRIALS:
        if campaign.ready:
            campaign.record(evaluator.run(campaign.ready.popleft()))
    scores = [trial.train for trial in campaign.trials if trial.feasible and trial.train is not None]
    return np.array([objective_values(plan.study, score) for score in scores]), len(campaign.outcomes)


def main() -> None:
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        runs = pool.starmap(_search, [(name, seed) for name in SEARCHES for seed in range(SEEDS)], chunksize=1)
    box = hypervolume_box(np.vstack([points for points, _ in runs]))
    print(f"{TRIALS} trials, {SEEDS} seeds{'':16}hypervolume (standard error)   simulations")
    for place, name in enumerate(SEARCHES):
        own = runs[place * SEEDS : (place + 1) * SEEDS]
        volumes = [hypervolume(points, *box) for points, _ in own]
        error, simulations = np.std(volumes, ddof=1) / SEEDS**0.5, np.mean([count for _, count in own])
        print(f"{name:36}{np.mean(volumes):.3f} ({error:.3f}){simulations:28,.0f}")
