"""Which effects a run has, and their settings. docs/effects.md leads to each."""

import hashlib
import json
import os
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from pydantic import ValidationInfo, field_validator

from sim_engine.base.documents import BadKeyError, Section, at_key, below_key, lower_case, validate
from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.files import DataFile, open_file
from sim_engine.base.units import parse_duration
from sim_engine.effects.admission import without_refused
from sim_engine.effects.contention.settings import Contention
from sim_engine.effects.energy.power import Power
from sim_engine.effects.energy.rates import Carbon, Price
from sim_engine.effects.interference.settings import Interference
from sim_engine.effects.malleability.settings import Malleability
from sim_engine.effects.midplanes.settings import Midplanes
from sim_engine.effects.resilience.settings import Alarms, Checkpoint, Corruption, Failures, Io, Replication
from sim_engine.effects.section import EffectSection
from sim_engine.workloads.workload import Workload

if TYPE_CHECKING:
    from sim_engine.core.state import Effect
    from sim_engine.metrics.bounds import Leeway
    from sim_engine.metrics.schedule import Refused


class Effects(Section):
    """One key per effect, which is off unless it is given. At an event, effects are called in this order."""

    contention: Contention | None = None  # first, so that nothing takes the processors that a partner inherits
    malleability: Malleability | None = None
    midplanes: Midplanes | None = None
    interference: Interference | None = None
    failures: Failures | None = None
    alarms: Alarms | None = None
    checkpoint: Checkpoint | None = None
    replication: Replication | None = None
    corruption: Corruption | None = None
    io: Io | None = None
    delays: Annotated[Literal["stretch", "kill"], lower_case] = "stretch"
    """What [an effect's delay](../effects.md) does to a job's limit: `stretch` lengthens it by as much, and `kill` cuts
    the job there."""
    power: Power | None = None
    price: Price | None = None
    carbon: Carbon | None = None

    @field_validator("*", mode="before")
    @classmethod
    def _switch(cls, value: Any, info: ValidationInfo) -> Any:
        is_switch = isinstance(value, bool) and info.field_name in _KINDS
        return ({} if value else None) if is_switch else value

    def _sections(self) -> Iterator[tuple[str, EffectSection]]:
        return ((name, section) for name in _KINDS if (section := getattr(self, name)) is not None)

    def __bool__(self) -> bool:
        return self.delays != "stretch" or any(self._sections())

    @property
    def names(self) -> tuple[str, ...]:
        """Of the effects that are on."""
        return tuple(name for name, _ in self._sections())

    def flat(self) -> dict[str, Any]:
        """Every setting of the effects that are on, under dotted keys."""
        settings = {
            f"{name}.{key}": value
            for name, section in self._sections()
            for key, value in section.model_dump(mode="json").items()
        }
        return settings | ({"delays": self.delays} if self else {})

    def changed(self, changes: Mapping[str, Any]) -> "Effects":
        """With dotted or nested keys set anew. A key turns its effect on, and `NAME: false` turns one off."""
        content = self.model_dump(include=set(Effects.model_fields))
        # Whole effects first, then single keys, and last those that turn an effect off
        for dotted, value in sorted(changes.items(), key=lambda item: "." in str(item[0]) or 2 * (item[1] is False)):
            name, dot, key = str(dotted).lower().partition(".")
            if dot or isinstance(value, Mapping) or value is True:
                given = {key: value} if dot else {} if value is True else {str(k).lower(): v for k, v in value.items()}
                value = (content[name] if isinstance(content.get(name), dict) else {}) | given
            content[name] = value
        return validate(Effects, content)

    def rule_on_overruns(self, overrun: bool | None) -> bool | None:
        """To kill delayed jobs is to enforce limits, whatever the log suggests."""
        return False if overrun is None and self.delays == "kill" else overrun

    def settled(self, workload: Workload, overrun: bool | None = None) -> Self:
        """Checked against a workload, and with all that depends on it filled in."""
        if self.delays == "kill" and (overrun or not any(self._sections())):
            problem = "'overrun' lets jobs pass their limits" if overrun else "no effect is on that could delay a job"
            raise BadKeyError(("delays",), f"it is kill, but {problem}. Drop one of the two.")
        settled = self
        for name, section in self._sections():
            with below_key(name):
                settled = settled.model_copy(update={name: section.settled(workload, settled)})
        return settled

    def enlarged(self, workload: Workload) -> Workload:
        """With the jobs' replicas, and in whole boxes."""
        workload = self.replication.replicated(workload) if self.replication else workload
        return self.midplanes.rounded(workload) if self.midplanes else workload

    def notes(self, workload: Workload) -> list[str]:
        workload = self.enlarged(workload)
        return [note for _, section in self._sections() for note in section.notes(workload)]

    def admit(self, workload: Workload, seed: int) -> "tuple[Workload, Refused | None]":
        """The jobs as they will run, and those that never could."""
        workload = self.enlarged(workload)
        reasons = [section.refusals(workload, seed) for _, section in self._sections()]
        return without_refused(workload, {reason: bad for some in reasons for reason, bad in some.items()})

    def leeway(self, workload: Workload, seed: int) -> "Leeway | None":
        """How far a policy may now beat the lower bounds of rigid jobs that run alone, if at all."""
        if not (self.contention or self.malleability or self.interference):
            return None
        from sim_engine.effects.leeway import leeway

        return leeway(workload, self, seed)

    def build(self, workload: Workload, seed: int) -> "dict[str, Effect]":
        wanted = [section.foundations(workload, seed, self) for _, section in self._sections()]
        built = {name: make() for name, make in dict(item for some in wanted for item in some.items()).items()}
        for name, section in self._sections():
            if effect := section.build(workload, seed, self, built):
                built[name] = effect
        return built

    @staticmethod
    def file_keys() -> set[str]:
        return {f"{name}.{key}" for name, kind in _KINDS.items() for key in kind.files}

    def pinned(self, folder: os.PathLike[str], as_given: Collection[str] = ()) -> tuple[Self, tuple[DataFile, ...]]:
        """Read the files and add their digests to their names. Paths count from `folder`, but for keys `as_given`."""
        pinned, found = self, {}
        for name, section in self._sections():
            for key in (key for key in section.files if getattr(section, key)):
                with at_key(name, key):
                    file = open_file(getattr(section, key), "" if {name, f"{name}.{key}"} & {*as_given} else folder)
                found[file.digest] = file
                section = section.model_copy(update={key: file.reference(getattr(section, key))})
                pinned = pinned.model_copy(update={name: section})
        return pinned, tuple(found[digest] for digest in sorted(found))

    def digest(self, workload: Workload) -> str:
        """A hash of pinned settings, and of what any effect may read of a workload beyond its own digest."""
        settings = self.model_dump(mode="json", include=set(Effects.model_fields), exclude_defaults=True)
        calendar = [workload.local_epoch] + ([] if workload.utc_offset is None else [workload.utc_offset])
        digest = hashlib.sha256(json.dumps([settings, *calendar], sort_keys=True).encode())
        read = {"job_id", *(column for kind in _KINDS.values() for column in kind.columns)}
        for column in sorted(read & set(workload.jobs.column_names)):
            digest.update(repr((column, workload.jobs[column].to_pylist())).encode())
        return digest.hexdigest()


