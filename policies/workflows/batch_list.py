"""After Batch-List (Benoit et al.): tasks that may fail run in batches, and are sized afresh for each.

A batch holds the tasks of a workflow that wait when its last batch ends. Each may make one attempt more than it has
made so far, which is 2^(k-1) in its k-th batch. Sizes are those with the least max(longest time, area / machine size)
if all these attempts are needed.
"""

import numpy as np

from policies.backfilling.greedy import worth_a_pass
from policies.registry import Role, register_stage
from policies.workflows.allocators import NEEDS_MOLDABLE
from policies.workflows.task_order import NEEDS_WORKFLOWS, submissions
from sim_engine.combinations.features import DESCRIBED_NODES, MAINTENANCE, PARTITIONS, RESERVATIONS, USAGE_LIMITS
from sim_engine.combinations.rules import Conflicts, Trait
from sim_engine.core.jobs import fits, start
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.queue import GAP, find_small
from sim_engine.core.reruns import interrupted_job, interruption_count
from sim_engine.core.resizing import reshape
from sim_engine.core.state import QUEUED, Selector, View
from sim_engine.native import Floats, Ints, address_of, compiled, inlined, ints
from sim_engine.workflows.speedup import Curves
from sim_engine.workloads.workload import Workload


class BatchList(Selector):
    """A task that must wait for the next batch is given the machine's size, so that searches of the queue skip it."""

    # Per job
    run: Ints  # the first row of its workflow; -1 for a batch job
    serial: Floats  # as in `Curves`
    communication: Floats
    parallelism: Floats
    least: Ints
    most: Ints
    scale: Floats  # its limit on one processor
    size: Ints  # the size that its current limit refers to
    made: Ints  # attempts that have ended early
    allowed: Ints  # attempts that it has left in this batch

    rows: Ints  # the jobs by run
    first_row: Ints  # per run: its place in `rows`
    unsettled: Ints  # per run: the tasks of its batch that have neither finished nor run out of attempts
    scratch: Ints
    arrived: int  # these three count what has been accounted for
    finished: int
    interruptions: int

    def prepare(self, workload: Workload) -> None:
        curves, run = Curves.of(workload), submissions(workload)
        self.serial, self.communication, self.parallelism, self.least, self.most = curves
        self.run, self.size = np.where(workload.is_task, run, -1), workload.size.copy()
        self.scale, self.rows = workload.limit / curves.time(workload.size), np.argsort(run, kind="stable")
        self.first_row = np.searchsorted(run[self.rows], np.arange(len(run) + 1))
        self.made, self.allowed, self.unsettled, self.scratch = (ints(len(run)) for _ in range(4))


@inlined
def _time(stage: BatchList, job: int, size: int) -> float:
    serial = stage.serial[job]
    share = (1 - serial) / min(size, stage.parallelism[job]) + serial + stage.communication[job] * (size - 1)
    return stage.scale[job] * share


@compiled
def _size_for(stage: BatchList, job: int, deadline: float) -> int:
    """The least size at which all the job's attempts end by the deadline, or else its fastest size."""
    low, high = stage.least[job], stage.most[job]
    while low < high:
        middle = (low + high) >> 1
        if stage.allowed[job] * _time(stage, job, middle) <= deadline:
            high = middle
        else:
            low = middle + 1
    return low


@compiled
def _area(stage: BatchList, count: int, deadline: float) -> float:
    area = 0.0
    for at in range(count):
        job = stage.scratch[at]
        size = _size_for(stage, job, deadline)
        area += stage.allowed[job] * _time(stage, job, size) * size
    return area


@compiled
def _list_waiting(stage: BatchList, view: View, run: int) -> int:
    """Put the run's waiting tasks in `scratch`, from its rows or from the queue, whichever is shorter."""
    queue, first, stop, count = view.queue, stage.first_row[run], stage.first_row[run + 1], 0
    by_row = stop - first < queue.stop - queue.first
    for at in range(first if by_row else queue.first, stop if by_row else queue.stop):
        job = stage.rows[at] if by_row else queue.job[at]
        if view.status[job] == QUEUED and stage.run[job] == run and (by_row or queue.size[at] != GAP):
            stage.scratch[count] = job
            count += 1
    return count


