"""The `place` stages that need the effect `interference`. They load its model, and with it SciPy, only for a run."""

import functools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from policies.parameters import Parameter
from policies.registry import STAGES, StageKind, register
from sim_engine.base.errors import InputError
from sim_engine.base.units import HOUR
from sim_engine.core.state import Effect, Placer
from sim_engine.effects.section import needed
from sim_engine.interconnect.placement import PLACEMENTS
from sim_engine.machine.nodes import nodes_per_job
from sim_engine.native import Ints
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


class InterferenceAware(Placer):
    _values: dict[str, float]
    _need: Ints

    def prepare(self, workload: Workload) -> None:
        if self._values["patience"] and workload.machine and len(workload.machine.nodes) > 1:
            raise InputError(f"place={_AWARE} can hold jobs back only on one type of node. Set place.patience=0.")
        self._need = nodes_per_job(workload)

    def connect(self, effects: Mapping[str, Effect]) -> None:
        from policies.network.aware import new_aware, new_holder

        neighbors, values = _neighbors_for(_AWARE, effects), self._values
        nodes = neighbors.nodes
        nodes.chooser = aware = new_aware(neighbors, values["neighbors"], values["scatter"], int(values["draws"]))
        if values["patience"]:
            nodes.holder = new_holder(aware, values["wait"], values["patience"], self._need)
            nodes.gates, nodes.timers = True, 10 * len(self._need)


def _by_topology(method: int) -> ByTopology:
    stage = ByTopology()
    stage._method = method
    return stage


def _aware(**values: float) -> InterferenceAware:
    if values["patience"] == math.inf:
        raise InputError("place.patience must be finite, or a job could wait for ever. Give a time such as 1h.")
    stage = InterferenceAware()
    stage._values = values
    return stage


for _method, (_name, _summary) in enumerate(zip(PLACEMENTS, _SUMMARIES, strict=True)):
    register(STAGES["place"], StageKind(_name, _summary, (), functools.partial(_by_topology, _method), __file__))
register(
    STAGES["place"],
    StageKind(
        _AWARE,
        "The least harmful of some placements; a job waits up to `patience` while that harm outweighs its waiting.",
        (
            Parameter(
                "neighbors",
                "float",
                1.0,
                minimum=0,
                maximum=1e6,
                meaning="the weight of others' loss against the job's own; 0 is selfish",
            ),
            Parameter(
                "scatter",
                "float",
                0.0,
                minimum=0,
                maximum=1e6,
                meaning="a head start for `random-node`, as a share of the job's estimated node-seconds",
            ),
            Parameter("draws", "int", 1, minimum=0, maximum=100, meaning="random candidates of each kind"),
            Parameter(
                "wait",
                "float",
                1.0,
                minimum=0,
                maximum=1e6,
                meaning="the cost of a node-second of waiting, in node-seconds of harm",
            ),
            Parameter(
                "patience",
                "duration",
                HOUR,
                meaning="the time after a job's first hold began by which its last ends; 0 never holds",
            ),
        ),
        _aware,
        __file__,
    ),
)
