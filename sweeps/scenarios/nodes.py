"""A scenario's keys `add_nodes` and `remove_nodes`."""

import itertools
import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from sim_engine import InputError, Machine
from sim_engine.base.documents import BadKeyError, Number, Section, Whole, at_key, validate
from sim_engine.base.errors import excerpt, suggest
from sim_engine.machine.hostlist import MAX_HOSTS, expand_hosts, fold_hosts
from sim_engine.machine.limits import Partition
from sim_engine.machine.node_types import Capacity, Count, Hosts, Names, NodeType, host_numbers
from sweeps.scenarios.machines import on_nodes
from sweeps.values import Name

_HARDWARE = ("cores", "memory", "gpus", "features", "speed", "weight")


class _SomeNodes(Section):
    like: Name | None = None
    """One of today's types of node, by its name, one of its hosts, its type of GPU, a feature or a partition. If
    that stands for several types, `count` concerns the one with most nodes."""
    count: Count | None = None
    """How many nodes. On a machine without nodes, how many processors."""
    hosts: Hosts = ""
    """Their names, as `gpu[09-12]`."""

    @model_validator(mode="after")
    def _counted_once(self) -> Self:
        if self.hosts and self.count not in (None, named := len(host_numbers(self.hosts))):
            raise ValueError(f"'count' is {self.count:,}, but 'hosts' names {named:,} nodes. Give only one of them.")
        return self


class AddedNodes(_SomeNodes):
    """More nodes of one type. They differ from those that they are `like` only in the keys that are given."""

    shorthand = "count"

    name: Name | None = None
    """The name of a new type of node."""
    cores: Count | None = None
    """Cores per node."""
    memory: Capacity | None = None
    """Memory per node, as `512G`."""
    gpus: Annotated[Number, Field(ge=0)] | None = None
    """GPUs per node."""
    gpu_type: Name | None = None
    """The type of those GPUs. Jobs that ask for another type cannot use them."""
    features: Names | None = None
    """All of their features."""
    speed: Annotated[Number, Field(gt=0)] | None = None
    """Their speed, where 1 is that of the nodes on which the log was recorded."""
    weight: Annotated[Whole, Field(ge=0)] | None = None
    """Slurm's `Weight`. Jobs get the nodes of the lowest weight first."""
    partitions: Names = ()
    """The partitions that they belong to. Absent: those of the nodes that they are like."""


class RemovedNodes(_SomeNodes):
    """Nodes to take away: the named `hosts`, or `count` of those that are `like` something, or all of those."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return (
            value if isinstance(value, Mapping | Section) else {"hosts" if isinstance(value, str) else "count": value}
        )


def types_like(machine: Machine, like: str | None, among: Collection[str] | None = None) -> list[str]:
    """The types of node that a name stands for. None stands for all. Only a type's own name reaches beyond `among`."""
    nodes = {name: kind for name, kind in machine.nodes.items() if among is None or name in among}
    if like is None or like in machine.nodes:
        return [*nodes] if like is None else [like]
    meanings: list[dict[str, list[str]]] = [{host: [own[0][0]] for host, own in machine.hosts.items()}, {}, {}]
    for name, kind in nodes.items():
        for found, words in zip(meanings[1:], (kind.gpu_types, kind.features), strict=True):
            for word in words:
                found.setdefault(word, []).append(name)
    meanings.append(
        {name: [it for it in own.nodes or nodes if it in nodes] for name, own in machine.partitions.items()}
    )
    for found in meanings:
        if kinds := found.get(like) or found.get(like.lower()):
            return kinds
    known = dict.fromkeys(itertools.chain(nodes, *meanings[::-1]))
    raise InputError(f"no node, type of GPU, feature or partition is called {excerpt(like)}. {suggest(like, known)}")


def _one_type(machine: Machine, like: str | None, among: Collection[str]) -> str:
    """Of the types that a name stands for, the one with most nodes."""
    with at_key("like"):
        if len(kinds := types_like(machine, like, among)) != 1 and like is None:
            raise InputError(f"say which nodes are meant, since the machine has several types. {suggest('', kinds)}")
    return max(kinds, key=lambda name: machine.nodes[name].count)


