"""The keys of a calibration: those of the network, and where its slowdowns come from."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from sim_engine.base.documents import BadKeyError, Whole, at_key, listed
from sim_engine.effects.interference.settings import OVERHEAD, Overhead, check_size
from sim_engine.interconnect.settings import Bandwidth, NetworkSettings
from sim_engine.interconnect.shapes import DRAGONFLIES
from sim_engine.models.applications.settings import NetworkForJobs

MAX_MIXES = 2000
FEWEST_NODES = 24  # so that each of five jobs has two

_READ_BY_THE_MODEL = (
    *("topology", "routing", "timings", "overhead", "buffer_flits", "local_bandwidth", "global_bandwidth"),
    *("router_delay", "node_latency", "local_latency", "global_latency"),
)


class Calibration(NetworkForJobs):
    timings: str | None = None
    """A file of [your own timings](../models/interference.md#your-own-timings). Absent: mixes are run at the flit
    level."""
    overhead: Overhead = OVERHEAD
    """With `timings`: cycles that a round of those jobs spends in software."""
    mixes: Annotated[Whole, Field(ge=2, le=MAX_MIXES)] = 70
    """How many mixes are run. `periods.train` is the share of them that the fit sees."""
    duration: Annotated[Whole, Field(ge=100, le=10**6)] = 10_000
    """About how many cycles a mix runs for."""
    tapers: Annotated[tuple[Bandwidth, ...], listed, Field(min_length=1, max_length=100)] = (1, 0.5, 0.25, 0.125)
    """Factors on the bandwidth of the global links, or of all links between routers if none is global. Each mix draws
    one."""

    @property
    def _tapered(self) -> str:
        return "global_bandwidth" if self.shape.kind in DRAGONFLIES else "local_bandwidth"

    def network(self, taper: float) -> NetworkSettings:
        """The network with the bandwidth of its tapered links multiplied by `taper`."""
        keys = self.model_dump(include=set(NetworkSettings.model_fields))
        return NetworkSettings(**keys | {self._tapered: keys[self._tapered] * taper})

    @property
    def unread(self) -> dict[str, str]:
        """Keys that were changed and change nothing, and why."""
        found = dict.fromkeys(self.unused, f"it does nothing with {self.routing} on a {self.shape.kind}.")
        for key, field in Calibration.model_fields.items():
            if self.timings and key not in _READ_BY_THE_MODEL and getattr(self, key) != field.default:
                found[key] = "it is for mixes at the flit level, and the timings take their place."
        if not self.timings and self.overhead != OVERHEAD:
            found["overhead"] = "it describes measured timings, and the flit level has no software."
        return found

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        with at_key("topology"):
            check_size(self.shape)
        if not self.timings and self.shape.nodes < FEWEST_NODES:
            raise BadKeyError(("topology",), f"a mix of jobs needs {FEWEST_NODES} nodes or more. Choose a larger one.")
        if not self.timings and getattr(self, self._tapered) * min(self.tapers) < 0.01:
            raise BadKeyError(("tapers",), f"{min(self.tapers):g} of {self._tapered} is below 0.01. Raise one of them.")
        return self
