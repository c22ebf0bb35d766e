"""Every topology's links, and the steps that lead along them."""

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np

from sim_engine.interconnect.shapes import DRAGONFLIES, GRIDS, Shape, read_shape

KINDS = ("injection", "ejection", "local", "global")
INJECTION, EJECTION, LOCAL, GLOBAL = range(4)


class Topology(ABC):
    """One-way links, by number. Link n leaves node n and link nodes + n reaches it; those between routers follow.

    The outer end of a node's link is a node, and every other end a router.
    """

    grid: tuple[int, int, int]  # the nodes as three axes, of which the first runs fastest

    def __init__(self, shape: Shape, router_of: Iterable[int], ports: Sequence[Sequence[tuple[int, int]]]) -> None:
        """`ports` has each router's outgoing links, as their kind and target."""
        self.shape, self.nodes, self.routers = shape, shape.nodes, len(ports)
        self.router_of = np.fromiter(router_of, np.int64)
        degrees, nodes = [len(links) for links in ports], np.arange(self.nodes)
        kinds, targets = np.array([port for links in ports for port in links], np.int64).reshape(-1, 2).T
        self.kind = np.concatenate([np.repeat([INJECTION, EJECTION], self.nodes), kinds])
        self.source = np.concatenate([nodes, self.router_of, np.repeat(np.arange(self.routers), degrees)])
        self.target = np.concatenate([self.router_of, nodes, targets])
        self.first_link = np.cumsum([2 * self.nodes, *degrees])  # of each router, and one past the last link
        for column in (self.router_of, self.kind, self.source, self.target, self.first_link):
            column.flags.writeable = False

    @abstractmethod
    def steps(self, router: int, goal: int) -> Sequence[int]:
        """The links among which minimal routing draws evenly. `goal` is another router, and has nodes."""


