"""The keys of the effect `interference`, and their defaults."""

import math
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator, Field

from sim_engine.base.documents import BadKeyError, Number, Share, at_key, lower_case
from sim_engine.base.errors import InputError
from sim_engine.effects.interference.traits import COLUMNS, PATTERNS, Traits, read_mix, stated, traits
from sim_engine.effects.section import ActiveEffects, EffectSection, must_parse
from sim_engine.interconnect.settings import Bandwidth, NetworkSettings, read_network
from sim_engine.interconnect.shapes import DRAGONFLIES, GRIDS, Shape, read_shape
from sim_engine.metrics.bounds import BoundFactors
from sim_engine.workloads.nodes import node_count
from sim_engine.workloads.workload import Workload

OVERHEAD = 500.0  # cycles of software in a round
MAX_LEGS = 2_000_000  # routers * (zones + routers with nodes in a zone), which the tables grow with

_LEAST_COMPUTING = 1e-12  # of a job's time, so that no bound is zero
_THETA_GROUP, _MOST_GROUPS = 384, 64
_LARGEST_1D = 5  # global ports of a router; that dragonfly has 2,550 nodes

Overhead = Annotated[Number, Field(ge=0, le=1e9)]
Flits = Annotated[Number, Field(ge=1, le=1e12)]
Coefficient = Annotated[Number, Field(ge=0, le=1e6)]


class Coefficients(NamedTuple):
    """The defaults are the unfitted model: fair shares of a link, and an M/D/1 queue of ten-flit packets."""

    sharing: float = 1.0  # how much of the others' use of a pipe delays a job's own flits
    queueing: float = 5.0  # flit times that a packet waits at a pipe that others use half of the time
    blocking: float = 0.0  # how much of the others' backlog it waits behind


FITTED = {"min": Coefficients(0.892, 47.1, 1.5), "ugaln": Coefficients(0.12, 22.4, 1.51)}
"""By routing, from conf/calibration.yaml."""


def nearest_fitted(routing: str) -> str:
    """The routing whose coefficients apply: its own if fitted, else `ugaln` if it is adaptive, else `min`."""
    return routing if routing in FITTED else "ugaln" if routing in ("ugalg", "par", "fpar", "q-adaptive") else "min"


def fitting_topology(nodes: int) -> str:
    """The least balanced dragonfly with so many nodes, and beyond 2,550 as many of Theta's groups as it takes."""
    for h in range(1, _LARGEST_1D + 1):
        if (groups := max(2, math.ceil(nodes / (2 * h * h)))) <= 2 * h * h + 1:
            return f"dragonfly:p={h},a={2 * h},h={h},g={groups}"
    if nodes > _THETA_GROUP * _MOST_GROUPS:
        raise InputError(
            f"there is no default for more than {_THETA_GROUP * _MOST_GROUPS:,} nodes, and the machine has {nodes:,}. "
            "Name a topology, or if these are cores, describe the machine's nodes."
        )
    return f"theta:g={math.ceil(nodes / _THETA_GROUP)}"


