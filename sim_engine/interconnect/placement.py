"""Which of the free nodes a job gets, for mixes at flit level and for replays alike.

A group is a dragonfly's own, a subtree below a fat tree's top level, or the routers of a torus or mesh that share
their last coordinate. In every topology the nodes of a router, and those of a group, have consecutive numbers.
"""

from collections.abc import Sequence

import numpy as np

from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.core.batches import sort
from sim_engine.core.state import Batch
from sim_engine.interconnect.shapes import DRAGONFLIES, GRIDS, Shape
from sim_engine.interconnect.topologies import Topology
from sim_engine.native import Block, Ints, compiled, shared
from sim_engine.streams import stream, uniform

PLACEMENTS = ("contiguous", "random-node", "random-router", "random-group", "hybrid")
CONTIGUOUS, RANDOM_NODE, RANDOM_ROUTER, RANDOM_GROUP, HYBRID = range(5)

_TURNS = (CONTIGUOUS, RANDOM_GROUP, RANDOM_ROUTER, RANDOM_NODE)


class Units(Block):
    """What placements need to know of a topology."""

    nodes: int
    per_router: int
    per_group: int
    stream: int


def group_size(shape: Shape) -> int:
    """Nodes in a group."""
    if shape.kind in DRAGONFLIES:
        return shape.nodes // shape.sizes["g"]
    if shape.kind in GRIDS:
        return shape.nodes // shape.sides[-1]
    return max(shape.nodes // shape.sizes["k"], shape.sizes["k"])


@compiled
def _closest_first(free: Batch, need: int) -> None:
    nodes, best = free.job, 0
    for at in range(1, free.stop - need + 1):
        if nodes[at + need - 1] - nodes[at] < nodes[best + need - 1] - nodes[best]:
            best = at
    for at in range(need):
        nodes[at], nodes[best + at] = nodes[best + at], nodes[at]


@compiled
def _lowest_first(free: Batch, need: int) -> None:
    """Sort little more than the `need` lowest keys, which are spread about evenly."""
    nodes, keys, count, found, limit = free.job, free.key, free.stop, 0, 0.0
    while found < need:
        limit, least = limit + (need - found) / count + 1 / 32, 2.0
        for at in range(found, count):
            if keys[at] < limit:
                nodes[found], keys[found], nodes[at], keys[at] = nodes[at], keys[at], nodes[found], keys[found]
                found += 1
            else:
                least = min(least, keys[at])
        limit = least
    free.stop = found
    sort(free)
    free.stop = count


@compiled
def _drawn_first(units: Units, free: Batch, size: int, need: int, draw: int) -> None:
    first = 0
    while first < free.stop:
        unit, stop = free.job[first] // size, first + 1
        while stop < free.stop and free.job[stop] < (unit + 1) * size:
            stop += 1
        key = uniform(units.stream, draw * units.nodes + unit) + (stop - first < size)
        for at in range(first, stop):
            free.key[at] = key
        first = stop
    _lowest_first(free, need)


@shared
def order_nodes(units: Units, free: Batch, method: int, need: int, is_heavy: bool, draw: int) -> None:
    """Put first, in the order of its ranks, the `need` nodes that a job gets of those in `free`, which ascend.

    Contiguous takes the free nodes that lie closest together, and the lowest of equals. A random method draws units
    that are wholly free, then the others, and fills each in order. The same `draw` gives the same order of units.
    """
    if method == CONTIGUOUS or (method == HYBRID and not is_heavy):
        _closest_first(free, need)
    else:
        size = units.per_group if method == RANDOM_GROUP else units.per_router if method == RANDOM_ROUTER else 1
        _drawn_first(units, free, size, need, draw)


def placement_number(name: str) -> int:
    if name not in PLACEMENTS:
        raise InputError(f"there is no placement {excerpt(name)}. {suggest(name, PLACEMENTS)}")
    return PLACEMENTS.index(name)


def place_jobs(
    topology: Topology,
    sizes: Sequence[int],
    placements: str | Sequence[str],
    seed: int = 0,
    heavy: Sequence[bool] | None = None,
    taken: Sequence[int] = (),
) -> list[Ints]:
    """Per job, the node of each rank. The nodes `taken` are not used. The placement `hybrid` needs `heavy`.

    Contiguous jobs go first, then those that draw groups, routers and nodes, so that no job scatters over the units
    that another needs whole.
    """
    names = [placements] * len(sizes) if isinstance(placements, str) else placements
    methods = [placement_number(name) for name in names]
    for job, method in enumerate(methods):
        if method == HYBRID:
            if heavy is None:
                raise InputError("the placement hybrid needs to know which jobs communicate heavily.")
            methods[job] = RANDOM_NODE if heavy[job] else CONTIGUOUS
    is_free = np.ones(topology.nodes, bool)
    is_free[list(taken)] = False
    if min(sizes, default=1) < 1:
        raise InputError(f"a job has {min(sizes)} nodes, and needs at least 1.")
    if sum(sizes) > is_free.sum():
        raise InputError(
            f"the jobs need {sum(sizes):,} nodes, and {topology.shape} has {is_free.sum():,} for them. "
            "Choose smaller jobs or a larger topology."
        )
    shape, placed = topology.shape, {}
    per_router, per_group = shape.sizes.get("p") or shape.sizes["k"], group_size(shape)
    units = Units(nodes=shape.nodes, per_router=per_router, per_group=per_group, stream=stream(seed, "placement"))
    for job in sorted(range(len(sizes)), key=lambda job: _TURNS.index(methods[job])):
        nodes = np.flatnonzero(is_free)
        free = Batch(job=nodes, key=np.zeros(len(nodes)), stop=len(nodes))
        order_nodes(units, free, methods[job], int(sizes[job]), False, job)
        placed[job] = free.job[: sizes[job]].copy()
        is_free[placed[job]] = False
    return [placed[job] for job in range(len(sizes))]
