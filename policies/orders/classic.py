"""Orders from the literature."""

import math
from dataclasses import replace

from policies.registry import STAGES, Role, register_stage
from policies.rules import INDEPENDENT_ORDER
from policies.stages.job import Job
from policies.stages.scoring import order
from sim_engine.core.state import Scorer


@register_stage(Role.ORDER, "fcfs", rules=INDEPENDENT_ORDER)
def _new_fcfs() -> Scorer:
    """First come, first served."""
    return Scorer()  # it needs no key, because ties go to the earlier job


@order(changes_with_time=False)
def sjf(job: Job) -> float:
    """Shortest first: estimate."""
    return job.estimate


@order(changes_with_time=False)
def ljf(job: Job) -> float:
    """Longest first: -estimate."""
    return -job.estimate


@order(name="smallest-area", changes_with_time=False)
def smallest_area(job: Job) -> float:
    """size * estimate."""
    return job.size * job.estimate


@order
def wfp3(job: Job) -> float:
    """-size * (wait / estimate)^3."""
    return -job.size * (job.wait / job.estimate) ** 3


@order
def unicep(job: Job) -> float:
    """-wait / (estimate * log2(max(size, 2)))."""
    return -job.wait / (job.estimate * math.log2(max(job.size, 2)))


@order(changes_with_time=False)
def f1(job: Job) -> float:
    """size * log10(estimate) + 870 * log10(max(submit, 1))."""
    return job.size * math.log10(job.estimate) + 870 * math.log10(max(job.submit, 1))


@order(changes_with_time=False)
def f2(job: Job) -> float:
    """size * sqrt(estimate) + 25600 * log10(max(submit, 1))."""
    return job.size * math.sqrt(job.estimate) + 25_600 * math.log10(max(job.submit, 1))


@order(changes_with_time=False)
def f3(job: Job) -> float:
    """size * estimate + 6.86e6 * log10(max(submit, 1))."""
    return job.size * job.estimate + 6.86e6 * math.log10(max(job.submit, 1))


@order(changes_with_time=False)
def f4(job: Job) -> float:
    """estimate * sqrt(size) + 5.3e5 * log10(max(submit, 1))."""
    return job.estimate * math.sqrt(job.size) + 5.3e5 * math.log10(max(job.submit, 1))


@order(changes_with_time=False)
def random(job: Job) -> float:
    """A random priority, drawn once per job from the seed."""
    return job.random


STAGES[Role.ORDER]["random"] = replace(STAGES[Role.ORDER]["random"], rules=INDEPENDENT_ORDER)
