"""Orders that use predicted run times, but limit the harm that a wrong prediction can do."""

import math
from typing import Annotated

from policies.parameters import Estimate, Order
from policies.registry import Role, register_stage
from sim_engine.base.documents import Share
from sim_engine.base.errors import InputError
from sim_engine.combinations.rules import Caution
from sim_engine.core.state import Batch, Scorer, State, View
from sim_engine.native import Floats, address_of, call_python, call_stage, cast, compiled, floats, inlined, ints
from sim_engine.workloads.workload import Workload


class _Trust(Scorer):
    trust: float


@compiled
def _blend(stage: _Trust, view: View, batch: Batch) -> int:
    for at in range(batch.first, batch.stop):
        job = batch.job[at]
        batch.key[at] = (1 - stage.trust) * (view.submit[job] - view.origin) + stage.trust * view.estimate[job]
    return 0


class _Predicted(Scorer):
    predictor: Scorer
    by: Scorer
    single: Batch
    prediction: Floats  # per job; 0 until it is first ranked

    def prepare(self, workload: Workload) -> None:
        self.prediction = floats(len(workload))
        self.by.prepare(workload)
        self.predictor.prepare(workload)


@inlined
def _swap(stage: _Predicted, view: View, batch: Batch) -> None:
    for at in range(batch.first, batch.stop):
        job = batch.job[at]
        view.estimate[job], stage.prediction[job] = stage.prediction[job], view.estimate[job]


@compiled
def _rank_on_predictions(stage: _Predicted, view: View, batch: Batch) -> int:
    single = stage.single
    for at in range(batch.first, batch.stop):
        job = batch.job[at]
        if stage.prediction[job] == 0:
            single.job[0], single.key[0] = job, view.limit[job]
            if stage.predictor.function:
                call_stage(stage.predictor, view, single)
            if not 0 < single.key[0] < math.inf:
                call_python(cast(view, State), "refuse_estimate", job, single.key[0])
            stage.prediction[job] = single.key[0]
    _swap(stage, view, batch)
    call_stage(stage.by, view, batch)
    _swap(stage, view, batch)
    stage.valid_until = stage.by.valid_until
    return 0


@register_stage(Role.ORDER, "trust")
def _new_trust(trust: Annotated[Share, "The weight of the estimate."] = 0.5) -> _Trust:
    """(1 - trust) * submit + trust * estimate: first come, first served at 0, and shortest first at 1."""
    return _Trust(function=address_of(_blend), trust=trust)


_UNREAD_PREDICTOR = Caution(
    "{key}.predictor is unused, since {key}.by={found} reads no estimate",
    when=lambda own, run: run.has_trait(run.parts[f"{own.key}.by"], "ranking without estimates") and own["by"],
)


@register_stage(Role.ORDER, "predicted", rules=(_UNREAD_PREDICTOR,))
def _new_predicted(
    predictor: Annotated[Estimate, "It predicts each job's run time once, when the job is first ranked."] = "last-two",
    by: Annotated[Order, "The order that ranks the jobs, with the predictions in place of their estimates."] = "sjf",
) -> _Predicted:
    """The order `by`, on the run times from `predictor`. Reservations keep to the policy's own estimate."""
    if by is None or not by.function:
        raise InputError("the order predicted needs `by` to be an order that uses the estimate, such as sjf or trust.")
    if predictor.is_sequence:
        raise InputError("speculative gives requests, not predictions for an order. Set estimate=speculative instead.")
    return _Predicted(
        function=address_of(_rank_on_predictions),
        changes_with_time=by.changes_with_time,
        valid_until=by.valid_until,
        predictor=predictor,
        by=by,
        single=Batch(job=ints(1), key=floats(1), stop=1),
        prediction=(),
    )
