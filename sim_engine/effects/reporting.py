"""What a compiled effect reports: metrics and columns after the run, and tallies during it."""

from collections.abc import Iterator, Mapping
from typing import Any

from numpy.typing import NDArray

from sim_engine.core.state import Effect
from sim_engine.effects.tallies import Tally
from sim_engine.metrics.schedule import Schedule
from sim_engine.workloads.workload import Workload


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


def reporting(effects: Mapping[str, Effect]) -> Iterator[ReportingEffect]:
    return (effect for effect in effects.values() if isinstance(effect, ReportingEffect))


def new_tally(metric: str, workload: Workload, effects: Mapping[str, Effect]) -> Tally:
    """The first tally that one of a run's effects offers for the metric, or else an absent one."""
    return next(filter(None, (effect.tally(metric, workload) for effect in reporting(effects))), Tally())