def check_size(shape: Shape) -> None:
    """Refuse a topology whose tables of routes would be too large. `read_shape` already limits dragonflies."""
    if shape.kind in GRIDS:
        routers, zones = math.prod(shape.sides), math.prod(shape.sides[: (len(shape.sides) + 1) // 2])
        hops = sum(shape.sides) / 12  # the tables of long paths are larger
        legs = routers * (zones + routers // zones) * max(1, hops)
    elif shape.kind == "fattree":
        leaves = shape.nodes // shape.sizes["k"]
        legs = leaves * shape.sizes["n"] * (shape.sizes["k"] + leaves // shape.sizes["k"])
    else:
        legs = shape.group_routers * shape.sizes["g"] * (shape.group_routers + shape.sizes["g"])
    if legs > MAX_LEGS:
        raise InputError(f"{shape} is too large for the link-load model. Use fewer routers, with more nodes on each.")


class Interference(EffectSection):
    """Jobs that share links of the network slow each other, by where they run and how they communicate."""

    columns = COLUMNS

    topology: Annotated[str, AfterValidator(lambda text: str(read_shape(text)))] | None = None
    """Any topology of the flit-level network, such as `theta` or `dragonfly:p=4,a=8,h=4`. The machine occupies its
    first nodes. Absent: one that fits."""
    routing: str | None = None
    """Any routing of the flit-level network. Absent: `ugaln`, or `min` where no detour exists."""
    local_bandwidth: Bandwidth = 1.0
    """The bandwidth of a link between routers that is not global, as a share of a node's own link."""
    global_bandwidth: Bandwidth = 1.0
    """The bandwidth of a link between a dragonfly's groups, as a share of a node's own link."""
    fraction: Share = 0.2
    """The share of a job's logged run time that was communication."""
    patterns: Annotated[str, must_parse(read_mix)] = ",".join(PATTERNS[:4])
    """The [patterns](../models/interference.md#how-jobs-communicate) that jobs draw from, with weights if they differ:
    `stencil=3,ring=1`."""
    heavy: Share = 0.5
    """The share of the jobs that are heavy communicators."""
    heavy_flits: Flits = 1000
    """Flits that each rank of a heavy job sends in a round. At 32 bytes a flit, 1,000 are 32 kB."""
    light_flits: Flits = 20
    """Flits that each rank of any other job sends in a round."""
    overhead: Overhead = OVERHEAD
    """Cycles that a round spends in software, which no placement changes."""
    reference: Annotated[Literal["contiguous", "random", "own"], lower_case] = "contiguous"
    """The placement at which a job takes its logged time: the machine's first nodes, random ones, or whichever it
    gets."""
    reference_use: Share = 0
    """The share of the time for which other jobs used each link when the log was recorded."""
    sharing: Coefficient | None = None
    """How much of the others' use of a link delays a job's own flits. Absent: [as
    fitted](../models/interference.md#calibration) for the routing."""
    queueing: Coefficient | None = None
    """Flit times that a packet waits at a link that others use half of the time. Absent: as fitted."""
    blocking: Coefficient | None = None
    """How much of the others' backlog a packet waits behind. Absent: as fitted."""

    def network(self, workload: Workload) -> NetworkSettings:
        """The same network at the flit level."""
        with at_key("topology"):
            shape = read_shape(self.topology or fitting_topology(node_count(workload)))
            check_size(shape)
        can_detour = shape.kind in DRAGONFLIES and shape.sizes["g"] > 2
        keys = {"topology": str(shape), "routing": self.routing or ("ugaln" if can_detour else "min")}
        return read_network(keys | self.model_dump(include={"local_bandwidth", "global_bandwidth"}))

    def coefficients(self, routing: str) -> Coefficients:
        given = self.model_dump(include=set(Coefficients._fields), exclude_none=True)
        return FITTED[nearest_fitted(routing)]._replace(**given)

    def traits(self, workload: Workload, seed: int) -> Traits:
        return traits(workload, seed, self.fraction, self.patterns, self.heavy)

    @property
    def can_hasten(self) -> bool:
        """Whether a job may run faster than it did in the log."""
        return self.reference != "own" or self.reference_use > 0

    def settled(self, workload: Workload, others: ActiveEffects) -> Self:
        network = self.network(workload)
        if (room := network.shape.nodes) < (nodes := node_count(workload)):
            problem = f"{network.topology} has {room:,} nodes, and the machine {nodes:,}"
            raise BadKeyError(("topology",), f"{problem}. Choose a larger one, or drop this key for one that fits.")
        if network.unused:
            raise BadKeyError((network.unused[0],), f"a {network.shape.kind} has no global links. Use local_bandwidth.")
        with at_key():
            stated(workload)
        return self

    def notes(self, workload: Workload) -> list[str]:
        network, notes, made_up = self.network(workload), [], []
        for key, column, values in zip(("fraction", "patterns", "heavy"), COLUMNS, stated(workload), strict=True):
            if np.any(values < 0):
                made_up.append(column)
            elif self.is_changed(key):
                notes.append(f"interference: every job has a {column}, so the key {key} changes nothing")
        if made_up:
            notes.append(f"interference: how jobs communicate is synthetic, for want of {', '.join(made_up)}")
        if not self.topology:
            notes.append(f"interference: the network is assumed to be {network.topology}, with {network.routing}")
        if network.routing not in FITTED and None in (getattr(self, key) for key in Coefficients._fields):
            notes.append(
                f"interference: {network.routing} borrows the coefficients fitted for {nearest_fitted(network.routing)}"
            )
        return notes

    def bound_factors(self, workload: Workload, seed: int, others: ActiveEffects) -> BoundFactors:
        if not self.can_hasten:
            return BoundFactors()
        computing = np.maximum(1 - self.traits(workload, seed).fraction, _LEAST_COMPUTING)
        return BoundFactors(computing, computing)  # at best, communication takes no time
