"""The window's model of the machine: sums that must not exceed what is free. Each start is still checked in full."""

import numpy as np

from policies.common.demands import Demands, count_use, demands_of
from policies.windows.window import Window
from sim_engine.core.state import View
from sim_engine.ledgers.nodes import idle_nodes
from sim_engine.native import inlined, ints
from sim_engine.workloads.workload import Workload

_SSD_BITS = 30  # so many bits of a node's SSD are kept, so that no sum over nodes overflows


def ssd_differs(workload: Workload) -> bool:
    return workload.machine is not None and len({kind.ssd for kind in workload.machine.nodes.values()}) > 1


def set_columns(window: Window, workload: Workload) -> None:
    window.demands = demands_of(workload)
    window.pooled = len(window.demands.capacity)
    if ssd_differs(workload) and not any(kind.shared for kind in workload.requests.types.values()):
        _add_ssd(window, workload)
    window.room = ints(len(window.demands.capacity))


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
