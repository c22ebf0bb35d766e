"""Orders that serve workflows and batch jobs as they came, and differ in how they order a workflow's tasks."""

from collections.abc import Callable

import numpy as np

from policies.registry import Role, register_stage
from sim_engine.combinations.features import WORKFLOWS
from sim_engine.combinations.rules import Needs, Rule
from sim_engine.core.state import Batch, Scorer, View
from sim_engine.native import Floats, Ints, address_of, compiled, floats
from sim_engine.workloads.arrays import groups
from sim_engine.workloads.workload import Workload

Priority = Callable[[Workload], Floats]

NEEDS_WORKFLOWS = Needs(
    WORKFLOWS,
    "it acts on the tasks of each workflow",
    "Run it with `schedlab workflow`, or give the study's workload the key 'workflow'.",
)


def submissions(workload: Workload) -> Ints:
    """Per job, the first row of its workflow, or its own if it is a batch job."""
    codes = workload.texts("workflow")[1]
    return np.where(workload.is_task, np.unique(codes, return_index=True)[1][codes], np.arange(len(workload)))


class TaskOrder(Scorer):
    key: Floats  # per job; equal for the tasks of a workflow that have one priority
    _priority: Priority

    def prepare(self, workload: Workload) -> None:
        self.key = groups(submissions(workload), self._priority(workload)).astype(np.float64)


@compiled
def _score(stage: TaskOrder, view: View, batch: Batch) -> int:
    for at in range(batch.first, batch.stop):
        batch.key[at] = stage.key[batch.job[at]]
    return 0


def task_order(name: str, summary: str, priority: Priority, *rules: Rule) -> None:
    """Register an order. The task with the lowest priority goes first."""

    @register_stage(Role.ORDER, name, summary, rules=(NEEDS_WORKFLOWS, *rules))
    def build() -> TaskOrder:
        stage = TaskOrder(function=address_of(_score), key=floats(0))
        stage._priority = priority
        return stage
