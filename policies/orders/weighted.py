"""A score to tune. Its terms are logarithms, so the same weights mean the same on any machine and in any unit."""

import math
from typing import Annotated

from policies.parameters import Duration
from policies.stages.job import Job
from policies.stages.scoring import order


@order
def weighted(
    job: Job,
    wait: Annotated[float, "The exponent w."] = 1.0,
    estimate: Annotated[float, "The exponent e. Below 0, it favours short jobs."] = 0.0,
    size: Annotated[float, "The exponent s. Above 0, it favours wide jobs."] = 0.0,
    starvation: Annotated[Duration, "The wait after which a job goes ahead of all that have waited less."] = math.inf,
) -> float:
    """Highest (1 + wait)^w * estimate^e * size^s first; after waiting `starvation`, ahead of all, oldest first."""
    if job.wait >= starvation:
        return -math.inf
    return -(wait * math.log(1 + job.wait) + estimate * math.log(job.estimate) + size * math.log(job.size))
