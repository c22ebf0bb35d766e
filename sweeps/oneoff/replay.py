"""One replay as the command line describes it: a log or a workflow, a policy and `KEY=VALUE` changes."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import policies
from policies.registry import ROLES
from policies.stage_settings import assumptions, knows_the_future
from sim_engine import InputError, Machine, Result, Workload, lower_bounds, read_machine, simulate
from sim_engine.base.documents import validate
from sim_engine.base.errors import excerpt, suggest
from sim_engine.base.overrides import flatten, nested
from sim_engine.effects.settings import read_effects
from sim_engine.workflows.options import Submission
from sim_engine.workflows.submission import submit
from sweeps.sites.replay import FORESIGHT, Assignments, Options, SingleReplay, split_assignments
from sweeps.sites.site import Site

__all__ = ["FORESIGHT", "Options", "SingleReplay", "WorkflowReplay", "own_machine", "split_assignments"]


def own_machine(site: Site) -> Machine:
    """The machine of a workflow that runs without a log."""
    machine, size = site.machine.for_log(None) or read_machine({}), site.machine_size
    if size and machine.processors not in (None, size):
        raise InputError(f"--machine-size is {size:,}, but the machine has {machine.processors:,}. Omit it.")
    return machine if machine.processors else read_machine(machine.model_dump(exclude_defaults=True) | {"size": size})


class WorkflowReplay:
    def __init__(self, path: Path, on: Machine | Workload, policy: str, changes: Assignments) -> None:
        self.policy = policies.make(policy, changes.policy)
        self._effects = read_effects(changes.effects)
        self._options = _submission(changes.others)
        self.workload = submit(path, self._options, on)

    def run(self) -> Result:
        return simulate(self.workload, self.policy, seed=self._options.seed, effects=self._effects)

    def account(self, result: Result) -> dict[str, Any]:
        workload, is_task = self.workload, result.workload.is_task
        tasks = replace(workload, jobs=workload.jobs.filter(workload.is_task))
        end, run = result.jobs["end"].to_numpy()[is_task], tasks.texts("workflow")[1]
        makespans = np.zeros(run.max() + 1)
        np.maximum.at(makespans, run, end - tasks.submit)
        waits = result.jobs["wait"].to_numpy()[~is_task]
        makespan, bound = float(end.max() - tasks.submit[0]), lower_bounds(tasks)["makespan"]
        if math.isclose(makespan, bound, rel_tol=1e-9):  # the same times, summed in another order
            bound = min(bound, makespan)
        return {
            "workflow": workload.name,
            "synthetic": workload.synthetic,
            "machine_size": workload.machine_size,
            "policy": self.policy.name,
            "settings": dict(self.policy.settings),
            "knows": self._knows(tasks),
            "tasks": len(tasks),
            "failures": int(tasks.amounts("failures").sum()),
            "makespan": makespan,
            "lower_bound": bound,
            "run_makespans": makespans.tolist(),
            "utilization": result.metrics["utilization"],
            "batch_jobs": len(waits),
            "batch_mean_wait": float(waits.mean()) if len(waits) else None,
            **{name: result.metrics[name] for name in ("work_not_run", "jobs_not_run")},
            "set_aside": dict(result.workload.set_aside),
            "warnings": [
                *workload.warnings,
                *assumptions(self.policy.settings),
                *self.policy.warnings(workload, self._effects),
            ],
        }

    def _knows(self, tasks: Workload) -> list[str]:
        """What the policy is given beyond the ready tasks and their requests."""
        stages = {value for value in self.policy.settings.values() if isinstance(value, str)}
        expects, dynamic = "expected-rank" in stages, bool(tasks.amounts("expected_rank").any())
        given = {
            "graph": bool(stages & {"rank", "oracle-rank", "time-area"}) or (expects and not dynamic),
            "run_times": knows_the_future(self.policy.settings) or bool((tasks.limit == tasks.runtime).all()),
            "model": expects and dynamic and not self._options.history,
        }
        return [name for name, is_given in given.items() if is_given]


def _submission(changes: dict[str, Any]) -> Submission:
    for dotted in flatten(changes):
        if (first := dotted.partition(".")[0]) not in Submission.model_fields:
            hint = suggest(first, [*ROLES, "machine", *Submission.model_fields])
            raise InputError(f"--set has no key {excerpt(dotted)}. {hint}")
    return validate(Submission, nested(changes))
