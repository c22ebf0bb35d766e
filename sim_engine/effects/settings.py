"""The settings of all effects together, as a study file or `--set` gives them."""

import functools
import hashlib
import json
import math
import os
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from pydantic import ValidationInfo, field_validator
from pydantic.fields import FieldInfo

from sim_engine.base.documents import BadKeyError, Section, at_key, below_key, lower_case, validate
from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.files import DataFile, open_file
from sim_engine.base.overrides import override_sections, prefixed, split_keys
from sim_engine.base.units import parse_duration
from sim_engine.combinations.rules import Combination, Part
from sim_engine.core.state import Effect
from sim_engine.effects.admission import without_refused
from sim_engine.effects.kind import EffectKind, resolve
from sim_engine.effects.registry import DELAYS_BEFORE, EFFECTS, collect_metrics
from sim_engine.effects.section import ActiveEffects, EffectContext, EffectSection
from sim_engine.metrics.bounds import BoundFactors
from sim_engine.metrics.schedule import Refused
from sim_engine.workloads.workload import Workload


class Effects(Section):
    """The key `delays`, and one key for each effect in the registry. An effect is off unless its key is given."""

    delays: Annotated[Literal["stretch", "kill"], lower_case] = "stretch"
    """What [an effect's delay](../guide/effects.md) does to a job's limit: `stretch` lengthens it by as much, and
    `kill` cuts the job there."""

    if TYPE_CHECKING:  # the effects' fields are added below

        def __getattr__(self, name: str) -> Any: ...

    @field_validator("*", mode="before")
    @classmethod
    def _switch(cls, value: Any, info: ValidationInfo) -> Any:
        is_switch = isinstance(value, bool) and info.field_name in SECTIONS
        return ({} if value else None) if is_switch else value

    def _sections(self) -> Iterator[tuple[str, EffectSection]]:
        return ((name, section) for name, section in vars(self).items() if isinstance(section, EffectSection))

    def _active(self) -> ActiveEffects:
        return ActiveEffects(dict(self._sections()), self.delays == "kill")

    def __bool__(self) -> bool:
        return self.delays != "stretch" or any(self._sections())

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the effects that are on."""
        return tuple(name for name, _ in self._sections())

    @property
    def parts(self) -> list[Part]:
        """The effects that are on, with their rules, for the checker of combinations."""
        return [
            Part(name, None, EFFECTS[name].rules, vars(section), _defaults(type(section)))
            for name, section in self._sections()
        ]

    @property
    def draws(self) -> bool:
        """Whether any effect depends on the seed."""
        return any(section.draws for _, section in self._sections())

    def flat(self) -> dict[str, Any]:
        """Every setting of the effects that are on, under dotted keys."""
        settings: dict[str, Any] = {}
        for name, section in self._sections():
            settings |= prefixed(name, section.model_dump(mode="json"))
        return settings | ({"delays": self.delays} if self else {})

    def changed(self, changes: Mapping[str, Any]) -> "Effects":
        """A copy with dotted or nested keys changed. A key turns its effect on, and `NAME: false` turns one off."""
        return validate(Effects, override_sections(self.model_dump(), changes, SECTIONS))

    def overrun_option(self, overrun: bool | None) -> bool | None:
        """The option `overrun` to use. With `delays=kill`, time limits are enforced whatever the log suggests."""
        return False if overrun is None and self.delays == "kill" else overrun

    def settled(self, workload: Workload, overrun: bool | None = None) -> Self:
        """Check the effects against a workload, and fill in the settings that depend on it."""
        if self.delays == "kill" and (overrun or not any(self._sections())):
            problem = "'overrun' lets jobs pass their limits" if overrun else "no effect is on that could delay a job"
            raise BadKeyError(("delays",), f"it is kill, but {problem}. Drop one of the two.")
        others, combination, settled = self._active(), Combination(self.parts, workload), {}
        for name, section in self._sections():
            combination.check([combination.parts[name]])
            with below_key(name):
                settled[name] = section.settled(workload, others)
        return self.model_copy(update=settled)

    def notes(self, workload: Workload) -> list[str]:
        workload = self._active().enlarged(workload)
        return [note for _, section in self._sections() for note in section.notes(workload)]

    def admit(self, workload: Workload, seed: int) -> tuple[Workload, Refused | None]:
        """The jobs as they will run, and those that could never start."""
        workload = self._active().enlarged(workload)
        reasons = [section.refusals(workload, seed) for _, section in self._sections()]
        return without_refused(workload, {reason: bad for some in reasons for reason, bad in some.items()})

    def bound_factors(self, workload: Workload, seed: int) -> BoundFactors | None:
        """How far the effects together let a policy beat the lower bounds, or None if they only delay jobs."""
        others = self._active()
        factors = [item for _, section in self._sections() if (item := section.bound_factors(workload, seed, others))]
        return BoundFactors._make(map(math.prod, zip(*factors, strict=True))) if factors else None

    def build(self, workload: Workload, seed: int) -> dict[str, Effect]:
        """Fresh compiled effects for one run, by name and in the order in which they are called."""
        built: dict[str, Effect] = {}
        context = EffectContext(workload, seed, self._active(), built)
        shared = {key: make for name in self.names for key, make in EFFECTS[name].shared.items()}
        for name, make in shared.items():
            built[name] = resolve(make)(context)
        for name, section in self._sections():
            if build := EFFECTS[name].build:
                built[name] = resolve(build)(section, context)
        return built

    @staticmethod
    def file_keys() -> set[str]:
        return {f"{name}.{key}" for name, kind in SECTIONS.items() for key in kind.files}

    def pinned(self, folder: os.PathLike[str], as_given: Collection[str] = ()) -> tuple[Self, tuple[DataFile, ...]]:
        """Read the effects' files, and add a hash of each file's content to its name.

        Paths are relative to `folder`, except those of the keys in `as_given`.
        """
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
        """A hash of pinned settings, and of the columns that effects may read but the workload's digest omits."""
        settings = self.model_dump(mode="json", exclude_defaults=True)
        calendar = [workload.local_epoch] + ([] if workload.utc_offset is None else [workload.utc_offset])
        digest = hashlib.sha256(json.dumps([settings, *calendar], sort_keys=True).encode())
        read = {"job_id", *(column for kind in SECTIONS.values() for column in kind.columns)}
        for column in sorted(read & set(workload.jobs.column_names)):
            digest.update(repr((column, workload.jobs[column].to_pylist())).encode())
        return digest.hexdigest()


