"""From a job's nodes and pattern to the load that a round puts on each pipe.

Traffic is first summed by the rows of the `Routes`, so that all-to-all costs cells squared and not ranks squared.
A load is the time that the pipe needs for it, where 1 is what a node's own link needs.
"""

import math

import numpy as np

from sim_engine.effects.interference.routes import build_routes
from sim_engine.effects.interference.traits import MANY_TO_MANY, RING, STENCIL, UNIFORM
from sim_engine.interconnect.settings import NetworkSettings
from sim_engine.interconnect.topologies import GLOBAL, build_topology
from sim_engine.native import Block, Floats, Ints, compiled, inlined, ints, shared

NO_DETOUR, BY_GROUP, BY_ROUTER = range(3)
_DETOURS = dict.fromkeys(("valg", "ugalg", "fpar"), BY_GROUP)
_DETOURS |= dict.fromkeys(("valn", "ugaln", "par", "q-adaptive"), BY_ROUTER)


class SparseSums(Block):
    """An array that is mostly zero."""

    value: Floats
    used: Ints  # the first `count` are the places that are not
    count: int


class Traffic(Block):
    # As in `Routes`; a sparse matrix is each row's start, and the entries' columns and values
    zones: int
    members: int
    hosts: int
    width: int  # rows per cell
    keeps_member: bool
    router_of: Ints
    cell_of: Ints
    zone_of: Ints  # per cell
    row_start: Ints
    row_pipe: Ints
    row_load: Floats
    landing_start: Ints
    landing_cell: Ints
    landing_share: Floats
    row_latency: Floats  # cycles, with those of the routers
    links: Floats  # per pipe
    bandwidth: Floats  # per pipe: flits per cycle on each link
    detours: int
    adapts: bool

    ranks: Ints  # the node of each
    loads: SparseSums  # per pipe: the result
    detoured: float  # the share of the traffic between groups that takes a detour
    latency: float  # of the longest first leg plus the longest last leg, counted twice for the share that detours

    # Scratch, all zero between jobs
    rows: SparseSums
    around: SparseSums  # per pipe: its load if all that can detour did
    longer: SparseSums  # per row, likewise
    sent: SparseSums  # per cell: to other zones
    received: SparseSums
    between: SparseSums  # per ordered pair of zones
    in_cell: SparseSums  # ranks of a team
    in_zone: SparseSums
    on_router: SparseSums


@inlined
def add(sums: SparseSums, at: int, amount: float) -> None:
    if amount > 1e-12:  # less is what rounding left of a difference
        if sums.value[at] == 0:
            sums.used[sums.count] = at
            sums.count += 1
        sums.value[at] += amount


@compiled
def clear(sums: SparseSums) -> None:
    for at in range(sums.count):
        sums.value[sums.used[at]] = 0.0
    sums.count = 0


@compiled
def _add_between_cells(traffic: Traffic, cell: int, goal: int, amount: float) -> None:
    here, there = traffic.zone_of[cell], traffic.zone_of[goal]
    entry = cell - here * traffic.members if here == there or traffic.keeps_member else traffic.members + here
    add(traffic.rows, goal * traffic.width + traffic.zones + entry, amount)
    if here != there:
        add(traffic.rows, cell * traffic.width + there, amount)


@compiled
def add_flow(traffic: Traffic, source: int, target: int, amount: float) -> None:
    if traffic.router_of[source] != traffic.router_of[target]:
        _add_between_cells(traffic, traffic.cell_of[source], traffic.cell_of[target], amount)


