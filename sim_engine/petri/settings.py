"""The keys of the cluster's net. Those under `power`, `failures` and `checkpoint` mean what they do in a replay."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from sim_engine.documents import BadKeyError, Number, Seconds, Section, Share, Watts, Whole, lower_case, validate
from sim_engine.errors import InputError, excerpt
from sim_engine.units import HOUR, MINUTE, parse_duration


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
    idle_watts: Watts = 0
    cap: Watts | None = None


class NetFailures(Section):
    node_mtbf: Seconds = Field(ge=1e-3, le=1e15)
    repair: Seconds = Field(default=HOUR, le=1e15)
    shape: Number = Field(default=1, ge=0.1, le=10)


class NetCheckpoint(Section):
    interval: Annotated[float | Literal["young", "daly"], BeforeValidator(_interval)] = "daly"
    cost: Seconds = Field(default=5 * MINUTE, ge=1e-3, le=1e15)
    restart: Seconds | None = Field(default=None, le=1e15)


class Methods(Section):
    capping: Annotated[Literal["block", "allocate", "dvfs"], lower_case] = "block"
    window: Whole = Field(default=10, ge=1, le=1000)
    patience: Seconds = HOUR
    frequency: Number = Field(default=1, ge=0.01, le=1)
    min_frequency: Number = Field(default=0.5, ge=0.01, le=1)
    levels: Whole = Field(default=6, ge=2, le=100)
    cpu_bound: Share = 1
    static_watts: Watts | None = None
    spread: Share = 0
    global_every: Whole = Field(default=1, ge=1)
    local_cost: Seconds = Field(default=30, le=1e15)
    local_restart: Seconds | None = Field(default=None, le=1e15)
    severe: Share = 0.15
    replicate: bool = False


class NetSettings(Section):
    power: NetPower | None = None
    failures: NetFailures | None = None
    checkpoint: NetCheckpoint | None = None
    petri: Methods = Methods()
    seed: Whole = Field(default=0, ge=0)
    max_events: Whole | None = Field(default=None, ge=1)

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
            for key in () if is_there else petri.model_fields_set.intersection(keys):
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
    """From dotted keys."""
    nested: dict[str, Any] = {}
    for dotted, value in keys.items():
        name, dot, key = str(dotted).lower().partition(".")
        if name in nested and not (dot and isinstance(nested[name], dict)):
            raise BadKeyError((name,), "it is set both whole and by its keys. Give it in one way.")
        nested[name] = nested.get(name, {}) | {key: value} if dot else value
    return validate(NetSettings, nested)
