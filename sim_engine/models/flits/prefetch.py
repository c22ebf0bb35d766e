"""Loading state before it is needed. A large network otherwise waits for memory at every hop."""

from sim_engine.models.flits.events import CREDIT, FEEDBACK, FLIT, place_of, value_of
from sim_engine.models.flits.routing import Q_ADAPTIVE, q_row
from sim_engine.models.flits.state import Buffer, Fabric, Packet, buffer_at, packet_at
from sim_engine.native import compiled, inlined
from sim_engine.native.records import prefetch, width_of

_BUFFER, _PACKET = width_of(Buffer), width_of(Packet)


@inlined
def fetch_packet(fabric: Fabric, number: int) -> None:
    prefetch(fabric.packets.records, number * _PACKET)
    prefetch(fabric.packets.records, number * _PACKET + _PACKET - 1)


@compiled
def fetch_for_events(fabric: Fabric, kind: int, start: int, end: int) -> None:
    for at in range(start, end):
        word = fabric.wheel.chunks.words[at]
        if kind == CREDIT:
            prefetch(fabric.credits, place_of(word))
        elif kind == FEEDBACK:
            prefetch(fabric.routes.estimates, place_of(word))
        else:
            prefetch(fabric.buffers, place_of(word) * _BUFFER * (kind == FLIT))
            fetch_packet(fabric, max(0, value_of(word) - 1))


@compiled
def fetch_for_router(fabric: Fabric, router: int, start: int, end: int) -> None:
    for at in range(start, end):
        fetch_packet(fabric, buffer_at(fabric, fabric.waiting[at]).first)
    if fabric.routes.method == Q_ADAPTIVE:
        for at in range(start, end):
            row = q_row(fabric, packet_at(fabric, buffer_at(fabric, fabric.waiting[at]).first), router)
            prefetch(fabric.routes.estimates, row)
            prefetch(fabric.routes.estimates, row + fabric.routes.ports - 1)
