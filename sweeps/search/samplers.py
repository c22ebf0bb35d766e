"""Samplers behind one ask-and-tell interface. They live in memory; a study resumes by replaying its results."""

import warnings
from collections import deque
from collections.abc import Sequence
from typing import Any, Protocol

from sweeps.study.schema import Study
from sweeps.study.space import Space


class Sampler(Protocol):
    def ask(self) -> dict[str, Any]:
        """The next trial's parameters."""

    def tell(self, values: Sequence[float] | None, violations: Sequence[float], pruned: bool) -> None:
        """Report on the oldest open trial. Values are minimised; None means pruned or failed."""


def make_sampler(study: Study, space: Space) -> Sampler:
    if study.search.sampler == "grid" or not space.axes:
        return _Grid(space)
    if study.search.sampler == "active":
        from sweeps.search.active import ActiveSampler

        return ActiveSampler(space, study.seed)
    return _Search(study, space)


class _Grid:
    def __init__(self, space: Space) -> None:
        self._points = space.grid()

    def ask(self) -> dict[str, Any]:
        return next(self._points)

    def tell(self, values: Sequence[float] | None, violations: Sequence[float], pruned: bool) -> None:
        """A grid has nothing to learn."""


class _Search:
    """Optuna or Rustuna, which have the same interface for this."""

    def __init__(self, study: Study, space: Space) -> None:
        search, directions = study.search, ["minimize"] * len(study.objectives)
        self._study: Any
        library: Any
        if search.backend == "rustuna":
            import rustuna as library

            name = {"nsga2": "NSGAIISampler", "tpe": "TPESampler", "random": "RandomSampler"}[search.sampler]
            options = {"population_size": search.population} if search.sampler == "nsga2" else {}
            sampler = getattr(library.samplers, name)(seed=study.seed, **options)
            self._study = library.create_study(directions=directions, sampler=sampler)
        else:
            import optuna as library

            from sweeps.search.optuna_samplers import QuickStudy, optuna_sampler

            library.logging.set_verbosity(library.logging.ERROR)
            warnings.filterwarnings("ignore", category=library.exceptions.ExperimentalWarning)
            self._study = QuickStudy(directions, optuna_sampler(search, space, study.seed))
        self._states = library.trial.TrialState
        self._space = space
        self._open: deque[Any] = deque()

    def ask(self) -> dict[str, Any]:
        self._open.append(self._study.ask())
        return self._space.suggest(self._open[-1])

    def tell(self, values: Sequence[float] | None, violations: Sequence[float], pruned: bool) -> None:
        trial = self._open.popleft()
        if values is None:
            self._study.tell(trial.number, state=self._states.PRUNED if pruned else self._states.FAIL)
            return
        for number, violation in enumerate(violations):
            trial.set_constraint(str(number), violation)
        self._study.tell(trial.number, list(values))
