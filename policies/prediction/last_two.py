"""After Tsafrir, Etsion and Feitelson (TPDS 2007): a job runs as long as its user's last two did."""

from policies.prediction.predictor import NEEDS_USERS, ByRequest, Predictor, earlier, known, next_finished
from policies.registry import Role, register_stage
from sim_engine.core.state import Batch, View
from sim_engine.native import address_of, compiled


@compiled
def _last_two(stage: Predictor, view: View, batch: Batch) -> int:
    while next_finished(stage, view) >= 0:
        pass
    job = batch.job[0]
    batch.key[0] = view.limit[job]
    if known(stage, job) >= 2:
        batch.key[0] = min(view.limit[job], (earlier(stage, job, 0) + earlier(stage, job, 1)) / 2)
    return 0


@register_stage(Role.ESTIMATE, "last-two", rules=(NEEDS_USERS,))
def _new_last_two(by_request: ByRequest = False) -> Predictor:
    """The mean run time of the user's last two finished jobs."""
    return Predictor.new(by_request, function=address_of(_last_two))
