"""One simulation as a unit of work, and the object that a worker keeps to run many."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from policies.learning.weights import Weights
from sim_engine import SchedlabError
from sim_engine.native import Floats
from sim_engine.programs.program import running
from sweeps.study.plan import Plan
from sweeps.training.rollouts import Playground, Rollout


class Task(NamedTuple):
    id: str
    settings: Mapping[str, Any]
    scenario: int
    keep_tables: bool = False
    weights: Weights | None = None  # that the settings refer to


class Outcome(NamedTuple):
    """A simulation's metrics, in the order of its kind's, or the reason why there are none."""

    task_id: str
    values: Floats | None
    error: str | None = None
    tables: Mapping[str, Any] | None = None  # Arrow tables, such as that of the measured jobs, if the task asked
    report: Any = None  # in place of all that, if the task was a rollout


def memory_message(limit: int | None) -> str:
    return f"it ran out of memory (limits.memory is {limit:,} bytes)." if limit else "it ran out of memory."


class Evaluator:
    """Holds a plan's workloads once, and runs its tasks."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._playground = Playground(plan)
        self._programs = plan.programs
        plan.install()

    def warm_up(self) -> None:
        """Compile or load all the code that tasks will need, so that none of that counts against their time."""
        with running(self._programs):
            self._plan.warm_up()

    def replay(self, settings: Mapping[str, Any], number: int) -> Any:
        """One simulation, as the study's kind returns it."""
        with running(self._programs):
            return self._plan.simulate(settings, number)

    def run(self, task: Task | Rollout) -> Outcome:
        """A program that reads what a study cannot keep fails no task, but raises."""
        with running(self._programs):
            return self._run(task)

    def _run(self, task: Task | Rollout) -> Outcome:
        try:
            if isinstance(task, Rollout):
                return Outcome(task.id, None, report=self._playground.run(task))
            result = self.replay(task.settings, task.scenario)
            tables = self._plan.tables_of(result) if task.keep_tables else None
            return Outcome(task.id, np.fromiter(result.metrics.values(), float), tables=tables)
        except (SchedlabError, MemoryError) as error:
            is_memory = isinstance(error, MemoryError) or isinstance(error.__cause__, MemoryError)
            return Outcome(task.id, None, memory_message(self._plan.study.limits.memory) if is_memory else str(error))
