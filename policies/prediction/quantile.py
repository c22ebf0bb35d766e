"""A prediction with a chosen rate of underestimates, by conformal calibration on the latest errors."""

import math
from typing import Annotated

from pydantic import Field

from policies.prediction.latest import Latest, kept, new_latest, ranked, remember
from policies.prediction.predictor import NEEDS_USERS, ByRequest, Predictor, earlier, known, next_finished
from policies.registry import Role, register_stage
from sim_engine.base.documents import Share, Whole
from sim_engine.core.jobs import run_time
from sim_engine.core.state import Batch, View
from sim_engine.native import Floats, address_of, compiled, floats
from sim_engine.workloads.workload import Workload


class Quantile(Predictor):
    risk: float
    guess: Floats  # per job, before calibration; 0 if there was none
    errors: Latest  # one series, of run times over their guesses

    def prepare(self, workload: Workload) -> None:
        super().prepare(workload)
        self.guess = floats(len(workload))


@compiled
def _predict(stage: Quantile, view: View, batch: Batch) -> int:
    job = next_finished(stage, view)
    while job >= 0:
        if stage.guess[job]:
            remember(stage.errors, 0, run_time(view, job) / stage.guess[job])
        job = next_finished(stage, view)
    job = batch.job[0]
    limit = batch.key[0] = view.limit[job]
    if known(stage, job) >= 2:
        # Halfway to the limit on a log scale, since errors grow with the room that is left below it.
        stage.guess[job] = math.sqrt(limit * min(limit, max(earlier(stage, job, 0), earlier(stage, job, 1))))
        held = kept(stage.errors, 0)
        rank = math.ceil((held + 1) * (1 - stage.risk) - 1e-9)
        if max(rank, 1) <= held:
            batch.key[0] = min(limit, stage.guess[job] * ranked(stage.errors, 0, max(rank, 1) - 1) * (1 + 1e-12))
    return 0


@register_stage(Role.ESTIMATE, "quantile", rules=(NEEDS_USERS,))
def _new_quantile(
    risk: Annotated[Share, "The share of jobs that may run longer than predicted."] = 0.1,
    memory: Annotated[Whole, Field(ge=1, le=1_000_000), "How many of the latest finished jobs calibrate it."] = 500,
    by_request: ByRequest = False,
) -> Quantile:
    """A guess from the user's last jobs, raised until it was too short for only the share `risk` of the latest jobs."""
    errors = new_latest(1, memory)
    return Quantile.zeros(0, function=address_of(_predict), by_request=by_request, risk=risk, errors=errors)
