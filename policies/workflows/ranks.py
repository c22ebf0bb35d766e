"""The longest remaining path first."""

import numpy as np

from policies.workflows.task_order import task_order
from sim_engine.combinations.features import feature
from sim_engine.combinations.rules import Conflicts
from sim_engine.native import Floats
from sim_engine.workflows.paths import edges_in, upward_ranks
from sim_engine.workloads.workload import Workload


def is_dynamic(workload: Workload) -> bool:
    return bool(workload.amounts("expected_rank").any())


# A model that leaves no outcome and no count to chance describes one graph.
HIDDEN_GRAPH = feature(
    "a graph that shows only as tasks finish",
    lambda workload: ((workload.amounts("expected_rank") > 0) & (workload.amounts("fixed_graph") == 0)).any(),
)
_KNOWN_GRAPH = Conflicts(
    HIDDEN_GRAPH, "it needs the whole graph", "Use expected-rank, or oracle-rank to be told the future."
)


def _rank(workload: Workload) -> Floats:
    return -_fixed_ranks(workload)


def _expected_rank(workload: Workload) -> Floats:
    expected = workload.amounts("expected_rank")
    return -(expected if expected.all() else np.where(expected, expected, _fixed_ranks(workload)))


def _fixed_ranks(workload: Workload) -> Floats:
    return upward_ranks(edges_in(workload), workload.limit)


def _oracle_rank(workload: Workload) -> Floats:
    return -upward_ranks(edges_in(workload), workload.replayed_runtime)


task_order("rank", "Within a workflow: -(the longest path of limits from the task on).", _rank, _KNOWN_GRAPH)
task_order("expected-rank", "As rank; in a dynamic workflow, the path that its model expects.", _expected_rank)
task_order("oracle-rank", "As rank, but told the hidden graph and the true run times.", _oracle_rank)
