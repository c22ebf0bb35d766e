"""An empty network from its settings."""

import math
from typing import Any

import numpy as np

from sim_engine.interconnect.settings import NetworkSettings
from sim_engine.interconnect.topologies import EJECTION, Dragonfly, FatTree, GridTopology, Topology, build_topology
from sim_engine.models.flits import routing, state
from sim_engine.models.flits.events import CHUNK, EVENT_KINDS
from sim_engine.models.flits.state import NONE, Buffer, Fabric, Packet, RoutingTables
from sim_engine.native import ROOM, Ints, ints
from sim_engine.native.records import new_records
from sim_engine.streams import stream

_CACHED_LINKS = 2000
_DRAGONFLY_METHODS = {
    "min": routing.MINIMAL,
    "valg": routing.VALIANT,
    "valn": routing.VALIANT,
    "ugalg": routing.UGAL,
    "ugaln": routing.UGAL,
    "par": routing.PAR,
    "fpar": routing.FPAR,
    "q-adaptive": routing.Q_ADAPTIVE,
}


def _first_estimates(network: NetworkSettings, topology: Dragonfly) -> Ints:
    """The global latency for the port that is wired to a group, and a local latency more for the others."""
    others = np.arange(topology.groups - 1)[None, :]
    others = others + (others >= np.arange(topology.routers)[:, None] // topology.members)
    reached = topology.target[2 * topology.nodes :].reshape(topology.routers, 1, 1, -1) // topology.members
    cycles = network.global_latency + network.local_cycles * (reached != others[:, :, None, None])
    return np.repeat((cycles * network.cycle_ns).astype(np.int64), topology.shape.sizes["p"], axis=2).ravel()


def _routes(network: NetworkSettings, topology: Topology, seed: int, class_flits: int) -> RoutingTables:
    keys: dict[str, Any] = {name: ints(0) for name in ("group_of", "starts", "steps", "sides", "port", "estimates")}
    if isinstance(topology, FatTree):
        method = routing.D_MOD_K if network.routing == "d-mod-k" else routing.RANDOM_ASCENT
        keys.update(method=method, sides=[topology.arity], width=topology.width)
    elif isinstance(topology, GridTopology):
        method = routing.TORUS if topology.wraps else routing.MESH
        keys.update(method=method, sides=topology.sides, port=topology.port.ravel())
    elif isinstance(topology, Dragonfly):
        keys["starts"], keys["steps"] = topology.table
        keys.update(
            method=_DRAGONFLY_METHODS[network.routing],
            groups=topology.groups,
            members=topology.members,
            hosts=topology.hosts,
            group_of=np.arange(topology.routers) // topology.members,
            by_group=network.routing in ("valg", "ugalg"),
            factor=network.detour_factor,
            bias=network.detour_bias,
            threshold=class_flits * network.fpar_threshold / 100,
        )
        if network.routing == "q-adaptive":
            keys.update(
                estimates=_first_estimates(network, topology),
                places=topology.shape.sizes["p"],
                ports=topology.members - 1 + topology.shape.sizes["h"],
                source_gain=network.q_source_gain,
                transit_gain=network.q_transit_gain,
                epsilon=network.q_epsilon,
                alpha=network.q_alpha,
                beta=network.q_beta,
                cycle_ns=network.cycle_ns,
            )
    return RoutingTables(
        classes=network.classes, stream=stream(seed, "routing"), first_link=topology.first_link, **keys
    )


def build_fabric(network: NetworkSettings, seed: int, routes: RoutingTables | None = None) -> Fabric:
    """Build an empty network. Its histogram of latencies has a bin for each cycle up to `warmup + cycles`.

    With the `routes` of an earlier fabric, its routers go on from what they have learned.
    """
    topology = build_topology(network.topology)
    nodes, routers, links = topology.nodes, topology.routers, len(topology.kind)
    vcs = network.channels
    lanes, vc_bits = vcs // network.classes, (vcs - 1).bit_length()
    latency = np.array([network.node_latency] * 2 + [network.local_cycles, network.global_latency])[topology.kind]
    spacing = 1 / np.array([1, 1, network.local_bandwidth, network.global_bandwidth])[topology.kind]
    longest_queue = math.ceil(vcs * network.buffer_flits * spacing.max())
    horizon = longest_queue + int(latency.max()) + network.router_delay + network.credit_delay + 1
    inputs = vcs * np.bincount(topology.target[topology.kind != EJECTION], minlength=routers)
    channels, room = links << vc_bits, network.buffer_flits + network.output_flits
    of_link = {"router": topology.target.repeat(1 << vc_bits), "latency": latency.repeat(1 << vc_bits)}
    chunks = state.Chunks(free=NONE, next=ints(ROOM), words=ints(ROOM * CHUNK))
    return Fabric(
        nodes=nodes,
        vcs=vcs,
        injection_vcs=network.injection_vcs or vcs,
        lanes=lanes,
        vc_bits=vc_bits,
        channel_flits=room,
        output_flits=network.output_flits,
        packet_flits=network.packet_flits,
        speedup=network.speedup,
        router_delay=network.router_delay,
        credit_delay=network.credit_delay,
        routes=routes or _routes(network, topology, seed, lanes * room),
        wheel=state.Wheel(chunks=chunks, ends=ints(EVENT_KINDS << horizon.bit_length())),
        messages=state.Messages.zeros(ROOM, free=NONE),
        packets=state.Packets(free=NONE, next=ints(ROOM), records=new_records(Packet, ROOM)),
        counters=state.Counters(latencies=ints(network.warmup + network.cycles + 1)),
        scattered=links > _CACHED_LINKS,
        kind=topology.kind,
        latency=latency,
        spacing=spacing,
        free_at=np.zeros(links),
        **{name: ints(links) for name in ("spent", "claimed", "carried", "read_in", "written_in")},
        credits=np.full(channels, room),
        held=ints(channels * network.output_flits),
        released=ints(channels),
        buffers=new_records(Buffer, channels, first=NONE, wanted=NONE, onward=NONE, **of_link),
        waiting=ints(inputs.sum()),
        waiting_from=np.cumsum(inputs) - inputs,
        waiting_count=ints(routers),
        served=ints(inputs.max()),
        busy=ints(routers),
        router_of=topology.router_of,
        oldest=np.full(nodes, NONE),
        **{name: ints(nodes) for name in ("newest", "sending_on", "sending_left", "senders", "delivered")},
    )
