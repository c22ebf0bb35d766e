"""How long a job is expected to run in all, once it has outlived its estimate. The limit caps each answer."""

from collections.abc import Callable

from policies.parameters import Parameter
from policies.registry import STAGES, StageKind, register
from sim_engine.base.units import HOUR, MINUTE
from sim_engine.core.state import Batch, Corrector, View
from sim_engine.native import Floats, address_of, compiled

_STEPS = (*(minutes * MINUTE for minutes in (1, 5, 15, 30)), *(hours * HOUR for hours in (1, 2, 5, 10, 20, 50, 100)))


class _Stepwise(Corrector):
    steps: Floats


@compiled
def _stepwise(stage: _Stepwise, view: View, batch: Batch) -> int:
    job = batch.job[0]
    for step in range(len(stage.steps)):
        if view.start[job] + (batch.key[0] + stage.steps[step]) > view.now:
            batch.key[0] += stage.steps[step]
            break
    return 0


@compiled
def _doubling(stage: Corrector, view: View, batch: Batch) -> int:
    batch.key[0] = 2 * (view.now - view.start[batch.job[0]])
    return 0


def _register(name: str, summary: str, build: Callable[[bool], Corrector]) -> None:
    parameters = (Parameter("reschedule", "bool", True, meaning="whether a scheduling pass follows each correction"),)
    register(
        STAGES["correct"], StageKind(name, summary, parameters, lambda reschedule: build(not reschedule), __file__)
    )


_register("limit", "Expect it at its limit.", lambda quiet: Corrector(quiet=quiet))
_register(
    "stepwise",
    "Add 1, 5, 15 or 30 minutes to the estimate, then 1, 2, 5, 10, 20, 50 or 100 hours.",
    lambda quiet: _Stepwise(function=address_of(_stepwise), quiet=quiet, steps=_STEPS),
)
_register(
    "doubling",
    "Expect it to run twice as long as it has.",
    lambda quiet: Corrector(function=address_of(_doubling), quiet=quiet),
)
