"""First come, first served, with a head start for each class of job."""

import math

from policies.common.job_classes import BATCH_CLASSES, by_class
from policies.parameters import Parameter
from policies.registry import STAGES, StageKind, register
from sim_engine.base.units import MAX_TIME
from sim_engine.core.state import Batch, Scorer, View
from sim_engine.native import Floats, address_of, compiled, floats
from sim_engine.workloads.workload import Workload


class ClassAware(Scorer):
    head_start: Floats  # per job
    _by_class: dict[str, float]

    def prepare(self, workload: Workload) -> None:
        finite = {name: min(time, MAX_TIME) for name, time in self._by_class.items()}
        self.head_start = by_class(workload, finite, on_demand=math.inf)


@compiled
def _score(stage: ClassAware, view: View, batch: Batch) -> int:
    for at in range(batch.first, batch.stop):
        batch.key[at] = view.submit[batch.job[at]] - stage.head_start[batch.job[at]]
    return 0


def _build(**head_starts: float) -> ClassAware:
    stage = ClassAware(function=address_of(_score), head_start=floats(0))
    stage._by_class = head_starts
    return stage


register(
    STAGES["order"],
    StageKind(
        "class-aware",
        "On-demand jobs first; then submit - the head start of the job's class.",
        tuple(
            Parameter(name, "duration", 0.0, meaning="A job of this class ranks as if submitted so much earlier.")
            for name in BATCH_CLASSES
        ),
        _build,
        __file__,
    ),
)
