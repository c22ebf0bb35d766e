"""A policy's settings: choosing a stage for each role, checking the values of its parameters, and building it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from policies.orders.formula import formula_kind, looks_like_formula
from policies.parameters import SAME_ORDER
from policies.registry import ORACLE, ROLES, STAGES, Role, StageKind
from policies.rules import stage_parts
from policies.stages.function import FORMULA
from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.combinations.rules import Combination, Part
from sim_engine.core.state import Selector
from sim_engine.replay.initial_state import PolicyStages

WEIGHTS = "backfill.weights"
DEFAULT_STAGES = {"estimate": "limit", "order": "fcfs", "backfill": "easy"}  # other roles are absent unless chosen
RESTARTS = (
    "test runs assume that a job can be stopped and started again from the beginning without harm, and at no cost "
    "beyond the test unless machine.preemption.restart is set"
)
_USERS_ROLES = (Role.ESTIMATE, Role.ORDER, Role.BACKFILL, Role.PLACE)  # those that a user's function can fill


class StageSettings(NamedTuple):
    """Complete settings, which a `Simulation` accepts as its policy."""

    settings: Mapping[str, Any]
    selector: Selector | None = None  # takes the place of the backfill stage, and serves for one run

    @property
    def parts(self) -> list[Part]:
        """The stages with their rules, for the checker of combinations."""
        parts = stage_parts(self.settings)
        return [part for part in parts if not part.key.startswith(Role.BACKFILL)] if self.selector else parts

    def build(self) -> PolicyStages:
        """Build fresh stages for one run."""
        stages: dict[str, Any] = {Role.BACKFILL: self.selector} if self.selector else {}
        for role in ROLES:
            if role in self.settings and role not in stages:
                stages[role] = self._build(role, role)
        return PolicyStages(**stages)

    def _build(self, key: str, role: str) -> Any:
        kind = _kind(key, role, self.settings[key], self.settings)
        values, listeners = {}, ()
        for parameter in kind.parameters:
            inner = f"{key}.{parameter.name}"
            value = self.settings[inner]
            if parameter.kind in ROLES:
                is_same_order = parameter.kind == Role.ORDER and value == SAME_ORDER
                value = None if is_same_order else self._build(inner, parameter.kind)
                listeners += value._listeners if value else ()
            values[parameter.name] = value
        stage: Any = kind.build(**values)
        if listeners:
            stage._listeners += listeners
        return stage


def complete_settings(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Check flat changes to the policy `easy`, and return every stage's name and every parameter's value."""
    given = DEFAULT_STAGES | dict(changes)
    if correction := _kind(Role.ESTIMATE, Role.ESTIMATE, given[Role.ESTIMATE], given).needed_stage(Role.CORRECT):
        given.setdefault(Role.CORRECT, correction)
    complete: dict[str, Any] = {}
    for role in ROLES:
        if role in given:
            _resolve(role, role, given[role], given, complete)
    if unknown := given.keys() - complete.keys():
        raise InputError(_unknown_key(min(unknown), complete))
    Combination(stage_parts(complete)).check()
    return complete


def knows_the_future(settings: Mapping[str, Any]) -> bool:
    """Whether any stage is an oracle."""
    return any(
        isinstance(name, str) and name.partition("-")[0] == ORACLE for key, name in settings.items() if key != WEIGHTS
    )


def assumptions(settings: Mapping[str, Any]) -> list[str]:
    """What a policy takes for granted about jobs, as clauses that are shown wherever its results are.

    Args:
        settings: A policy's settings under dotted keys, also those of a stored study.

    Example:
        >>> len(assumptions({"order": "sjf"})), len(assumptions({"test_runs": "short"}))
        (0, 1)
    """
    return [RESTARTS] if settings.get(Role.TEST_RUNS) else []


def _kind(key: str, role: str, name: Any, given: Mapping[str, Any]) -> StageKind:
    if isinstance(name, str) and name.lower() in STAGES[role]:
        return STAGES[role][name.lower()]
    if role == Role.ORDER and isinstance(name, str) and looks_like_formula(name):
        try:
            return formula_kind(
                name, frozenset(other[len(key) + 1 :] for other in given if other.startswith(f"{key}."))
            )
        except InputError as error:
            raise InputError(f"{key}: {error}") from None
    own = " For one of your own, name its file in 'plugins' or --plugin." if role in _USERS_ROLES else ""
    raise InputError(f"{key}: there is no {role} {excerpt(name)}. {suggest(name, STAGES[role])}{own}")


def _resolve(key: str, role: str, name: Any, given: Mapping[str, Any], complete: dict[str, Any]) -> None:
    """Add the stage at `key` and its parameters to `complete`. A parameter may itself be a stage."""
    kind = _kind(key, role, name, given)
    complete[key] = kind.name
    for parameter in kind.parameters:
        inner = f"{key}.{parameter.name}"
        value = given.get(inner, parameter.default)
        if value is None:
            hint = f", or if '{parameter.name}' is misspelt: {kind.summary}" if kind.source == FORMULA else "."
            raise InputError(f"{inner} has no value, and {excerpt(kind.name)} needs one. Set it{hint}")
        if parameter.kind not in ROLES:
            complete[inner] = value if value is parameter.default else parameter.check(inner, value)
        elif parameter.kind == Role.ORDER and value == SAME_ORDER:
            complete[inner] = value
        else:
            _resolve(inner, parameter.kind, value, given, complete)


def _unknown_key(key: str, complete: Mapping[str, Any]) -> str:
    owner, _, parameter = key.rpartition(".")
    if owner not in complete:
        return f"a policy has no setting {excerpt(key)}. {suggest(key, dict.fromkeys([*complete, *ROLES]))}"
    known = [other.rpartition(".")[2] for other in complete if other.rpartition(".")[0] == owner]
    hint = suggest(parameter, known) if known else "It takes none."
    return f"{key}: {owner} {excerpt(complete[owner])} has no parameter {excerpt(parameter)}. {hint}"
