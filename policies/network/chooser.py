"""Ordering the free nodes by the topology alone."""

import numpy as np

from sim_engine.core.state import Batch, View
from sim_engine.effects.interference.neighbors import Neighbors
from sim_engine.interconnect.placement import Units, order_nodes
from sim_engine.native import Stage, address_of, compiled, inlined


class Chooser(Stage):
    neighbors: Neighbors
    units: Units
    method: int


@inlined
def arrange(stage: Chooser, view: View, job: int, free: Batch, need: int, method: int, turn: int) -> None:
    """Each `turn` is a stream of its own, apart from that of a random order."""
    stage.units.stream = view.policy_stream ^ (turn + 1)
    order_nodes(stage.units, free, method, need, stage.neighbors.heavy[job] == 1, job)


@compiled
def _choose(stage: Chooser, view: View, job: int, free: Batch) -> int:
    arrange(stage, view, job, free, stage.neighbors.nodes.wanted, stage.method, 0)
    return 0


def units_among(neighbors: Neighbors) -> Units:
    per_router, per_group = (np.count_nonzero(unit == unit[0]) for unit in (neighbors.router_of, neighbors.group_of))
    return Units(nodes=len(neighbors.router_of), per_router=per_router, per_group=per_group)


def new_chooser(neighbors: Neighbors, method: int) -> Chooser:
    return Chooser(function=address_of(_choose), neighbors=neighbors, units=units_among(neighbors), method=method)
