"""Earliest virtual deadline first: each job is ranked as if it had been submitted a bounded time later."""

from typing import Annotated

from policies.common.deadlines import Deadlines, catch_up, deadline_of, new_deadlines
from policies.parameters import Duration
from policies.registry import Role, register_stage
from policies.rules import INDEPENDENT_ORDER, unused_at_zero
from sim_engine.base.documents import Number
from sim_engine.base.units import HOUR, MAX_TIME
from sim_engine.core.state import Batch, View
from sim_engine.native import address_of, compiled


@compiled
def _score(stage: Deadlines, view: View, batch: Batch) -> int:
    catch_up(stage, view)
    for at in range(batch.first, batch.stop):
        batch.key[at] = deadline_of(stage, view, batch.job[at])
    return 0


_RULES = (*INDEPENDENT_ORDER, unused_at_zero("horizon", "bias", "limit", "history", "size", "wide"))


@register_stage(Role.ORDER, "deadline", rules=_RULES)
def _new_deadline(
    horizon: Annotated[Duration, "No job ranks behind one that was submitted more than this later."] = 40 * HOUR,
    bias: Annotated[Number, "The patience of a usual job. The higher it is, the later are all deadlines."] = 0.6,
    limit: Annotated[Number, "The weight of log(limit). Above 0, it favours jobs with short limits."] = 1.25,
    history: Annotated[Number, "The weight of log(typical run time). Above 0, it favours likely short runs."] = 0.35,
    size: Annotated[Number, "The weight of log(share of the machine). Above 0, it favours narrow jobs."] = 1.3,
    wide: Annotated[Number, "The weight of the share itself. Below 0, it favours the widest jobs."] = -9.5,
) -> Deadlines:
    """submit + horizon * sigmoid(patience), where patience weighs the limit, the size and the user's recent runs."""
    weights = {"bias": bias, "limit": limit, "history": history, "size": size, "wide": wide}
    return new_deadlines(function=address_of(_score), horizon=min(horizon, MAX_TIME), **weights)
