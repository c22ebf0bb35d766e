"""One cycle of the network. Whoever drives it posts messages, calls `step` and reads `delivered`.

A flit spends its credit when it crosses the switch, so an output queue always drains at the link's rate, and the
cycle of its arrival is known at once. That makes the queue one number. The places of an output buffer count as a
channel's last credits: a flit that takes one is held until a credit returns.
"""

from sim_engine.interconnect.topologies import EJECTION
from sim_engine.models.flits import events
from sim_engine.models.flits.events import CHUNK, CREDIT, EJECTED, FEEDBACK, FLIT, place_of, schedule, value_of
from sim_engine.models.flits.routing import Q_ADAPTIVE, q_best, q_learn, q_row, route
from sim_engine.models.flits.state import NONE, Buffer, Fabric, Packet, buffer_at, give_back, packet_at, take
from sim_engine.native import compiled, inlined, shared
from sim_engine.native.records import prefetch, width_of

_BUFFER, _PACKET = width_of(Buffer), width_of(Packet)


@compiled
def post(fabric: Fabric, source: int, target: int, flits: int, created: int, tag: int) -> None:
    """Queue a message of one flit or more at a node, which sends its messages in order, cut into packets."""
    messages = fabric.messages
    message = take(messages)
    messages.target[message], messages.created[message], messages.tag[message] = target, created, tag
    messages.unsent[message] = messages.undelivered[message] = flits
    messages.next[message] = NONE
    if fabric.oldest[source] == NONE:
        fabric.oldest[source] = message
        fabric.senders[fabric.sender_count] = source
        fabric.sender_count += 1
    else:
        messages.next[fabric.newest[source]] = message
    fabric.newest[source] = message


@inlined
def is_idle(fabric: Fabric) -> bool:
    """Nothing is queued or under way, so `now` may be set to any later cycle."""
    return fabric.wheel.pending + fabric.busy_count + fabric.sender_count == 0


@inlined
def _prefetch_packet(fabric: Fabric, number: int) -> None:
    """Load state before it is needed. A large network otherwise waits for memory at every hop."""
    prefetch(fabric.packets.records, number * _PACKET)
    prefetch(fabric.packets.records, number * _PACKET + _PACKET - 1)


@compiled
def _prefetch_for_events(fabric: Fabric, kind: int, start: int, end: int) -> None:
    for at in range(start, end):
        word = fabric.wheel.chunks.words[at]
        if kind == CREDIT:
            prefetch(fabric.credits, place_of(word))
        elif kind == FEEDBACK:
            prefetch(fabric.routes.estimates, place_of(word))
        else:
            prefetch(fabric.buffers, place_of(word) * _BUFFER * (kind == FLIT))
            _prefetch_packet(fabric, max(0, value_of(word) - 1))


@compiled
def _prefetch_for_router(fabric: Fabric, router: int, start: int, end: int) -> None:
    for at in range(start, end):
        _prefetch_packet(fabric, buffer_at(fabric, fabric.waiting[at]).first)
    if fabric.routes.method == Q_ADAPTIVE:
        for at in range(start, end):
            row = q_row(fabric, packet_at(fabric, buffer_at(fabric, fabric.waiting[at]).first), router)
            prefetch(fabric.routes.estimates, row)
            prefetch(fabric.routes.estimates, row + fabric.routes.ports - 1)


@inlined
def _bit(fabric: Fabric, channel: int) -> int:
    return 1 << (channel & ((1 << fabric.vc_bits) - 1))


@inlined
def _best_channel(fabric: Fabric, first: int, count: int) -> int:
    """Of these channels, the unclaimed one with the most credits, or NONE if none has any."""
    best, most, claimed = NONE, 0, fabric.claimed[first >> fabric.vc_bits]
    for channel in range(first, first + count):
        if fabric.credits[channel] > most and not claimed & _bit(fabric, channel):
            best, most = channel, fabric.credits[channel]
    return best


@inlined
def _launch(fabric: Fabric, channel: int, packet: int) -> None:
    link = channel >> fabric.vc_bits
    leaves = max(float(fabric.now), fabric.free_at[link])
    fabric.free_at[link] = leaves + fabric.spacing[link]
    ejected = fabric.kind[link] == EJECTION
    arrives = int(leaves) + fabric.latency[link] + (0 if ejected else fabric.router_delay)
    schedule(fabric, arrives, EJECTED if ejected else FLIT, channel, packet + 1)


@inlined
def _transmit(fabric: Fabric, channel: int, packet: int) -> None:
    """Send a flit. It names its packet if it is a head bound for a router or a tail bound for a node."""
    ahead = fabric.output_flits - fabric.credits[channel]
    fabric.credits[channel] -= 1
    fabric.spent[channel >> fabric.vc_bits] += 1
    if ahead < 0:
        _launch(fabric, channel, packet)
    else:
        fabric.held[channel * fabric.output_flits + (fabric.released[channel] + ahead) % fabric.output_flits] = packet


