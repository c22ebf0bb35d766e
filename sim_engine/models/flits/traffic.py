"""Synthetic traffic: each cycle, each node creates a packet with a fixed chance, or it does so at even intervals.

A node draws its next packet only when it has sent the last, with the time at which it was created. So its queue has no
bound and takes no memory, and every routing meets the same packets.
"""

import math

import numpy as np

from sim_engine.interconnect.settings import NetworkSettings
from sim_engine.interconnect.topologies import Topology
from sim_engine.models.flits.fabric import is_idle, post, step
from sim_engine.models.flits.state import NONE, Fabric
from sim_engine.native import Block, Floats, Ints, compiled
from sim_engine.streams import stream, uniform

FEWEST_NEIGHBORS, MOST_NEIGHBORS = 6, 20


class Sources(Block):
    stream: int
    log_miss: float  # of the chance that a cycle creates no packet
    period: float  # between packets, or 0 if they come by chance
    phase: Floats  # by node, in periods
    patience: int
    counted_from: int
    created: int  # packets since then
    in_turn: bool  # a node goes round its targets, and does not draw them
    targets: Ints  # a node's are `count` from `start`
    start: Ints
    count: Ints
    turn: Ints
    due: Ints  # when its next packet is created
    drawn: Ints
    soonest: int  # no packet is due before


def _targets(network: NetworkSettings, topology: Topology, seed: int) -> tuple[Ints, Ints, Ints, Ints]:
    """`targets`, `start`, `count` and the first `turn`."""
    count, (x, y, z) = topology.nodes, topology.grid
    nodes, ones = np.arange(count), np.ones(count, np.int64)
    if network.traffic == "uniform":
        return nodes, 0 * ones, count * ones, 0 * ones
    if network.traffic == "adversarial":
        return nodes, (nodes // (x * y) + network.shift) % z * x * y, x * y * ones, 0 * ones
    if network.traffic == "shift":
        return (nodes + network.shift) % count, nodes, ones, 0 * ones
    cube = nodes.reshape([side for side in (z, y, x) if side > 1])
    if network.traffic == "many-to-many":  # each line twice over, so that a node's targets are those that follow it
        side = len(cube)
        lines = np.tile(cube.reshape(side, -1).T, 2)
        place, line = np.divmod(nodes, len(lines))
        return lines.ravel(), line * 2 * side + place + 1, (side - 1) * ones, 0 * ones
    random = np.random.default_rng(stream(seed, "neighbors"))
    if network.traffic == "stencil":
        near = np.stack([np.roll(cube, way, axis).ravel() for axis in range(cube.ndim) for way in (-1, 1)], axis=1)
        return near.ravel(), nodes * near.shape[1], near.shape[1] * ones, random.integers(near.shape[1], size=count)
    counts = np.minimum(random.integers(FEWEST_NEIGHBORS, MOST_NEIGHBORS + 1, count), count - 1)
    lists = [(node + 1 + random.choice(count - 1, size, replace=False)) % count for node, size in enumerate(counts)]
    return np.concatenate(lists), np.cumsum(counts) - counts, counts, 0 * ones


def build_sources(network: NetworkSettings, topology: Topology, seed: int) -> Sources:
    targets, start, count, turn = _targets(network, topology, seed)
    chance = network.load / network.packet_flits
    random, period = np.random.default_rng(stream(seed, "first packets")), (network.arrivals == "periodic") / chance
    first, phase = random.geometric(chance, topology.nodes) - 1, random.random(topology.nodes)
    return Sources(
        stream=stream(seed, "traffic"),
        log_miss=math.log1p(-chance) if chance < 1 else -math.inf,
        period=period,
        phase=phase,
        patience=1 << 60 if network.patience is None else network.patience,
        counted_from=network.warmup,
        in_turn=network.traffic not in ("uniform", "adversarial"),
        targets=targets,
        start=start,
        count=count,
        turn=turn,
        due=phase * period if period else first,
        drawn=np.zeros(topology.nodes),
    )


@compiled
def _create(sources: Sources, node: int) -> int:
    """The target of the packet that is due. The one after it is then due."""
    index = 2 * (sources.drawn[node] * len(sources.due) + node)
    sources.drawn[node] += 1
    sources.created += sources.due[node] >= sources.counted_from
    if sources.period:
        sources.due[node] = int((sources.drawn[node] + sources.phase[node]) * sources.period)
    else:
        sources.due[node] += 1 + int(math.log(1.0 - uniform(sources.stream, index)) / sources.log_miss)
    if sources.in_turn:
        choice = (sources.turn[node] + sources.drawn[node] - 1) % sources.count[node]
    else:
        choice = int(uniform(sources.stream, index + 1) * sources.count[node])
    return sources.targets[sources.start[node] + choice]


@compiled
def drop_backlog(sources: Sources, node: int, until: int) -> None:
    """What a node created before a cycle, and has not begun to send, counts as `created` and is never sent."""
    while sources.due[node] < until:
        _create(sources, node)


@compiled
def advance(fabric: Fabric, sources: Sources, until: int, work: int) -> None:
    """Run up to a cycle, or until about so much work is done. A packet can leave in the cycle after its creation."""
    limit = fabric.work + work
    while fabric.now < until and fabric.work < limit:
        if sources.soonest < fabric.now:
            soonest = until
            for node in range(fabric.nodes):
                if sources.due[node] < fabric.now and fabric.oldest[node] == NONE:
                    drop_backlog(sources, node, fabric.now - 1 - sources.patience)
                    due = sources.due[node]
                    if due < fabric.now:
                        post(fabric, node, _create(sources, node), fabric.packet_flits, due, node)
                soonest = min(soonest, sources.due[node])
            sources.soonest = soonest
            fabric.work += fabric.nodes >> 4
        if is_idle(fabric):
            fabric.now = min(until, sources.soonest + 1)
        else:
            step(fabric)
