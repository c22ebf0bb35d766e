"""Orders and estimates: a number for each job."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from policies.stages.compiling import Compilation
from policies.stages.function import CALL, HOOKS, UserCode
from policies.stages.job_facts import Sight
from policies.stages.scope import Scope, ScopedStage, enter
from sim_engine.base.errors import PolicyError, excerpt
from sim_engine.core.state import Batch, Scorer, State, View
from sim_engine.native import address_of, call_python, compiled
from sim_engine.native.objects.functions import is_number

ARGUMENTS = {CALL: ("job",), **HOOKS}

# Filled in for each copy of the template `_score`.
_call: Any = None
_job: Any = None


def must_be_number(kind: Any) -> str | None:
    return None if is_number(kind) else f"it returns {kind}, and must return a number"


def as_number(code: UserCode, value: Any) -> Any:
    """The result of code that has run as Python."""
    if type(value) is not float and not isinstance(value, Real | np.bool_):
        raise PolicyError(f"{code.source}: '{code.name}' returned {excerpt(value)}; it must return a number.")
    return value


class ScoringScope(Scope):
    has_time: bool

    def sight(self, method: str) -> Sight:
        return super().sight(method)._replace(has_time=self.has_time or method != CALL)

    def compile(self, compilation: Compilation) -> dict[str, int]:
        hooks, call = super().compile(compilation), compilation.call(CALL, must_be_number)
        job = compilation.job(self.sight(CALL), only_waiting=True)
        return hooks | {"entry": compilation.address(_score, _call=call, _job=job)}

    def in_python(self) -> dict[str, int]:
        return super().in_python() | {"entry": address_of(_score_in_python)}


class UserScorer(ScopedStage, Scorer):
    scope: ScoringScope

    def keeps_own_memory(self) -> bool:
        return self.scope._code.is_compiled

    def score(self, state: State, batch: Batch) -> None:
        scope, places = self.scope, slice(batch.first, batch.stop)
        jobs = scope.described(state, batch.job[places], scope.sight(CALL))
        batch.key[places] = [as_number(scope._code, scope.call(CALL, job)) for job in jobs]


def _score(stage: UserScorer, view: View, batch: Batch) -> int:
    scope = stage.scope
    was_active = enter(scope)
    for at in range(batch.first, batch.stop):
        batch.key[at] = 1.0 * _call(scope.memory, _job(view, scope, batch.job[at]))
    scope.is_active = was_active
    return 0


@compiled
def _score_in_python(stage: UserScorer, view: View, batch: Batch) -> int:
    call_python(stage, "score", view, batch)
    return 0


def scorer_builder(code: UserCode, changes_with_time: bool, reorders: bool = False) -> Callable[..., Scorer]:
    """Return the stage's build function. The code is compiled once, since the values of its parameters are data."""

    def build(**values: Any) -> Any:
        scope = ScoringScope.of(code, values, has_time=changes_with_time, reorders=reorders)
        return UserScorer.around(scope, changes_with_time=changes_with_time)

    return build
