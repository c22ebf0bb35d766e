"""Where the attributes of a `Node` come from, in Python and in compiled code."""

import functools
from typing import Any

from policies.stages.columns import HiddenError
from policies.stages.node import Node
from policies.stages.resources import Resources, place_of
from policies.stages.scope import Scope
from sim_engine.base.errors import suggest
from sim_engine.core.state import View
from sim_engine.core.timelines import least
from sim_engine.ledgers.layout import Planner
from sim_engine.ledgers.node_map.layout import NodeMap
from sim_engine.ledgers.node_map.room import look_ahead_to
from sim_engine.machine.resources import BESIDE_CORES, GRES
from sim_engine.native import Floats, Ints, cast, compiled, inlined
from sim_engine.native.objects.handles import Getter
from sim_engine.native.objects.texts import text_at, text_word

NEEDED_EFFECTS = {"router": "interference", "group": "interference", "last_failure": "failures"}


class NodeScope(Scope):
    resources: Resources
    can_be_mapped: bool  # under a selector that chooses nodes as Slurm does, the ledger is a `NodeMap`
    is_mapped: bool
    by_type: bool  # a whole node stands for all the free ones of its type
    begin: float  # the span for which the nodes are on offer
    end: float

    # Per node, or empty without the effect that knows it
    router: Ints
    group: Ints
    failed_at: Floats

    _effects: frozenset[str]

    def getter(self, name: str) -> Getter:
        if name in NEEDED_EFFECTS and NEEDED_EFFECTS[name] not in self._effects:
            raise HiddenError(f"node.{name} needs the effect '{NEEDED_EFFECTS[name]}'. Turn it on.")
        return node_getter(name)

    def nodes(self, view: View, numbers: list[int]) -> list[Node]:
        """For code that runs as Python."""

        def attribute(number: int, name: str) -> Any:
            kernel, argument, kind = self.getter(name)
            value = kernel(view, self, number, argument)
            return text_at(value) if kind is str else value

        return [Node(number, attribute) for number in numbers]


@inlined
def type_of(resources: Resources, node: int) -> int:
    kind = 0
    while resources.first[kind + 1] <= node:
        kind += 1
    return kind


@inlined
def counter_of(resources: Resources, planner: Planner, node: int) -> int:
    kind = type_of(resources, node)
    within = resources.shared[kind] * (node - resources.first[kind])
    return planner.hardware.counter[kind] + within * planner.hardware.resources


@inlined
def _number(view: View, scope: NodeScope, node: int, _: int) -> int:
    return node


@inlined
def _type(view: View, scope: NodeScope, node: int, _: int) -> int:
    return scope.resources.type_names[type_of(scope.resources, node)]


@inlined
def _speed(view: View, scope: NodeScope, node: int, _: int) -> float:
    return scope.resources.speed[type_of(scope.resources, node)]


@inlined
def _shared(view: View, scope: NodeScope, node: int, _: int) -> bool:
    return scope.resources.shared[type_of(scope.resources, node)] == 1


@compiled
def _count(view: View, scope: NodeScope, node: int, _: int) -> int:
    if not scope.by_type or _shared(view, scope, node, 0):
        return 1
    planner = cast(view.ledger, Planner)
    return least(planner.lines, counter_of(scope.resources, planner, node), scope.begin, scope.end)


@inlined
def _router(view: View, scope: NodeScope, node: int, _: int) -> int:
    return scope.router[node]


@inlined
def _group(view: View, scope: NodeScope, node: int, _: int) -> int:
    return scope.group[node]


@inlined
def _last_failure(view: View, scope: NodeScope, node: int, _: int) -> float:
    return scope.failed_at[node] - view.origin


@inlined
def _total(view: View, scope: NodeScope, node: int, name: int) -> float:
    resources, place = scope.resources, place_of(scope.resources, name)
    return resources.per_node[place * len(resources.shared) + type_of(resources, node)] if place >= 0 else 0.0


@compiled
def _free(view: View, scope: NodeScope, node: int, name: int) -> float:
    resources, place = scope.resources, place_of(scope.resources, name)
    if place < 0 or resources.of_node[place] < 0 or not _shared(view, scope, node, 0):
        return _total(view, scope, node, name)
    if scope.is_mapped:
        look_ahead_to(cast(view.ledger, NodeMap), node, scope.begin)
        return cast(view.ledger, NodeMap).future[resources.of_node[place]] * resources.unit[place]
    planner = cast(view.ledger, Planner)
    counter = counter_of(resources, planner, node) + resources.of_node[place]
    return least(planner.lines, counter, scope.begin, scope.end) * resources.unit[place]


_GETTERS = {"number": Getter(_number), "type": Getter(_type, kind=str), "speed": Getter(_speed)}
_GETTERS |= {"shared": Getter(_shared), "count": Getter(_count)}
_GETTERS |= {"router": Getter(_router), "group": Getter(_group), "last_failure": Getter(_last_failure)}


@functools.cache
def node_getter(name: str) -> Getter:
    resource, resources = name.removeprefix("free_"), ("cores", *BESIDE_CORES)
    if resource in resources or resource.startswith(GRES):
        return Getter(_total if resource == name else _free, text_word(resource))
    if name not in _GETTERS:
        known = [*_GETTERS, *resources, *(f"free_{resource}" for resource in resources)]
        raise HiddenError(f"a node has no attribute '{name}'. {suggest(name, known)}")
    return _GETTERS[name]
