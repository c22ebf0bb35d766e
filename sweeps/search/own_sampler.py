"""An Optuna sampler that the user has made. It sees the objectives and the choices as the study states them."""

import io
import math
import pickle
import threading
import types
from collections import deque
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.samplers import BaseSampler
from optuna.trial import TrialState

from sim_engine import InputError
from sweeps.search.space import Space

_LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}


def copy_of(sampler: BaseSampler) -> BaseSampler:
    """A deep copy with locks of its own, which `copy.deepcopy` refuses to make. Code is shared with the original."""
    outside: list[Any] = []

    class Out(pickle.Pickler):
        def persistent_id(self, item: Any) -> int | None:
            if not (type(item) in _LOCKS or isinstance(item, type | types.FunctionType | types.ModuleType)):
                return None
            outside.append(_LOCKS[type(item)]() if type(item) in _LOCKS else item)
            return len(outside) - 1

    class In(pickle.Unpickler):
        def persistent_load(self, place: int) -> Any:
            return outside[place]

    try:
        Out(memory := io.BytesIO()).dump(sampler)
    except (TypeError, pickle.PicklingError) as error:
        problem = f"the sampler {type(sampler).__name__} cannot be copied ({error})."
        raise InputError(f"{problem} Let it open files and connections when it first needs them.") from None
    return In(io.BytesIO(memory.getvalue())).load()


class _Repeating(BaseSampler):
    """Lets a sampler propose, so that its state moves on, and then takes the values that the trial had before.

    With a seed the two are the same. Without one, the search goes on from the trials that it has.
    """

    def __init__(self, sampler: BaseSampler, asked: Sequence[dict[str, Any]]) -> None:
        self._sampler, self._asked = sampler, asked

    def _as_before(self, trial: Any, key: str, value: Any) -> Any:
        before = self._asked[trial.number].get(key, value) if trial.number < len(self._asked) else value
        are_floats = isinstance(before, float) and isinstance(value, float)
        return value if are_floats and math.isclose(before, value, rel_tol=1e-11) else before  # steps are rounded

    def infer_relative_search_space(self, study: Any, trial: Any) -> Any:
        return self._sampler.infer_relative_search_space(study, trial)

    def sample_relative(self, study: Any, trial: Any, search_space: Any) -> dict[str, Any]:
        proposed = self._sampler.sample_relative(study, trial, search_space)
        return {key: self._as_before(trial, key, value) for key, value in proposed.items()}

    def sample_independent(self, study: Any, trial: Any, param_name: str, param_distribution: Any) -> Any:
        proposed = self._sampler.sample_independent(study, trial, param_name, param_distribution)
        return self._as_before(trial, param_name, proposed)

    def before_trial(self, study: Any, trial: Any) -> None:
        self._sampler.before_trial(study, trial)

    def after_trial(self, study: Any, trial: Any, state: Any, values: Any) -> None:
        self._sampler.after_trial(study, trial, state, values)


class OwnSampler:
    def __init__(
        self, sampler: BaseSampler, space: Space, signs: Sequence[float], asked: Sequence[dict[str, Any]]
    ) -> None:
        """`signs` turn the objectives into values to minimise. The trials that were `asked` before are repeated."""
        directions: list[Any] = ["minimize" if sign > 0 else "maximize" for sign in signs]
        self._study = optuna.create_study(directions=directions, sampler=_Repeating(copy_of(sampler), asked))
        self._study.stop = lambda: None  # type: ignore[method-assign]  # a sampler that has tried everything calls it
        self._space, self._signs = space, signs
        self._open: deque[optuna.Trial] = deque()

    def ask(self) -> dict[str, Any]:
        self._open.append(self._study.ask())
        return self._space.suggest(self._open[-1], by_value=True)

    def tell(self, values: Sequence[float] | None, violations: Sequence[float], pruned: bool) -> None:
        trial = self._open.popleft()
        if values is None or pruned:
            self._study.tell(trial, state=TrialState.PRUNED if pruned else TrialState.FAIL)
            return
        for number, violation in enumerate(violations):
            trial.set_constraint(str(number), violation)
        self._study.tell(trial, [sign * value for sign, value in zip(self._signs, values, strict=True)])