@compiled
def _open_batch(stage: BatchList, view: View, run: int) -> None:
    """Begin a batch unless the run has an open one. This may move jobs to other slots of the queue."""
    if run < 0 or stage.unsettled[run]:
        return
    count = stage.unsettled[run] = _list_waiting(stage, view, run)
    low = 0.0
    for at in range(count):
        job = stage.scratch[at]
        stage.allowed[job] = stage.made[job] + 1
        low = max(low, stage.allowed[job] * _time(stage, job, stage.most[job]))
    high = max(low, _area(stage, count, low) / view.machine_size)
    while high - low > 1e-12 * high:  # a later deadline never needs more area
        middle = (low + high) / 2
        if _area(stage, count, middle) <= middle * view.machine_size:
            high = middle
        else:
            low = middle
    for at in range(count):
        job = stage.scratch[at]
        size = _size_for(stage, job, high)
        reshape(view, job, size, _time(stage, job, size) / _time(stage, job, stage.size[job]))
        stage.size[job] = size


@compiled
def _update_batches(stage: BatchList, view: View) -> None:
    """Account for all that has ended, and only then open the batches that are due."""
    for opens in range(2):
        for at in range(stage.finished, view.finished_count):
            run = stage.run[view.finished[at]]
            if opens:
                _open_batch(stage, view, run)
            elif run >= 0:  # a job that a spare node has restarted may have run out of attempts already
                stage.unsettled[run] -= stage.allowed[view.finished[at]] > 0
                stage.allowed[view.finished[at]] = 0
        for at in range(stage.interruptions, interruption_count(view)):
            job = interrupted_job(view, at)
            if opens:
                _open_batch(stage, view, stage.run[job])
            elif stage.run[job] >= 0:
                stage.made[job] += 1
                stage.unsettled[stage.run[job]] -= stage.allowed[job] == 1
                stage.allowed[job] = max(0, stage.allowed[job] - 1)
    for job in range(stage.arrived, view.arrived):
        if view.status[job] == QUEUED:
            _open_batch(stage, view, stage.run[job])
    stage.arrived, stage.finished, stage.interruptions = view.arrived, view.finished_count, interruption_count(view)


@compiled
def _batch_list(stage: BatchList, view: View) -> int:
    _update_batches(stage, view)
    slot = held = 0
    while worth_a_pass(view):
        slot = find_small(view, slot)
        if slot < 0:
            break
        job = view.queue.job[slot]
        run, slot = stage.run[job], slot + 1
        if run < 0 or stage.allowed[job]:
            if fits(view, job):
                start(view, job)
        elif stage.unsettled[run]:
            stage.scratch[held] = job
            held += 1
        else:  # it became ready through something other than its own workflow
            _open_batch(stage, view, run)
            slot = held = 0
    for at in range(held):
        reshape(view, stage.scratch[at], view.machine_size, 1.0)
    return PASS_OVER


_RULES = (
    Conflicts("allocate", "it sizes the tasks itself", "Remove allocate."),
    NEEDS_MOLDABLE,
    NEEDS_WORKFLOWS,
    Conflicts(
        (DESCRIBED_NODES, PARTITIONS, MAINTENANCE, RESERVATIONS, USAGE_LIMITS),
        "it changes sizes during the run",
        "Describe the machine by its size and pools, or use the policy lpa-list.",
    ),
    Conflicts("midplanes", "it changes sizes during the run"),
    Trait("requeued jobs"),
)


@register_stage(Role.BACKFILL, "batch-list", rules=_RULES)
def _new_batch_list() -> BatchList:
    """As first-fit, but a workflow's tasks run in batches, with new sizes and twice the attempts in each."""
    return BatchList.zeros(0, function=address_of(_batch_list))
