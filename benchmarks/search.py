"""The quality of searches at equal trials, what racing saves and costs, and the time that samplers take.

Each search is a real campaign on replicas of KTH's training period. A seed decides the replicas as well as the sampler,
so searches are compared seed by seed. Hypervolume is taken on training scores, and says nothing of held-out results.
"""

import time
from typing import Any, NamedTuple

import numpy as np
import yaml
from scipy import stats

from benchmarks.measuring import QUICKSTART, show
from sim_engine.native import Floats
from sweeps.evaluation.campaign import Campaign
from sweeps.evaluation.scores import objective_values
from sweeps.evaluation.tasks import Evaluator
from sweeps.loading import load_plan
from sweeps.search.front import hypervolume
from sweeps.search.samplers import OrderedSearch, Search
from sweeps.search.space import Axis, Dimension, Space

BUDGETS = (100, 200, 500)
SEEDS = range(100, 110)  # no default was chosen on these
BOX = np.log([0.25, 0.5]), np.log([1.0, 2.0])  # the best and the worst ratios to EASY's slowdown and longest wait

STUDY = {
    "ensemble": {"search": 8, "verdict": 0, "length": "14d"},
    "objectives": ["mean_bounded_slowdown", "max_wait"],
    "constraints": [{"metric": "max_wait", "max": 2, "relative_to": "easy"}],
}
_OF_PROBLEM = ("policy", "space")
PROBLEMS: dict[str, dict[str, Any]] = {
    "weighted": {
        "policy": {"order": "weighted"},
        "space": {
            "order.wait": {"low": 0, "high": 3},
            "order.estimate": {"low": -3, "high": 1},
            "order.size": {"low": -2, "high": 2},
            "order.starvation": {"low": "2h", "high": "14d", "log": True},
            "backfill.order": ["queue", "sjf", "smallest-area"],
            "backfill.depth": {"low": 1, "high": 3},
        },
    },
    "deadline": {
        "policy": "deadline",
        "space": {
            "order.horizon": {"low": "6h", "high": "7d", "log": True},
            "order.bias": {"low": -3, "high": 4},
            "order.limit": {"low": 0, "high": 3},
            "order.history": {"low": 0, "high": 1},
            "order.size": {"low": -1, "high": 3},
            "order.wide": {"low": -15, "high": 0},
            "backfill.brief": {"low": "1m", "high": "4h", "log": True},
            "backfill.grace": {"low": 0, "high": 1},
        },
    },
    "quickstart": {key: own for key, own in yaml.safe_load(QUICKSTART.read_text()).items() if key in _OF_PROBLEM},
}
SEARCHES: dict[str, dict[str, Any]] = {
    "random": {"sampler": "random", "trials": 500},
    "auto": {"trials": 500},
    "cmaes without racing": {"sampler": "cmaes", "prune": False, "trials": 200},
    "nsga2": {"sampler": "nsga2", "trials": 200},
    "tpe of Rustuna": {"sampler": "tpe", "backend": "rustuna", "trials": 200},
}
COMPARED = {"weighted": list(SEARCHES), "deadline": ["random", "auto"], "quickstart": ["random", "auto"]}


class Run(NamedTuple):
    points: Floats  # for each trial, the logarithms of its ratios to EASY; infinite unless it is feasible
    simulations: Floats  # by the end of each trial

    def volume(self, trials: int) -> float:
        """The first trials of a search do not depend on its budget, so one run serves for all smaller budgets."""
        return hypervolume(self.points[:trials], *BOX)


def run_search(problem: dict[str, Any], search: dict[str, Any], seed: int) -> Run:
    plan = load_plan(STUDY | problem | {"seed": seed, "search": search}, trace="kth-sp2")
    campaign, evaluator = Campaign(plan), Evaluator(plan)
    while not campaign.search.done:  # and no further, so that nothing runs on the held-out period
        if not campaign.step() and campaign.ready:
            campaign.record(evaluator.run(campaign.ready.popleft()))
    easy = objective_values(plan.study, campaign.baselines[0].scores["train"].ranking)
    points = np.full((plan.trials, 2), np.inf)
    for place, trial in enumerate(campaign.trials):
        if trial.feasible:
            points[place] = np.log(objective_values(plan.study, trial.scores["train"].ranking) / easy)
    return Run(points, np.cumsum([len(trial.outcomes) for trial in campaign.trials]))


def _paired(own: list[float], other: list[float]) -> str:
    """The mean difference, its 95% interval, and in how many seeds it is positive."""
    gains = np.subtract(own, other)
    low, high = stats.ttest_1samp(gains, 0).confidence_interval()
    return f"{gains.mean():+.3f} ({low:+.3f} to {high:+.3f}), {(gains > 0).sum()} of {len(gains)}"


def print_runs(runs: dict[str, list[Run]]) -> None:
    print(f"{'':22}trials  hypervolume  simulations  against random, and wins")
    for name, own in runs.items():
        for trials in (trials for trials in BUDGETS if trials <= len(own[0].points)):
            volumes, work = [run.volume(trials) for run in own], np.mean([run.simulations[trials - 1] for run in own])
            gain = _paired(volumes, [run.volume(trials) for run in runs["random"]]) if name != "random" else ""
            print(f"{name:22}{trials:6}{np.mean(volumes):13.3f}{work:13,.0f}  {gain}")
    if "cmaes without racing" in runs:
        _print_racing(runs["auto"], runs["cmaes without racing"])


def _print_racing(raced: list[Run], whole: list[Run]) -> None:
    trials, volumes = len(whole[0].points), [run.volume(len(run.points)) for run in whole]
    print(f"racing, at {trials} trials: {_paired([run.volume(trials) for run in raced], volumes)}")
    afforded = [run.volume(int((run.simulations <= whole[0].simulations[-1]).sum())) for run in raced]
    print(f"racing, at as many simulations: {_paired(afforded, volumes)}")


def milliseconds_per_trial(keys: dict[str, Any]) -> float:
    """Of the sampler alone, with six ranges and two objectives."""
    space = Space(tuple(Axis(key, Dimension(low=0, high=1), False) for key in "abcdef"))
    search, values = OrderedSearch(Search(**keys), space, 0, 2), []
    began = time.process_time()
    while not search.done:
        if search.can_ask:
            point = np.array([*search.ask().values()])
            values.append([1 + float(((point - centre) ** 2).sum()) for centre in (0.3, 0.7)])
        else:
            search.tell(values[search.told], [], pruned=False)
    return 1000 * (time.process_time() - began) / search.total


def print_speeds() -> None:
    for sampler, backend, budgets in (
        ("auto", "optuna", (200, 10_000)),
        ("nsga2", "optuna", (200,)),
        ("nsga2", "rustuna", (200,)),
        ("tpe", "optuna", (200,)),
        ("tpe", "rustuna", (200, 2000)),
    ):
        for trials in budgets:
            cost = milliseconds_per_trial({"sampler": sampler, "backend": backend, "trials": trials})
            show(f"{sampler}{' of Rustuna' if backend == 'rustuna' else ''}, {trials:,} trials", cost, "ms per trial")


def main() -> None:
    for title, problem in PROBLEMS.items():
        print(f"The space {title}, {len(SEEDS)} seeds")
        print_runs({name: [run_search(problem, SEARCHES[name], seed) for seed in SEEDS] for name in COMPARED[title]})
    print_speeds()
