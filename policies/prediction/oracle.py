"""The one estimate that knows the future. Results that rest on it say so."""

import math
from typing import Annotated

from pydantic import Field

from policies.common.draws import ORACLE_DRAWS
from policies.registry import ORACLE, Role, register_stage
from sim_engine.base.documents import Number
from sim_engine.core.state import Batch, Scorer, State, View
from sim_engine.native import address_of, cast, compiled
from sim_engine.streams import normal

_MOST_LOG_ERROR = 30.0


class OracleEstimate(Scorer):
    error: float
    bias: float


@compiled
def _true_run_time(stage: OracleEstimate, view: View, batch: Batch) -> int:
    job = batch.job[0]
    log_error = stage.bias + stage.error * normal(view.policy_stream, ORACLE_DRAWS + 2 * job)
    factor = math.exp(max(-_MOST_LOG_ERROR, min(log_error, _MOST_LOG_ERROR)))
    batch.key[0] = min(cast(view, State).work[job] * factor, view.limit[job])
    return 0


@register_stage(Role.ESTIMATE, ORACLE)
def _new_oracle(
    error: Annotated[Number, Field(ge=0, le=10), "The standard deviation of log(estimate / run time)."] = 0.0,
    bias: Annotated[Number, Field(ge=-10, le=10), "The mean of log(estimate / run time)."] = 0.0,
) -> OracleEstimate:
    """The true run time, times exp(bias + error * a normal draw). No real scheduler knows it."""
    return OracleEstimate(function=address_of(_true_run_time), error=error, bias=bias)