@compiled
def _add_team(traffic: Traffic, first: int, count: int, stride: int) -> None:
    """Each of these ranks sends to all the others."""
    cells, routers, each = traffic.in_cell, traffic.on_router, 1 / ((count - 1 - first) // stride)
    for rank in range(first, count, stride):
        router, cell = traffic.router_of[traffic.ranks[rank]], traffic.cell_of[traffic.ranks[rank]]
        _add_between_cells(traffic, cell, cell, 2 * each * (cells.value[cell] - routers.value[router]))
        add(routers, router, 1.0)
        add(cells, cell, 1.0)
        add(traffic.in_zone, traffic.zone_of[cell], 1.0)
    for at in range(cells.count):
        cell = cells.used[at]
        here, row, amount = traffic.zone_of[cell], cell * traffic.width, each * cells.value[cell]
        for other in range(traffic.in_zone.count):
            there = traffic.in_zone.used[other]
            if there != here:
                add(traffic.rows, row + there, amount * traffic.in_zone.value[there])
                if not traffic.keeps_member:
                    entry = traffic.zones + traffic.members + there
                    add(traffic.rows, row + entry, amount * traffic.in_zone.value[there])
        for other in range(cells.count if traffic.keeps_member else traffic.members):
            peer = cells.used[other] if traffic.keeps_member else here * traffic.members + other
            if peer != cell:
                member = peer - traffic.zone_of[peer] * traffic.members
                add(traffic.rows, row + traffic.zones + member, amount * cells.value[peer])
    clear(cells)
    clear(routers)
    clear(traffic.in_zone)


@shared
def add_pattern(traffic: Traffic, pattern: int, count: int) -> None:
    """A round among the first `count` of `ranks`, which are at least two."""
    if pattern == UNIFORM or pattern == MANY_TO_MANY:
        stride = 1 if pattern == UNIFORM else int(math.sqrt(count))
        for first in range(stride):
            _add_team(traffic, first, count, stride)
        return
    ways, side = 6 if pattern == STENCIL else 1, int(count ** (1 / 3) + 0.5)
    ahead = 1 if pattern == STENCIL or pattern == RING else count // 2
    for way in range(ways):
        other = ahead % count
        for rank in range(count):
            add_flow(traffic, traffic.ranks[rank], traffic.ranks[other], 1 / ways)
            other = other + 1 if other + 1 < count else 0
        ahead = -ahead * (side if way % 2 else 1)


@compiled
def _spread(traffic: Traffic, rows: SparseSums, loads: SparseSums) -> None:
    for at in range(rows.count):
        row = rows.used[at]
        amount = rows.value[row]
        for entry in range(traffic.row_start[row], traffic.row_start[row + 1]):
            add(loads, traffic.row_pipe[entry], amount * traffic.row_load[entry])


@compiled
def _pass_through(traffic: Traffic, origin: int, via: int, goal: int, amount: float) -> None:
    """Packets that go on to `goal` from where they enter the group `via`."""
    pair = origin * traffic.zones + via
    for at in range(traffic.landing_start[pair], traffic.landing_start[pair + 1]):
        add(traffic.longer, traffic.landing_cell[at] * traffic.width + goal, amount * traffic.landing_share[at])


@compiled
def _detour(traffic: Traffic) -> None:
    """Fill `longer` from `rows`: what leaves its group goes by way of any third, and all else as before."""
    rows, longer, between, zones, width = traffic.rows, traffic.longer, traffic.between, traffic.zones, traffic.width
    entries, each = zones + traffic.members, 1 / (zones - 2)
    for at in range(rows.count):
        row = rows.used[at]
        cell, column = divmod(row, width)
        if column < zones:
            add(traffic.sent, cell, rows.value[row])
            add(between, traffic.zone_of[cell] * zones + column, rows.value[row])
        else:
            add(longer if column < entries else traffic.received, row if column < entries else cell, rows.value[row])
    for side in range(2):
        ends = traffic.received if side else traffic.sent
        for at in range(ends.count):
            cell = ends.used[at]
            for via in range(zones):
                row = cell * width + side * entries + via
                if via != traffic.zone_of[cell]:
                    add(longer, row, each * (ends.value[cell] - rows.value[row]))
            add(traffic.in_zone, side * zones + traffic.zone_of[cell], ends.value[cell])
        clear(ends)
    for at in range(between.count if traffic.detours == BY_GROUP else 0):
        origin, goal = divmod(between.used[at], zones)
        for via in range(zones):
            if via != origin and via != goal:
                _pass_through(traffic, origin, via, goal, each * between.value[between.used[at]])
    for at in range(traffic.in_zone.count if traffic.detours == BY_ROUTER else 0):
        receives, zone = divmod(traffic.in_zone.used[at], zones)
        for via in range(zones):
            direct = between.value[via * zones + zone if receives else zone * zones + via]
            amount = each * (traffic.in_zone.value[receives * zones + zone] - direct) / traffic.hosts
            for cell in range(via * traffic.members, via * traffic.members + traffic.hosts * (via != zone)):
                add(longer, cell * width + zone + (0 if receives else entries), amount)
    clear(between)
    clear(traffic.in_zone)


@compiled
def _peak(loads: SparseSums, around: SparseSums, share: float) -> int:
    """The pipe with the highest load if this share detours. `loads` lists all that either way uses."""
    busiest, most = 0, -1.0
    for at in range(loads.count):
        pipe = loads.used[at]
        load = loads.value[pipe] + share * (around.value[pipe] - loads.value[pipe])
        if load > most:
            busiest, most = pipe, load
    return busiest


@compiled
def _best_share(loads: SparseSums, around: SparseSums) -> float:
    """The least share of detours at which the busiest link, be it a node's own, is as idle as it can be.

    The peak is convex in the share. Its tangents on either side of the best meet at the next share to try.
    """
    pipe = _peak(loads, around, 0.0)
    falling, fall = loads.value[pipe], around.value[pipe] - loads.value[pipe]
    rising, rise, share = 1.0, 0.0, 0.0
    while fall < -1e-9:
        share = min(1.0, (falling - rising) / (rise - fall))
        pipe = _peak(loads, around, share)
        start, slope = loads.value[pipe], around.value[pipe] - loads.value[pipe]
        if start + share * slope <= (falling + share * fall) * (1 + 1e-9):
            break
        if slope < -1e-9:
            falling, fall = start, slope
        else:
            rising, rise = start, slope
    return share


@compiled
def _needed_share(traffic: Traffic, slack: float) -> float:
    """The least share of detours that leaves no link more than `slack` to send beyond the best mixture's peak."""
    loads, around = traffic.loads, traffic.around
    best, share = _best_share(loads, around), 0.0
    pipe = _peak(loads, around, best)
    level = max(1.0, loads.value[pipe] + best * (around.value[pipe] - loads.value[pipe])) * (1 + 1e-9)
    for at in range(loads.count):
        pipe = loads.used[at]
        excess = loads.value[pipe] - level - slack / traffic.bandwidth[pipe]
        if excess > 0:
            share = max(share, excess / (loads.value[pipe] - around.value[pipe]))
    return share


@shared
def route(traffic: Traffic, slack: float) -> None:
    """Turn all that has been added into `loads`. A link holds `slack` units before adaptive routing avoids it."""
    loads, around, rows = traffic.loads, traffic.around, traffic.rows
    clear(loads)
    _spread(traffic, rows, loads)
    first_leg, last_leg, share, is_jammed = 0.0, 0.0, 0.0, False
    for at in range(rows.count):
        if rows.used[at] % traffic.width < traffic.zones:
            first_leg = max(first_leg, traffic.row_latency[rows.used[at]])
        else:
            last_leg = max(last_leg, traffic.row_latency[rows.used[at]])
    for at in range(loads.count):
        is_jammed |= loads.value[loads.used[at]] > 1 + 1e-9 + slack / traffic.bandwidth[loads.used[at]]
    if traffic.detours != NO_DETOUR and first_leg > 0 and (is_jammed or not traffic.adapts):
        _detour(traffic)
        _spread(traffic, traffic.longer, around)
        for at in range(around.count):
            if loads.value[around.used[at]] == 0:
                loads.used[loads.count] = around.used[at]
                loads.count += 1
        share, kept = _needed_share(traffic, slack) if traffic.adapts else 1.0, 0
        for at in range(loads.count):
            pipe = loads.used[kept] = loads.used[at]
            loads.value[pipe] = (1 - share) * loads.value[pipe] + share * around.value[pipe]
            kept += loads.value[pipe] > 0
        loads.count = kept
        clear(around)
        clear(traffic.longer)
    traffic.detoured, traffic.latency = share, (first_leg + last_leg) * (1 + share)
    clear(rows)


def _by_kind(network: NetworkSettings, on_global: float, on_local: float) -> Floats:
    """For each pipe, the first value if its links are global, and else the second."""
    topology, routes = build_topology(network.topology), build_routes(network.topology)
    is_global = np.bincount(routes.pipe_of[topology.kind == GLOBAL], minlength=routes.rows.shape[1]) > 0
    return np.where(is_global, on_global, on_local)


def pipe_latencies(network: NetworkSettings) -> Floats:
    return _by_kind(network, network.global_latency, network.local_cycles) + network.router_delay


def new_traffic(network: NetworkSettings) -> Traffic:
    topology, routes = build_topology(network.topology), build_routes(network.topology)
    (rows, pipes), cells = routes.rows.shape, routes.zones * routes.members
    bandwidth = _by_kind(network, network.global_bandwidth, network.local_bandwidth)
    return Traffic(
        zones=routes.zones,
        members=routes.members,
        hosts=routes.hosts,
        width=rows // cells,
        keeps_member=routes.keeps_member,
        router_of=topology.router_of,
        cell_of=routes.cell_of,
        zone_of=np.arange(cells) // routes.members,
        row_start=routes.rows.indptr,
        row_pipe=routes.rows.indices,
        row_load=routes.rows.data / (routes.links * bandwidth)[routes.rows.indices],
        landing_start=routes.landings.indptr,
        landing_cell=routes.landings.indices,
        landing_share=routes.landings.data,
        row_latency=routes.rows @ pipe_latencies(network),
        links=routes.links,
        bandwidth=bandwidth,
        detours=_DETOURS.get(network.routing, NO_DETOUR),
        adapts=network.routing not in ("valg", "valn"),
        ranks=ints(topology.nodes),
        **{name: SparseSums.zeros(pipes) for name in ("loads", "around")},
        **{name: SparseSums.zeros(rows) for name in ("rows", "longer")},
        **{name: SparseSums.zeros(cells) for name in ("sent", "received", "in_cell")},
        between=SparseSums.zeros(routes.zones**2),
        in_zone=SparseSums.zeros(2 * routes.zones),
        on_router=SparseSums.zeros(topology.routers),
    )
