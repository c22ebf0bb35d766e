"""How many processors moldable tasks get. All but `balanced` look at nothing but the task's own speed-up."""

import math
from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field

from policies.registry import Role, register_stage
from policies.workflows.modes import Choice, Modes, capacities
from policies.workflows.task_order import NEEDS_WORKFLOWS, submissions
from sim_engine.base.documents import Number
from sim_engine.combinations.features import MOLDABLE_TASKS, feature
from sim_engine.combinations.rules import Conflicts, Needs
from sim_engine.core.state import Allocator
from sim_engine.native import Floats, Ints
from sim_engine.workflows.paths import edges_in
from sim_engine.workflows.speedup import Curves, first_where, pool_laws
from sim_engine.workloads.workload import Workload

_AMDAHL = (1 + math.sqrt(2) + math.sqrt(2 * math.sqrt(2) - 1)) / 2
_MODELS = {  # alpha bounds the growth of a task's area, and the time is then within beta of its shortest
    "roofline": (1.0, 1.0),
    "communication": (4 / 3, 3 / 2),
    "amdahl": (_AMDAHL, _AMDAHL / (_AMDAHL - 1)),
    "general": (2.0, 27 / 13),
}
_ROUNDING = 1 + 1e-12

NEEDS_MOLDABLE = Needs(
    MOLDABLE_TASKS,
    "it chooses the sizes of moldable tasks",
    "Make a workflow's tasks moldable with the key 'speedup', such as speedup.serial=0.1.",
)
_INDEPENDENT = Conflicts(
    feature("tasks that have parents", lambda workload: workload.is_task[edges_in(workload).after].any()),
    "it is for independent tasks",
    "Use the policy multi-resource-graph, or moldable.",
)


class Online(Allocator):
    """After Perotin and Sun: the fastest size within `alpha` times the least area, up to `mu` of the machine."""

    alpha: float
    mu: float

    def sizes(self, workload: Workload) -> Ints:
        curves = Curves.of(workload)
        fastest = curves.first(lambda size: curves.area(size + 1) > self.alpha * _ROUNDING)
        return np.minimum(fastest, max(1, math.ceil(min(self.mu, 1) * workload.machine_size)))


class Lpa(Allocator):
    """After Benoit et al.: the size that gives list scheduling its best guarantee, however often tasks fail."""

    def sizes(self, workload: Workload) -> Ints:
        curves, processors = Curves.of(workload), max(workload.machine_size, 2)
        shortest = curves.time(curves.most)

        def guarantee(size: Ints) -> Floats:
            alpha, beta = curves.area(size), curves.time(size) / shortest
            return np.maximum(2 * alpha, (processors * alpha + (processors - 2) * beta) / (processors - 1))

        return curves.first(lambda size: guarantee(size + 1) > guarantee(size) * _ROUNDING)


class Balanced(Allocator):
    """After Sun et al.: per workflow, the least max(longest time, sum of time * mean share of the resources)."""

    def choose(self, workload: Workload) -> Choice:
        curves, group = Curves.of(workload), submissions(workload)
        if pool_laws(workload):
            modes = Modes(workload, curves)
            return modes.choice(_balance(group, modes.cheapest, modes.fastest, modes.time, modes.area))
        pools = capacities(workload)
        pooled = sum(workload.amounts(name) / capacity for name, capacity in pools.items())
        scale = workload.limit / curves.time(workload.size)

        def area(size: Ints) -> Floats:
            return scale * curves.time(size) * (size / workload.machine_size + pooled) / (1 + len(pools))

        cheapest = curves.first(lambda size: area(size + 1) > area(size) * _ROUNDING)
        return _balance(group, cheapest, curves.most, lambda size: scale * curves.time(size), area), {}


def _balance(
    group: Ints, cheapest: Ints, fastest: Ints, time: Callable[[Ints], Floats], area: Callable[[Ints], Floats]
) -> Ints:
    def within(deadline: Floats) -> Ints:
        return first_where(cheapest, fastest, lambda mode: time(mode) <= deadline)

    def total(mode: Ints) -> Floats:
        return np.bincount(group, area(mode)).astype(np.float64)[group]

    longest = np.zeros(len(group))
    np.maximum.at(longest, group, time(fastest))
    low = longest[group]
    high = np.maximum(low, total(within(low)))
    for _ in range(50):  # a later deadline never needs more area
        middle = (low + high) / 2
        is_met = total(within(middle)) <= middle
        low, high = np.where(is_met, low, middle), np.where(is_met, middle, high)
    return within(high)


def _register_online(model: str, alpha: float, beta: float) -> None:
    mu = (alpha + beta + 1 - math.sqrt((alpha + beta + 1) ** 2 - 4 * beta)) / (2 * beta)
    summary = f"The fastest size within `alpha` times the least area, up to `mu` of the machine: the {model} model."

    @register_stage(Role.ALLOCATE, model, summary, rules=(NEEDS_MOLDABLE,))
    def build(
        alpha: Annotated[Number, Field(ge=1), "The largest area of a task, as a multiple of its least area."] = alpha,
        mu: Annotated[Number, Field(ge=0), "The largest share of the machine for one task, rounded up."] = mu,
    ) -> Online:
        return Online(alpha=alpha, mu=mu)


for _model, (_alpha, _beta) in _MODELS.items():
    _register_online(_model, _alpha, _beta)


@register_stage(Role.ALLOCATE, "lpa", rules=(NEEDS_MOLDABLE,))
def _new_lpa() -> Lpa:
    """The size with the best guarantee under failures."""
    return Lpa()


@register_stage(Role.ALLOCATE, "balanced", rules=(NEEDS_MOLDABLE, NEEDS_WORKFLOWS, _INDEPENDENT))
def _new_balanced() -> Balanced:
    """Balance the longest time against the use of all resources."""
    return Balanced()
