"""Running totals of effects' metrics, so that an agent's reward can be paid to the actions that earned it."""

import numpy as np

from sim_engine.core.state import State, View
from sim_engine.native import Floats, Stage, address_of, cast, compiled, floats, inlined
from sim_engine.workloads.workload import Workload


class Tally(Stage):
    """`function(tally, view)` brings `total` up to now. The function is absent if the metric has no running total."""

    total: float

    def so_far(self, view: View) -> float:
        return self.total


class _JobTally(Tally):
    booked: Floats  # per job
    weight: Floats
    counted: Floats  # the part of `booked` that is in the total
    finished: int  # how many finished jobs are in the total
    interruptions: int  # and how many interruptions

    def so_far(self, view: View) -> float:
        _count_jobs(self, view)
        return self.total


@inlined
def _count_job(tally: _JobTally, job: int) -> None:
    tally.total += tally.weight[job] * (tally.booked[job] - tally.counted[job])
    tally.counted[job] = tally.booked[job]


@compiled
def _count_jobs(tally: _JobTally, view: View) -> int:
    stopped = cast(view, State).interruptions
    for at in range(view.running_count):
        _count_job(tally, view.running[at])
    for at in range(tally.finished, view.finished_count):
        _count_job(tally, view.finished[at])
    for at in range(tally.interruptions, stopped.count):
        _count_job(tally, stopped.job[at])
    tally.finished, tally.interruptions = view.finished_count, stopped.count
    return 0


def job_tally(workload: Workload, booked: Floats, *, times_size: bool) -> Tally:
    """The sum over the measured jobs of an array that an effect adds to while a job runs or as it stops."""
    weight = np.zeros(len(workload))
    weight[workload.measured] = workload.size[workload.measured] if times_size else 1
    return _JobTally(function=address_of(_count_jobs), booked=booked, weight=weight, counted=floats(len(workload)))
