"""The samplers, behind one ask-and-tell interface. `SAMPLERS` declares each of them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from sweeps.search.genes import every_point
from sweeps.search.library import LibrarySampler, quiet_optuna
from sweeps.search.problem import Params, Problem, Sampler
from sweeps.search.space import MAX_TRIALS


class Listed:
    """Goes through points that are known beforehand."""

    def __init__(self, points: Iterator[Params]) -> None:
        self.ask = points.__next__

    def tell(self, values: Sequence[float] | None, violations: Sequence[float], pruned: bool) -> None:
        """There is nothing to learn."""


def _grid(problem: Problem) -> Sampler:
    return Listed(problem.space.grid())


def _enumeration(problem: Problem) -> Sampler:
    return Listed(every_point(problem))


def _own(problem: Problem) -> Sampler:
    from sweeps.search.own_sampler import OwnSampler

    quiet_optuna()
    return OwnSampler(problem.past.sampler, problem.space, problem.signs, problem.past.asked)


def _library(class_name: str, *fields: str) -> Callable[[Problem], Sampler]:
    return partial(LibrarySampler, class_name, fields)


def _active(problem: Problem) -> Sampler:
    from sweeps.search.active import ActiveSampler  # scikit-learn is slow to import

    return ActiveSampler(problem.space, problem.seed)


def _cmaes(problem: Problem) -> Sampler:
    from sweeps.search.evolution import EvolutionSampler

    return EvolutionSampler(problem)


class SamplerKind(NamedTuple):
    build: Callable[[Problem], Sampler]
    trials: int = 200  # by default
    max_trials: int = MAX_TRIALS
    in_flight: int = 64  # by default
    grows: bool = False  # whether more are in flight as the trials accumulate
    population: int | None = None  # by default
    adapts: bool = True  # whether results change the later trials
    races: bool = False  # by default
    enumerates: bool = False  # whether it takes ranges of `points`, and never asks for a point twice
    in_rustuna: bool = False
    for_agents: bool = True  # whether it may search an agent's hyperparameters


_GENETIC: dict[str, Any] = {"in_flight": 8, "grows": True, "population": 20, "for_agents": False}
_CMAES = SamplerKind(_cmaes, in_flight=8, grows=True, races=True, enumerates=True)
SAMPLERS = {
    "auto": _CMAES._replace(in_rustuna=True),  # `Search.chosen` says what it stands for
    "cmaes": _CMAES,
    "nsga2": SamplerKind(_library("NSGAIISampler", "population_size"), in_rustuna=True, **_GENETIC),
    "nsga3": SamplerKind(_library("NSGAIIISampler", "population_size"), **_GENETIC),
    "tpe": SamplerKind(_library("TPESampler"), in_flight=16, in_rustuna=True),
    # Fitting the models of `active` takes time with the cube of the trials.
    "active": SamplerKind(_active, trials=50, max_trials=1000, in_flight=4, enumerates=True, for_agents=False),
    "qmc": SamplerKind(_library("QMCSampler", "space"), adapts=False),
    "random": SamplerKind(_library("RandomSampler"), adapts=False, in_rustuna=True),
    "grid": SamplerKind(_grid, trials=MAX_TRIALS, adapts=False, enumerates=True),
}
OWN = SamplerKind(_own, in_flight=16)
ENUMERATION = SamplerKind(_enumeration, adapts=False, enumerates=True)