@compiled
def _release(fabric: Fabric, channel: int) -> None:
    place = fabric.released[channel] % fabric.output_flits
    fabric.released[channel] += 1
    _launch(fabric, channel, fabric.held[channel * fabric.output_flits + place])


@inlined
def _store(fabric: Fabric, channel: int, number: int) -> None:
    buffer = buffer_at(fabric, channel)
    if number != NONE:
        if buffer.first == NONE:
            buffer.first = number
        else:
            packet_at(fabric, buffer.last).behind = number
        buffer.last = number
        if fabric.routes.method == Q_ADAPTIVE:
            packet = packet_at(fabric, number)
            packet.elapsed, packet.arrived = fabric.now - packet.arrived, fabric.now
    buffer.stored += 1
    if buffer.stored == 1:
        router = buffer.router
        count = fabric.waiting_count[router]
        fabric.waiting[fabric.waiting_from[router] + count] = channel
        fabric.waiting_count[router] = count + 1
        if count == 0:
            fabric.busy[fabric.busy_count] = router
            fabric.busy_count += 1


@compiled
def _deliver(fabric: Fabric, number: int) -> None:
    packet, messages, counters = packet_at(fabric, number), fabric.messages, fabric.counters
    message, hops = packet.message, packet.hops
    latency = fabric.now - messages.created[message]
    counters.packets += 1
    counters.latency += latency
    counters.network_latency += fabric.now - packet.sent
    counters.hops += hops
    counters.detoured += packet.detoured
    counters.max_hops, counters.max_latency = max(counters.max_hops, hops), max(counters.max_latency, latency)
    counters.latencies[min(latency, len(counters.latencies) - 1)] += 1
    messages.undelivered[message] -= packet.flits
    if messages.undelivered[message] == 0:
        fabric.delivered[fabric.delivered_count] = messages.tag[message]
        fabric.delivered_count += 1
        give_back(messages, message)
    give_back(fabric.packets, number)


@compiled
def _receive(fabric: Fabric, kind: int) -> None:
    """Handle this cycle's events of one kind, newest chunk first. So other traffic affects how flits' ties break."""
    wheel, chunks, slot = fabric.wheel, fabric.wheel.chunks, events.slot_of(fabric, fabric.now, kind)
    end, wheel.ends[slot] = wheel.ends[slot], 0
    while end:
        chunk = (end - 1) // CHUNK
        if fabric.scattered:
            for at in range(0, CHUNK, 8):
                prefetch(chunks.words, chunks.next[chunk] * CHUNK + at)
            _prefetch_for_events(fabric, kind, chunk * CHUNK, end)
        for at in range(chunk * CHUNK, end):
            place, value = place_of(chunks.words[at]), value_of(chunks.words[at])
            link = place >> fabric.vc_bits
            if kind == CREDIT:
                if fabric.credits[place] < fabric.output_flits:
                    _release(fabric, place)
                fabric.credits[place] += 1
                fabric.spent[link] -= 1
            elif kind == FLIT:
                fabric.carried[link] += 1
                _store(fabric, place, value - 1)
            elif kind == EJECTED:
                fabric.carried[link] += 1
                fabric.counters.flits += 1
                schedule(fabric, fabric.now + fabric.credit_delay + fabric.latency[link], CREDIT, place, 0)
                if value:
                    _deliver(fabric, value - 1)
            else:
                q_learn(fabric.routes, place, value)
        wheel.pending -= end - chunk * CHUNK
        end = (chunks.next[chunk] + 1) * CHUNK
        give_back(chunks, chunk)


@compiled
def _cut_packet(fabric: Fabric, node: int) -> int:
    number, messages, message = take(fabric.packets), fabric.messages, fabric.oldest[node]
    packet = packet_at(fabric, number)
    flits = min(fabric.packet_flits, messages.unsent[message])
    messages.unsent[message] -= flits
    packet.message, packet.source, packet.target = message, node, messages.target[message]
    packet.flits = fabric.sending_left[node] = flits
    packet.hops = packet.vc_class = packet.detoured = 0
    packet.via = packet.entry = NONE
    packet.sent = fabric.now
    return number


