"""Optuna's samplers, adjusted for long studies with many trials in flight."""

from collections.abc import Sequence
from typing import Any

from optuna import Study, create_study, samplers
from optuna.storages import InMemoryStorage
from optuna.trial import FrozenTrial, TrialState

from sweeps.search.space import Space

TPESampler, RandomSampler = samplers.TPESampler, samplers.RandomSampler  # these need no adjustment


class QuickStudy:
    """A study whose `tell` returns nothing. Optuna's returns a deep copy, which costs a quarter of a trial's time."""

    def __init__(self, directions: Sequence[Any], sampler: samplers.BaseSampler) -> None:
        self._storage = InMemoryStorage()  # of one study, so that a trial's id is its number
        self._study = create_study(directions=directions, sampler=sampler, storage=self._storage)
        self.ask = self._study.ask

    def tell(self, number: int, values: list[float] | None = None, state: TrialState = TrialState.COMPLETE) -> None:
        self._study.sampler.after_trial(self._study, self._storage.get_trial(number), state, values)
        self._storage.set_trial_state_values(number, state, values)


class _Generations(samplers.BaseGASampler):
    """Chooses new parents whenever a population's worth of trials has finished, whichever generation bred them.

    Optuna's own bookkeeping ignores a trial that finishes after its generation has filled, which with K in flight is
    K - 1 trials per generation, and it scans all trials at each ask. With one in flight, the two agree.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._generation = 0
        self._parents: list[FrozenTrial] = []
        self._finished: list[int] = []
        self._shared: dict[str, Any] | None = None  # the distributions that every finished trial has used

    def after_trial(self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        super().after_trial(study, trial, state, values)
        if state == TrialState.COMPLETE:
            self._finished.append(trial.number)
            before = self._shared if self._shared is not None else dict(sorted(trial.distributions.items()))
            self._shared = {
                key: item for key, item in before.items() if key in trial.distributions and not item.single()
            }

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, Any]:
        return self._shared or {}

    def get_trial_generation(self, study: Study, trial: FrozenTrial) -> int:
        if self.population_size and len(self._finished) >= self.population_size:
            self._generation += 1
            self._parents = self.select_parent(study, self._generation)
            self._finished = []
        return self._generation

    def get_population(self, study: Study, generation: int) -> list[FrozenTrial]:
        trials = study.get_trials(deepcopy=False)
        return [trials[number] for number in self._finished]

    def get_parent_population(self, study: Study, generation: int) -> list[FrozenTrial]:
        # Like Optuna: in the order of selection the first time, and by number from then on.
        parents, self._parents = self._parents, sorted(self._parents, key=lambda parent: parent.number)
        return parents


class NSGAIISampler(_Generations, samplers.NSGAIISampler):
    pass


class NSGAIIISampler(_Generations, samplers.NSGAIIISampler):
    pass


class QMCSampler(samplers.QMCSampler):
    """Draws every axis, used or not, so that conditional ones are quasi-random too."""

    def __init__(self, space: Space, seed: int) -> None:
        super().__init__(scramble=True, seed=seed)
        self._distributions = {axis.key: axis.distribution() for axis in space.axes}

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, Any]:
        return self._distributions
