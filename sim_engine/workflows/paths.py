"""Longest paths through a workload's dependencies."""

import numpy as np

from sim_engine.native import Block, Floats, Ints, compiled
from sim_engine.workloads.on_machine.dependencies import Edges
from sim_engine.workloads.workload import Workload


def edges_in(workload: Workload) -> Edges:
    """The dependencies that a replay obeys."""
    if workload.machine and workload.machine.dependencies:
        return workload.requests.edges
    return Edges(np.zeros(0, np.int64), np.zeros(0, np.int64), 0)


class _Paths(Block):
    before: Ints  # per edge
    after: Ints
    time: Floats  # per job
    start: Floats


@compiled
def _follow(paths: _Paths) -> None:
    for edge in range(len(paths.before)):
        before, after = paths.before[edge], paths.after[edge]
        paths.start[after] = max(paths.start[after], paths.start[before] + paths.time[before])


def earliest_starts(edges: Edges, times: Floats, releases: Floats) -> Floats:
    """When each job would start on unlimited processors, which depends on its ancestors alone."""
    paths = _Paths(before=edges.before, after=edges.after, time=times, start=releases.copy())
    _follow(paths)
    return paths.start


def upward_ranks(edges: Edges, times: Floats) -> Floats:
    """Per job, the longest path that starts with it."""
    backwards = Edges(edges.after[::-1], edges.before[::-1], 0)
    return earliest_starts(backwards, times, np.zeros(len(times))) + times