_KINDS = {name: get_args(field.annotation)[0] for name, field in Effects.model_fields.items() if name != "delays"}


def effect_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of some settings that belong to effects."""
    return {key: value for key, value in settings.items() if key.partition(".")[0].lower() in Effects.model_fields}


def duration_keys(effect: str) -> set[str]:
    """Those of an effect's keys whose numbers are seconds; none if there is no such effect."""

    def holds_seconds(kind: Any) -> bool:
        return getattr(kind, "func", None) is parse_duration or any(map(holds_seconds, get_args(kind)))

    fields = _KINDS[effect].model_fields if effect in _KINDS else {}
    return {key for key, field in fields.items() if any(map(holds_seconds, (field.annotation, *field.metadata)))}


def read_effects(settings: Effects | Mapping[str, Any]) -> Effects:
    if not isinstance(settings, Effects | Mapping):
        raise InputError(
            f"the effects are {excerpt(settings)}; give keys with values, as in {{'power.node_watts': 300}}."
        )
    return settings if isinstance(settings, Effects) else Effects().changed(settings)


def described_effects() -> dict[str, dict[str, Any]]:
    return {
        name: {
            "summary": (kind.__doc__ or "").partition("\n")[0],
            "parameters": {
                key: {"default": None if field.is_required() else field.default}
                for key, field in kind.model_fields.items()
            },
        }
        for name, kind in _KINDS.items()
    }
