"""The window, which is the front of the queue as a search sees it, and in which the search leaves its answer."""

from collections.abc import Mapping

from policies.common.demands import Demands, no_demands
from policies.common.draws import WINDOW_DRAWS
from sim_engine.core.state import Effect, View
from sim_engine.native import Block, Ints, Stage, inlined, ints
from sim_engine.streams import uniform
from sim_engine.workloads.workload import Workload

MAX_SUBSET = 62  # the most jobs whose subsets fit in the bits of one integer
MARGIN = 1 + 1e-12  # sums that differ by a smaller factor differ by rounding, and are tied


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


class WindowSearch(Stage):
    """`function(search, view, window)` sets the window's picks."""

    reserves: bool  # it picks every job, and those that cannot start get reservations
    picks_one: bool  # it is asked again after each start

    def prepare(self, workload: Workload, window: Window) -> None:
        """Make scratch space for the window's columns."""

    def connect(self, effects: Mapping[str, Effect]) -> None:
        """As `PolicyStage.connect`."""


def new_window(length: int) -> Window:
    empty = {name: ints(0) for name in ("room", "node_type", "node_ssd")}
    lists = {name: ints(length) for name in ("job", "candidate", "pick")}
    return Window(demands=no_demands(), draws=WINDOW_DRAWS, **empty, **lists)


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
