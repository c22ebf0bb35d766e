"""The `place` stages that need the effect `interference`. They load its model, and with it SciPy, only for a run."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from policies.registry import Role, register_stage
from sim_engine.base.documents import Number, Seconds, Whole
from sim_engine.base.units import HOUR
from sim_engine.combinations.features import NODE_TYPES
from sim_engine.combinations.rules import Conflicts, Needs
from sim_engine.core.state import Placer
from sim_engine.interconnect.placement import PLACEMENTS
from sim_engine.native import Ints
from sim_engine.workloads.nodes import nodes_per_job
from sim_engine.workloads.workload import Workload

_SUMMARIES = (
    "The free nodes that lie closest together.",
    "Free nodes drawn at random.",
    "The free nodes of routers drawn at random, wholly free ones first.",
    "The free nodes of groups drawn at random, wholly free ones first.",
    "Contiguous nodes for light communicators, and random ones for heavy communicators.",
)
_NEEDS_NETWORK = Needs(
    "interference", "it chooses nodes by their place in that network", "Turn it on, as with --set interference=true."
)
_HOLDS_JOBS = Conflicts(
    NODE_TYPES,
    "it can hold jobs back only on one type of node",
    "Set place.patience=0.",
    key="patience",
    when=lambda own, _: own["patience"],
)


class ByTopology(Placer):
    _method: int

    def connect(self, effects: Mapping[str, Any]) -> None:
        from policies.network.choosers import new_chooser

        neighbors = effects["interference"].neighbors
        neighbors.nodes.chooser = new_chooser(neighbors, self._method)


Weight = Annotated[Number, Field(ge=0, le=1e6)]


class HarmSettings(NamedTuple):
    neighbors: Annotated[Weight, "The weight of other jobs' loss against the job's own; 0 is selfish."] = 1.0
    scatter: Annotated[Weight, "A head start for `random-node`, as a share of the job's estimated node-seconds."] = 0.0
    draws: Annotated[Whole, Field(ge=0, le=100), "How many random placements of each kind are tried."] = 1
    wait: Annotated[Weight, "The cost of a node-second of waiting, in node-seconds of harm."] = 1.0
    patience: Annotated[Seconds, "How long a job may be held back, from its first hold on; 0 never holds."] = HOUR


class InterferenceAware(Placer):
    _settings: HarmSettings
    _need: Ints

    def prepare(self, workload: Workload) -> None:
        self._need = nodes_per_job(workload)

    def connect(self, effects: Mapping[str, Any]) -> None:
        from policies.network.choosers import new_aware, new_holder

        neighbors, settings = effects["interference"].neighbors, self._settings
        nodes = neighbors.nodes
        nodes.chooser = aware = new_aware(neighbors, settings.neighbors, settings.scatter, settings.draws)
        if settings.patience:
            nodes.holder = new_holder(aware, settings.wait, settings.patience, self._need)
            nodes.gates, nodes.timers = True, 10 * len(self._need)


def _register_by_topology(method: int, summary: str) -> None:
    @register_stage(Role.PLACE, PLACEMENTS[method], summary, rules=(_NEEDS_NETWORK,))
    def build() -> ByTopology:
        stage = ByTopology()
        stage._method = method
        return stage


for _method, _summary in enumerate(_SUMMARIES):
    _register_by_topology(_method, _summary)


@register_stage(Role.PLACE, "interference-aware", rules=(_NEEDS_NETWORK, _HOLDS_JOBS))
def _new_interference_aware(settings: HarmSettings) -> InterferenceAware:
    """The least harmful of some placements; a job waits up to `patience` while that harm outweighs its waiting."""
    stage = InterferenceAware()
    stage._settings = settings
    return stage