def _processors(nodes: _SomeNodes) -> int:
    """On a machine that is only a number of processors."""
    for key in (key for key in AddedNodes.model_fields if getattr(nodes, key, None) not in (None, "", ())):
        if key not in ("count", "cores", "name"):
            problem = "the log does not describe its nodes, so give only 'count', in processors"
            raise BadKeyError((key,), f"{problem}. Or describe them with --machine or --slurm-conf.")
    if not nodes.count:
        raise BadKeyError(("count",), "this key is required.")
    return nodes.count * (getattr(nodes, "cores", None) or 1)


def with_added(
    machine: Machine,
    size: int,
    added: AddedNodes,
    among: Collection[str] | None = None,
    new_partitions: Collection[str] = (),
    is_apart: bool = False,
) -> Machine:
    """Add nodes to a machine.

    Args:
        machine: The machine.
        size: Its processors.
        added: The nodes.
        among: The types of node that they may be like. By default, all.
        new_partitions: The partitions that they may be the first nodes of.
        is_apart: Whether they form a type of their own even if they differ in nothing, so that no removal takes them.
    """
    among = machine.nodes if among is None else among
    if not machine.nodes:
        return on_nodes(machine.model_copy(update={"size": size}), {}, size + _processors(added))
    if not (count := added.count or len(host_numbers(added.hosts))):
        raise BadKeyError(("count",), "say how many nodes to add, or name them under 'hosts'.")
    if taken := [host for host in host_numbers(added.hosts) if host in machine.hosts]:
        raise BadKeyError(("hosts",), f"the machine already has a node {excerpt(taken[0])}. Choose other names.")
    for name in added.partitions:
        if name not in (*machine.partitions, *new_partitions):
            hint = f"{suggest(name, machine.partitions)} To make a new one, give its settings under 'partitions'."
            raise BadKeyError(("partitions",), f"there is no partition {excerpt(name)}. {hint}")
    is_described = added.like is None and added.cores and len(among) > 1
    if is_described and machine.partitions and not added.partitions:
        raise BadKeyError(("partitions",), "say which partitions these nodes belong to, or which they are 'like'.")
    like = next(iter(among)) if is_described else _one_type(machine, added.like, among)
    old = machine.nodes[like]
    new = _differing(NodeType(count=1, shared=old.shared, weight=old.weight) if is_described else old, added)
    usual = {name for name, own in machine.partitions.items() if like in (own.nodes or machine.nodes)}
    homes = set(added.partitions) or usual
    old_hosts = [*host_numbers(old.hosts)][: old.count]
    hosts = [*host_numbers(added.hosts)] or (_new_hosts(machine, added.name or like, count) if old_hosts else [])
    is_apart = is_apart or new != old or homes != usual or bool(added.name)
    if not is_apart and len(old_hosts) == (old.count if hosts else 0):
        more = old.model_copy(update={"count": old.count + count, "hosts": fold_hosts([*old_hosts, *hosts])})
        return on_nodes(machine, machine.nodes | {like: more})

    if (name := added.name or next(iter(hosts or _new_hosts(machine, like, 1)))) in machine.nodes:
        raise BadKeyError(("name",), f"there already is a type of node {excerpt(name)}. Choose another name.")
    kinds = [*machine.nodes.items()]
    place = max((at + 1 for at, (_, kind) in enumerate(kinds) if kind.weight <= new.weight), default=0)
    kinds.insert(place, (name, new.model_copy(update={"count": count, "hosts": fold_hosts(hosts)})))
    partitions = {}
    for own, partition in machine.partitions.items():
        members = {*(partition.nodes or machine.nodes), *([name] if own in homes else [])}
        partitions[own] = partition.model_copy(update={"nodes": tuple(kind for kind, _ in kinds if kind in members)})
    if fresh := [own for own in added.partitions if own not in partitions]:
        partitions = (partitions or {"all": Partition(nodes=tuple(machine.nodes))}) | {
            own: Partition(nodes=(name,)) for own in fresh
        }
    return on_nodes(machine, dict(kinds)).model_copy(update={"partitions": partitions})


