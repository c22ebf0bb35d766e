"""The state of a flit-level run.

A channel is one virtual channel of one link, numbered link << vc_bits | vc. It stands for both ends: the credits that
the sender holds, and the buffer at the receiver. Flits are counted, not stored: a buffer is a list of packets, of which
only the first can have begun to leave and only the last can be incomplete.
"""

from sim_engine.native import Block, Floats, Ints, call_python, inlined
from sim_engine.native.records import record

NONE = -1


class FreeList(Block):
    """Records that are reused. `next` chains the free ones, and may chain others in lists."""

    used: int  # ever
    free: int
    next: Ints


@inlined
def take(records: FreeList) -> int:
    item = records.free
    if item != NONE:
        records.free = records.next[item]
        return item
    if records.used == len(records.next):
        call_python(records, "grow")
    records.used += 1
    return records.used - 1


@inlined
def give_back(records: FreeList, item: int) -> None:
    records.next[item] = records.free
    records.free = item


class Messages(FreeList):
    target: Ints
    created: Ints
    unsent: Ints  # flits not yet cut into packets
    undelivered: Ints
    tag: Ints


class Packet(Block):
    """A record. One `behind` is enough for a packet that spans several buffers: only its tail can be followed."""

    behind: int
    target: int
    flits: int
    hops: int
    vc_class: int  # its class of virtual channels
    via: int  # the router that a detour heads for; in a torus, the axis of the last hop
    detoured: int
    message: int
    sent: int  # when its head left its node
    source: int  # this and the rest serve Q-adaptive
    arrived: int  # when the head reached this router,
    elapsed: int  # how long after it reached the one before,
    entry: int  # and the estimate by which that one sent it


class Packets(FreeList):
    records: Ints


class Buffer(Block):
    """A record: the receiving end of a channel. It fills one cache line."""

    stored: int  # flits
    first: int  # packet
    last: int
    wanted: int  # the first channel of the class that the first packet is routed to
    onward: int  # the channel that it has claimed
    left: int  # its flits that have yet to leave
    router: int
    latency: int  # of its link


class Chunks(FreeList):
    """Room for events, a word each. A cycle's events of one kind are a chain of chunks."""

    words: Ints


class Wheel(Block):
    """Events by cycle, modulo a horizon."""

    chunks: Chunks
    ends: Ints  # per cycle and kind of event, one past its last word; 0 if it has none
    pending: int


class Counters(Block):
    """What has reached its node."""

    flits: int
    packets: int
    latency: float
    network_latency: float
    hops: int
    detoured: int
    max_hops: int
    max_latency: int
    latencies: Ints  # packets by latency; the last item takes all longer ones


class RoutingTables(Block):
    method: int
    classes: int
    stream: int
    draws: int
    first_link: Ints
    # A dragonfly: see `Dragonfly.table`.
    groups: int
    members: int
    hosts: int
    group_of: Ints
    starts: Ints
    steps: Ints
    by_group: bool
    factor: float
    bias: float
    threshold: float  # in flits
    # A fat tree has one side, its arity. A grid has `GridTopology.port`.
    sides: Ints
    width: int
    port: Ints
    # Q-adaptive: nanoseconds by router, other group, source node's place on its router, and port.
    estimates: Ints
    places: int
    ports: int
    source_gain: float
    transit_gain: float
    epsilon: float
    alpha: float
    beta: float
    cycle_ns: float


class Fabric(Block):
    now: int
    work: int  # a rough count of steps, by which a caller can return to Python now and then
    nodes: int
    vcs: int
    injection_vcs: int
    lanes: int  # virtual channels in a class
    vc_bits: int
    channel_flits: int  # the room in a channel, at both ends
    output_flits: int  # those of them at the sender
    packet_flits: int
    speedup: int
    router_delay: int
    credit_delay: int
    routes: RoutingTables
    wheel: Wheel
    messages: Messages
    packets: Packets
    counters: Counters
    # By link.
    kind: Ints
    latency: Ints
    spacing: Floats  # cycles per flit
    free_at: Floats  # when its output queue will be empty
    spent: Ints  # credits not yet returned, over all its channels
    claimed: Ints  # a bit for each channel that a packet holds until its tail has passed
    carried: Ints
    read_in: Ints  # the last round of allocation in which a flit left its buffers
    written_in: Ints  # and in which one entered its output queue
    round: int
    scattered: bool  # the state is too large for the cache, so it pays to fetch it in advance
    # By channel.
    credits: Ints
    buffers: Ints
    held: Ints  # a ring of `output_flits` words each
    released: Ints  # flits that have ever left it
    # By router: the channels that hold flits, least recently served first. Only routers that have some are visited.
    waiting: Ints
    waiting_from: Ints
    waiting_count: Ints
    served: Ints  # scratch
    busy: Ints
    busy_count: int
    # By node: its messages, and the packet that it is sending. Only nodes that have messages are visited.
    router_of: Ints
    oldest: Ints
    newest: Ints
    sending_on: Ints
    sending_left: Ints
    senders: Ints
    sender_count: int
    flits_sent: int
    # The tags of the messages that the last cycle completed.
    delivered: Ints
    delivered_count: int


@inlined
def packet_at(fabric: Fabric, number: int) -> Packet:
    return record(fabric.packets.records, number, Packet)


@inlined
def buffer_at(fabric: Fabric, channel: int) -> Buffer:
    return record(fabric.buffers, channel, Buffer)
