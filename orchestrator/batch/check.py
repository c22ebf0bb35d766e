"""`schedlab submit --check`: test that every node joins and gives the same results, then run a small study.

python -m orchestrator.batch.check FOLDER CLUSTER NODES
"""

import socket
import sys
import time
from pathlib import Path
from typing import Any

from orchestrator.driver import run_study
from orchestrator.errors import RunError
from orchestrator.execution.actor import SimulationActor
from orchestrator.output.study_summary import present_study
from orchestrator.provenance import code_digest
from sim_engine import SchedlabError
from sweeps.evaluation.tasks import Evaluator, Task
from sweeps.loading import make_plan, open_folder
from sweeps.study.plan import Plan
from sweeps.study.policies import make_policy

PASSED = "The site check has passed."

_JOIN_SECONDS = 60


def site_check_plan() -> Plan:
    content = {
        "name": "site check",
        "workloads": {"generate": {"jobs": 2000}},
        "policy": {"order": "weighted"},
        "space": {"order.estimate": {"low": -2, "high": 0}},
        "search": {"sampler": "random", "trials": 40},
    }
    return make_plan(content, {})


def _probe(plan: Plan, code: str, task: Task) -> tuple[str, bytes]:
    outcome = SimulationActor(plan, code).run([task])[0][0]
    return socket.gethostname(), b"" if outcome.values is None else outcome.values.tobytes()


def _check_nodes(plan: Plan, expected: int) -> None:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    deadline = time.monotonic() + _JOIN_SECONDS
    while len(nodes := [node for node in ray.nodes() if node["Alive"]]) < expected:
        if time.monotonic() > deadline:
            raise RunError(
                f"only {len(nodes)} of {expected} nodes joined in {_JOIN_SECONDS} s. Every node must see the study's "
                "folder and this Python, and reach the others on any TCP port. Try host_suffix in the site profile."
            )
        time.sleep(0.5)
    task = Task("probe", make_policy({"name": "easy"}).settings, 0)
    ours, probe = Evaluator(plan).run(task).values, ray.remote(num_cpus=1)(_probe)
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
    calls: list[Any] = [probe.options(scheduling_strategy=place).remote(plan, code_digest(), task) for place in places]
    for node, call in zip(nodes, calls, strict=True):
        try:
            name, theirs = ray.get(call)
        except ray.exceptions.RayError as error:
            raise RunError(f"the node at {node['NodeManagerAddress']} cannot run a simulation: {error}") from error
        if ours is None or theirs != ours.tobytes():
            raise RunError(f"{name} gives different results from the first node for the same simulation.")
        print(f"ok: {name} at {node['NodeManagerAddress']}, {node['Resources']['CPU']:g} CPUs, same results")


def main() -> None:
    from orchestrator.execution.on_ray import join_ray, pool_on_current_ray

    folder, cluster, nodes = sys.argv[1:]
    try:
        plan = open_folder(folder).plan()
        with join_ray(cluster):
            _check_nodes(plan, int(nodes))
            finished = run_study(plan, Path(folder), lambda: pool_on_current_ray(plan, None), fail_fast=True)
        if not present_study(finished):
            raise RunError("the study ran, but its report could not be written or its export to MLflow failed.")
    except SchedlabError as error:
        sys.exit(f"The site check has failed: {error}")
    print(PASSED)


if __name__ == "__main__":
    main()
