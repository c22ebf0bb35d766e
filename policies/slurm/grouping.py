"""From single nodes to the types of node of a machine, of which there can be only a few."""

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from policies.slurm.nodes import Node
from policies.slurm.notes import Notes, Scope, Subject
from sim_engine.base.errors import InputError
from sim_engine.machine.hostlist import fold_hosts
from sim_engine.machine.machine import MAX_NODE_TYPES


class Placed(NamedTuple):
    node: Node
    partitions: frozenset[str]
    shared: bool


class NodeTypes(NamedTuple):
    keys: dict[str, dict[str, Any]]  # of each type, by the name of its first node in the file
    of_partition: dict[str, list[str]]
    notes: Notes


def group_nodes(nodes: Mapping[str, Placed], wanted: Sequence[str] = ()) -> NodeTypes:
    """Nodes that are alike and lie in the same partitions form a type. Types are in order of weight, then of name.

    If that gives too many types, differences are given up in this order: in features that are not `wanted`, between
    neighbouring weights, in the last of the `wanted` features, and in the details of the hardware.
    """
    notes, distinct = Notes(), list(dict.fromkeys(nodes.values()))
    unweighted = list({own._replace(node=own.node._replace(weight=0)) for own in distinct})

    def count(features: Collection[str], coarse: bool = False) -> int:
        return len({_kind_of(own, features, coarse) for own in unweighted})

    kept, coarse = {name for own in distinct for name in own.node.features}, False
    if len({(_kind_of(own, kept, coarse), own.node.weight) for own in distinct}) > MAX_NODE_TYPES:
        if coarse := count(()) > MAX_NODE_TYPES:
            notes.add(_too_many("generic resources besides GPUs, specialised cores and the GPU types of gres.conf"))
        if (least := count((), coarse)) > MAX_NODE_TYPES:
            raise InputError(f"the nodes are of {least} kinds, and at most {MAX_NODE_TYPES} are modelled. Merge some.")
        wanted, kept = [name for name in wanted if name in kept], set()
        for feature in wanted:
            if count(kept | {feature}, coarse) <= MAX_NODE_TYPES:
                kept.add(feature)
        lost = [name for name in wanted if name not in kept]
        scope = Scope(measure=f"features {','.join(lost)}")
        for feature in lost:
            notes.add(_too_many("exactly which nodes have them"), Subject(scope, "Features=", feature))

    kind = {own: _kind_of(own, kept, coarse) for own in distinct}
    weight = _merged_weights(kind, notes)
    alike: dict[Hashable, list[str]] = {}
    for host in sorted(nodes, key=lambda host: nodes[host].node.weight):
        alike.setdefault((kind[nodes[host]], weight[nodes[host]]), []).append(host)
    types = NodeTypes({}, {}, notes)
    rank = {host: (own.node.weight, _natural(host)) for host, own in nodes.items()}
    named = {hosts[0]: sorted(hosts, key=rank.__getitem__) for hosts in alike.values()}
    for first, hosts in sorted(named.items(), key=lambda item: rank[item[1][0]]):
        node, partitions, shared = nodes[hosts[0]]
        hardware = node.coarse if coarse else node.hardware
        types.keys[first] = hardware._asdict() | {
            "count": len(hosts),
            "gpu_types": dict(hardware.gpu_types),
            "gres": dict(hardware.gres),
            "features": list(dict.fromkeys(name for host in hosts for name in nodes[host].node.features)),
            "weight": node.weight,
            "shared": shared,
            "hosts": fold_hosts(hosts),
        }
        for name in partitions:
            types.of_partition.setdefault(name, []).append(first)
    return types


def _natural(host: str) -> list[tuple[str, int, str]]:
    """The order of slurmctld's table of nodes: numbers go by value, but those with a leading zero go first, as text."""
    parts = re.findall(r"([0-9]+)|(.)", host)
    return [(letter or "0", 0 if number.startswith("0") else len(number), number) for number, letter in parts]


def _kind_of(own: Placed, features: Collection[str], coarse: bool) -> Hashable:
    kept = frozenset(name for name in own.node.features if name in features)
    return own.node.coarse if coarse else own.node.hardware, own.partitions, kept


def _too_many(what: str) -> str:
    return f"{what}, since the nodes would be of over {MAX_NODE_TYPES} kinds"


def _merged_weights(kind: Mapping[Placed, Hashable], notes: Notes) -> dict[Placed, int]:
    """The weight that each node counts with. Weights with the fewest others between them are merged first."""
    weights: dict[Hashable, set[int]] = {}
    for own, key in kind.items():
        weights.setdefault(key, set()).add(own.node.weight)
    rank = {weight: at for at, weight in enumerate(sorted(set().union(*weights.values())))}
    steps = [(key, low, high) for key, own in weights.items() for low, high in pairwise(sorted(own))]
    steps.sort(key=lambda step: (rank[step[1]] - rank[step[2]], step[1] - step[2]))
    merged: dict[tuple[Hashable, int], int] = {}
    for key, low, high in sorted(steps[MAX_NODE_TYPES - len(weights) :], key=lambda step: step[1]):
        merged[key, high] = merged.get((key, low), low)
    if merged:
        notes.add(_too_many("small differences between the weights of nodes"))
    return {own: merged.get((key, own.node.weight), own.node.weight) for own, key in kind.items()}
