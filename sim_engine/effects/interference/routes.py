"""A topology as the link-load model sees it: pipes, and tables of the pipes that minimal paths use.

Routers form cells, and cells form zones. A cell is one router, but for a row of a 2D dragonfly and the spines of a
Dragonfly+ group. A zone is a dragonfly's group, a subtree below a fat tree's top level, or the routers of a torus or
mesh that agree in the first half of their coordinates. A pipe is the links that are taken to carry equal loads: those
from one cell to another, from one group to another, or up from or down to one subtree.

A path has two legs, each a row of the table: from its cell to the zone that it is bound for, and from there to a cell.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sim_engine.interconnect.topologies import GLOBAL, LOCAL, Dragonfly, FatTree, GridTopology, Topology, build_topology
from sim_engine.native import Floats, Ints


class Routes(NamedTuple):
    """A cell has a row for each zone, then one for each way of entering its own: from each member, from each zone."""

    zones: int
    members: int  # cells in a zone
    hosts: int  # the first so many of them have nodes
    keeps_member: bool  # a first leg ends at the member that it began at, so no row is for entering from a zone
    cell_of: Ints  # per node
    pipe_of: Ints  # per link; -1 for those of nodes
    rows: sparse.csr_array  # the share of a row's packets that cross each pipe
    landings: sparse.csr_array  # per ordered pair of zones: the share of its packets that arrive at each cell

    @property
    def links(self) -> Ints:
        """Per pipe."""
        return np.bincount(self.pipe_of[self.pipe_of >= 0], minlength=self.rows.shape[1])


class _RouterPlaces(NamedTuple):
    """Per router. Those above all zones have the zone and the cell -1."""

    zone: Ints
    cell: Ints
    part: Ints  # the local links from one part to another are a pipe


def _layout(topology: Topology) -> _RouterPlaces:
    routers, sizes = np.arange(topology.routers), topology.shape.sizes
    if isinstance(topology, Dragonfly):
        zone, member = np.divmod(routers, topology.members)
        member = np.minimum(member, topology.hosts) // sizes.get("columns", 1)
        cell = zone * (member.max() + 1) + member
        return _RouterPlaces(zone, cell, cell)
    if isinstance(topology, FatTree):
        level, place = np.divmod(routers, topology.width)
        zone = np.where(level < max(1, level.max()), place * topology.arity // topology.width, -1)
        return _RouterPlaces(zone, np.where(level, -1, place), level * topology.width + place // topology.arity**level)
    assert isinstance(topology, GridTopology)
    zones = math.prod(topology.sides[: (len(topology.sides) + 1) // 2])
    member, zone = np.divmod(routers, zones)
    return _RouterPlaces(zone, zone * (topology.routers // zones) + member, routers)


def _pipes(topology: Topology, layout: _RouterPlaces) -> Ints:
    pipe_of, between = np.full(len(topology.kind), -1), topology.kind >= LOCAL
    is_global = topology.kind[between] == GLOBAL
    source, target = (
        np.where(is_global, topology.routers + layout.zone[end[between]], layout.part[end[between]])
        for end in (topology.source, topology.target)
    )
    pipe_of[between] = np.unique(source * 2 * topology.routers + target, return_inverse=True)[1]
    return pipe_of


def _matrix(values: Floats | float, rows: Ints, columns: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    values, rows, columns = (item.ravel() for item in np.broadcast_arrays(values, rows, columns))
    return sparse.csr_array((values, (rows, columns)), shape=shape)


def _walk(
    topology: Topology, pipe_of: Ints, goals: int, steps: Callable[[int, int], Sequence[int]], starts: sparse.csr_array
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Follow packets until they have no step left: the pipes that they cross, and where they then are.

    A packet's state is `router * goals + goal`, and each row of `starts` a distribution of states.
    """
    lists = [steps(router, goal) for router in range(topology.routers) for goal in range(goals)]
    counts = np.fromiter(map(len, lists), np.int64)
    links = np.fromiter((link for some in lists for link in some), np.int64)
    state = np.repeat(np.arange(len(lists)), counts)
    crosses = _matrix(1 / counts[state], state, pipe_of[links], (len(lists), pipe_of.max() + 1))
    moves = _matrix(1 / counts[state], state, topology.target[links] * goals + state % goals, (len(lists),) * 2)
    visits = starts
    while (starts := starts @ moves).nnz:
        visits = visits + starts
    return visits @ crosses, visits @ sparse.diags_array(1.0 * (counts == 0))


