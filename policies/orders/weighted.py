"""A score to tune. Its terms are logarithms, so the same weights mean the same on any machine and in any unit."""

import math

from policies.stages.job import Job
from policies.stages.scoring import order
from sim_engine.units import Duration


@order
def weighted(
    job: Job, wait: float = 1.0, estimate: float = 0.0, size: float = 0.0, starvation: Duration = math.inf
) -> float:
    """Highest (1 + wait)^w * estimate^e * size^s first; after waiting `starvation`, ahead of all, oldest first."""
    if job.wait >= starvation:
        return -math.inf
    return -(wait * math.log(1 + job.wait) + estimate * math.log(job.estimate) + size * math.log(job.size))
