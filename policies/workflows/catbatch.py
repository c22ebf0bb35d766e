"""After CatBatch (Perotin, Sun and Raghavan): the tasks of a workflow run in batches, one category at a time."""

import math

from policies.backfilling.greedy import worth_a_pass
from policies.registry import Role, register_stage
from policies.workflows.task_order import NEEDS_WORKFLOWS, submissions
from sim_engine.combinations.rules import Conflicts, Needs
from sim_engine.core.jobs import fits, start
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.queue import GAP, find_small
from sim_engine.core.state import Queue, Selector, View
from sim_engine.native import Floats, Ints, address_of, compiled, floats, ints
from sim_engine.workloads.workload import Workload


class CatBatch(Selector):
    """The queue is sorted by submission, and then by category, for which its keys stand."""

    submission: Ints  # per job
    begun: Ints  # per job: 1 once it has started
    unfinished: Ints  # per submission: tasks that have begun and not finished
    batch: Floats  # per submission: their key
    finished: int  # jobs accounted for

    def prepare(self, workload: Workload) -> None:
        self.submission = submissions(workload)
        self.begun, self.unfinished, self.batch = ints(len(workload)), ints(len(workload)), floats(len(workload))


@compiled
def _first_slot(stage: CatBatch, queue: Queue, submission: int) -> int:
    """The queue's first slot that belongs to this submission or a later one. The slot may be a gap."""
    low, high = queue.first, queue.stop
    while low < high:
        middle = (low + high) >> 1
        if queue.key[middle] == -math.inf or stage.submission[queue.job[middle]] < submission:
            low = middle + 1
        else:
            high = middle
    return low


@compiled
def _catbatch(stage: CatBatch, view: View) -> int:
    for at in range(stage.finished, view.finished_count):
        job = view.finished[at]
        stage.unfinished[stage.submission[job]] -= stage.begun[job]  # one may be given up on while it waits
    stage.finished = view.finished_count
    queue, slot, overtaken = view.queue, 0, -1
    while worth_a_pass(view):
        slot = find_small(view, slot)
        if slot < 0:
            break
        job = queue.job[slot]
        own = stage.submission[job]
        if queue.key[slot] == -math.inf:  # it ran in a recorded state, and stands before all submissions
            if fits(view, job):
                start(view, job)
            slot += 1
            continue
        if stage.unfinished[own] == 0:
            lowest = _first_slot(stage, queue, own)
            while queue.size[lowest] == GAP:
                lowest += 1
            stage.batch[own] = queue.key[lowest]
        if queue.key[slot] > stage.batch[own]:
            slot = _first_slot(stage, queue, own + 1)
            continue
        if queue.key[slot] < stage.batch[own]:  # it was ready late, and goes next; the open batch only finishes
            overtaken = own
        elif (overtaken != own or stage.begun[job]) and fits(view, job):
            start(view, job)
            stage.unfinished[own] += 1 - stage.begun[job]
            stage.begun[job] = 1
        slot += 1
    return PASS_OVER


_RULES = (
    Needs("order=category", "its batches are those categories", "Set order=category."),
    Conflicts("resize", "resizing would start jobs outside CatBatch's batch order"),
    NEEDS_WORKFLOWS,
)


@register_stage(Role.BACKFILL, "catbatch", rules=_RULES)
def _new_catbatch() -> CatBatch:
    """As first-fit, but a workflow's next category starts only when its last has finished."""
    return CatBatch.zeros(0, function=address_of(_catbatch))
