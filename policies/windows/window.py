"""The window: the first jobs of the queue as a search sees them, the room that they compete for, and its answer.

The room is a set of sums that must not exceed what is free. Each start is still checked against the whole machine.
"""

from collections.abc import Mapping

import numpy as np

from policies.common.demands import Demands, count_use, demands_of
from sim_engine.core.state import Effect, View
from sim_engine.ledgers.nodes import idle_nodes
from sim_engine.native import Block, Ints, Stage, inlined, ints
from sim_engine.streams import uniform
from sim_engine.workloads.workload import Workload

MAX_SUBSET = 62  # the most jobs whose subsets fit in the bits of one integer
MARGIN = 1 + 1e-12  # sums that differ by a smaller factor differ by rounding, and are tied
_SSD_BITS = 30  # so many bits of a node's SSD are kept, so that no sum over nodes overflows


class Window(Block):
    """The first `count` jobs of the queue that no limit holds, in its order.

    The columns of `demands` are processors and pools, `pooled` in all. Where types of whole nodes differ in SSD, the
    job's SSD follows, and then for each type by rising SSD the nodes that it needs of that type or a later one.
    """

    job: Ints
    count: int
    candidate: Ints  # the jobs of the window that could start now, each on its own
    candidates: int
    pick: Ints  # the answer: jobs to offer, in order
    picks: int

    demands: Demands
    pooled: int
    room: Ints  # per column: what is free
    node_type: Ints  # the types of node by rising SSD; empty if they do not differ in it
    node_ssd: Ints  # per entry of `node_type`: the SSD of one node

    draws: int  # the index of the last random draw

    def prepare(self, workload: Workload) -> None:
        self.demands = demands_of(workload)
        self.pooled = len(self.demands.capacity)
        if ssd_differs(workload) and not any(kind.shared for kind in workload.requests.types.values()):
            _add_ssd(self, workload)
        self.room = ints(len(self.demands.capacity))


class WindowSearch(Stage):
    """`function(search, view, window)` sets the window's picks."""

    reserves: bool  # it picks every job, and those that cannot start get reservations
    picks_one: bool  # it is asked again after each start

    def prepare(self, window: Window) -> None:
        """Make scratch space for the window's columns."""

    def connect(self, effects: Mapping[str, Effect]) -> None:
        """As `PolicyStage.connect`."""


def ssd_differs(workload: Workload) -> bool:
    return workload.machine is not None and len({kind.ssd for kind in workload.machine.nodes.values()}) > 1


def _add_ssd(window: Window, workload: Workload) -> None:
    requests, shapes = workload.requests, workload.requests.shapes
    column = list(requests.resources).index("ssd")
    shift = max(0, int(requests.capacity[:, column].max()).bit_length() - _SSD_BITS)
    types = window.node_type = np.argsort(requests.capacity[:, column], kind="stable")
    window.node_ssd, counts = requests.capacity[types, column] >> shift, requests.counts[types]

    lowest = (shapes.types[:, None] >> types & 1).argmax(axis=1)
    nodes = shapes.nodes[:, None] * (np.arange(len(types)) <= lowest[:, None])
    ssd = shapes.nodes * (shapes.part[:, column] >> shift)
    amount = np.column_stack([window.demands.amount.reshape(len(workload), -1), ssd, nodes])
    capacity = np.concatenate([window.demands.capacity, [window.node_ssd @ counts], np.cumsum(counts[::-1])[::-1]])
    window.demands = Demands(capacity=capacity, amount=amount.ravel(), used=ints(len(capacity)))


@inlined
def measure_room(window: Window, view: View) -> None:
    demands, room = window.demands, window.room
    if len(room) > 1:
        count_use(demands, view)
    for column in range(len(room)):
        room[column] = demands.capacity[column] - demands.used[column]
    room[0] = view.free
    free = 0
    for rank in range(len(window.node_type) - 1, -1, -1):  # only the ledger knows which nodes the running jobs got
        free += idle_nodes(view, window.node_type[rank])
        room[window.pooled + 1 + rank] = free


@inlined
def draw(window: Window, view: View) -> float:
    window.draws += 1
    return uniform(view.policy_stream, window.draws)


@inlined
def draw_below(window: Window, view: View, stop: int) -> int:
    return int(draw(window, view) * stop)


@inlined
def bit_of(window: Window, at: int) -> int:
    """A candidate's bit in a subset. Of two subsets, the greater number has the earlier jobs."""
    return 1 << (window.candidates - 1 - at)


@inlined
def pick_subset(window: Window, subset: int) -> None:
    for at in range(window.candidates):
        window.pick[window.picks] = window.candidate[at]
        window.picks += subset & bit_of(window, at) != 0