SECTIONS: dict[str, type[EffectSection]] = {}
"""The class of each effect's keys."""


def declare_keys() -> None:
    """Give `Effects` a field for each effect in the registry."""
    SECTIONS.clear()
    SECTIONS.update({name: resolve(kind.keys) for name, kind in EFFECTS.items()})
    fields = Effects.model_fields
    optional: dict[str, Any] = {name: keys | None for name, keys in SECTIONS.items()}
    declared = [(name, FieldInfo.from_annotated_attribute(kind, None)) for name, kind in optional.items()]
    declared.insert(list(SECTIONS).index(DELAYS_BEFORE), ("delays", fields["delays"]))
    fields.clear()
    fields.update(declared)
    Effects.model_rebuild(force=True)


declare_keys()


def register_effect(kind: EffectKind) -> None:
    """Add an effect from outside the registry's list. It is called after all others, and its metrics come last."""
    if kind.name in Effects.model_fields:
        raise InputError(f"the name '{kind.name}' is already a key of the effects; choose another.")
    collect_metrics([*EFFECTS.values(), kind])
    EFFECTS[kind.name] = kind
    declare_keys()


@functools.cache
def _defaults(section: type[EffectSection]) -> dict[str, Any]:
    return {key: None if field.is_required() else field.default for key, field in section.model_fields.items()}


def effect_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that belong to effects."""
    return split_keys(settings, Effects.model_fields)[0]


def duration_keys(effect: str) -> set[str]:
    """The keys of an effect whose values are seconds. An unknown effect has none."""

    def holds_seconds(kind: Any) -> bool:
        return getattr(kind, "func", None) is parse_duration or any(map(holds_seconds, get_args(kind)))

    fields = SECTIONS[effect].model_fields if effect in SECTIONS else {}
    return {key for key, field in fields.items() if any(map(holds_seconds, (field.annotation, *field.metadata)))}


def read_effects(settings: Effects | Mapping[str, Any]) -> Effects:
    if not isinstance(settings, Effects | Mapping):
        raise InputError(f"the effects are {excerpt(settings)}; give a mapping, as in {{'power.node_watts': 300}}.")
    return settings if isinstance(settings, Effects) else Effects().changed(settings)


def described_effects() -> dict[str, dict[str, Any]]:
    return {
        name: {
            "summary": (kind.__doc__ or "").partition("\n")[0],
            "parameters": {key: {"default": default} for key, default in _defaults(kind).items()},
        }
        for name, kind in SECTIONS.items()
    }
