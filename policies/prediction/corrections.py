"""How long a job is expected to run in all, once it has outlived its estimate. The limit caps each answer."""

from typing import Annotated

from policies.registry import Role, register_stage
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


Reschedule = Annotated[bool, "Whether a scheduling pass follows each correction."]


@register_stage(Role.CORRECT, "limit")
def _new_limit(reschedule: Reschedule = True) -> Corrector:
    """Expect it at its limit."""
    return Corrector(quiet=not reschedule)


@register_stage(Role.CORRECT, "stepwise")
def _new_stepwise(reschedule: Reschedule = True) -> Corrector:
    """Add 1, 5, 15 or 30 minutes to the estimate, then 1, 2, 5, 10, 20, 50 or 100 hours."""
    return _Stepwise(function=address_of(_stepwise), quiet=not reschedule, steps=_STEPS)


@register_stage(Role.CORRECT, "doubling")
def _new_doubling(reschedule: Reschedule = True) -> Corrector:
    """Expect it to run twice as long as it has."""
    return Corrector(function=address_of(_doubling), quiet=not reschedule)