@compiled
def _inject(fabric: Fabric) -> None:
    """Each node sends one packet at a time, and one flit a cycle."""
    kept = 0
    for at in range(fabric.sender_count):
        node = fabric.senders[at]
        starts = fabric.sending_left[node] == 0
        if starts:
            fabric.sending_on[node] = _best_channel(fabric, node << fabric.vc_bits, fabric.injection_vcs)
        channel = fabric.sending_on[node]
        if channel != NONE and fabric.credits[channel]:
            _transmit(fabric, channel, _cut_packet(fabric, node) if starts else NONE)
            fabric.flits_sent += 1
            fabric.sending_left[node] -= 1
            if fabric.sending_left[node] == 0 and fabric.messages.unsent[fabric.oldest[node]] == 0:
                fabric.oldest[node] = fabric.messages.next[fabric.oldest[node]]
        if fabric.oldest[node] != NONE:
            fabric.senders[kept] = node
            kept += 1
    fabric.work += fabric.sender_count
    fabric.sender_count = kept


@compiled
def _feed_back(fabric: Fabric, packet: Packet, router: int, latency: int, leaves_by: int) -> None:
    """Report the elapsed and the expected remaining time to the previous router, and note this router's choice."""
    routes = fabric.routes
    row = q_row(fabric, packet, router)
    if packet.entry != NONE:
        ahead = 0 if row == NONE else routes.estimates[q_best(routes, row)]
        observed = min(int(packet.elapsed * routes.cycle_ns) + ahead, events.MAX_VALUE)
        schedule(fabric, fabric.now + latency, FEEDBACK, packet.entry, observed)
    packet.entry = NONE if row == NONE else row + leaves_by - routes.first_link[router]


@inlined
def _forward(fabric: Fabric, router: int, channel: int) -> bool:
    """Move a channel's first flit across the switch, if its way is free in this round."""
    entrance, buffer = channel >> fabric.vc_bits, buffer_at(fabric, channel)
    if fabric.read_in[entrance] == fabric.round:
        return False
    number, onward = buffer.first, buffer.onward
    packet, is_head = packet_at(fabric, number), onward == NONE
    if buffer.wanted == NONE:
        buffer.wanted = route(fabric, packet, router)
    link = buffer.wanted >> fabric.vc_bits
    if fabric.written_in[link] == fabric.round:
        return False
    ejected = fabric.kind[link] == EJECTION
    if is_head:
        onward = _best_channel(fabric, buffer.wanted, fabric.vcs if ejected else fabric.lanes)
        if onward == NONE:
            return False
        buffer.onward, buffer.left = onward, packet.flits
        fabric.claimed[link] |= _bit(fabric, onward)
        if fabric.routes.method == Q_ADAPTIVE:
            _feed_back(fabric, packet, router, buffer.latency, link)
    elif fabric.credits[onward] == 0:
        return False
    fabric.read_in[entrance] = fabric.written_in[link] = fabric.round
    buffer.stored -= 1
    buffer.left -= 1
    is_tail = buffer.left == 0
    if is_tail:
        fabric.claimed[link] &= ~_bit(fabric, onward)
        buffer.onward = buffer.wanted = NONE
        buffer.first = NONE if number == buffer.last else packet.behind
        _prefetch_packet(fabric, buffer.first)
    _transmit(fabric, onward, number if (is_tail if ejected else is_head) else NONE)
    schedule(fabric, fabric.now + fabric.credit_delay + buffer.latency, CREDIT, channel, 0)
    return True


@compiled
def _switch(fabric: Fabric) -> None:
    """In each of `speedup` rounds, match inputs to outputs greedily, the least recently served channel first."""
    if 4 * fabric.busy_count > len(fabric.busy):  # in the order of memory
        count = 0
        for router in range(len(fabric.busy)):
            fabric.busy[count] = router
            count += fabric.waiting_count[router] > 0
    still_busy = 0
    for place in range(fabric.busy_count):
        router = fabric.busy[place]
        start = fabric.waiting_from[router]
        end = start + fabric.waiting_count[router]
        if fabric.scattered:
            _prefetch_for_router(fabric, router, start, end)
        for _ in range(fabric.speedup):
            fabric.round += 1
            fabric.work += end - start
            kept, served = start, 0
            for at in range(start, end):
                channel = fabric.waiting[at]
                if not _forward(fabric, router, channel):
                    fabric.waiting[kept] = channel
                    kept += 1
                elif buffer_at(fabric, channel).stored:
                    fabric.served[served] = channel
                    served += 1
            for at in range(served):
                fabric.waiting[kept + at] = fabric.served[at]
            stuck, end = kept == end, kept + served
            if stuck or end == start:
                break
        fabric.waiting_count[router] = end - start
        if end > start:
            fabric.busy[still_busy] = router
            still_busy += 1
    fabric.busy_count = still_busy


@shared
def step(fabric: Fabric) -> None:
    """Run the cycle `now`, and move on to the next."""
    fabric.delivered_count = 0
    for kind in range(events.EVENT_KINDS):
        _receive(fabric, kind)
    _inject(fabric)
    _switch(fabric)
    fabric.now += 1
    fabric.work += 1
