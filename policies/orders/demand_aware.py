"""Orders that rank a job by its demands: by how they match the free resources, or by the class of the job."""

import math
from typing import Annotated

from policies.common.demands import Demands, count_use, demands_of, share_of
from policies.common.job_classes import BATCH_CLASSES, NEEDS_CLASSES, by_class
from policies.parameters import Duration
from policies.registry import Role, register_stage
from policies.rules import INDEPENDENT_ORDER
from sim_engine.base.units import MAX_TIME
from sim_engine.combinations.rules import Trait
from sim_engine.core.state import Batch, Scorer, View
from sim_engine.native import Floats, address_of, compiled, floats
from sim_engine.workloads.workload import Workload


class Alignment(Scorer):
    demands: Demands

    def prepare(self, workload: Workload) -> None:
        self.demands = demands_of(workload)


@compiled
def _score_alignment(stage: Alignment, view: View, batch: Batch) -> int:
    demands = stage.demands
    count_use(demands, view)
    demands.used[0] = view.machine_size - view.free  # jobs may hold other than they asked for
    for at in range(batch.first, batch.stop):
        batch.key[at] = 0.0
        for resource in range(len(demands.capacity)):
            if demands.capacity[resource]:
                free = 1 - demands.used[resource] / demands.capacity[resource]
                batch.key[at] -= share_of(demands, batch.job[at], resource) * free
    return 0


@register_stage(Role.ORDER, "alignment", rules=(Trait("ranking without estimates"),))
def _new_alignment() -> Alignment:
    """-(demands . what is free), over processors and pools, each as a share of its capacity."""
    return Alignment(function=address_of(_score_alignment), changes_with_time=True, demands=Demands.zeros(0))


class ClassAware(Scorer):
    head_start: Floats  # per job
    _by_class: dict[str, float]

    def prepare(self, workload: Workload) -> None:
        finite = {name: min(time, MAX_TIME) for name, time in self._by_class.items()}
        self.head_start = by_class(workload, finite, on_demand=math.inf)


@compiled
def _score_by_class(stage: ClassAware, view: View, batch: Batch) -> int:
    for at in range(batch.first, batch.stop):
        batch.key[at] = view.submit[batch.job[at]] - stage.head_start[batch.job[at]]
    return 0


HeadStart = Annotated[Duration, "A job of this class ranks as if it had been submitted so much earlier."]


@register_stage(Role.ORDER, "class-aware", rules=(NEEDS_CLASSES, *INDEPENDENT_ORDER))
def _new_class_aware(
    capability: HeadStart = 0.0,
    capacity: HeadStart = 0.0,
    gpu: HeadStart = 0.0,
    data_heavy: HeadStart = 0.0,
    other: HeadStart = 0.0,
) -> ClassAware:
    """On-demand jobs first; then submit - the head start of the job's class."""
    stage = ClassAware(function=address_of(_score_by_class), head_start=floats(0))
    stage._by_class = dict(zip(BATCH_CLASSES, (capability, capacity, gpu, data_heavy, other), strict=True))
    return stage
