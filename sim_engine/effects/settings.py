"""The settings of all effects together, as a study file or `--set` gives them."""

import functools
import hashlib
import itertools
import json
import math
import os
from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import ConfigDict, ValidationInfo, create_model, field_validator

from sim_engine.base.documents import BadKeyError, Section, at_key, below_key, lower_case, validate
from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.base.files import DataFile, open_file
from sim_engine.base.overrides import override_sections, prefixed, split_keys
from sim_engine.base.units import parse_duration
from sim_engine.combinations.rules import Combination, Part
from sim_engine.core.state import Effect
from sim_engine.effects.admission import without_refused
from sim_engine.effects.kind import resolve
from sim_engine.effects.registry import BUILT_IN_EFFECTS, DELAYS_BEFORE, EFFECTS, UNSWITCHED
from sim_engine.effects.section import ActiveEffects, DatedSection, EffectContext, EffectSection
from sim_engine.metrics.bounds import BoundFactors
from sim_engine.metrics.schedule import Refused
from sim_engine.programs.declarations import name_for
from sim_engine.workloads.workload import Workload

SECTIONS: dict[str, type[EffectSection]] = {name: resolve(kind.keys) for name, kind in BUILT_IN_EFFECTS.items()}
"""The class of each built-in effect's keys."""


def _built_in_keys() -> Any:
    fields: list[tuple[str, Any]] = [(name, (keys | None, None)) for name, keys in SECTIONS.items()]
    fields.insert(list(SECTIONS).index(DELAYS_BEFORE), ("delays", str))
    return create_model("BuiltInKeys", __base__=Section, **dict(fields))


class Effects(_built_in_keys()):  # type: ignore[misc]
    """The key `delays`, and one key for each effect. An effect is off unless its key is given.

    The keys of users' effects are extra fields that hold plain data, so they can be stored, read and sent to workers
    without the code. `changed` checks them against it.
    """

    model_config = ConfigDict(extra="allow")

    delays: Annotated[Literal["stretch", "kill"], lower_case] = "stretch"
    """What [an effect's delay](../guide/effects.md) does to a job's limit: `stretch` lengthens it by as much, and
    `kill` cuts the job there."""

    @field_validator("*", mode="before")
    @classmethod
    def _switch(cls, value: Any, info: ValidationInfo) -> Any:
        is_switch = isinstance(value, bool) and info.field_name in SECTIONS
        return ({} if value else None) if is_switch else value

    @property
    def own(self) -> dict[str, Any]:
        """The keys of users' effects, by name. One that is off has None."""
        return self.model_extra or {}

    def _keys_of(self, name: str) -> Any:
        return self.own[name] if name in self.own else getattr(self, name)

    def _sections(self) -> Iterator[tuple[str, EffectSection]]:
        for name in self.names:
            yield name, _own_section(name, self.own[name]) if name in self.own else getattr(self, name)

    def _with(self, sections: Mapping[str, EffectSection]) -> Self:
        own = {name: _plain(section) for name, section in sections.items() if name not in SECTIONS}
        return self.model_copy(update={**sections, **own})

    def _active(self) -> ActiveEffects:
        return ActiveEffects(dict(self._sections()), self.delays == "kill")

    def __bool__(self) -> bool:
        return self.delays != "stretch" or bool(self.names)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the effects that are on."""
        keys = vars(self) | (own := self.own)
        return tuple(name for name in (*SECTIONS, *sorted(own)) if keys[name] is not None)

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
        for name in self.names:
            keys = self._keys_of(name)
            settings |= prefixed(name, keys.model_dump(mode="json") if name in SECTIONS else keys) or {name: True}
        return settings | ({"delays": self.delays} if self else {})

    def changed(self, changes: Mapping[str, Any]) -> "Effects":
        """A copy with dotted or nested keys changed. A key turns its effect on, and `NAME: false` turns one off."""
        content = override_sections(self.model_dump(), changes, EFFECTS)
        for name in sorted(content.keys() - Effects.model_fields.keys()):
            _keys_class(name)
            keys: Any = {True: {}, False: None}[content[name]] if isinstance(content[name], bool) else content[name]
            content[name] = None if keys is None else _plain(_own_section(name, keys))
            UNSWITCHED.discard(name)
        return validate(Effects, content)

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
        own = [(name, metric.name) for name in self.names if name in self.own for metric in EFFECTS[name].metrics]
        for (name, metric), (other, same) in itertools.combinations(own, 2):
            if metric == same:
                raise BadKeyError((other,), f"it has the metric {metric}, as '{name}' does. Rename one of the two.")
        return self._with(settled)

    def open_ended(self) -> Self:
        """Settled effects for a replica. Their files must cover the real history, but a replica may drain later."""
        dated = {name: keys for name in SECTIONS if isinstance(keys := getattr(self, name), DatedSection)}
        return self._with({name: keys.open_ended() for name, keys in dated.items()}) if dated else self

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
                pinned = pinned._with({name: section})
        return pinned, tuple(found[digest] for digest in sorted(found))

    def digest(self, workload: Workload) -> str:
        """A hash of pinned settings, and of the columns that effects may read but the workload's digest omits."""
        settings = self.model_dump(mode="json", exclude_defaults=True)
        calendar = [workload.local_epoch] + ([] if workload.utc_offset is None else [workload.utc_offset])
        digest = hashlib.sha256(json.dumps([settings, *calendar], sort_keys=True).encode())
        kinds = [*SECTIONS.values(), *(_keys_class(name) for name in self.own if name in EFFECTS)]
        read = {"job_id", *(column for kind in kinds for column in kind.columns)}
        for column in sorted(read & set(workload.jobs.column_names)):
            digest.update(repr((column, workload.jobs[column].to_pylist())).encode())
        return digest.hexdigest()


