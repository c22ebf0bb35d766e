"""Where a packet goes next, and in which class of virtual channels.

Classes never fall along a path, and no cycle of waiting forms within one. In a dragonfly a packet rises by one on
each global link and at the router where a detour turns. A minimal path has the classes of a detour's last leg.
"""

from sim_engine.interconnect.topologies import GLOBAL
from sim_engine.models.flits.state import NONE, Fabric, Packet, RoutingTables
from sim_engine.native import compiled, inlined
from sim_engine.streams import uniform

MINIMAL, VALIANT, UGAL, PAR, FPAR, Q_ADAPTIVE, RANDOM_ASCENT, D_MOD_K, TORUS, MESH = range(10)


@inlined
def _chance(routes: RoutingTables) -> float:
    routes.draws += 1
    return uniform(routes.stream, routes.draws)


@inlined
def _below(routes: RoutingTables, count: int) -> int:
    return int(_chance(routes) * count) if count > 1 else 0


@inlined
def _row(routes: RoutingTables, router: int, goal: int) -> int:
    group = routes.group_of[goal]
    column = routes.groups + goal - group * routes.members if group == routes.group_of[router] else group
    return router * (routes.groups + routes.hosts) + column


@compiled
def _step(routes: RoutingTables, router: int, goal: int) -> int:
    """A link of a minimal path through a dragonfly."""
    row = _row(routes, router, goal)
    start = routes.starts[row]
    return routes.steps[start + _below(routes, routes.starts[row + 1] - start)]


@compiled
def _spent_in_class(fabric: Fabric, link: int, vc_class: int) -> int:
    first = (link << fabric.vc_bits) + vc_class * fabric.lanes
    spent = 0
    for channel in range(first, first + fabric.lanes):
        spent += fabric.channel_flits - fabric.credits[channel]
    return spent


@compiled
def _dragonfly(fabric: Fabric, packet: Packet, router: int, goal: int) -> int:
    """MIN, Valiant, UGAL and PAR. It leaves the class for a local link in `vc_class`."""
    routes = fabric.routes
    method, here, hops, via = routes.method, routes.group_of[router], packet.hops, packet.via
    if via != NONE:
        if not (routes.group_of[via] == here if routes.by_group else via == router):
            return _step(routes, router, via)
        packet.via = NONE
        packet.vc_class += not routes.by_group
    link, there = _step(routes, router, goal), routes.group_of[goal]
    chooses = method != MINIMAL and hops <= (method == PAR) and here != there and not packet.detoured
    if hops == 0 or chooses:
        packet.vc_class = routes.classes - 2
    if not chooses:
        return link
    if method == PAR and hops == 0 and fabric.kind[link] != GLOBAL:
        packet.vc_class = 0  # below any detour, since it may yet take one
    group = _below(routes, routes.groups - 2)
    group += group >= min(here, there)
    group += group >= max(here, there)
    via = group * routes.members + _below(routes, routes.hosts)
    detour, vc_class = _step(routes, router, via), int(method == PAR)
    if method != VALIANT:
        straight, around = fabric.spent[link], fabric.spent[detour]
        if link == detour:  # a local link, since they lead to different groups
            straight = _spent_in_class(fabric, link, packet.vc_class)
            around = _spent_in_class(fabric, link, vc_class)
        if straight <= routes.factor * around + routes.bias:
            return link
    packet.via, packet.vc_class, packet.detoured = via, vc_class, True
    return detour


@compiled
def _any_uncongested(fabric: Fabric, start: int, end: int) -> int:
    """A random one of these steps among those within FPAR's threshold, or NONE."""
    routes = fabric.routes
    chosen, found = NONE, 0
    for at in range(start, end):
        if fabric.spent[routes.steps[at]] <= routes.threshold:
            found += 1
            if _below(routes, found) == 0:
                chosen = routes.steps[at]
    return chosen


@compiled
def _fpar(fabric: Fabric, packet: Packet, router: int, goal: int) -> int:
    """Class 0 is for the first hop and for detours, and class 1 for the rest."""
    routes = fabric.routes
    hops = packet.hops
    packet.vc_class = hops > 0
    if routes.group_of[router] == routes.group_of[goal]:
        return _step(routes, router, goal)
    row = _row(routes, router, goal)
    start, end = routes.starts[row], routes.starts[row + 1]
    link = _any_uncongested(fabric, start, end)
    if link == NONE and 1 <= hops <= 2:  # at a spine: to another group from the first, down from the second
        down, out = routes.first_link[router], routes.first_link[router] + routes.hosts
        link = _any_uncongested(fabric, out if hops == 1 else down, routes.first_link[router + 1] if hops == 1 else out)
        if link != NONE:
            packet.vc_class, packet.detoured = 0, True
    if link == NONE:
        link = routes.steps[start]
        for at in range(start + 1, end):
            if fabric.spent[routes.steps[at]] < fabric.spent[link]:
                link = routes.steps[at]
    return link


