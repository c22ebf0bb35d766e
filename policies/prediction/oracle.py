"""The one estimate that knows the future. Results that rest on it say so."""

import math

from policies.common.draws import ORACLE_DRAWS
from policies.parameters import Parameter
from policies.registry import ORACLE, STAGES, StageKind, register
from sim_engine.core.state import Batch, Scorer, State, View
from sim_engine.native import address_of, cast, compiled
from sim_engine.streams import normal

_MOST_LOG_ERROR = 30.0


class _Oracle(Scorer):
    error: float
    bias: float


@compiled
def _foresee(stage: _Oracle, view: View, batch: Batch) -> int:
    job = batch.job[0]
    log_error = stage.bias + stage.error * normal(view.policy_stream, ORACLE_DRAWS + 2 * job)
    factor = math.exp(max(-_MOST_LOG_ERROR, min(log_error, _MOST_LOG_ERROR)))
    batch.key[0] = min(cast(view, State).work[job] * factor, view.limit[job])
    return 0


register(
    STAGES["estimate"],
    StageKind(
        ORACLE,
        "The true run time, times exp(bias + error * a normal draw). No real scheduler knows it.",
        (
            Parameter(
                "error",
                "float",
                0.0,
                minimum=0,
                maximum=10,
                meaning="the deviation of the logarithm of guess over truth",
            ),
            Parameter("bias", "float", 0.0, -10, 10, meaning="the mean of that logarithm"),
        ),
        lambda **values: _Oracle(function=address_of(_foresee), **values),
        __file__,
    ),
)
