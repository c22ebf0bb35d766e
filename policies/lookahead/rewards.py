"""What an iteration of the tree search is worth. Each reward lies between 0 and 1, and more is better."""

from policies.common.waiting import waited
from sim_engine.base.units import HOUR
from sim_engine.core.state import QUEUED
from sim_engine.metrics.definitions import SLOWDOWN_BOUND
from sim_engine.native import Block, compiled
from sim_engine.replay.lookahead import Lookahead


class Rewards(Block):
    wait: float  # weights
    slowdown: float
    utilization: float
    started_only: bool  # leave out the jobs that still wait


@compiled
def value_of(rewards: Rewards, copy: Lookahead, began: float) -> float:
    """The weighted sum, for a copy that has run from `began` to the end of a pass. Some job runs after any pass."""
    end = copy.releases.time[0]  # the last pass counts until the next completion
    owed = 0.0  # processor-seconds of work after that
    for at in range(copy.releases.count):
        owed += copy.releases.size[at] * (copy.releases.time[at] - end)
    busy = 0.0
    for job in range(copy.arrived):
        if copy.status[job] != QUEUED:
            busy += copy.size[job] * (min(copy.end[job], end) - max(copy.start[job], began))

    jobs, waits, slowdowns = 0, 0.0, 0.0
    for at in range(copy.waiting_count):
        job = copy.waiting[at]
        start, run = copy.start[job], copy.estimate[job]
        if copy.status[job] == QUEUED:
            if rewards.started_only:
                continue
            start = end + owed / copy.machine_size  # when a full machine would have done all the work before it
            owed += copy.size[job] * run
        wait = waited(copy, job, start)
        jobs += 1
        waits += wait
        slowdowns += max(1.0, (wait + run) / max(run, SLOWDOWN_BOUND))

    value = rewards.utilization * busy / (copy.machine_size * (end - began)) if end > began else 0.0
    if jobs:
        value += rewards.wait / (1 + waits / jobs / HOUR) + rewards.slowdown * jobs / slowdowns
    return value