@functools.lru_cache(maxsize=4)
def build_routes(text: str) -> Routes:
    topology = build_topology(text)
    layout, is_grid = _layout(topology), isinstance(topology, GridTopology)
    pipe_of, zones = _pipes(topology, layout), int(layout.zone.max()) + 1
    cells = int(layout.cell.max()) + 1
    members, hosts = cells // zones, np.unique(topology.router_of)
    hosts = hosts[np.argsort(layout.cell[hosts], kind="stable")].reshape(zones, -1)
    zone_of, goal_routers, goals = layout.zone.tolist(), hosts.tolist(), hosts.shape[1]
    width = zones + members + zones * (not is_grid)
    routers = np.flatnonzero(layout.cell >= 0)[:, None]
    cell, zone, goal = layout.cell[routers], np.arange(zones), np.arange(goals)
    share = 1 / np.bincount(cell.ravel())[cell]  # of a router in its cell
    host_cells = int(layout.cell[hosts[0, -1]]) + 1
    goal_share = host_cells / goals  # of a router in a cell that has nodes

    def to_zone(router: int, there: int) -> Sequence[int]:
        if zone_of[router] == there:
            return ()
        if isinstance(topology, Dragonfly):
            return topology.steps_to_group(router, there)
        return topology.steps(router, goal_routers[there][router // zones if is_grid else 0])

    def in_zone(router: int, host: int) -> Sequence[int]:
        there = goal_routers[zone_of[router]][host]
        return () if zone_of[router] < 0 or there == router else topology.steps(router, there)

    starts = _matrix(share, cell * width + zone, routers * zones + zone, (cells * width, topology.routers * zones))
    first_legs, ends = _walk(topology, pipe_of, zones, to_zone, starts)

    # From a member. Nodes on one router use no row, so a cell's row from itself is for its other routers.
    there = hosts[layout.zone[routers.ravel()]]
    weight = share * goal_share * (there != routers)
    weight /= np.where((layout.cell[there] == cell) & (share < 1), 1 - share, 1)
    shape = (cells * width, topology.routers * goals)
    starts = _matrix(weight, layout.cell[there] * width + zones + cell % members, routers * goals + goal, shape)

    # From a zone, as if all its nodes sent alike
    arrived = ends.tocoo()
    (sender, bound_for), router = np.divmod(arrived.row, width), arrived.col // zones
    counted = (sender // members != bound_for) & np.isin(sender, layout.cell[hosts]) & (not is_grid)
    pair, router = (sender // members * zones + bound_for)[counted], router[counted]
    arrived = _matrix(arrived.data[counted] / host_cells, pair, router, (zones**2, topology.routers)).tocoo()
    origin, bound_for = np.divmod(arrived.row.astype(np.int64), zones)
    row = layout.cell[hosts[bound_for]] * width + zones + members + origin[:, None]
    starts += _matrix(arrived.data[:, None] * goal_share, row, arrived.col[:, None] * goals + goal, shape)
    last_legs, _ = _walk(topology, pipe_of, goals, in_zone, starts)

    landings = _matrix(arrived.data, arrived.row, np.maximum(layout.cell[arrived.col], 0), (zones**2, cells))
    cell_of = layout.cell[topology.router_of]
    return Routes(zones, members, host_cells, is_grid, cell_of, pipe_of, first_legs + last_legs, landings)
