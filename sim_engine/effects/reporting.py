"""What a compiled effect reports: metrics and columns after the run, and tallies during it.

A tally is the running total of a metric, so that an agent's reward can be paid to the actions that earned it.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim_engine.core.state import Effect, State, View
from sim_engine.metrics.schedule import Schedule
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
    weight[workload.counted] = workload.size[workload.counted] if times_size else 1
    return _JobTally(function=address_of(_count_jobs), booked=booked, weight=weight, counted=floats(len(workload)))


class ReportingEffect(Effect):
    def metrics(self, workload: Workload, schedule: Schedule) -> dict[str, float]:
        """The values of the metrics that its `EffectKind` declares. It may also replace a value of the core's."""
        return {}

    def columns(self) -> dict[str, NDArray[Any]]:
        """The columns that it adds to the table of jobs."""
        return {}

    def tally(self, metric: str, workload: Workload) -> Tally | None:
        """A running total of this metric, if the effect can keep one. It is asked before the run begins."""
        return None

    def explain_stall(self, state: State) -> str | None:
        """A message, if the effect is why jobs wait on an idle machine while nothing more will happen."""
        return None


def reporting(effects: Mapping[str, Effect]) -> Iterator[ReportingEffect]:
    return (effect for effect in effects.values() if isinstance(effect, ReportingEffect))


def new_tally(metric: str, workload: Workload, effects: Mapping[str, Effect]) -> Tally:
    """The first tally that one of a run's effects offers for the metric, or else an absent one."""
    return next(filter(None, (effect.tally(metric, workload) for effect in reporting(effects))), Tally())
