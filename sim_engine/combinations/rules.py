"""The rules that a stage or an effect declares about itself, and the one checker that reads them before a run.

A rule refers to the rest of the run by name:

- an effect that is on, as `power`;
- a stage, as `backfill=catbatch`, or any stage in a role, as `resize`;
- a trait that some part declares, or a feature of the machine or workload (see `features.py`). These are phrases of
  several words, such as `a power cap`, so that they read well in a message and never clash with the other names.

In the text of a rule, `{key}` stands for the part's key in the settings, and `{order}` or any other role for the name
of the stage in that role.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sim_engine.base.documents import BadKeyError
from sim_engine.base.errors import InputError
from sim_engine.combinations.features import FEATURES
from sim_engine.workloads.workload import Workload

Names = str | tuple[str, ...]


@dataclass(frozen=True)
class Rule:
    """With `when`, a rule applies only if that function of the part and the whole combination returns a true value."""

    when: "Callable[[Part, Combination], Any] | None" = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Trait(Rule):
    """A property of the part, by which other parts' rules can refer to it."""

    name: str


@dataclass(frozen=True)
class Requirement(Rule):
    """A rule whose violation refuses the run. `reason` completes the clause "because ...".

    With `key`, the rule concerns one of the part's own keys, which the message then names. Unless `when` says
    otherwise, such a rule applies only if that key differs from its default.
    """

    names: Names
    reason: str
    remedy: str = "Remove one of them."
    key: str = ""


class Needs(Requirement):
    """The part cannot run unless at least one of `names` is present."""


class Conflicts(Requirement):
    """The part cannot run if any of `names` is present."""


class OnlyEffects(Requirement):
    """The part cannot run with any effect other than `names`, which includes all users' effects."""


@dataclass(frozen=True)
class Caution(Rule):
    """A warning about a combination that can run, and may be the control of an experiment.

    It is given if all the names in `given` are present and none of those in `unless`. In its text, `{found}` stands
    for the value that `when` returned.
    """

    text: str
    given: Names = ()
    unless: Names = ()


@dataclass(frozen=True)
class Unused(Caution):
    """A warning that the part, or each of its `keys` that is set, "changes nothing, since" `text`."""

    keys: Names = ()


def as_tuple(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names


@dataclass
class Part:
    """A stage or an effect with its settings in one run. `part["depth"]` is the value of one of them."""

    key: str  # in the settings: an effect's name, a role, or a parameter that holds a stage, as `backfill.order`
    stage: str | None  # the name of the stage, or None for an effect
    rules: Sequence[Rule]
    values: Mapping[str, Any]
    defaults: Mapping[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    def is_changed(self, key: str) -> bool:
        return bool(self.values.get(key) != self.defaults.get(key))

    @property
    def label(self) -> str:
        return describe(self.key) if self.stage is None else f"{self.key}={self.stage}"


class Remark(NamedTuple):
    """A warning about one combination."""

    text: str
    unused_key: str | None = None  # a key without which the schedule would be the same


def describe(name: str) -> str:
    """A name that a part needs, as a message spells it."""
    return name if " " in name or "=" in name else f"the effect '{name}'"


def _setting(key: str, value: Any) -> str:
    return f"{key}={value:g}" if isinstance(value, float) else f"{key}={str(value).lower()}"


class Combination:
    """The parts of one run on one workload. A policy alone has no workload, and effects alone have no stages."""

    def __init__(self, parts: Iterable[Part], workload: Workload | None = None) -> None:
        self.parts = {part.key: part for part in parts}
        self._workload = workload

    @property
    def workload(self) -> Workload:
        assert self._workload is not None
        return self._workload

    def has_trait(self, part: Part, name: str) -> bool:
        return any(isinstance(rule, Trait) and rule.name == name and self._applies(rule, part) for rule in part.rules)

    def find(self, name: str) -> str | None:
        """The label of what answers to this name, if anything does. A stage inside another stage does not count."""
        if name in FEATURES:
            return name if self._workload is not None and FEATURES[name](self._workload) else None
        if " " in name:
            outer = (part for part in self.parts.values() if "." not in part.key)
            return next((part.label for part in outer if self.has_trait(part, name)), None)
        key, _, stage = name.partition("=")
        part = self.parts.get(key)
        return part.label if part and stage in ("", part.stage) else None

    def check(self, parts: Iterable[Part] | None = None) -> None:
        """Refuse the run at the first violated rule of these parts, or of all parts."""
        for part in self.parts.values() if parts is None else parts:
            for rule in part.rules:
                if isinstance(rule, Requirement) and (problem := self._problem(rule)) and self._applies(rule, part):
                    raise self._refusal(part, rule, problem)

    def remarks(self, *, of_effects: bool) -> list[Remark]:
        """The warnings that the effects declare, or else those that the stages declare."""
        parts = (part for part in self.parts.values() if (part.stage is None) == of_effects)
        cautions = ((part, rule) for part in parts for rule in part.rules if isinstance(rule, Caution))
        return list(dict.fromkeys(remark for part, rule in cautions for remark in self._remarks(part, rule)))

    def _applies(self, rule: Rule, part: Part) -> Any:
        if rule.when:
            return rule.when(part, self)
        return part.is_changed(rule.key) if isinstance(rule, Requirement) and rule.key else True

    def _is_known(self, name: str) -> bool:
        """Whether the absence of this name is final, and not due to a policy or workload that is still to come."""
        return any(part.stage for part in self.parts.values()) if "=" in name else self._workload is not None

    def _problem(self, rule: Requirement) -> str | None:
        names = as_tuple(rule.names)
        if isinstance(rule, OnlyEffects):
            names = tuple(key for key, part in self.parts.items() if part.stage is None and key not in names)
        found = next(filter(None, map(self.find, names)), None)
        if isinstance(rule, Conflicts | OnlyEffects):
            return found and f"cannot be used with {found}"
        if found or not all(map(self._is_known, names)):
            return None
        lack = f", which {self.workload.name} lacks" if names[0] in FEATURES else ""
        return f"needs {' or '.join(map(describe, names))}{lack}"

    def _refusal(self, part: Part, rule: Requirement, problem: str) -> InputError:
        message = f"{problem}, {self._fill(f'because {rule.reason}. {rule.remedy}', part)}"
        if part.stage is None:
            return BadKeyError((part.key, rule.key) if rule.key else (part.key,), f"it {message}")
        setting = f" with {_setting(f'{part.key}.{rule.key}', part[rule.key])}" if rule.key else ""
        return InputError(f"{part.label}{setting} {message}")

    def _remarks(self, part: Part, rule: Caution) -> Iterator[Remark]:
        if not all(map(self.find, as_tuple(rule.given))) or any(map(self.find, as_tuple(rule.unless))):
            return
        if not (found := self._applies(rule, part)):
            return
        text = self._fill(rule.text, part, found)
        if not isinstance(rule, Unused):
            yield Remark(text)
        elif not rule.keys:
            yield Remark(f"{part.key}={part.stage or 'true'} changes nothing, since {text}", part.key)
        else:
            for key in filter(part.is_changed, as_tuple(rule.keys)):
                dotted = f"{part.key}.{key}"
                yield Remark(f"{_setting(dotted, part[key])} changes nothing, since {text}", dotted)

    def _fill(self, text: str, part: Part, found: Any = None) -> str:
        stages = {"backfill": "agent"} | {key: other.stage for key, other in self.parts.items()}  # as in training
        return text.format(**stages, key=part.key, found=found)
