"""The keys of the cluster's net. Those under `power`, `failures` and `checkpoint` mean what they do in a replay."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from sim_engine.base.documents import BadKeyError, Number, Seconds, Section, Share, Watts, Whole, lower_case, validate
from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.overrides import override_sections, top_key
from sim_engine.base.units import HOUR, MINUTE, parse_duration

_SECTIONS = ("power", "failures", "checkpoint", "petri")


def _interval(value: Any) -> Any:
    if str(value).lower() in ("young", "daly"):
        return value.lower()
    try:
        if 1e-3 <= (seconds := parse_duration(value)) <= 1e15:
            return seconds
    except InputError:
        pass
    raise ValueError(f"it is {excerpt(value)}. Give young, daly or a duration above 0, such as 1h.")


class NetPower(Section):
    node_watts: Watts
    """Watts of a busy node at full frequency."""
    idle_watts: Watts = 0
    """Watts of a node that is idle or down."""
    cap: Watts | None = None
    """Watts that the machine may draw. If absent, there is no cap."""


class NetFailures(Section):
    node_mtbf: Seconds = Field(ge=1e-3, le=1e15)
    """A node's mean time between failures."""
    repair: Seconds = Field(default=HOUR, le=1e15)
    """How long a failed node is down."""
    shape: Number = Field(default=1, ge=0.1, le=10)
    """The shape of the Weibull distribution of a node's lifetimes; 1 is exponential."""


class NetCheckpoint(Section):
    interval: Annotated[float | Literal["young", "daly"], BeforeValidator(_interval)] = "daly"
    """Work between two checkpoints, or the rule that gives it."""
    cost: Seconds = Field(default=5 * MINUTE, ge=1e-3, le=1e15)
    """Time to write a global checkpoint."""
    restart: Seconds | None = Field(default=None, le=1e15)
    """Time to restart from a global checkpoint. If absent, `cost`."""


class Methods(Section):
    capping: Annotated[Literal["block", "allocate", "dvfs"], lower_case] = "block"
    """How `power.cap` is kept. `block`: the first job waits for power. `allocate`: it lets others pass. `dvfs`: all
    jobs run at the highest frequency that keeps the cap."""
    window: Whole = Field(default=10, ge=1, le=1000)
    """Under `allocate`, how many jobs that wait only for power may be overtaken at a time."""
    patience: Seconds = HOUR
    """Under `allocate`, how long a job that waits for power may be overtaken. This happens once per job."""
    frequency: Number = Field(default=1, ge=0.01, le=1)
    """The nodes' frequency, as a share of the full one. Under `dvfs` it is the highest."""
    min_frequency: Number = Field(default=0.5, ge=0.01, le=1)
    """The lowest frequency of `dvfs`."""
    levels: Whole = Field(default=6, ge=2, le=100)
    """How many evenly spaced frequencies `dvfs` has."""
    cpu_bound: Share = 1
    """The share of a job's time that stretches as the frequency falls."""
    static_watts: Watts | None = None
    """Watts that a busy node draws at any frequency. If absent, `power.idle_watts`."""
    spread: Share = 0
    """A busy node's power above `static_watts` varies between jobs, uniformly by up to this share."""
    global_every: Whole = Field(default=1, ge=1, le=10**15)
    """One checkpoint in so many is global, at `checkpoint.cost`, and the others are local."""
    local_cost: Seconds = Field(default=30, le=1e15)
    """Time to write a local checkpoint."""
    local_restart: Seconds | None = Field(default=None, le=1e15)
    """Time to restart from a local checkpoint. If absent, `local_cost`."""
    severe: Share = 0.15
    """The share of failures that lose the local checkpoints."""
    replicate: bool = False
    """Whether jobs take twice the nodes, and stop only when both of a pair have failed."""


class NetSettings(Section):
    power: NetPower | None = None
    """The nodes' power and its cap. If absent, the net measures no power."""
    failures: NetFailures | None = None
    """How nodes fail. If absent, none does."""
    checkpoint: NetCheckpoint | None = None
    """How jobs save their work. If absent, a job that fails starts over."""
    petri: Methods = Methods()
    """The keys that a replay does not have."""
    seed: Whole = Field(default=0, ge=0)
    """The seed of the failures and of the jobs' power."""
    max_events: Whole | None = Field(default=None, ge=1)
    """Firings after which the run stops and names an unfinished job. If absent, a million and 200 per job."""

    @property
    def static_watts(self) -> float:
        """What a busy node draws at any frequency."""
        idle = self.power.idle_watts if self.power else 0
        return idle if self.petri.static_watts is None else self.petri.static_watts

    def restart(self, is_local: bool) -> float:
        """Reading a checkpoint takes as long as writing it, unless a key says otherwise."""
        if not self.checkpoint:
            return 0
        given = self.petri.local_restart if is_local else self.checkpoint.restart
        return (self.petri.local_cost if is_local else self.checkpoint.cost) if given is None else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        petri, power = self.petri, self.power
        needs = {
            "power.node_watts": (power, ("static_watts", "spread")),
            "power.cap": (power and power.cap is not None, ("capping",)),
            "petri.capping=allocate": (petri.capping == "allocate", ("window", "patience")),
            "petri.capping=dvfs": (petri.capping == "dvfs", ("min_frequency", "levels")),
            "checkpoint.cost": (self.checkpoint, ("global_every",)),
            "petri.global_every above 1": (petri.global_every > 1, ("local_cost", "local_restart", "severe")),
        }
        for needed, (is_there, keys) in needs.items():
            if not is_there and (key := min(petri.model_fields_set.intersection(keys), default=None)):
                raise BadKeyError(("petri", key), f"it does nothing without {needed}. Set that too, or drop it.")
        if power and not power.idle_watts <= self.static_watts <= power.node_watts:
            where = ("power", "idle_watts") if petri.static_watts is None else ("petri", "static_watts")
            problem = f"it is {self.static_watts:g}, and idle_watts <= static_watts <= node_watts must hold."
            raise BadKeyError(where, problem)
        if petri.capping == "dvfs" and petri.min_frequency >= petri.frequency:
            raise BadKeyError(("petri", "min_frequency"), f"it must be below petri.frequency, {petri.frequency:g}.")
        if self.checkpoint and isinstance(self.checkpoint.interval, str) and not self.failures:
            problem = f"{self.checkpoint.interval} needs failures.node_mtbf. Set that, or give a duration."
            raise BadKeyError(("checkpoint", "interval"), problem)
        return self


def read_settings(keys: Mapping[str, Any]) -> NetSettings:
    """Check dotted or nested keys. As with an effect, `true` gives a section its defaults and `false` turns it off."""
    by_keys = {top_key(key) for key in keys if "." in str(key)}
    for name, value in keys.items():
        if str(name).lower() in by_keys and not (value is True or isinstance(value, Mapping)):
            raise BadKeyError((top_key(name),), "it is set both whole and by its keys. Give it in one way.")
    return validate(NetSettings, override_sections({}, keys, _SECTIONS))