def _differing(old: NodeType, added: AddedNodes) -> NodeType:
    keys = old.model_dump() | {key: value for key in _HARDWARE if (value := getattr(added, key)) is not None}
    if added.gpu_type and not keys["gpus"]:
        raise BadKeyError(("gpus",), "say how many GPUs of that type each node has.")
    if added.gpu_type or added.gpus not in (None, old.gpus):
        if not added.gpu_type and keys["gpus"] and len(old.gpu_types) > 1:
            raise BadKeyError(("gpu_type",), f"say which type the GPUs have. {suggest('', old.gpu_types)}")
        kinds = [added.gpu_type.lower()] if added.gpu_type else [*old.gpu_types]
        keys["gpu_types"] = {kind: keys["gpus"] for kind in kinds if keys["gpus"]}
        if added.features is None:  # a feature often repeats the type of GPU
            keys["features"] = [it for it in old.features if it.lower() not in old.gpu_types.keys() - keys["gpu_types"]]
    return validate(NodeType, keys)


def _new_hosts(machine: Machine, like: str, count: int) -> list[str]:
    if count > MAX_HOSTS // 10:
        raise BadKeyError(("count",), f"it is {count:,}; at most {MAX_HOSTS // 10:,} named nodes can be added.")
    stem = re.sub(r"[^\w.-]", "_", like)
    names = (f"{stem}-new{number}" for number in itertools.count(1))
    return [*itertools.islice((it for it in names if it not in machine.hosts and it not in machine.nodes), count)]


def without_removed(machine: Machine, size: int, removed: RemovedNodes, among: Collection[str]) -> Machine:
    """Take nodes from a machine of `size` processors. By count, the last go that no reservation names."""
    if not machine.nodes:
        if (count := _processors(removed)) >= size:
            raise BadKeyError(("count",), f"it is {count:,}, and the machine has {size:,} processors. Leave some.")
        return on_nodes(machine.model_copy(update={"size": size}), {}, size - count)
    hosts, like = expand_hosts(removed.hosts), removed.like
    if len(hosts) == 1 and not like and hosts[0] not in machine.hosts:  # the short form, with a type for the hosts
        hosts, like = [], hosts[0]
    if not (hosts or like or removed.count):
        raise InputError("say which nodes to remove, with 'hosts', 'like' or 'count'.")
    for host in hosts:
        if host not in machine.hosts:
            raise BadKeyError(("hosts",), f"no node is named {excerpt(host)}. {suggest(host, machine.hosts)}")
    nodes = dict(machine.nodes)
    if hosts:
        gone = set(hosts)
        nodes = {name: _less(kind, gone, len(gone.intersection(_hosts(kind)))) for name, kind in nodes.items()}
    elif removed.count:
        kind = nodes[name := _one_type(machine, like, among)]
        if removed.count > kind.count:
            raise BadKeyError(("count",), f"it is {removed.count:,}, and there are {kind.count:,} such nodes.")
        reserved = {host for own in machine.reservations.values() for host in expand_hosts(own.hosts)}
        last = sorted(_hosts(kind), key=lambda host: host not in reserved)[::-1]
        nodes[name] = _less(kind, set(last[: max(removed.count - kind.count + len(last), 0)]), removed.count)
    else:
        with at_key("like"):
            kinds = types_like(machine, like, among)
        nodes = {name: kind for name, kind in nodes.items() if name not in kinds}
    return on_nodes(machine, {name: kind for name, kind in nodes.items() if kind.count})


def _hosts(kind: NodeType) -> list[str]:
    return [*host_numbers(kind.hosts)][: kind.count]


def _less(kind: NodeType, hosts: set[str], count: int) -> NodeType:
    left = fold_hosts(host for host in _hosts(kind) if host not in hosts)
    return kind.model_copy(update={"count": kind.count - count, "hosts": left}) if count else kind
