"""How long a job's round of communication takes beside the others. See docs/models/interference.md.

It knows nothing of a replay, so the calibration runs the same code. Times are cycles of the flit level.
"""

import math

from sim_engine.effects.interference.settings import Coefficients
from sim_engine.effects.interference.traffic import Traffic, add_pattern, route
from sim_engine.interconnect.settings import NetworkSettings
from sim_engine.native import ROOM, Block, Floats, Ints, call_python, compiled, ints, move

UNIT = 2.0**-32  # of a pipe's use. Whole numbers add up exactly, so a job that leaves takes away all that it brought.
BUFFERS = 4  # that a job's backlog can fill
FULL = 0.95  # the most use that the queueing term knows


class Entries(Block):
    """The pipes of the jobs that are present, job after job, and then those of a draft: a job that is being tried."""

    pipe: Ints
    load: Floats
    use: Ints
    count: int  # without the draft's


class Loads(Block):
    traffic: Traffic
    sharing: float
    queueing: float
    blocking: float
    end_latency: float  # of a round, beyond that between routers
    buffer_flits: float

    use: Ints  # per pipe: the share of time for which the present jobs keep it busy, each as if it were alone
    jam: Ints  # per pipe: the sum of each job's use times its backlog
    entries: Entries
    present: Ints  # the first `present_count` are the jobs that use any pipe, in the order of their entries
    present_count: int

    # Per job
    pattern: Ints
    flits: Floats  # that a rank sends in a round
    first: Ints  # its entries
    stop: Ints
    ranks: Ints
    crossings: Floats  # of pipes, if each rank sends one packet
    latency: Floats  # of its slowest packets in an empty network
    room: Floats  # cycles that full buffers on its way take to drain
    backlog: Ints  # cycles for which its flits stand in buffers, since it sends faster than its busiest pipe
    alone: Floats  # a round in an empty network


@compiled
def round_time(loads: Loads, job: int, others: float, background: float) -> float:
    """The cycles of one round of a job or draft, with `background` plus `others` times the other jobs' use of pipes."""
    entries, traffic, scale = loads.entries, loads.traffic, UNIT * others
    peak, demand, queued, jammed = 1.0, 0.0, 0.0, 0.0
    for at in range(loads.first[job], loads.stop[job]):
        pipe, load = entries.pipe[at], entries.load[at]
        use = (loads.use[pipe] - entries.use[at]) * scale + background
        jam = (loads.jam[pipe] - entries.use[at] * loads.backlog[job]) * scale
        peak = max(peak, load * (1 + loads.sharing * use))
        demand = max(demand, load * (entries.use[at] * scale + use))
        use = min(use, FULL)
        queued += load * traffic.links[pipe] * use / (1 - use)
        jammed += load * traffic.links[pipe] * traffic.bandwidth[pipe] * jam * jam
    blocked = loads.blocking * math.sqrt(jammed / loads.crossings[job]) if jammed else 0.0
    sending = max(loads.flits[job] * peak, loads.flits[job] * demand - loads.room[job])
    return sending + loads.latency[job] + loads.queueing * queued / loads.ranks[job] + blocked


@compiled
def draft(loads: Loads, job: int, ranks: int) -> None:
    """Work out an absent job's loads on the first of `traffic.ranks`, at least two. It replaces any other draft."""
    traffic, entries, flits = loads.traffic, loads.entries, loads.flits[job]
    add_pattern(traffic, loads.pattern[job], ranks)
    route(traffic, loads.buffer_flits / flits)
    first, count, crossings, peak, slowest = entries.count, traffic.loads.count, 0.0, 1.0, 1.0
    while first + count > len(entries.pipe):
        call_python(entries, "grow")
    for at in range(count):
        pipe = entries.pipe[first + at] = traffic.loads.used[at]
        load = entries.load[first + at] = traffic.loads.value[pipe]
        entries.use[first + at] = 0
        crossings += load * traffic.links[pipe] * traffic.bandwidth[pipe]
        peak, slowest = max(peak, load), min(slowest, traffic.bandwidth[pipe])
    loads.first[job], loads.stop[job], loads.ranks[job], loads.crossings[job] = first, first + count, ranks, crossings
    loads.latency[job] = loads.end_latency + traffic.latency
    loads.room[job] = BUFFERS * loads.buffer_flits / slowest
    loads.backlog[job] = int(min(flits * (peak - 1), loads.room[job]) + 0.5)
    loads.alone[job] = flits * peak + loads.latency[job]


@compiled
def enter(loads: Loads, job: int, compute: float) -> None:
    """Add the draft's traffic to the network, with `compute` cycles of computing between its rounds."""
    entries, scale = loads.entries, loads.flits[job] / (loads.alone[job] + compute) / UNIT
    for at in range(loads.first[job], loads.stop[job]):
        entries.use[at] = int(entries.load[at] * scale + 0.5)
        loads.use[entries.pipe[at]] += entries.use[at]
        loads.jam[entries.pipe[at]] += entries.use[at] * loads.backlog[job]
    if loads.stop[job] > loads.first[job]:
        entries.count, loads.present[loads.present_count] = loads.stop[job], job
        loads.present_count += 1


@compiled
def leave(loads: Loads, job: int) -> None:
    """Take a present job away."""
    entries, first, stop = loads.entries, loads.first[job], loads.stop[job]
    loads.first[job] = loads.stop[job] = 0
    if first == stop:
        return
    for at in range(first, stop):
        loads.use[entries.pipe[at]] -= entries.use[at]
        loads.jam[entries.pipe[at]] -= entries.use[at] * loads.backlog[job]
    move(entries.pipe, first, stop, entries.count - stop)
    move(entries.load, first, stop, entries.count - stop)
    move(entries.use, first, stop, entries.count - stop)
    entries.count -= stop - first
    loads.present_count -= 1
    carried = loads.present[loads.present_count]
    for place in range(loads.present_count - 1, -1, -1):
        if carried == job:
            break
        loads.first[carried] -= stop - first
        loads.stop[carried] -= stop - first
        loads.present[place], carried = carried, loads.present[place]


def new_loads(
    network: NetworkSettings,
    traffic: Traffic,
    coefficients: Coefficients,
    overhead: float,
    pattern: Ints,
    flits: Floats,
) -> Loads:
    """An empty network. `overhead` is the cycles that a round spends in software."""
    return Loads.zeros(
        len(pattern),
        traffic=traffic,
        **coefficients._asdict(),
        buffer_flits=network.buffer_flits,
        end_latency=overhead + 2 * network.node_latency + network.router_delay,
        use=ints(len(traffic.links)),
        jam=ints(len(traffic.links)),
        entries=Entries.zeros(ROOM),
        pattern=pattern,
        flits=flits,
    )
