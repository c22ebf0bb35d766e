"""A policy's settings as parts for the checker of combinations, and the rules that several stages share."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from policies.registry import ROLES, STAGES, Role
from sim_engine.combinations.features import MAINTENANCE, NODE_PLAN, NODE_TYPES, RESERVATIONS, SHARED_NODES
from sim_engine.combinations.rules import Caution, Combination, Conflicts, Part, Rule, Trait, Unused
from sim_engine.workloads.workload import Workload

if TYPE_CHECKING:
    from sim_engine.effects.settings import Effects

ROLE_RULES: dict[str, tuple[Rule, ...]] = {
    Role.ESTIMATE: (
        Unused(
            "neither order={order} nor backfill={backfill} reads it",
            given=("an order independent of estimates", "backfilling independent of estimates"),
            unless=(
                "estimate=limit",
                "planning with estimates",
                MAINTENANCE,
                RESERVATIONS,
                "place",
                "resize",
                "migrate",
            ),
        ),
    ),
    Role.CORRECT: (
        Unused(  # after an interruption or a checkpoint, a job has an estimate below its limit
            "the estimate is the limit",
            given="estimate=limit",
            unless=("interruptions of jobs", "periodic checkpoints"),
            when=lambda own, _: own.values.get("reschedule", True),
        ),
    ),
}
"""The rules that hold for whichever stage fills a role, including users' stages."""

# The second trait is the stronger. An order may read no estimate and still change with time, and then the pass that
# follows an outlived estimate can find the queue in another order.
INDEPENDENT_ORDER = (Trait("ranking without estimates"), Trait("an order independent of estimates"))
PREEMPTS = (Conflicts("midplanes", "it chooses victims by size, not by their boxes"), Trait("interruptions of jobs"))
MOVES_PROCESSORS = Conflicts(
    NODE_PLAN, "it moves processors between running jobs by count, and cannot tell which nodes they are on"
)
OBSERVER_TRAITS = ("a reaction to alarms", "a reader of power profiles")  # of an agent with the observation `effects`


def combination_of(settings: Mapping[str, Any], workload: Workload, effects: "Effects") -> Combination:
    """A policy's complete settings in one run. For an agent in training, they also have the key `observation`."""
    parts = [*effects.parts, *stage_parts(settings)]
    if settings.get("observation") == "effects":
        parts.append(Part("observation", "effects", [*map(Trait, OBSERVER_TRAITS)], {}, {}))
    return Combination(parts, workload)


def stage_parts(settings: Mapping[str, Any]) -> list[Part]:
    """One part for each stage in a policy's complete settings, including the stages that are parameters of others."""
    return [part for role in ROLES if role in settings for part in _parts(settings, role, role)]


def _parts(settings: Mapping[str, Any], key: str, role: str) -> Iterator[Part]:
    kind = STAGES[role].get(settings[key])  # there is none for a formula
    parameters = kind.parameters if kind else ()
    values = {parameter.name: settings[f"{key}.{parameter.name}"] for parameter in parameters}
    rules = (*(kind.rules if kind else ()), *ROLE_RULES.get(key, ()))
    yield Part(key, settings[key], rules, values, {parameter.name: parameter.default for parameter in parameters})
    for parameter in parameters:
        if parameter.kind in STAGES:
            yield from _parts(settings, f"{key}.{parameter.name}", parameter.kind)


def unused_at_zero(weight: str, *keys: str) -> Unused:
    """The rule that these parameters matter only if the parameter `weight` is not 0."""
    return Unused(f"{{key}}.{weight} is 0", keys=keys, when=lambda own, _: not own[weight])


def looks_ahead(*, sees_machine: bool = False) -> Caution:
    """The rule of a selector that simulates the future without effects.

    With `sees_machine`, its plans do use each job's true earliest start.
    """

    def left_out(_: Part, run: Combination) -> str:
        effects = (part for part in run.parts.values() if part.stage is None)
        names = [part.key for part in effects if not run.has_trait(part, "no effect on run times")]
        if not sees_machine:
            names += filter(run.find, ("a power cap", MAINTENANCE, RESERVATIONS, NODE_TYPES, SHARED_NODES))
        return ", ".join(names)

    return Caution("backfill={backfill} looks ahead without {found}; its real starts obey all rules", when=left_out)
