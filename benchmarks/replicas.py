"""What a replica costs, what it tells a predictor, and how much starvation it shows. Only training periods are read."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

import policies
from benchmarks.measuring import cpu_time, with_cpu_time
from sim_engine import Ensemble, Workload, generate_workload, read_workload, simulate
from sim_engine.base.units import WEEK, format_duration

_LOGS = ("kth-sp2", "ctc-sp2", "sdsc-sp2", "sdsc-blue", "theta-2022")
_PREDICTORS = ("last-two", "trip", "regression")
_STARVATION = ("max_wait", "mean_wait", "mean_bounded_slowdown")
_NUMBERS = range(1, 9)


def _metrics(jobs: Workload, name: str = "easy", **settings: str) -> dict[str, float]:
    return dict(simulate(jobs, policies.make(name, settings)).metrics)


def _draws(ensemble: Ensemble, has_users: bool) -> dict[str, Callable[[int], Workload]]:
    samples = {method: partial(ensemble.sample, method=method) for method in ("blocks", "shaking", "users")}
    return {"verdict": ensemble.replica} | {name: own for name, own in samples.items() if has_users or name != "users"}


def _cost(log: Workload) -> None:
    seconds, ensemble = with_cpu_time(Ensemble, log)
    shares = []
    for name, draw in _draws(ensemble, log.has_users).items():
        replay = min(cpu_time(partial(_metrics, draw(1))) for _ in range(2))
        shares.append(f"{name} {cpu_time(partial(draw, 1), 2) / replay:.2f}")
    print(
        f"{log.name}: {len(log):,} jobs prepared in {seconds:.2f} s, blocks of {format_duration(ensemble.block)}, "
        f"length {format_duration(ensemble.length)}. A replica's cost in replays of it: {', '.join(shares)}"
    )


def _accuracy(log: Workload) -> None:
    draws = _draws(Ensemble(log), True)
    groups = [[log], *([draws[name](number) for number in _NUMBERS] for name in ("verdict", "blocks"))]
    for predictor in _PREDICTORS:
        means = [np.mean([_metrics(jobs, estimate=predictor)["estimate_accuracy"] for jobs in own]) for own in groups]
        print("  accuracy of {}: history {:.3f}, verdict {:.3f}, search {:.3f}".format(predictor, *map(float, means)))


def _starvation(length: float) -> None:
    def ratios(jobs: Workload) -> list[float]:
        sjf, easy = _metrics(jobs, "sjf"), _metrics(jobs)
        return [math.log(sjf[name] / easy[name]) for name in _STARVATION]

    ensembles = [Ensemble(generate_workload(40_000, load=0.9, seed=seed)) for seed in range(4)]
    samples = [ensemble.sample(number, length=length) for ensemble in ensembles for number in range(1, 5)]
    for name, group in (("alone", [own.part(own.jobs[own.measured]) for own in samples]), ("as replicas", samples)):
        found = zip(_STARVATION, np.exp(np.mean(list(map(ratios, group)), axis=0)), strict=True)
        print(f"SJF over EASY, {format_duration(length)} {name}:", *(f"{key} {value:.2f}" for key, value in found))


def main() -> None:
    for name in _LOGS:
        _cost(log := read_workload(name).split(0.6)[0])
        if name == _LOGS[0]:
            _accuracy(log)
    _cost(generate_workload(1_200_000, machine_size=8192, load=0.7, users=10_000))
    for weeks in (4, 12):
        _starvation(weeks * WEEK)
