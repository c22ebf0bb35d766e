"""An order that PBS can run as its `job_sort_formula`, and the text of that formula."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np

from policies.parameters import Duration
from policies.stages.job import Job
from policies.stages.scoring import order

_STARVING = 1_000_000  # above any sum of logarithms, and low enough for single precision to keep whole seconds


@order
def pbs(
    job: Job,
    wait: Annotated[float, "The factor w."] = 1.0,
    walltime: Annotated[float, "The factor t. Below 0, it favours short jobs."] = 0.0,
    size: Annotated[float, "The factor s. Above 0, it favours wide jobs."] = 0.0,
    starvation: Annotated[Duration, "The wait after which a job goes ahead of all that have waited less."] = math.inf,
) -> float:
    """A job_sort_formula of PBS: highest w * log(1 + wait) + t * log(limit) + s * log(size) first, until starvation."""
    eligible_time = math.floor(job.wait)  # PBS counts whole seconds
    value = wait * math.log(1 + eligible_time) + walltime * math.log(math.ceil(job.limit)) + size * math.log(job.size)
    if eligible_time >= starvation:
        value = _STARVING + eligible_time
    return -float(np.float32(value))  # PBS keeps the value in single precision


def job_sort_formula(settings: Mapping[str, Any], size: str, usual_walltime: float) -> str:
    """The formula that gives each job the value that the order `pbs` does.

    PBS reads a resource that a job does not request as 0, whose logarithm would be an error.

    Args:
        settings: A policy's complete settings.
        size: The resource that stands for a job's size, such as `ncpus`.
        usual_walltime: The seconds that count for a job which requests no time.

    Example:
        >>> settings = {"order.wait": 1, "order.walltime": -0.5, "order.size": 0, "order.starvation": math.inf}
        >>> job_sort_formula(settings, "ncpus", 3600)
        '1 * log(1 + eligible_time) - 0.5 * log(walltime or 3600)'
    """
    operands = {
        "wait": "1 + eligible_time",
        "walltime": f"walltime or {math.ceil(usual_walltime)}",
        "size": f"{size} or 1",
    }
    factors = {operand: float(settings[f"order.{name}"]) for name, operand in operands.items()}
    terms = [f"{repr(factor).removesuffix('.0')} * log({operand})" for operand, factor in factors.items() if factor]
    text = " + ".join(terms).replace("+ -", "- ") or "0"
    if (starvation := float(settings["order.starvation"])) == math.inf:
        return text
    return f"({_STARVING} + eligible_time) if eligible_time >= {math.ceil(starvation)} else ({text})"
