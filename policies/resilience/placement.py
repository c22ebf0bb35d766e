"""Keeping jobs off the nodes that are likeliest to fail."""

from collections.abc import Mapping
from typing import Annotated, Any

from policies.parameters import Duration
from policies.registry import Role, register_stage
from sim_engine.base.units import DAY
from sim_engine.combinations.features import SHARED_NODES
from sim_engine.combinations.rules import Conflicts, Needs, Trait, Unused
from sim_engine.core.batches import sort
from sim_engine.core.state import Batch, Placer, View
from sim_engine.effects.resilience.outages import FailureEffect, Health
from sim_engine.native import Stage, address_of, compiled


class SafestChooser(Stage):
    health: Health
    memory: float


class FaultAware(Placer):
    memory: float

    def connect(self, effects: Mapping[str, Any]) -> None:
        failures: FailureEffect = effects["failures"]
        chooser = SafestChooser(function=address_of(_safest_first), health=failures.health, memory=self.memory)
        failures.nodes.chooser = chooser


@compiled
def _safest_first(stage: SafestChooser, view: View, job: int, nodes: Batch) -> int:
    """Put safe nodes first, then those that failed lately, and last those with an alarm during the job's run."""
    health, end, safe = stage.health, view.now + view.estimate[job], 0
    for at in range(nodes.stop):
        node = nodes.job[at]
        risk = max(0.0, 1 - (view.now - health.failed_at[node]) / stage.memory) if stage.memory > 0 else 0.0
        if health.suspect_until[node] >= view.now and health.suspect_from[node] < end:
            risk += 2
        nodes.key[at] = risk
        if risk == 0:
            nodes.job[at], nodes.key[at], nodes.job[safe], nodes.key[safe] = nodes.job[safe], nodes.key[safe], node, 0.0
            safe += 1
    nodes.first = safe
    sort(nodes)
    nodes.first = 0
    return 0


_RULES = (
    Needs("failures", "it avoids nodes that may fail", "Turn it on, as with --set failures.node_mtbf=5y."),
    Conflicts(SHARED_NODES, "it chooses among whole nodes"),
    Trait("a reaction to alarms"),
    Unused("place.memory is 0 and there are no alarms", unless="alarms", when=lambda own, _: not own["memory"]),
)


@register_stage(Role.PLACE, "fault-aware", rules=_RULES)
def _build(memory: Annotated[Duration, "How long a node is avoided after it has failed."] = DAY) -> FaultAware:
    """The nodes with no alarm, and of those the ones that have not failed within `memory`."""
    return FaultAware(memory=memory)
