"""The longest remaining path first."""

import numpy as np

from policies.workflows.task_order import task_order
from sim_engine.base.errors import InputError
from sim_engine.native import Floats
from sim_engine.workflows.paths import edges_in, upward_ranks
from sim_engine.workloads.workload import Workload


def is_dynamic(workload: Workload) -> bool:
    return bool(workload.amounts("expected_rank").any())


def check_graph_is_known(workload: Workload, stage: str, remedy: str) -> None:
    """A model that leaves no outcome and no count to chance describes one graph."""
    if ((workload.amounts("expected_rank") > 0) & (workload.amounts("fixed_graph") == 0)).any():
        raise InputError(
            f"{stage} needs the whole graph, and that of {workload.name} shows only as tasks finish. {remedy}"
        )


def _rank(workload: Workload) -> Floats:
    check_graph_is_known(workload, "the order 'rank'", "Use expected-rank, or oracle-rank to be told the future.")
    return -_fixed_ranks(workload)


def _expected_rank(workload: Workload) -> Floats:
    expected = workload.amounts("expected_rank")
    return -(expected if expected.all() else np.where(expected, expected, _fixed_ranks(workload)))


def _fixed_ranks(workload: Workload) -> Floats:
    return upward_ranks(edges_in(workload), workload.limit)


def _oracle_rank(workload: Workload) -> Floats:
    return -upward_ranks(edges_in(workload), workload.replayed_runtime)


task_order("rank", "Within a workflow: -(the longest path of limits from the task on).", _rank)
task_order("expected-rank", "As rank; in a dynamic workflow, the path that its model expects.", _expected_rank)
task_order("oracle-rank", "As rank, but told the hidden graph and the true run times.", _oracle_rank)