def effect_names() -> list[str]:
    """The first parts of all the keys that belong to effects."""
    return [*Effects.model_fields, *(name for name in EFFECTS if name not in SECTIONS)]


def _keys_class(name: str) -> type[EffectSection]:
    if name not in EFFECTS:
        hint = suggest(name, effect_names())
        hint += "" if hint.startswith("Did you mean") else " For an effect of your own, load its file first."
        raise BadKeyError((name,), f"unknown key. {hint}")
    return resolve(EFFECTS[name].keys)


def _own_section(name: str, keys: Any) -> EffectSection:
    kind = _keys_class(name)
    with below_key(name):
        return validate(kind, keys)


def _plain(section: EffectSection) -> dict[str, Any]:
    """An infinite number becomes text, since pydantic would store it as null in a field that has no type."""
    return {key: str(value) if value in (math.inf, -math.inf) else value for key, value in section.model_dump().items()}


@functools.cache
def _defaults(section: type[EffectSection]) -> dict[str, Any]:
    return {key: None if field.is_required() else field.default for key, field in section.model_fields.items()}


def effect_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that belong to effects."""
    return split_keys(settings, effect_names())[0]


def duration_keys(effect: str) -> set[str]:
    """The keys of an effect whose values are seconds. An unknown effect has none."""

    def holds_seconds(kind: Any) -> bool:
        return getattr(kind, "func", None) is parse_duration or any(map(holds_seconds, get_args(kind)))

    fields = _keys_class(effect).model_fields if effect in EFFECTS else {}
    return {key for key, field in fields.items() if any(map(holds_seconds, (field.annotation, *field.metadata)))}


def read_effects(settings: Effects | Mapping[str, Any]) -> Effects:
    if isinstance(settings, Effects):
        return settings
    if not isinstance(settings, Mapping):
        items = settings if isinstance(settings, list | tuple) else [settings]
        given = [name_for(item, "an effect") for item in items]
        example: dict[str, Any] = {name: True for name in given if isinstance(name, str) and name in EFFECTS}
        example = example or {"power.node_watts": 300}
        raise InputError(f"the effects are {excerpt(settings)}; give a mapping, as in {example}.")
    named = {name_for(key, "an effect"): value for key, value in settings.items()}
    for key in filter(callable, named):
        raise InputError(f"{excerpt(key)} is not an effect. Declare it with @schedlab.effect, or give its name.")
    return Effects().changed({key: name_for(value, str(key)) for key, value in named.items()})


def described_effects() -> dict[str, dict[str, Any]]:
    return {
        name: {
            "summary": (kind.__doc__ or "").partition("\n")[0],
            "parameters": {key: {"default": default} for key, default in _defaults(kind).items()},
        }
        for name, kind in ((name, _keys_class(name)) for name in EFFECTS)
    }
