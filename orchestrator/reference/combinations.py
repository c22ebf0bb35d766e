"""The page of what combines with what, from the rules that the built-in stages and effects declare."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import policies
from orchestrator.output.markdown import code
from policies.registry import STAGES
from policies.rules import ROLE_RULES
from sim_engine.combinations.rules import (
    Caution,
    Conflicts,
    Names,
    Needs,
    OnlyEffects,
    Requirement,
    Rule,
    Trait,
    Unused,
    as_tuple,
)
from sim_engine.effects.registry import EFFECTS
from sweeps.report.table import to_markdown

_INTRODUCTION = """\
schedlab checks these rules before a run. A stage or effect that is not listed runs with every other one, on every
machine and workload. Values are checked too, so a run can still be refused for a number that is out of range, or for
a workflow's task that could never start."""
_MATRIX = """\
Each row is a stage or effect that `needs` the effect of a column, or `excludes` it. A star marks a rule that holds
only for some values of a key, or that another effect can meet instead. An empty cell means that the two combine."""
_WARNINGS = """\
These combinations can run, and may be the control of an experiment, so they only cause a warning. `simulate` and
`workflow` print it, a study's report repeats it, and `policy.warnings(workload, effects)` returns it. In a study, an
effect is unused only if no trial, baseline or agent uses it, and a setting that is unused at just one end of a range
is not named."""


def built_in(registry: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """The stages or presets that come with schedlab, sorted by name."""
    home = Path(policies.__file__).parent
    return [(name, item) for name, item in sorted(registry.items()) if Path(item.source).is_relative_to(home)]


def declared_rules() -> dict[str, tuple[Rule, ...]]:
    """The rules of each effect, of each built-in stage as `role=name`, and of each role as a whole."""
    stages = {f"{role}={kind.name}": kind.rules for role in STAGES for _, kind in built_in(STAGES[role])}
    return {name: kind.rules for name, kind in EFFECTS.items()} | stages | ROLE_RULES


def combinations_page() -> Iterator[str]:
    effects = [name for name in EFFECTS if any(_cell(rules, name) for rules in declared_rules().values())]
    cells = ((part, tuple(_cell(rules, name) for name in effects)) for part, rules in declared_rules().items())
    yield from (_INTRODUCTION, "## Stages and effects", _MATRIX, _table([*map(code, effects)], cells))
    for kind, verb in ((Needs, "Needs"), (Conflicts, "Cannot be used with")):
        yield from (f"## {kind.__name__}", _rule_table([verb, "Depending on", "Because"], kind, _requirement))
    yield from (
        "## Only with some effects",
        _rule_table(["Effects", "Depending on", "Because"], OnlyEffects, _requirement),
    )
    yield from ("## Warnings", _WARNINGS, _rule_table(["Warning", "Only with", "Not with"], Caution, _caution))
    yield from ("## Traits", "The tables above refer to some stages and effects by these traits.")
    yield _rule_table(["Trait"], Trait, lambda rule, _: (rule.name + (", with some settings" if rule.when else ""),))


def _table(header: list[str], rows: Iterable[tuple[str, tuple[str, ...]]]) -> str:
    """Parts with the same cells share a row, and empty rows are left out."""
    parts = defaultdict(list)
    for part, cells in rows:
        parts[cells].append(code(part))
    lines = ([", ".join(names), *cells] for cells, names in parts.items() if any(cells))
    return to_markdown(["Stage or effect", *header], lines)


def _rule_table(header: list[str], kind: type[Rule], cells: Callable[..., tuple[str, ...]]) -> str:
    rules = ((part, rule) for part, own in declared_rules().items() for rule in own if isinstance(rule, kind))
    return _table(header, ((part, cells(rule, part.partition("=")[0])) for part, rule in rules))


def _cell(rules: tuple[Rule, ...], effect: str) -> str:
    answers = {effect, *(rule.name for rule in EFFECTS[effect].rules if isinstance(rule, Trait))}
    for rule in rules:
        if isinstance(rule, OnlyEffects) and effect not in rule.names:
            return "excludes"
        if isinstance(rule, Needs | Conflicts) and answers & set(names := as_tuple(rule.names)):
            word = "needs" if isinstance(rule, Needs) else "excludes"
            return rf"{word}\*" if rule.key or (word == "needs" and len(names) > 1) else word
    return ""


def _listed(names: Names, word: str = "or") -> str:
    spelt = [name if " " in name else code(name) for name in as_tuple(names)]
    return f"{', '.join(spelt[:-1])} {word} {spelt[-1]}" if len(spelt) > 1 else "".join(spelt)


def _requirement(rule: Requirement, key: str) -> tuple[str, ...]:
    return _listed(rule.names), code(f"{key}.{rule.key}") if rule.key else "", rule.reason


def _caution(rule: Caution, key: str) -> tuple[str, ...]:
    text = rule.text.format(**dict.fromkeys((*STAGES, "found"), "…"), key=key)
    if isinstance(rule, Unused):
        text = f"{_listed(rule.keys) or 'It'} changes nothing, since {text}"
    return text, _listed(rule.given, "and"), _listed(rule.unless)
