"""Every path that a packet can take through a topology, with its share of the packets."""

import functools
from typing import NamedTuple

import numpy as np

from sim_engine.interconnect.topologies import Dragonfly


class Path(NamedTuple):
    share: float
    links: tuple[int, ...]


_NOWHERE = [Path(1.0, ())]


def _following(topology, steps, onward):
    """Each of the steps with the same chance, and then the paths that `onward` gives from its end."""
    return [
        Path(rest.share / len(steps), (link, *rest.links))
        for link in steps
        for rest in onward(topology.target.item(link))
    ]


def _to_router(topology, router, goal):
    if router == goal:
        return _NOWHERE
    return _following(topology, topology.steps(router, goal), lambda there: _to_router(topology, there, goal))


def _to_group(topology, router, group):
    if router // topology.members == group:
        return _NOWHERE
    return _following(topology, topology.steps_to_group(router, group), lambda there: _to_group(topology, there, group))


def _first_legs(topology, router, goal, by_group):
    if isinstance(topology, Dragonfly):
        ends = router // topology.members, goal // topology.members
        groups = [group for group in range(topology.groups) if group not in ends]
        if ends[0] == ends[1] or not groups:
            return _NOWHERE
        if by_group:
            return _mixed([_to_group(topology, router, group) for group in groups])
        vias = [group * topology.members + host for group in groups for host in range(topology.hosts)]
    else:
        vias = np.unique(topology.router_of).tolist()
    return _mixed([_to_router(topology, router, via) for via in vias])


def _mixed(choices):
    return [Path(path.share / len(choices), path.links) for paths in choices for path in paths]


def _with_ends(topology, source, target, paths):
    return [Path(path.share, (source, *path.links, topology.nodes + target)) for path in paths]


def minimal_paths(topology, source, target):
    """From node to node, their own links included."""
    return _with_ends(topology, source, target, _to_router(topology, *topology.router_of[[source, target]].tolist()))


def valiant_paths(topology, source, target, by_group=False):
    """From node to node, by way of a random router that has nodes or, in a dragonfly, of a random group."""
    router, goal = topology.router_of[[source, target]].tolist()
    onward = functools.cache(lambda via: _to_router(topology, via, goal))
    paths = [
        Path(leg.share * rest.share, leg.links + rest.links)
        for leg in _first_legs(topology, router, goal, by_group)
        for rest in onward(topology.target.item(leg.links[-1]) if leg.links else router)
    ]
    return _with_ends(topology, source, target, paths)
