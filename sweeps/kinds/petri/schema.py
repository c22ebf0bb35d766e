"""The keys of a study on the Petri net."""

from typing import Any, ClassVar

from sim_engine.base.documents import BadKeyError, Section
from sim_engine.base.overrides import prefixed
from sim_engine.effects.settings import Effects
from sim_engine.models.petri.metrics import NET_METRICS
from sim_engine.models.petri.settings import Methods, NetCheckpoint, NetFailures, NetPower, read_settings
from sweeps.kinds.model import ModelStudy
from sweeps.study.schema import Settings, WorkloadStudy

_EFFECTS: dict[str, type[Section]] = {"power": NetPower, "failures": NetFailures, "checkpoint": NetCheckpoint}
_SECTIONS = _EFFECTS | {"petri": Methods}


class PetriStudy(ModelStudy, WorkloadStudy):
    kind = "petri"
    defaults: ClassVar = {"baselines": ()}
    variable_keys = (*_EFFECTS, *(key for name, own in _SECTIONS.items() for key in prefixed(name, own.model_fields)))
    metrics = NET_METRICS
    headline = tuple(NET_METRICS)

    petri: Methods
    """Runs the study [on the Petri net](../models/petri-nets.md#studies-on-the-net) in place of the engine."""

    @classmethod
    def top_keys(cls) -> list[str]:
        return [key for key in super().top_keys() if key in _EFFECTS or key not in Effects.model_fields]

    @classmethod
    def why_not(cls, key: str) -> str:
        is_effect = key in Effects.model_fields
        return "the net has no such effect" if is_effect else "the net serves jobs first come, first served"

    def _as_in_a_file(self, fields: dict[str, Any]) -> dict[str, Any]:
        keys = super()._as_in_a_file(fields)
        return keys | {
            name: {key: value for key, value in keys[name].items() if key in section.model_fields}
            for name, section in _EFFECTS.items()
            if keys.get(name)
        }

    def own_settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        for name in _SECTIONS:
            if section := getattr(self.effects if name in _EFFECTS else self, name):
                settings |= prefixed(name, section.model_dump(exclude_defaults=True)) or {name: True}
        return settings

    def resolved(self, settings: Settings) -> Settings:
        net, found = read_settings(settings), dict[str, Any]()
        for name in _EFFECTS:
            if section := getattr(net, name):
                found |= prefixed(name, section.model_dump(exclude_none=True))
        return found | prefixed("petri", net.petri.model_dump(exclude_defaults=True))  # most apply to one method only

    def check_keys(self) -> None:
        for name, allowed in _EFFECTS.items():
            section = getattr(self.effects, name)
            if section and (keys := section.model_fields_set - allowed.model_fields.keys()):
                problem = f"the net takes only {', '.join(allowed.model_fields)} here. Drop it, or drop 'petri'."
                raise BadKeyError((name, min(keys)), problem)
        foreign: list[tuple[str | int, ...]] = [("replay", "overrun")] if self.replay.overrun else []
        foreign += [("periods", "start")] if self.periods.start != "empty" else []
        foreign += [("machine", key) for key in self.machine.model_dump(exclude_defaults=True) if key != "size"]
        for place, entry in enumerate(self.workloads):
            foreign += [("workloads", place, key) for key in ("workflow", "add") if getattr(entry, key)]
        if foreign:
            problem = "the net runs independent jobs, each up to its limit, on a count of nodes."
            raise BadKeyError(foreign[0], f"{problem} Drop it, or drop 'petri'.")
