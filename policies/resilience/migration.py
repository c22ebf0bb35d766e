"""Moving jobs off the nodes that alarms name, when too few idle nodes and spares are left for all."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

from policies.registry import Role, register_stage
from policies.resilience.subsets import Items, choose, new_items, offer
from sim_engine.base.documents import Seconds
from sim_engine.base.units import MINUTE
from sim_engine.combinations.features import SHARED_NODES
from sim_engine.combinations.rules import Conflicts, Needs, Trait
from sim_engine.core.state import Controller, View
from sim_engine.effects.nodes import FREE
from sim_engine.effects.resilience.outages import FailureEffect, can_move, is_suspect, migrate
from sim_engine.native import Stage, address_of, cast, compiled


class Migrator(Controller):
    cost: float
    failures: Stage  # only its health, its nodes and when jobs last saved are read
    items: Items

    def connect(self, effects: Mapping[str, Any]) -> None:
        self.failures = effects["failures"]


@compiled
def _migrate_most_at_risk(stage: Migrator, view: View, after: bool) -> int:
    """Solve a knapsack. A job's weight is its suspect nodes, and its value the processor-seconds that moving saves."""
    failures, items = cast(stage.failures, FailureEffect), stage.items
    health, nodes = failures.health, failures.nodes
    items.count, room = 0, health.spares
    for at in range(health.suspect_count if after else 0):
        node, place = health.suspects[at], 0
        job, time = nodes.owner[node], max(view.now, health.suspect_from[node])
        if not is_suspect(failures, view, node):
            continue
        room -= job == FREE
        if job < 0 or not can_move(failures, view, job) or time >= view.planned_end[job]:
            continue
        while place < items.count and items.name[place] != job:
            place += 1
        if place == items.count:
            offer(items, job, 0, math.inf)
        items.weight[place] += 1
        leaves_in_time = health.suspect_until[node] >= view.now + stage.cost
        items.value[place] = min(items.value[place], time) if leaves_in_time else -1.0
    offered, items.count = items.count, 0
    for at in range(offered):
        job, weight, time = items.name[at], items.weight[at], items.value[at]
        saving = (1 - (1 - health.precision) ** weight) * (time - failures.jobs.saved_at[job]) - stage.cost
        if time >= 0 and saving > 0:
            offer(items, job, weight, saving * view.size[job])
    if items.count:
        for group in range(len(nodes.idle)):
            room += nodes.idle[group]
        choose(items, room)
    for at in range(items.count):
        if items.chosen[at]:
            migrate(failures, view, items.name[at], stage.cost)
    return 0


_RULES = (
    Needs("failures", "it moves jobs off nodes that may fail", "Turn it on, as with --set failures.node_mtbf=5y."),
    Conflicts(SHARED_NODES, "it moves jobs between whole nodes"),
    Needs(
        "alarms",
        "only an alarm makes it move a job",
        "Turn it on, as with --set alarms.recall=0.7, or use the policy easy with place=fault-aware.",
    ),
    Conflicts("contention", "it cannot move jobs that may run in pairs"),
    Trait("a reaction to alarms"),
)


@register_stage(Role.MIGRATE, "knapsack", rules=_RULES)
def _new_migrator(cost: Annotated[Seconds, "How long a job halts while it moves."] = 2 * MINUTE) -> Migrator:
    """Move the jobs that stand to lose most off the nodes with an alarm; each halts for `cost`."""
    return Migrator(function=address_of(_migrate_most_at_risk), cost=cost, failures=Stage(), items=new_items())
