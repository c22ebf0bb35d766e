"""An order for several resources: the job whose demands best match the free resources goes first."""

from policies.common.demands import Demands, count_use, demands_of, share_of
from policies.registry import Role, register_stage
from sim_engine.combinations.rules import Trait
from sim_engine.core.state import Batch, Scorer, View
from sim_engine.native import address_of, compiled
from sim_engine.workloads.workload import Workload


class Alignment(Scorer):
    demands: Demands

    def prepare(self, workload: Workload) -> None:
        self.demands = demands_of(workload)


@compiled
def _score(stage: Alignment, view: View, batch: Batch) -> int:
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
    return Alignment(function=address_of(_score), changes_with_time=True, demands=Demands.zeros(0))
