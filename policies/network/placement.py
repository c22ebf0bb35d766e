"""The `place` stages that need the effect `interference`. They load its model, and with it SciPy, only for a run."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, NamedTuple

from pydantic import Field

from policies.registry import Role, register_stage
from sim_engine.base.documents import Number, Seconds, Whole
from sim_engine.base.errors import InputError
from sim_engine.base.units import HOUR
from sim_engine.core.state import Effect, Placer
from sim_engine.effects.section import needed
from sim_engine.interconnect.placement import PLACEMENTS
from sim_engine.native import Ints
from sim_engine.workloads.nodes import nodes_per_job
from sim_engine.workloads.workload import Workload

if TYPE_CHECKING:
    from sim_engine.effects.interference.neighbors import Neighbors

_AWARE = "interference-aware"
_SUMMARIES = (
    "The free nodes that lie closest together.",
    "Free nodes drawn at random.",
    "The free nodes of routers drawn at random, wholly free ones first.",
    "The free nodes of groups drawn at random, wholly free ones first.",
    "Contiguous nodes for light communicators, and random ones for heavy communicators.",
)


def _neighbors_for(name: str, effects: Mapping[str, Effect]) -> "Neighbors":
    from sim_engine.effects.interference.effect import Interfering

    return needed(effects, "interference", Interfering, f"place={name}", "interference=true").neighbors


class ByTopology(Placer):
    _method: int

    def connect(self, effects: Mapping[str, Effect]) -> None:
        from policies.network.chooser import new_chooser

        neighbors = _neighbors_for(PLACEMENTS[self._method], effects)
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
        if self._settings.patience and workload.machine and len(workload.machine.nodes) > 1:
            raise InputError(f"place={_AWARE} can hold jobs back only on one type of node. Set place.patience=0.")
        self._need = nodes_per_job(workload)

    def connect(self, effects: Mapping[str, Effect]) -> None:
        from policies.network.aware import new_aware, new_holder

        neighbors, settings = _neighbors_for(_AWARE, effects), self._settings
        nodes = neighbors.nodes
        nodes.chooser = aware = new_aware(neighbors, settings.neighbors, settings.scatter, settings.draws)
        if settings.patience:
            nodes.holder = new_holder(aware, settings.wait, settings.patience, self._need)
            nodes.gates, nodes.timers = True, 10 * len(self._need)


def _register_by_topology(method: int, summary: str) -> None:
    @register_stage(Role.PLACE, PLACEMENTS[method], summary)
    def build() -> ByTopology:
        stage = ByTopology()
        stage._method = method
        return stage


for _method, _summary in enumerate(_SUMMARIES):
    _register_by_topology(_method, _summary)


@register_stage(Role.PLACE, _AWARE)
def _new_interference_aware(settings: HarmSettings) -> InterferenceAware:
    """The least harmful of some placements; a job waits up to `patience` while that harm outweighs its waiting."""
    stage = InterferenceAware()
    stage._settings = settings
    return stage
