"""The samplers of Optuna and Rustuna, which share an interface."""

import warnings
from collections import deque
from collections.abc import Sequence
from typing import Any

from sweeps.search.problem import Params, Problem


class LibrarySampler:
    def __init__(self, class_name: str, fields: Sequence[str], problem: Problem) -> None:
        """The class's arguments are the problem's seed and `fields`."""
        library: Any
        if problem.backend == "rustuna":
            import rustuna as library

            create_study, samplers = library.create_study, library.samplers
        else:
            library = quiet_optuna()
            from sweeps.search import optuna_samplers

            create_study, samplers = optuna_samplers.QuickStudy, optuna_samplers
        sampler = getattr(samplers, class_name)(**{name: getattr(problem, name) for name in ("seed", *fields)})
        self._study = create_study(directions=["minimize"] * len(problem.signs), sampler=sampler)
        self._states, self._space = library.trial.TrialState, problem.space
        self._open: deque[Any] = deque()

    def ask(self) -> Params:
        self._open.append(self._study.ask())
        return self._space.suggest(self._open[-1])

    def tell(self, values: Sequence[float] | None, violations: Sequence[float], pruned: bool) -> None:
        trial = self._open.popleft()
        if values is None or pruned:
            self._study.tell(trial.number, state=self._states.PRUNED if pruned else self._states.FAIL)
            return
        for number, violation in enumerate(violations):
            trial.set_constraint(str(number), violation)
        self._study.tell(trial.number, list(values))


def quiet_optuna() -> Any:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
    return optuna
