"""The run time that planning assumes. A job is killed at its limit, whatever the estimate."""

from typing import Annotated

from policies.registry import Role, register_stage
from policies.stages.job import Job
from policies.stages.scoring import estimate
from sim_engine.core.state import Scorer


@register_stage(Role.ESTIMATE, "limit")
def _new_limit() -> Scorer:
    """The time that the user asked for."""
    return Scorer()


@estimate
def scaled(job: Job, factor: Annotated[float, "The number by which the limit is multiplied."] = 1.0) -> float:
    """factor * limit."""
    return factor * job.limit
