"""Orders that take workflows and batch jobs by arrival, and differ in how they rank a workflow's own tasks."""

from collections.abc import Callable

import numpy as np

from policies.registry import Role, register_stage
from sim_engine.combinations.features import WORKFLOWS, feature
from sim_engine.combinations.rules import Conflicts, Needs, Rule
from sim_engine.core.state import Batch, Scorer, View
from sim_engine.native import Floats, Ints, address_of, compiled, floats
from sim_engine.workflows.paths import earliest_starts, edges_in, upward_ranks
from sim_engine.workloads.arrays import groups
from sim_engine.workloads.workload import Workload

Priority = Callable[[Workload], Floats]

NEEDS_WORKFLOWS = Needs(
    WORKFLOWS,
    "it acts on the tasks of each workflow",
    "Run it with `schedlab workflow`, or give the study's workload the key 'workflow'.",
)
# A model that leaves no outcome and no count to chance describes one graph.
HIDDEN_GRAPH = feature(
    "a graph that shows only as tasks finish",
    lambda workload: ((workload.amounts("expected_rank") > 0) & (workload.amounts("fixed_graph") == 0)).any(),
)
_KNOWN_GRAPH = Conflicts(
    HIDDEN_GRAPH, "it needs the whole graph", "Use expected-rank, or oracle-rank to be told the future."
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


def _register(name: str, summary: str, priority: Priority, *rules: Rule) -> None:
    """Register an order. The task with the lowest priority goes first."""

    @register_stage(Role.ORDER, name, summary, rules=(NEEDS_WORKFLOWS, *rules))
    def build() -> TaskOrder:
        stage = TaskOrder(function=address_of(_score), key=floats(0))
        stage._priority = priority
        return stage


def categories(workload: Workload) -> Floats:
    """Per task, the multiple of the largest power of two that lies strictly inside its time on unlimited processors."""
    begin = earliest_starts(edges_in(workload), workload.limit, np.zeros(len(workload)))
    end = begin + workload.limit
    category, rows, step = end.copy(), np.arange(len(end)), np.exp2(np.frexp(end)[1].astype(np.float64))
    for _ in range(54):  # below that, no float lies inside
        multiple = (np.floor(begin[rows] / step) + 1) * step
        inside = multiple < end[rows]
        category[rows[inside]] = multiple[inside]
        rows, step = rows[~inside], step[~inside] / 2
        if not len(rows):
            break
    return category


def _rank(workload: Workload) -> Floats:
    return -upward_ranks(edges_in(workload), workload.limit)


def _expected_rank(workload: Workload) -> Floats:
    expected = workload.amounts("expected_rank")
    return -expected if expected.all() else np.where(expected, -expected, _rank(workload))


def _oracle_rank(workload: Workload) -> Floats:
    return -upward_ranks(edges_in(workload), workload.replayed_runtime)


_register("category", "Within a workflow: CatBatch's category, from the task's and its ancestors' limits.", categories)
_register("rank", "Within a workflow: -(the longest path of limits from the task on).", _rank, _KNOWN_GRAPH)
_register("expected-rank", "As rank; in a dynamic workflow, the path that its model expects.", _expected_rank)
_register("oracle-rank", "As rank, but told the hidden graph and the true run times.", _oracle_rank)
