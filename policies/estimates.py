"""The run time that planning assumes. A job is killed at its limit, whatever the estimate."""

from typing import Annotated

from policies.registry import STAGES, StageKind, register
from policies.stages.job import Job
from policies.stages.scoring import estimate
from sim_engine.core.state import Scorer

register(STAGES["estimate"], StageKind("limit", "The time that the user asked for.", (), Scorer, __file__))


@estimate
def scaled(job: Job, factor: Annotated[float, "multiplies the limit"] = 1.0) -> float:
    """factor * limit."""
    return factor * job.limit
