"""Earliest virtual deadline first: each job is ranked as if it had been submitted a bounded time later."""

import math
from typing import Annotated

from policies.parameters import Duration
from policies.stages.job import Job
from policies.stages.scoring import order
from sim_engine.base.units import MAX_TIME


@order(changes_with_time=False)
def deadline(
    job: Job,
    horizon: Annotated[Duration, "No job ranks behind one that was submitted more than this later."] = 86_400.0,
    bias: Annotated[float, "The term b."] = 0.0,
    limit: Annotated[float, "The weight l. Above 0, it favours short jobs."] = 1.0,
    size: Annotated[float, "The weight s. Below 0, it favours wide jobs."] = 0.0,
) -> float:
    """submit + horizon * sigmoid(b + l * log(limit / 1h) + s * log(size / machine size))."""
    patience = bias + limit * math.log(job.limit / 3600) + size * math.log(job.size / job.machine_size)
    return job.submit + min(horizon, MAX_TIME) / (1 + math.exp(-patience))
