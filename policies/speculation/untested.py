"""The waiting jobs that are still to be tested, in a tree that finds the next one that fits in logarithmic time.

A batch is a run of jobs that were submitted together, by one user and with one size and limit, as an array's tasks are.
The newest batch is tried first, and the jobs of a batch in their order, since the first ones are the first to go on.
"""

import numpy as np

from sim_engine.core.queue import GAP
from sim_engine.core.state import QUEUED, State, View
from sim_engine.native import Block, Ints, compiled, inlined
from sim_engine.workloads.workload import Workload

_TOGETHER = 60.0  # the longest gap between two submits of a batch, in seconds


class Untested(Block):
    job: Ints  # the restartable jobs, in the order in which they are tried
    rank: Ints  # per job: its place there; -1 if it is not restartable
    least: Ints  # a heap-shaped tree of least sizes. Its second half has a leaf per rank, GAP if the job is not listed.
    batch: Ints  # per job
    failed: Ints  # per batch: its tests that were too short; negative for good once one was long enough
    give_up: int  # so many failed tests end the tests of a batch

    # How many of the jobs that have joined the queue, and of those that have finished, were looked at
    joined: int
    finished: int


def new_untested(workload: Workload, chosen: Ints, give_up: int) -> Untested:
    """An empty list for the `chosen` jobs. A job's place among those before it depends on no later job."""
    differs = np.diff(workload.queued_at) > _TOGETHER
    for column in (workload.log_user_number, workload.size, workload.limit):
        differs |= column[1:] != column[:-1]
    batch, rank = np.append(0, differs.cumsum()), np.full(len(workload), -1)
    job = chosen[np.argsort(-batch[chosen], kind="stable")]
    rank[job] = np.arange(len(job))
    least = np.full(2 << len(job).bit_length(), GAP)
    return Untested.zeros(batch[-1] + 1, job=job, rank=rank, least=least, batch=batch, give_up=give_up)


@compiled
def _set_size(untested: Untested, job: int, size: int) -> None:
    least, node = untested.least, len(untested.least) // 2 + untested.rank[job]
    while node and least[node] != size:
        least[node], size = size, min(size, least[node ^ 1])
        node >>= 1


@inlined
def unlist(untested: Untested, job: int) -> None:
    _set_size(untested, job, GAP)


@inlined
def count_outcomes(untested: Untested, state: State) -> None:
    """Before a pass, note the tests in which jobs have finished, and then those that have been stopped."""
    failed, stopped = untested.failed, state.tester.stopped
    for at in range(untested.finished, state.finished_count):
        job = state.finished[at]
        if state.tester.began[job] == state.start[job] and failed[untested.batch[job]] < untested.give_up:
            failed[untested.batch[job]] = -1
    untested.finished = state.finished_count
    for at in range(stopped.stop):
        failed[untested.batch[stopped.job[at]]] += failed[untested.batch[stopped.job[at]]] >= 0


@inlined
def list_new_jobs(untested: Untested, state: State) -> None:
    joined = state.dependencies.queued if state.has_dependencies else state.arrived
    for at in range(untested.joined, joined):
        job = state.dependencies.joined[at] if state.has_dependencies else at
        if untested.rank[job] >= 0 and state.status[job] == QUEUED:
            _set_size(untested, job, state.size[job])
    untested.joined = joined


@compiled
def next_untested(untested: Untested, view: View, rank: int, free: int) -> int:
    """The first listed job from this rank on that fits in `free`, or -1. Jobs that need no test are dropped here."""
    least, leaves = untested.least, len(untested.least) // 2
    node = leaves + rank if rank else 1
    while least[1] <= free:
        if least[node] > free:
            while node & 1:
                node >>= 1
            if node == 0:
                break
            node += 1
        elif node < leaves:
            node *= 2
        else:
            job = untested.job[node - leaves]
            if view.status[job] == QUEUED and untested.failed[untested.batch[job]] < untested.give_up:
                return job
            unlist(untested, job)
    return -1
