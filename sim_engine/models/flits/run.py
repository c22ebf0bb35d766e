"""A flit-level run under synthetic traffic."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from sim_engine.interconnect.settings import NetworkSettings, read_network
from sim_engine.interconnect.topologies import KINDS, LOCAL, Topology, build_topology
from sim_engine.models.flits.initial_state import build_fabric
from sim_engine.models.flits.results import SATURATED_BELOW, NetworkResult
from sim_engine.models.flits.router_training import THROUGHPUT, Period, RouterTraining, learn
from sim_engine.models.flits.state import Counters, Fabric, RoutingTables
from sim_engine.models.flits.traffic import Sources, advance, build_sources, drop_backlog

WORK = 2_000_000  # between returns to Python, where Ctrl-C is heard: about a tenth of a second
_QUANTILES = {"median_latency": 50, "p95_latency": 95, "p99_latency": 99}


def _totals(counters: Counters) -> np.ndarray:
    return np.array(
        [counters.flits, counters.packets, counters.latency, counters.network_latency, counters.hops, counters.detoured]
    )


def link_table(fabric: Fabric, topology: Topology, cycles: int) -> pa.Table:
    return pa.table(
        {
            "kind": pa.array(KINDS).take(topology.kind),
            "source": topology.source,
            "target": topology.target,
            "flits": fabric.carried.copy(),
            "utilization": fabric.carried * fabric.spacing / cycles,
        }
    )


def _timeline(network: NetworkSettings, edges: np.ndarray, totals: np.ndarray, nodes: int) -> pa.Table:
    flits, packets, latency, inside, hops, _ = np.diff(totals, axis=0).T
    divisor = np.where(packets, packets, math.nan)
    return pa.table(
        {
            "start": edges[:-1],
            "end": edges[1:],
            "measured": edges[:-1] >= network.warmup,
            "packets": packets.astype(np.int64),
            "accepted_throughput": flits / (nodes * np.diff(edges)),
            "mean_latency": latency / divisor,
            "mean_network_latency": inside / divisor,
            "mean_hops": hops / divisor,
        }
    )


def _run_to(fabric: Fabric, sources: Sources, stop: int) -> None:
    while fabric.now < stop:
        advance(fabric, sources, stop, WORK)


def _drop_backlogs(sources: Sources, until: int) -> None:
    for node in np.flatnonzero(sources.due < until).tolist():
        drop_backlog(sources, node, until)


def _trained(network: NetworkSettings, topology: Topology, seed: int) -> tuple[RoutingTables, RouterTraining]:
    fabric, sources = build_fabric(network, seed), build_sources(network, topology, seed)

    def run_period(cycles: int) -> Period:
        before = Period.of(fabric.now, fabric.counters)
        _run_to(fabric, sources, fabric.now + cycles)
        _drop_backlogs(sources, fabric.now)  # or what early mistakes left queued would pass for a higher load
        return Period(*np.subtract(Period.of(fabric.now, fabric.counters), before))

    return fabric.routes, learn(network, run_period, THROUGHPUT)


def run_network(network: NetworkSettings | Mapping[str, Any] | None = None, seed: int = 0) -> NetworkResult:
    """Simulate a network flit by flit under synthetic traffic. Routers that learn are trained first.

    Args:
        network: The keys of the network and its traffic, as a study gives them under `network`.
        seed: The seed of the traffic and the routing.

    Returns:
        A result with `metrics`, and the Arrow tables `links` and `timeline`.

    Example:
        >>> import schedlab
        >>> schedlab.run_network({"topology": "mesh:k=2,n=1", "load": 0.2}).metrics["max_hops"]
        1.0
    """
    network = read_network(network)
    topology = build_topology(network.topology)
    routes, learning = _trained(network, topology, seed) if network.learns else (None, RouterTraining())
    fabric = build_fabric(network, seed, routes)
    sources, counters = build_sources(network, topology, seed), fabric.counters
    end = network.warmup + network.cycles
    edges = np.unique(np.arange(network.slices + 1) * end // network.slices)
    totals = {}
    for stop in sorted({*edges.tolist(), network.warmup}):
        _run_to(fabric, sources, stop)
        totals[stop] = _totals(counters)
        if stop == network.warmup:
            counters.max_hops = counters.max_latency = counters.latencies[:] = fabric.carried[:] = 0
    _drop_backlogs(sources, end)

    flits, packets, latency, inside, hops, detoured = (totals[end] - totals[network.warmup]).tolist()
    created, capacity = sources.created * network.packet_flits, topology.nodes * network.cycles
    links, at_most = link_table(fabric, topology, network.cycles), 100 * np.cumsum(counters.latencies)
    of_packets = {
        "mean_latency": latency / max(packets, 1),
        **{name: np.searchsorted(at_most, percent * packets) for name, percent in _QUANTILES.items()},
        "max_latency": counters.max_latency,
        "mean_network_latency": inside / max(packets, 1),
        "mean_hops": hops / max(packets, 1),
        "max_hops": counters.max_hops,
        "detour_rate": detoured / max(packets, 1),
    }
    metrics = {
        "offered_load": created / capacity,
        "accepted_throughput": flits / capacity,
        "saturated": float(flits < SATURATED_BELOW * created),
        "packets": packets,
        **{name: float(value) if packets else math.nan for name, value in of_packets.items()},
        "max_link_utilization": float(links["utilization"].to_numpy()[topology.kind >= LOCAL].max(initial=0)),
        **learning._asdict(),
    }
    timeline = _timeline(network, edges, np.array([totals[edge] for edge in edges.tolist()]), topology.nodes)
    return NetworkResult(network, seed, topology.nodes, metrics, links, timeline)
