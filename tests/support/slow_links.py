"""The link-load model as its page states it, with every path followed link by link."""

import functools

import numpy as np

from sim_engine.effects.interference.traits import PATTERNS, peers
from sim_engine.interconnect.topologies import GLOBAL, LOCAL, build_topology
from tests.support.paths import minimal_paths, valiant_paths


@functools.cache
def _flow(text, routing, source, target):
    topology = build_topology(text)
    is_minimal = routing == "min"
    paths = (
        minimal_paths(topology, source, target)
        if is_minimal
        else valiant_paths(topology, source, target, routing == "valg")
    )
    loads = np.zeros(len(topology.kind))
    for path in paths:
        np.add.at(loads, list(path.links), path.share)
    return loads


def slow_loads(network, pattern, nodes):
    """Per link, if each rank sends 1."""
    flows = [(node, peers(pattern, rank, len(nodes))) for rank, node in enumerate(nodes)]
    return sum(
        _flow(network.topology, network.routing, node, nodes[peer]) / len(some) for node, some in flows for peer in some
    )


def _bandwidths(network):
    """Of the links between routers."""
    kind = build_topology(network.topology).kind
    return np.where(kind[kind >= LOCAL] == GLOBAL, network.global_bandwidth, network.local_bandwidth)


def _sent(network, pattern, nodes):
    return slow_loads(network, pattern, nodes)[build_topology(network.topology).kind >= LOCAL]


def _latency(network, pattern, nodes):
    """In a 1D dragonfly: the longest way to another group, and the longest within the last."""
    topology, first, last = build_topology(network.topology), 0, 0
    for rank, node in enumerate(nodes):
        for peer in peers(pattern, rank, len(nodes)):
            (path,) = minimal_paths(topology, node, nodes[peer])
            hops = [102 if topology.kind[link] == GLOBAL else 12 for link in path.links[1:-1]]
            turn = hops.index(102) + 1 if 102 in hops else 0
            first, last = max(first, sum(hops[:turn])), max(last, sum(hops[turn:]))
    return 4 + (first + last) * (2 if first and network.routing != "min" else 1)


def _room(network, sent):
    return 4 * network.buffer_flits / _bandwidths(network)[sent > 0].min(initial=1)


def slow_round(network, coefficients, overhead, pattern, flits, nodes, others=0, jam=0, own=0):
    """`others`, `jam` and `own` are per link."""
    sharing, queueing, blocking = coefficients
    sent, use = _sent(network, pattern, nodes), np.minimum(others, 0.95)
    load = sent / _bandwidths(network)
    sending = flits * max(1, (load * (1 + sharing * others)).max())
    sending = max(sending, flits * (load * (own + others)).max() - _room(network, sent))
    waiting = queueing * (load * use / (1 - use)).sum() / len(nodes)
    blocked = blocking * np.sqrt((sent * jam**2).sum() / sent.sum()) if sent.any() else 0
    return overhead + _latency(network, pattern, nodes) + sending + waiting + blocked


def slow_use(network, pattern, flits, nodes, period):
    """Per link, the job's use and its jam."""
    sent = _sent(network, pattern, nodes)
    load = sent / _bandwidths(network)
    backlog = int(min(flits * max(0, load.max() - 1), _room(network, sent)) + 0.5)
    return np.outer([1, backlog], flits * load / period)


def slow_slowdowns(keys, workload, held):
    """For jobs with the nodes that they hold, under a routing that does not adapt."""
    network, traits, f = keys.network(workload), keys.traits(workload, 0), keys.fraction
    time = functools.partial(slow_round, network, keys.coefficients(network.routing), keys.overhead)
    jobs, logged, use = {}, {}, {}
    for job, nodes in ((job, nodes.tolist()) for job, nodes in held.items() if len(nodes) > 1):
        kind = PATTERNS[traits.pattern[job]], keys.heavy_flits if traits.heavy[job] else keys.light_flits
        jobs[job] = (*kind, nodes)
        logged[job] = time(*kind, nodes if keys.reference == "own" else range(len(nodes)), keys.reference_use)
        use[job] = slow_use(network, *jobs[job], time(*jobs[job]) + logged[job] * (1 - f) / f)
    return dict.fromkeys(held, 1) | {
        job: 1 - f + f * time(*jobs[job], *(sum(use.values()) - use[job]), use[job][0]) / logged[job] for job in jobs
    }