@inlined
def q_row(fabric: Fabric, packet: Packet, router: int) -> int:
    """Where the router's estimates for this packet begin, or NONE in the group that it is bound for."""
    routes = fabric.routes
    here, there = routes.group_of[router], routes.group_of[fabric.router_of[packet.target]]
    if here == there:
        return NONE
    other = router * (routes.groups - 1) + there - (there > here)
    return (other * routes.places + packet.source % routes.places) * routes.ports


@compiled
def q_best(routes: RoutingTables, row: int) -> int:
    """The entry with the least estimate, and the first of equals."""
    best = row
    for entry in range(row + 1, row + routes.ports):
        if routes.estimates[entry] < routes.estimates[best]:
            best = entry
    return best


@inlined
def q_learn(routes: RoutingTables, entry: int, observed: int) -> None:
    error = observed - routes.estimates[entry]
    routes.estimates[entry] = int(routes.estimates[entry] + (routes.alpha if error < 0 else routes.beta) * error)


@compiled
def _q_adaptive(fabric: Fabric, packet: Packet, router: int, goal: int) -> int:
    routes = fabric.routes
    hops, link, row = packet.hops, _step(routes, router, goal), q_row(fabric, packet, router)
    packet.vc_class = hops
    if row == NONE or hops > 1:
        return link
    if hops == 0:
        entry, gain = q_best(routes, row), routes.source_gain
    else:
        at_home = routes.group_of[router] == routes.group_of[fabric.router_of[packet.source]]
        if at_home or fabric.kind[link] == GLOBAL:
            return link
        entry, gain = row + _below(routes, routes.members - 1), routes.transit_gain
    first = routes.first_link[router]
    straight = routes.estimates[row + link - first]
    chosen = first + entry - row if (straight - routes.estimates[entry]) / straight >= gain else link
    if _chance(routes) < routes.epsilon:
        chosen = first + _below(routes, routes.ports)
    packet.detoured |= chosen != link
    return chosen


@compiled
def _tree(routes: RoutingTables, router: int, goal: int, node: int) -> int:
    k, span = routes.sides[0], 1
    for _ in range(router // routes.width):
        span *= k
    if router % routes.width // span == goal // span:
        return routes.first_link[router] + goal * k // span % k
    return routes.first_link[router + 1] - k + (node // span % k if routes.method == D_MOD_K else _below(routes, k))


@compiled
def _grid(fabric: Fabric, packet: Packet, router: int, goal: int) -> int:
    """In a torus, a packet crosses a whole axis in class 1 if its coordinate must fall, else in class 0."""
    routes = fabric.routes
    axis, here, there = 0, router, goal
    while here % routes.sides[axis] == there % routes.sides[axis]:
        here, there, axis = here // routes.sides[axis], there // routes.sides[axis], axis + 1
    side = routes.sides[axis]
    ahead = there % side - here % side
    down = ahead < 0
    if routes.method == TORUS:
        if packet.via != axis:
            packet.via, packet.vc_class = axis, down
        down = _chance(routes) < 0.5 if 2 * (ahead % side) == side else 2 * (ahead % side) > side
    return routes.first_link[router] + routes.port[(router * len(routes.sides) + axis) * 2 + down]


@compiled
def route(fabric: Fabric, packet: Packet, router: int) -> int:
    """The first of the channels that the packet may take. It is asked once at each router."""
    routes = fabric.routes
    node, method = packet.target, routes.method
    goal = fabric.router_of[node]
    if router == goal:
        return (fabric.nodes + node) << fabric.vc_bits
    if method <= PAR:
        link = _dragonfly(fabric, packet, router, goal)
        packet.vc_class += fabric.kind[link] == GLOBAL
    elif method == FPAR:
        link = _fpar(fabric, packet, router, goal)
    elif method == Q_ADAPTIVE:
        link = _q_adaptive(fabric, packet, router, goal)
    elif method <= D_MOD_K:
        link = _tree(routes, router, goal, node)
    else:
        link = _grid(fabric, packet, router, goal)
    packet.hops += 1
    return (link << fabric.vc_bits) + packet.vc_class * fabric.lanes
