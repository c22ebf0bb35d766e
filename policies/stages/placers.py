"""A user's placement, which serves wherever the engine chooses among nodes.

A ledger chooses among shared nodes and among types of whole nodes. Which whole nodes of a type a job then gets is
decided only if an effect tracks them.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from policies.stages.columns import HiddenError
from policies.stages.compiling import Compilation
from policies.stages.function import CALL, UserCode
from policies.stages.node import Node
from policies.stages.node_facts import NodeScope, counter_of, node_getter
from policies.stages.resources import Resources, resources_of
from policies.stages.scope import enter
from policies.stages.scorers import as_number, must_be_number
from sim_engine.base.errors import InputError, PolicyError, excerpt
from sim_engine.combinations.features import needs_node_plan
from sim_engine.core.batches import sort
from sim_engine.core.listeners import START
from sim_engine.core.state import Batch, Listener, Placer, State, View
from sim_engine.effects.nodes import Nodes
from sim_engine.ledgers.layout import Planner
from sim_engine.ledgers.node_map.building import can_be_mapped
from sim_engine.ledgers.node_map.layout import NodeMap
from sim_engine.ledgers.nodes import type_of_counter
from sim_engine.native import (
    Stage,
    Stages,
    address_of,
    call_address,
    call_python,
    cast,
    compiled,
    floats,
    inlined,
    ints,
)
from sim_engine.workloads.workload import Workload

ON_PLACE = "on_place"

# Filled in for each copy of the templates below.
_call = _job = _node = None  # type: Any


class PlacementScope(NodeScope):
    """Its entry takes the scope, the view, a job and a batch of nodes in ascending order, and sets their keys."""

    chooses: bool  # the code gets all the nodes at once
    on_place: int  # the address of a function of the scope, the view, a job and one of its nodes

    def compile(self, compilation: Compilation) -> dict[str, int]:
        addresses = super().compile(compilation)
        makers = {
            "_job": compilation.job(self.sight(CALL)),
            "_node": compilation.handle("node", NodeScope, node_getter),
        }
        if ON_PLACE in self._code.methods:
            addresses[ON_PLACE] = compilation.address(_tell_node, _call=compilation.call(ON_PLACE), **makers)
        call = compilation.call(CALL, _must_be_nodes if self.chooses else must_be_number)
        return addresses | {"entry": compilation.address(_choose if self.chooses else _score, _call=call, **makers)}

    def in_python(self) -> dict[str, int]:
        return super().in_python() | {"entry": address_of(_rank_in_python), ON_PLACE: address_of(_tell_in_python)}

    def rank(self, state: State, number: int, batch: Batch) -> None:
        job = self.job(state, number, self.sight(CALL))
        nodes = self.nodes(state, batch.job[: batch.stop].tolist())
        if not self.chooses:
            batch.key[: batch.stop] = [as_number(self._code, self.call(CALL, job, node)) for node in nodes]
            return
        chosen = self.call(CALL, job, nodes)
        if not (isinstance(chosen, list | tuple) and all(isinstance(node, Node) for node in chosen)):
            self.refuse(state, number, f"returned {excerpt(chosen)}, and must return a list of nodes")
        for rank, node in enumerate(chosen):
            _prefer(batch, node.number, rank)

    def tell_node(self, state: State, job: int, node: int) -> None:
        self.call(ON_PLACE, self.job(state, job, self.sight(ON_PLACE)), *self.nodes(state, [node]))

    def refuse(self, state: State, job: int, problem: str = "gave NaN for a node") -> NoReturn:
        raise PolicyError(f"{self._code.source}: for {state.name_of(job)}, '{self._code.name}' {problem}.")

    def connect(self, effects: Mapping[str, Any]) -> None:
        self._effects = frozenset(effects)
        if "interference" in effects:
            self.router, self.group = (
                getattr(effects["interference"].neighbors, f"{own}_of") for own in ("router", "group")
            )
        if "failures" in effects:
            self.failed_at = effects["failures"].health.failed_at
        if self._compilation:
            names = sorted(name for label, name in self._compilation.reads if label == "node")
        else:
            names = [read.attribute for _, read in self._code.reads_from("node")]
        for name in names:
            try:
                self.getter(name)
            except HiddenError as error:
                raise InputError(f"{self._code.place_of(name)}: {error}") from None


def _must_be_nodes(kind: Any) -> str | None:
    is_nodes = str(getattr(kind, "dtype", "")).startswith("node#")
    return None if is_nodes else f"it returns {kind}, and must return a list of nodes"


def _score(scope: PlacementScope, view: View, job: int, batch: Batch) -> int:
    was_active = enter(scope)
    for at in range(batch.stop):
        batch.key[at] = 1.0 * _call(scope.memory, _job(view, scope, job), _node(view, scope, batch.job[at]))
    scope.is_active = was_active
    return 0


@compiled
def _prefer(batch: Batch, node: int, rank: int) -> None:
    low, high = 0, batch.stop - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if batch.job[middle] < node else (low, middle)
    if batch.job[low] == node:
        batch.key[low] = min(batch.key[low], rank)


def _choose(scope: PlacementScope, view: View, job: int, batch: Batch) -> int:
    was_active = enter(scope)
    nodes = [_node(view, scope, batch.job[at]) for at in range(batch.stop)]
    for rank, node in enumerate(_call(scope.memory, _job(view, scope, job), nodes)):
        _prefer(batch, node._number, rank)
    scope.is_active = was_active
    return 0


def _tell_node(scope: PlacementScope, view: View, job: int, node: int) -> int:
    was_active = enter(scope)
    _call(scope.memory, _job(view, scope, job), _node(view, scope, node))
    scope.is_active = was_active
    return 0


@compiled
def _rank_in_python(scope: PlacementScope, view: View, job: int, batch: Batch) -> int:
    call_python(scope, "rank", view, job, batch)
    return 0


@compiled
def _tell_in_python(scope: PlacementScope, view: View, job: int, node: int) -> int:
    call_python(scope, "tell_node", view, job, node)
    return 0


@compiled
def _rank(scope: PlacementScope, view: View, job: int, batch: Batch) -> None:
    for at in range(batch.stop):
        batch.key[at] = math.inf
    call_address(scope.entry, scope, view, job, batch)
    for at in range(batch.stop):
        if batch.key[at] != batch.key[at]:
            call_python(scope, "refuse", view, job)
    sort(batch)


@inlined
def _offer(scope: PlacementScope, view: View, begin: float, end: float, by_type: bool) -> None:
    scope.is_mapped = scope.can_be_mapped and cast(view, State).selector.books_whole_nodes
    scope.begin, scope.end, scope.by_type = begin, end, by_type and not scope.is_mapped


@inlined
def _node_at(resources: Resources, planner: Planner, counter: int) -> int:
    kind = type_of_counter(planner, counter)
    return resources.first[kind] + (counter - planner.hardware.counter[kind]) // planner.hardware.resources


class Chooser(Stage):
    scope: PlacementScope


class PlaceListener(Listener):
    scope: PlacementScope
    nodes: Stages  # the effect that tracks whole nodes, if there is one


class UserPlacer(Placer):
    scope: PlacementScope

    def prepare(self, workload: Workload) -> None:
        self.scope.prepare(workload)
        self.scope.resources = resources_of(workload)
        self.scope.can_be_mapped = needs_node_plan(workload) and can_be_mapped(workload)

    def connect(self, effects: Mapping[str, Any]) -> None:
        self.scope.connect(effects)
        if "nodes" in effects:
            effects["nodes"].chooser = Chooser(function=address_of(_place_on_nodes), scope=self.scope)
        if ON_PLACE in self.scope._code.methods:
            nodes = (effects["nodes"],) if "nodes" in effects else ()
            self._listeners += (PlaceListener(function=address_of(_follow_starts), scope=self.scope, nodes=nodes),)


@compiled
def _place_in_ledger(stage: UserPlacer, view: View, job: int, batch: Batch) -> int:
    scope, planner = stage.scope, cast(view.ledger, Planner)
    if batch.stop > 1:
        _offer(scope, view, stage.begin, stage.end, True)
        for at in range(batch.stop * scope.by_type):
            batch.job[at] = _node_at(scope.resources, planner, batch.job[at])
        _rank(scope, view, job, batch)
        for at in range(batch.stop * scope.by_type):
            batch.job[at] = counter_of(scope.resources, planner, batch.job[at])
    return 0


@compiled
def _place_on_nodes(stage: Chooser, view: View, job: int, batch: Batch) -> int:
    _offer(stage.scope, view, view.now, view.now, False)
    _rank(stage.scope, view, job, batch)
    return 0


@compiled
def _follow_starts(listener: PlaceListener, view: View, news: int, job: int) -> int:
    """Tell the code of each node that a job has got. A type's first node stands for those that are only counted."""
    if news != START or view.now < cast(view, State).began:
        return 0
    scope, planner, is_tracked = listener.scope, cast(view.ledger, Planner), len(listener.nodes) > 0
    _offer(scope, view, view.now, view.now, False)
    for at in range(planner.claims.first[job], planner.claims.stop[job]) if view.ledger.plans else range(0):
        counter = planner.claims.counter[at]
        if counter >= planner.hardware.first_shared or not is_tracked:
            node = _node_at(scope.resources, planner, counter)
            node = cast(view.ledger, NodeMap).tenancies.node[at] if scope.is_mapped else node
            for _ in range(planner.claims.nodes[at]):
                call_address(scope.on_place, scope, view, job, node)
    node = cast(listener.nodes[0], Nodes).head[job] if is_tracked else -1
    while node >= 0:
        call_address(scope.on_place, scope, view, job, node)
        node = cast(listener.nodes[0], Nodes).next[node]
    return 0


def placer_builder(code: UserCode, chooses: bool) -> Callable[..., Placer]:
    def build(**values: Any) -> Placer:
        blank = {"resources": Resources.zeros(0), "router": ints(0), "group": ints(0), "failed_at": floats(0)}
        scope = PlacementScope.of(code, values, chooses=chooses, **blank)
        stage = UserPlacer(function=address_of(_place_in_ledger), may_choose_slower=True, scope=scope)
        stage._listeners = (scope,)
        return stage

    return build