class Dragonfly(Topology):
    """Groups of routers, the `members`. The first `hosts` of a group have nodes, and its last have global ports.

    A group's global ports are dealt out to the other groups in turn, so that with one link per pair, group G reaches
    group D from its port D if D < G, else D - 1.
    """

    def __init__(self, shape: Shape) -> None:
        sizes = shape.sizes
        self.groups, self.members = sizes["g"], shape.group_routers
        self.hosts = sizes.get("leaves", self.members)
        self.grid = sizes["p"], self.hosts, self.groups
        self._peers = [_local_peers(shape, member) for member in range(self.members)]
        others, first_gateway = self.groups - 1, self.members - shape.gateways
        ports = [
            [(LOCAL, group * self.members + peer) for peer in peers]
            for group in range(self.groups)
            for peers in self._peers
        ]
        self._exits: list[list[dict[int, list[int]]]] = [[{} for _ in range(self.groups)] for _ in range(self.groups)]
        for group, port in itertools.product(range(self.groups), range(shape.pair_links * others)):
            turn, other = divmod(port, others)
            other += other >= group
            member = first_gateway + port // sizes["h"]
            far_member = first_gateway + (turn * others + group - (group > other)) // sizes["h"]
            own = ports[group * self.members + member]
            self._exits[group][other].setdefault(member, []).append(len(own))
            own.append((GLOBAL, other * self.members + far_member))
        host = np.arange(shape.nodes) // sizes["p"]
        super().__init__(shape, host // self.hosts * self.members + host % self.hosts, ports)
        self._inside = [[self._ports_inside(a, b) for b in range(self.members)] for a in range(self.members)]

    def _ports_inside(self, member: int, goal: int) -> list[int]:
        peers = self._peers[member]
        if goal not in peers and self.shape.kind == "dragonfly+":
            return list(range(len(peers)))
        if goal not in peers and self.shape.kind == "dragonfly2d":  # along the row first, so that no cycle forms
            columns = self.shape.sizes["columns"]
            goal = member - member % columns + goal % columns
        return [port for port, peer in enumerate(peers) if peer == goal]

    def steps_to_group(self, router: int, group: int) -> list[int]:
        """Towards the nearest routers that have a link to another group."""
        here, member = divmod(router, self.members)
        exits, peers = self._exits[here][group], self._peers[member]
        ports = (
            exits.get(member)
            or [port for port, peer in enumerate(peers) if peer in exits]
            or sorted({port for gateway in exits for port in self._inside[member][gateway]})
        )
        first = self.first_link.item(router)
        return [first + port for port in ports]

    def steps(self, router: int, goal: int) -> list[int]:
        if router // self.members != goal // self.members:
            return self.steps_to_group(router, goal // self.members)
        first = self.first_link.item(router)
        return [first + port for port in self._inside[router % self.members][goal % self.members]]

    @functools.cached_property
    def table(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each list of steps starts, and the lists: per router, to each group and then to each own host.

        The lists come after the numbers of all links, so that a router's ports can serve as one too.
        """
        lists: list[Sequence[int]] = []
        for router in range(self.routers):
            first = router - router % self.members
            lists += [self.steps_to_group(router, group) for group in range(self.groups)]
            lists += [self.steps(router, goal) for goal in range(first, first + self.hosts)]
        links = itertools.chain(range(len(self.kind)), *lists)
        return np.cumsum([len(self.kind), *map(len, lists)]), np.fromiter(links, np.int64)


def _local_peers(shape: Shape, member: int) -> list[int]:
    sizes, members = shape.sizes, range(shape.group_routers)
    if shape.kind == "dragonfly+":
        return [peer for peer in members if (peer < sizes["leaves"]) != (member < sizes["leaves"])]
    others = [peer for peer in members if peer != member]
    if shape.kind == "dragonfly":
        return others
    row = [peer for peer in others if peer // sizes["columns"] == member // sizes["columns"]]
    return row + [peer for peer in others if (peer - member) % sizes["columns"] == 0] * sizes["column_links"]


class FatTree(Topology):
    """A k-ary n-tree, numbered level by level from the leaves. A switch's k ports down come before its k ports up."""

    def __init__(self, shape: Shape) -> None:
        k = self.arity = shape.sizes["k"]
        levels, self.width = shape.sizes["n"], shape.nodes // k
        self.grid = k, min(k, self.width), max(self.width // k, 1)

        def row(level: int, place: int, digit: int) -> list[tuple[int, int]]:
            rest = place - place // k**digit % k * k**digit
            return [(LOCAL, level * self.width + rest + port * k**digit) for port in range(k)]

        ports = [
            (row(level - 1, place, level - 1) if level else [])
            + (row(level + 1, place, level) if level + 1 < levels else [])
            for level in range(levels)
            for place in range(self.width)
        ]
        super().__init__(shape, np.arange(shape.nodes) // k, ports)

    def steps(self, router: int, goal: int) -> Sequence[int]:
        level, place = divmod(router, self.width)
        k, end = self.arity, self.first_link.item(router + 1)
        if place // k**level != goal // k**level:
            return range(end - k, end)
        return [self.first_link.item(router) + goal // k ** (level - 1) % k]


class GridTopology(Topology):
    """A torus or a mesh. The first coordinate runs fastest."""

    def __init__(self, shape: Shape) -> None:
        self.sides, self.wraps = shape.sides, shape.kind == "torus"
        self.grid = self.sides[0] * shape.sizes["p"], math.prod(self.sides[1:2]), math.prod(self.sides[2:])
        self._strides = [math.prod(self.sides[:axis]) for axis in range(len(self.sides))]
        ports: list[list[tuple[int, int]]] = [[] for _ in range(math.prod(self.sides))]
        self.port = np.full((len(ports), len(self.sides), 2), -1)  # by router, axis, and up or down
        for router, axis, way in np.ndindex(self.port.shape):
            side, stride = self.sides[axis], self._strides[axis]
            here = router // stride % side
            there = here + 1 - 2 * way
            if self.wraps or 0 <= there < side:
                self.port[router, axis, way] = len(ports[router])
                ports[router].append((LOCAL, router + (there % side - here) * stride))
        super().__init__(shape, np.arange(shape.nodes) // shape.sizes["p"], ports)

    def steps(self, router: int, goal: int) -> list[int]:
        for axis, (side, stride) in enumerate(zip(self.sides, self._strides, strict=True)):
            if ahead := goal // stride % side - router // stride % side:
                up, down = 2 * (ahead % side) <= side, 2 * (ahead % side) >= side  # the shorter way round, or both
                ways = (up, down) if self.wraps else (ahead > 0, ahead < 0)
                first = self.first_link.item(router)
                return [first + self.port.item(router, axis, way) for way in (0, 1) if ways[way]]
        return []


@functools.lru_cache(maxsize=4)
def build_topology(text: str) -> Topology:
    shape = read_shape(text)
    return (Dragonfly if shape.kind in DRAGONFLIES else GridTopology if shape.kind in GRIDS else FatTree)(shape)
