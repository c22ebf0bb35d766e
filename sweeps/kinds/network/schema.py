"""The keys of a network study."""

from typing import Any, ClassVar

from sim_engine.base.documents import BadKeyError, below_key
from sim_engine.base.overrides import prefixed, unprefixed
from sim_engine.interconnect.settings import NetworkSettings, read_network
from sim_engine.models.flits.results import LEARNING_METRICS, NETWORK_METRICS
from sweeps.kinds.model import ModelStudy
from sweeps.study.schema import Settings
from sweeps.study.schema.workloads import Replay


class FlitStudy(ModelStudy):
    """A study at flit level. It has no workload: each seed is a replicate, and fresh seeds are held out."""

    period_names: ClassVar = {"train": "training", "held_out": "fresh"}
    period_noun = "seeds"

    replay: Replay = Replay()

    @property
    def seeds(self) -> int:
        return self.replay.seeds

    def check_keys(self) -> None:
        if keys := self.replay.model_dump(exclude_defaults=True).keys() - {"seeds"}:
            problem = f"a {self.kind} study replays no log, and takes only 'seeds' here."
            raise BadKeyError(("replay", min(keys)), problem)
        if self.search.prune:
            problem = f"a {self.kind} study has no segments of a log after which to stop a trial. Drop it."
            raise BadKeyError(("search", "prune"), problem)


class NetworkStudy(FlitStudy):
    kind = "network"
    defaults: ClassVar = {"baselines": (), "objectives": ("mean_latency", "accepted_throughput")}
    why_no_other_keys = "it simulates packets, not jobs"
    variable_keys = tuple(prefixed("network", NetworkSettings.model_fields))
    metrics = NETWORK_METRICS
    headline = tuple(name for name in NETWORK_METRICS if name not in LEARNING_METRICS)
    always_shown = ("accepted_throughput", "saturated", "p99_latency", "mean_latency")

    network: NetworkSettings
    """Makes it a study of the [flit-level network](../models/network.md#network-studies), without workloads."""

    def own_settings(self) -> dict[str, Any]:
        return prefixed("network", self.network.model_dump(exclude_none=True))

    def resolved(self, settings: Settings) -> Settings:
        """Keys without effect take their defaults, so that equal runs have equal settings."""
        network = network_of(settings)
        defaults = {key: NetworkSettings.model_fields[key].default for key in network.unused}
        return prefixed("network", network.model_dump(exclude_none=True) | defaults)

    def unread(self, settings: Settings) -> dict[str, str]:
        network = network_of(settings)
        why = f"it does nothing with {network.routing} and {network.traffic} traffic on a {network.shape.kind}."
        return prefixed("network", dict.fromkeys(network.unused, why))


def network_of(settings: Settings) -> NetworkSettings:
    with below_key("network"):
        return read_network(unprefixed("network", settings))
