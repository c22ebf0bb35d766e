"""Units of work, their outcomes, what hands them out, and the object that a worker keeps to run many."""

import functools
from collections import deque
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from policies.learning.weights import Weights
from sim_engine import SchedlabError
from sim_engine.native import Floats
from sim_engine.programs.program import running
from sweeps.study.plan import Plan

Values = TypeVar("Values")


class Outcome(NamedTuple, Generic[Values]):
    """What a task produced, or why it failed. The `values` of a simulation are its metrics, in the study's order."""

    task_id: str
    values: Values | None
    error: str | None = None
    tables: Mapping[str, Any] | None = None  # Arrow tables, such as that of the measured jobs, if the task asked
    unmeasured: tuple[int, ...] = ()  # of a stored simulation: the places of the metrics that were added later


class Work(Protocol):
    """Anything that a worker can run. It is pickled on the way, and it may be run again if the worker dies."""

    @property
    def id(self) -> str: ...

    def run(self, evaluator: "Evaluator") -> Outcome[Any]: ...


AnyWork = TypeVar("AnyWork", bound=Work)


class WorkSource(Protocol[AnyWork]):
    """A campaign or a trainer. Its result depends on neither the order of the outcomes nor the number of workers."""

    ready: deque[AnyWork]  # the executor removes the tasks that it takes

    @property
    def done(self) -> bool: ...

    def advance(self, workers: int) -> bool:
        """Do a short stretch of the source's own work, which may add to `ready`. Return whether more may be due."""

    def record(self, outcome: Outcome[Any]) -> None: ...


class Task(NamedTuple):
    """One simulation."""

    id: str
    settings: Mapping[str, Any]
    scenario: int
    keep_tables: bool = False
    weights: Weights | None = None  # those that the settings refer to

    def run(self, evaluator: "Evaluator") -> Outcome[Floats]:
        result = evaluator.replay(self.settings, self.scenario)
        tables = evaluator.plan.tables_of(result) if self.keep_tables else None
        return Outcome(self.id, evaluator.values_of(result), tables=tables)


def memory_message(limit: int | None) -> str:
    return f"it ran out of memory (limits.memory is {limit:,} bytes)." if limit else "it ran out of memory."


class Evaluator:
    """Holds a plan once, and runs its tasks. A task keeps what it prepares for later ones by `cached(build, *key)`."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self._programs = plan, plan.programs
        self.cached = functools.cache(lambda build, *key: build(plan, *key))
        plan.install()

    def warm_up(self) -> None:
        """Compile or load all the code that tasks will need, so that none of that counts against their time."""
        with running(self._programs):
            self.plan.warm_up()

    def replay(self, settings: Mapping[str, Any], number: int) -> Any:
        """The whole result of one simulation, whose type depends on the kind of study."""
        with running(self._programs):
            return self.plan.simulate(settings, number)

    def values_of(self, result: Any) -> Floats:
        """The study's metrics of a result, in order. The result may offer others, which are not computed."""
        with running(self._programs):
            return np.fromiter(map(result.metrics.__getitem__, self.plan.study.metrics), float)

    def run(self, task: Work) -> Outcome[Any]:
        """An error fails only this task. But if a user's program reads what a study cannot store, this raises."""
        with running(self._programs):
            try:
                return task.run(self)
            except (SchedlabError, MemoryError) as error:
                if isinstance(error, MemoryError) or isinstance(error.__cause__, MemoryError):
                    return Outcome(task.id, None, memory_message(self.plan.study.limits.memory))
                return Outcome(task.id, None, str(error))
